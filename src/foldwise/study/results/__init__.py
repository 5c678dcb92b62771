"""A study's ranking and verdict."""
