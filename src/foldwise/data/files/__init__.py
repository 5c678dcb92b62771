"""Reading and writing tables.

A file passes through three steps: its format's reader gives `Cells` (`sources`), `kinds` types
them, and `dataset` takes out the labels. New rows for a model take `new_rows` instead, in batches.
"""

from foldwise.data.files.dataset import Dataset, read_dataset, read_table
from foldwise.data.files.options import Reading, ReadOptions

__all__ = ["Dataset", "ReadOptions", "Reading", "read_dataset", "read_table"]
