"""Columns derived from training rows, which stand in front of any estimator."""
