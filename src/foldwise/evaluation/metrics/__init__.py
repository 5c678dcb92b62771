"""Measures and curves of a classifier's predictions."""
