"""A points scorecard: binned columns, their weights of evidence and whole points."""
