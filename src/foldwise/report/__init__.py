"""Plots, the HTML report and explanations. Private."""
