"""Training rows as bins, column by column: from a table, a sparse matrix, or batches of rows."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.data.edges import MISSING_BIN, Edges, dense_edges, sparse_edges
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks, thread_map

NO_LEVELS = -1
PADDING = 64  # Room to read a vector from the last cell.

_CELLS_A_BLOCK = 2**17
_FEWEST_ROWS_A_BLOCK = 256


class BinnedColumns(NamedTuple):
    """Column j's bins, or MISSING_BIN, are `codes[starts[j]:starts[j + 1]]`.

    A sparse table has only those of the stored cells, whose `rows` are given, and the other cells
    are in the column's bin of `zeros`. A dense table has neither array.

    A category with too many levels for a byte has line `lines[j]` of `levels` instead, where
    missing follows the last level.
    """

    n_rows: int
    codes: Bytes
    starts: Ints
    rows: Ints32
    zeros: Bytes
    lines: Ints
    levels: np.ndarray

    @classmethod
    def empty(cls, schema: Schema, n_rows: int) -> "BinnedColumns":
        """Dense columns, for `fill`."""
        require_memory(
            2 * n_rows * len(schema),
            f"Boosting on a {n_rows:,} x {len(schema):,} table",
            "Use fewer rows or columns.",
        )
        is_wide = schema.level_counts > MISSING_BIN
        return cls(
            n_rows,
            codes=np.empty(n_rows * len(schema) + PADDING, np.uint8),
            starts=n_rows * np.arange(len(schema) + 1),
            rows=np.empty(0, np.int32),
            zeros=np.empty(0, np.uint8),
            lines=np.where(is_wide, np.cumsum(is_wide) - 1, NO_LEVELS),
            levels=np.empty((np.count_nonzero(is_wide), n_rows), np.uint32),
        )

    def fill(self, first: int, table: Table, edges: Edges, n_threads: int = 1) -> None:
        """Bin the rows from `first` on, which `table` holds."""
        width, wide = len(self.lines), np.flatnonzero(self.lines != NO_LEVELS)

        def code(block: slice) -> None:
            values = np.array(table.cells[block].T, np.float64, order="C")
            starts, row = np.arange(width + 1) * values.shape[1], first + block.start
            edges.code(values.ravel(), starts, self.codes, self.starts + row)
            missing = table.schema.level_counts[wide, None]
            self.levels[:, row : first + block.stop] = np.fmin(values[wide], missing)

        size = max(_CELLS_A_BLOCK // width, _FEWEST_ROWS_A_BLOCK)
        thread_map(code, blocks(len(table), size), n_threads)

    @property
    def is_sparse(self) -> bool:
        return len(self.zeros) > 0

    @property
    def matrix(self) -> Bytes:
        """A dense table's codes, as (columns, rows)."""
        return self.codes[:-PADDING].reshape(-1, self.n_rows)

    def has_missing(self) -> Bools:
        if not self.is_sparse:
            return self.matrix.max(axis=1) == MISSING_BIN
        places = np.flatnonzero(self.codes == MISSING_BIN)
        return np.diff(places.searchsorted(self.starts)) > 0


def binned_columns(
    table: Table, weights: Floats, max_bins: int, fewest_stored: int, n_threads: int
) -> tuple[BinnedColumns, Edges]:
    """A sparse column with under `fewest_stored` cells could fill no leaf, so is taken as empty."""
    if not table.is_sparse:
        columns = BinnedColumns.empty(table.schema, len(table))
        edges = dense_edges(table, weights, max_bins, n_threads)
        columns.fill(0, table, edges, n_threads)
        return columns, edges
    cells: Any = table.cells.tocsc(copy=True)
    lengths = np.diff(cells.indptr)
    cells.data[np.repeat(lengths < fewest_stored, lengths)] = 0
    cells.eliminate_zeros()
    edges, width = sparse_edges(cells, weights, max_bins), cells.shape[1]
    starts, every = cells.indptr.astype(np.int64), np.arange(width + 1)
    codes, zeros = np.empty(cells.nnz, np.uint8), np.empty(width, np.uint8)
    edges.code(cells.data.astype(np.float64, copy=False), starts, codes, starts)
    edges.code(np.zeros(width), every, zeros, every)
    rows, no_levels = cells.indices.astype(np.int32, copy=False), np.empty((0, 0), np.uint32)
    lines = np.full(width, NO_LEVELS)
    return BinnedColumns(len(table), codes, starts, rows, zeros, lines, no_levels), edges
