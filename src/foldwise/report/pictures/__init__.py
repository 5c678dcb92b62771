"""The pictures behind `foldwise.plots` and the report."""
