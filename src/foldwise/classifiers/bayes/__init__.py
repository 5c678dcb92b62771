"""Naive Bayes: totals that add up across batches, and the form that smoothing makes of them."""
