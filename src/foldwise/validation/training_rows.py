"""Whether the new rows are in fact the training rows, on which any model looks good."""

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.monitoring.counts import ColumnCounts
from foldwise.monitoring.sketch import row_hashes, rows_shared_beyond, sketch
from foldwise.monitoring.summary import ColumnSummary, rows_beyond_cuts
from foldwise.validation.verdicts import FEWEST_ROWS

_LARGE_PART = 0.2
_FEWEST_COUNTS = 5  # Different ones. Fewer could all agree by luck.


class TrainingRowsCheck:
    """Sketches batches of rows, to hold against the model's sketch of its training rows."""

    def __init__(self, schema: Schema, trained: ColumnSummary) -> None:
        self._schema, self._trained = schema, trained
        self._sketch = np.zeros(0 if trained.sketch is None else len(trained.sketch), np.int64)

    def add(self, table: Table) -> None:
        if len(self._sketch):
            self._sketch += sketch(row_hashes(table.recoded(self._schema)), len(self._sketch))

    def recognises(self, new: ColumnCounts) -> bool:
        """Given the same rows' counts, whether a large part of them were trained on."""
        trained = self._trained
        if self._agree(new):  # This serves small tables, and models with no sketch.
            return True
        if trained.sketch is None or new.n_rows < FEWEST_ROWS:
            return False
        shared = rows_shared_beyond(trained.sketch, self._sketch, trained.repeat_share * new.n_rows)
        return shared >= _LARGE_PART * trained.single_share * new.n_rows

    def _agree(self, new: ColumnCounts) -> bool:
        trained, beyond = self._trained, rows_beyond_cuts(new, self._schema)
        before = np.r_[
            trained.n_rows, trained.n_missing, trained.level_rows, trained.beyond.ravel()
        ]
        now = np.r_[new.n_rows, new.n_missing, new.level_rows, beyond.ravel()]
        telling = np.unique(before[(before > 0) & (before < trained.n_rows)])
        return np.array_equal(before, now) and len(telling) >= _FEWEST_COUNTS
