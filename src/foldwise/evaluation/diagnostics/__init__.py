"""Learning curves, complexity curves, and bias and variance."""
