"""Shapley values of a method's raw scores, and their passage to a model's logits."""
