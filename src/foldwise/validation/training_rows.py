"""Whether the new rows are in fact the training rows, on which any model looks good."""

import numpy as np

from foldwise.data.distribution import ColumnCounts, Distribution
from foldwise.data.sketch import row_hashes, rows_shared_beyond, sketch
from foldwise.data.table import Schema, Table
from foldwise.validation.verdicts import FEWEST_ROWS

_LARGE_PART = 0.2
_FEWEST_COUNTS = 5  # Different ones. Fewer could all agree by luck.


class TrainingRowsCheck:
    """Sketches batches of rows, to hold against the model's sketch of its training rows."""

    def __init__(self, schema: Schema, trained: Distribution) -> None:
        self._schema, self._trained = schema, trained
        self._sketch = np.zeros(0 if trained.sketch is None else len(trained.sketch), np.int64)

    def add(self, table: Table) -> None:
        if len(self._sketch):
            self._sketch += sketch(row_hashes(table.recoded(self._schema)), len(self._sketch))

    def recognises(self, new: ColumnCounts) -> bool:
        """Given the same rows' counts, whether a large part of them were trained on."""
        trained = self._trained
        if _agree(trained, new):  # This serves small tables, and models with no sketch.
            return True
        if trained.sketch is None or new.n_rows < FEWEST_ROWS:
            return False
        shared = rows_shared_beyond(trained.sketch, self._sketch, trained.repeat_share * new.n_rows)
        return shared >= _LARGE_PART * trained.single_share * new.n_rows


def _agree(trained: Distribution, new: ColumnCounts) -> bool:
    before, now = (
        np.r_[each.n_rows, each.n_missing, each.level_rows, each.beyond.ravel()]
        for each in (trained, new)
    )
    telling = np.unique(before[(before > 0) & (before < trained.n_rows)])
    return np.array_equal(before, now) and len(telling) >= _FEWEST_COUNTS
