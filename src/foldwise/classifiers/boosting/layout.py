"""A training table laid out for boosting, with the bins of all columns in one long histogram."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.data.bins import MISSING_BIN, binned
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints
from foldwise.runtime.jit.pairs import RUN
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks

# How a column is split: at a bin, one level from the rest, or into two groups of levels.
IN_ORDER, SINGLY, GROUPED = range(3)
NO_BIN = NO_LEVELS = -1

COLUMN = np.dtype(
    [
        ("first", np.int64),  # Its bins are first:stop, and start on a multiple of RUN.
        ("stop", np.int64),
        ("skipped", np.int64),  # A bin so common that its totals are found by subtraction.
        ("levels", np.int64),  # Its line of the layout's `levels`, or NO_LEVELS.
        ("n_levels", np.int64),
        ("kind", np.int64),
        ("has_missing", np.int64),  # If so, in the last bin.
        ("direction", np.int64),  # Of its monotone constraint, or 0.
    ]
)

PANEL = np.dtype(
    [
        ("first", np.int64),  # Its bins are first:stop.
        ("stop", np.int64),
        ("first_column", np.int64),  # Its columns are in_panels[first_column:stop_column].
        ("stop_column", np.int64),
        ("start", np.int64),  # Where it starts in `dense`, or else in `row_starts`.
        ("width", np.int64),  # Its entries for each row, or 0 if it is sparse.
    ]
)

_MOST_BINS_TRIED_SINGLY = 4
_BINS_A_PANEL = 2048  # They fill a first-level cache.
_SAMPLED_ROWS = 256
_SHARE_WORTH_SKIPPING = 0.7
_CELLS_WORTH_SKIPPING = 8  # Rows of unequal length cost a mispredicted branch each.
_ENTRIES_A_SPARSE_ROW = 3
_CELLS_A_BLOCK = 2**20


class BinnedRows(NamedTuple):
    """A binned table, by column for splitting rows and by row for adding them up.

    `codes` is `Bins.padded_codes`. `levels` is (some columns, rows), for the categories that no
    range of those codes can part.

    Columns are added up a *panel* at a time, and `in_panels` lists them in that order, without
    the constant ones. An entry is twice a cell's bin, counted from its panel's first. A dense
    panel is (rows, width) of `dense`. A sparse one leaves out each column's skipped bin, and its
    rows are the runs of `sparse` between its rows + 1 `row_starts`.
    """

    columns: np.ndarray
    codes: Bytes
    levels: np.ndarray
    panels: np.ndarray
    in_panels: Ints
    dense: np.ndarray
    sparse: np.ndarray
    row_starts: Ints

    @property
    def n_bins(self) -> int:
        return int(self.panels["stop"].max(initial=0))

    def constrained(self, directions: Ints) -> "BinnedRows":
        columns = self.columns.copy()  # A layout is shared among fits.
        columns["direction"] = directions
        return self._replace(columns=columns)


def bin_layout(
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
    sizes = np.where(categorical, bins.ranks.counts, bins.counts) + bins.ranks.has_missing
    columns = np.zeros(n_columns, COLUMN)
    columns["n_levels"] = table.schema.level_counts
    columns["has_missing"] = bins.ranks.has_missing
    by_levels = np.where(sizes > _MOST_BINS_TRIED_SINGLY, GROUPED, SINGLY)
    columns["kind"] = np.where(categorical & (sizes > 2), by_levels, IN_ORDER)
    # Every level keeps a bin to itself, whatever `max_bins` is.
    has_levels = (columns["kind"] == GROUPED) | (categorical & (bins.ranks.counts > max_bins))
    columns["levels"] = np.where(has_levels, np.cumsum(has_levels) - 1, NO_LEVELS)
    levels = bins.ranks.codes[has_levels].astype(np.uint32)
    cells = _BinnedColumns(columns, sizes, bins.codes, levels)

    commonest, shares = cells.commonest()
    is_sparse = (shares >= _SHARE_WORTH_SKIPPING) & (sizes > 1)
    is_sparse &= shares[is_sparse].sum() >= _CELLS_WORTH_SKIPPING
    is_sparse |= sizes > MISSING_BIN + 1  # Only sparse entries are wide enough.
    most_sparse = max(1, int(np.sum(1 - shares[is_sparse]) / _ENTRIES_A_SPARSE_ROW))
    dense_groups = _shared_out((sizes > 1) & ~is_sparse, sizes, n_columns)
    groups = dense_groups + _shared_out(is_sparse, sizes, most_sparse)
    in_panels = np.concatenate([np.empty(0, np.int64), *groups])
    edges = np.append(0, np.cumsum(-(-sizes[in_panels] // RUN) * RUN))
    columns["first"][in_panels] = edges[:-1]
    columns["stop"] = columns["first"] + sizes
    columns["skipped"] = np.where(is_sparse, columns["first"] + commonest, NO_BIN)

    panels, place = np.zeros(len(groups), PANEL), 0
    dense = np.empty(n_rows * sum(map(len, dense_groups)), np.uint16)
    entries, row_starts = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for number, chosen in enumerate(groups):
        stop = place + len(chosen)
        offsets = edges[place:stop] - edges[place]
        if number < len(dense_groups):
            start, width = n_rows * place, len(chosen)
            found = 2 * (cells.of(chosen) + offsets[:, None].astype(np.uint16))
            dense[start : n_rows * stop].reshape(n_rows, width)[:] = found.T
        else:
            start, width = sum(map(len, row_starts)), 0
            by_row = cells.uncommon(chosen, commonest[chosen], offsets)
            row_starts.append(by_row.indptr.astype(np.int64) + sum(map(len, entries)))
            entries.append(by_row.data)
        panels[number], place = (edges[place], edges[stop], place, stop, start, width), stop
    by_rows = dense, np.concatenate(entries), np.concatenate(row_starts)
    layout = BinnedRows(columns, bins.padded_codes, levels, panels, in_panels, *by_rows)
    return layout, bins.thresholds


def _shared_out(is_chosen: Bools, sizes: Ints, most_panels: int) -> list[Ints]:
    """The chosen columns, in even panels that stay in the cache if `most_panels` allows."""
    chosen = np.flatnonzero(is_chosen)
    if not len(chosen):
        return []
    ends = np.cumsum(np.maximum(sizes[chosen], RUN))
    panel = (ends - 1) * min(-(-ends[-1] // _BINS_A_PANEL), most_panels) // ends[-1]
    return np.split(chosen, np.flatnonzero(np.diff(panel)) + 1)


class _BinnedColumns(NamedTuple):
    """A binned table by column, read as each cell's place among its column's `sizes` bins."""

    columns: np.ndarray
    sizes: Ints
    codes: Bytes
    levels: np.ndarray

    def of(self, chosen: Ints, step: int = 1) -> np.ndarray:
        """Return (chosen columns, every `step`th row)."""
        found, columns = self.codes[chosen, ::step], self.columns[chosen]
        if columns["has_missing"].any():
            lasts = np.minimum(self.sizes[chosen] - 1, MISSING_BIN).astype(np.uint8)
            found = np.minimum(found, lasts[:, None])
        if len(some := np.flatnonzero(columns["levels"] != NO_LEVELS)):
            found = found.astype(np.uint32)
            found[some] = self.levels[columns["levels"][some], ::step]
        return found

    def commonest(self) -> tuple[Ints, Floats]:
        """Each column's commonest bin and its share. They sway only speed, so a sample will do."""
        every = np.arange(len(self.sizes))
        sample = self.of(every, 1 + self.codes.shape[1] // _SAMPLED_ROWS)
        numbered = sample + (np.cumsum(self.sizes) - self.sizes)[:, None]
        counts = np.bincount(numbered.ravel())[numbered]
        best = counts.argmax(axis=1)
        return sample[every, best].astype(np.int64), counts[every, best] / sample.shape[1]

    def uncommon(self, chosen: Ints, skipped: Ints, offsets: Ints) -> Any:
        """A sparse (rows, chosen columns) matrix of the entries of cells that are not `skipped`."""
        n_rows, entries, rows, lengths = self.codes.shape[1], [], [], [np.zeros(1, np.int64)]
        for block in blocks(len(chosen), 1 + _CELLS_A_BLOCK // n_rows):
            found = self.of(chosen[block])
            places = np.flatnonzero(found != skipped[block, None].astype(found.dtype))
            column, row = np.divmod(places, n_rows)
            entries.append((2 * (found.take(places) + offsets[block][column])).astype(np.uint32))
            rows.append(row.astype(np.int32))
            lengths.append(np.bincount(column, minlength=len(found)))
        parts = np.concatenate(entries), np.concatenate(rows), np.concatenate(lengths).cumsum()
        return sparse.csc_array(parts, (n_rows, len(chosen))).tocsr()
