"""Splits, and the engine that scores estimators on them."""
