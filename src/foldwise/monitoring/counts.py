"""Counts of each column's cells, which any number of batches can add to."""

from collections import defaultdict

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import kernel

LEVELS_NAMED = 5
_ROWS_PER_BLOCK = 256


class ColumnCounts:
    """How many rows are missing, lie beyond some limits, or hold each level of `schema` or another.

    limits : (columns, 2, any), the values to count the rows below, and those to count them above.
    is_thorough : whether to count the known levels and the lengths of texts as well.

    `beyond` has the shape of `limits`. `new_levels` has the first few of each column.
    """

    def __init__(self, schema: Schema, limits: Floats, is_thorough: bool) -> None:
        self._schema, self._limits, self._is_thorough = schema, limits, is_thorough
        self.n_rows = 0
        self.n_missing, self.n_unseen = np.zeros((2, len(schema)), dtype=np.int64)
        self.low, self.high = np.full(len(schema), np.inf), np.full(len(schema), -np.inf)
        self.beyond = np.zeros(limits.shape, dtype=np.int64)
        self.level_rows = np.zeros(schema.level_counts.sum(), dtype=np.int64)
        self.new_levels: dict[int, dict[str, None]] = defaultdict(dict)

    def levels_of(self, position: int) -> slice:
        """Where a column's levels are in `level_rows`."""
        start = self._schema.level_counts[:position].sum()
        return slice(start, start + self._schema.level_counts[position])

    def add(self, table: Table) -> None:
        """`table` may have levels of its own."""
        self.n_rows += len(table)
        if self._limits.size:
            cells = with_text_lengths(table) if self._is_thorough else table.values
            _count(cells, self._limits, self.beyond, self.n_missing, self.low, self.high)
        for at in np.flatnonzero(self._schema.categorical & ~self._schema.is_text).tolist():
            trained, own = self._schema.columns[at], table.schema.columns[at]
            if self._is_thorough or own.levels != trained.levels:
                self._add_levels(at, own.levels, table.values[:, at])

    def _add_levels(self, at: int, levels: tuple[str, ...], cells: Floats) -> None:
        code_of = self._schema.columns[at].level_codes
        rows = np.bincount(cells[~np.isnan(cells)].astype(np.int64), minlength=len(levels))
        codes = np.array([code_of.get(level, -1) for level in levels], dtype=np.int64)
        self.level_rows[self.levels_of(at)][codes[codes >= 0]] += rows[codes >= 0]
        self.n_unseen[at] += rows[codes < 0].sum()
        for code in np.flatnonzero((codes < 0) & (rows > 0))[: LEVELS_NAMED + 1]:
            self.new_levels[at][levels[code]] = None


def with_text_lengths(table: Table) -> Floats:
    """The cells, with each text's length in its place."""
    cells = table.values.copy() if table.schema.is_text.any() else table.values
    for at in np.flatnonzero(table.schema.is_text):
        lengths = np.array([*map(len, table.schema.columns[at].levels), np.nan])
        cells[:, at] = lengths[np.nan_to_num(cells[:, at], nan=-1).astype(np.int64)]
    return cells


@kernel
def _count(
    cells: Floats, limits: Floats, beyond: Ints, n_missing: Ints, low: Floats, high: Floats
) -> None:
    """Add the cells to the last four. A run of a column is copied, so that comparing is SIMD."""
    run = np.empty(_ROWS_PER_BLOCK)
    for start in range(0, len(cells), _ROWS_PER_BLOCK):
        size = min(_ROWS_PER_BLOCK, len(cells) - start)
        for column in range(cells.shape[1]):
            lowest, highest, missing = low[column], high[column], 0
            for row in range(size):
                value = run[row] = cells[start + row, column]
                lowest = value if value < lowest else lowest
                highest = value if value > highest else highest
                missing += value != value
            low[column], high[column] = lowest, highest
            n_missing[column] += missing
            for limit in range(limits.shape[2]):
                lower, upper = limits[column, 0, limit], limits[column, 1, limit]
                below = above = 0
                for row in range(size):
                    below += run[row] < lower
                    above += run[row] > upper
                beyond[column, 0, limit] += below
                beyond[column, 1, limit] += above
