"""Files in and out: an adapter for each format, which gives `RawBatch`es, and the writers.

Nothing here decides what a cell means. `foldwise.schema` does.
"""
