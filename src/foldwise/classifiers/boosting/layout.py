"""A training table laid out for boosting, with the bins of all columns in one long histogram."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.data.bins import binned
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.memory import require_memory

# How a column is split: at a bin, one level from the rest, or into two groups of levels.
IN_ORDER, SINGLY, GROUPED = range(3)
NO_BIN = -1

COLUMN = np.dtype(
    [
        ("first", np.int64),  # Its bins are first:stop.
        ("stop", np.int64),
        ("skipped", np.int64),  # A bin so common that its totals are found by subtraction.
        ("n_levels", np.int64),
        ("kind", np.int64),
        ("has_missing", np.int64),  # If so, in the last bin.
        ("direction", np.int64),  # Of its monotone constraint, or 0.
    ]
)

_MOST_BINS_TRIED_SINGLY = 4
_SAMPLED_ROWS = 256
_SHARE_WORTH_SKIPPING = 0.2
_CELLS_WORTH_SKIPPING = 8  # Rows of unequal length cost a mispredicted branch each.


class BinnedRows(NamedTuple):
    """A binned table, both by column and by row.

    `codes` is (columns, rows): each cell's bin.

    `entries` holds the same row by row. If any column has a skipped bin, those are left out and
    row r is `entries[row_starts[r]:row_starts[r + 1]]`; otherwise `row_starts` is empty.
    """

    columns: np.ndarray
    codes: np.ndarray
    entries: np.ndarray
    row_starts: Ints

    def constrained(self, directions: Ints) -> "BinnedRows":
        columns = self.columns.copy()  # A layout is shared among fits.
        columns["direction"] = directions
        return self._replace(columns=columns)


def laid_out(
    table: Table, weights: Floats, max_bins: int, n_threads: int
) -> tuple[BinnedRows, Floats]:
    """Return the layout, and the (columns, bins) thresholds that turn its cuts into numbers."""
    if np.all(weights == 1):
        key = ("boosting", max_bins)
        return table.prepared(key, lambda: _lay_out(table, weights, max_bins, n_threads))
    return _lay_out(table, weights, max_bins, n_threads)


def _lay_out(
    table: Table, weights: Floats, max_bins: int, n_threads: int
) -> tuple[BinnedRows, Floats]:
    n_rows, n_columns = table.cells.shape
    require_memory(
        24 * n_rows * n_columns,
        f"Boosting on a {n_rows:,} x {n_columns:,} table",
        "Use fewer rows or columns.",
    )
    bins, categorical = binned(table, weights, max_bins, n_threads), table.schema.categorical
    n_known = np.where(categorical, bins.ranks.counts, bins.counts)
    sizes = n_known + bins.ranks.has_missing
    columns = np.zeros(n_columns, COLUMN)
    columns["stop"] = np.cumsum(sizes)
    columns["first"] = columns["stop"] - sizes
    columns["n_levels"] = table.schema.level_counts
    columns["has_missing"] = bins.ranks.has_missing
    by_levels = np.where(sizes > _MOST_BINS_TRIED_SINGLY, GROUPED, SINGLY)
    columns["kind"] = np.where(categorical & (sizes > 2), by_levels, IN_ORDER)

    index: Any = np.uint16 if sizes.sum() < 2**16 else np.uint32
    codes = bins.codes.astype(index)
    gapped = np.flatnonzero(bins.ranks.has_missing)
    codes[gapped] = np.minimum(codes[gapped], n_known[gapped, None].astype(index))
    codes[categorical] = bins.ranks.codes[categorical]  # Every level keeps a bin to itself.
    codes += columns["first"][:, None].astype(index)

    columns["skipped"] = skipped = _bins_to_skip(codes)
    entries, row_starts = np.empty(codes.size, index), np.zeros(n_rows + 1, np.int64)
    _list_by_row(codes, skipped, entries, row_starts)
    entries = entries[: row_starts[-1]]
    row_starts = row_starts if len(entries) < codes.size else np.empty(0, np.int64)
    return BinnedRows(columns, codes, entries, row_starts), bins.thresholds


def _bins_to_skip(codes: np.ndarray) -> Ints:
    """The choice sways only speed, so a sample will do."""
    sample = codes[:, :: 1 + codes.shape[1] // _SAMPLED_ROWS]
    counts = np.bincount(sample.ravel())[sample]
    commonest = sample[np.arange(len(sample)), counts.argmax(axis=1)].astype(np.int64)
    shares = counts.max(axis=1) / sample.shape[1]
    common = shares >= _SHARE_WORTH_SKIPPING
    return np.where(common & (shares[common].sum() >= _CELLS_WORTH_SKIPPING), commonest, NO_BIN)


@borrowing_kernel
def _list_by_row(codes: Any, skipped: Ints, entries: Any, row_starts: Ints) -> None:
    n_entries = 0
    for row in range(codes.shape[1]):
        for column in range(len(codes)):
            entries[np.uint64(n_entries)] = code = codes[column, row]
            n_entries += code != skipped[column]
        row_starts[row + 1] = n_entries
