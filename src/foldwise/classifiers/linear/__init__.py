"""Classifiers that score a row by a weighted sum of its features."""
