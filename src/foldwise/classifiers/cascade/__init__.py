"""Boosted cascades: how their stages are trained, and the estimator for tables."""

from foldwise.classifiers.cascade.estimator import CascadeClassifier

__all__ = ["CascadeClassifier"]
