"""What is gathered as rows pass through a model: column counts, drift and tallies of answers."""
