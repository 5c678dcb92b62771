"""Additive models of boosted shape functions."""
