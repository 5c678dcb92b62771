"""A Viola-Jones object detector that you can train. Image files need the `vision` extra."""

from foldwise.vision.detector import HaarDetector

__all__ = ["HaarDetector"]
