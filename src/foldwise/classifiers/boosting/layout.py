"""A training table laid out for boosting, with the bins of all columns in one long histogram."""

from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy import sparse

from foldwise.classifiers.boosting.binning import NO_LEVELS, BinnedColumns, binned_columns
from foldwise.data.edges import Edges
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.pairs import RUN
from foldwise.runtime.threads import thread_map

# How a column is split: at a bin, one level from the rest, or into two groups of levels.
IN_ORDER, SINGLY, GROUPED = range(3)
NO_BIN = -1
PACKED_WIDTH = 8  # Of a panel, at most.

COLUMN = np.dtype(
    [
        ("first", np.int64),  # Its bins are first:stop, and start on a multiple of RUN.
        ("stop", np.int64),
        ("skipped", np.int64),  # A bin so common that its totals are found by subtraction.
        ("start", np.int64),  # Its cells are codes[start:end].
        ("end", np.int64),
        ("first_top", np.int64),  # Of its bins, in `tops`.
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
        ("start", np.int64),  # Where it starts in `dense` or `packed`, or else in `row_starts`.
        ("width", np.int64),  # Its entries for each row, or 0 if it is sparse.
    ]
)

_MOST_BINS_TRIED_SINGLY = 4
_BINS_A_PANEL = 2048  # They fill a first-level cache.
_SAMPLED_ROWS = 256
_SHARE_WORTH_SKIPPING = 0.7
_CELLS_WORTH_SKIPPING = 8  # Rows of unequal length cost a mispredicted branch each.
_ENTRIES_A_SPARSE_ROW = 3
_CELLS_WORTH_PACKING = 2**24
_CELLS_WORTH_THREADS = 2**20


class BinnedRows(NamedTuple):
    """A binned table, by column for splitting rows and by row for adding them up.

    `codes`, `rows` and `levels` are those of `BinnedColumns`, and `tops` those of its `Edges`.

    Columns are added up a *panel* at a time, and `in_panels` lists them in that order, without
    the constant ones. Their `offsets` are their first bins, counted from the panel's first.
    An entry is twice the sum of a bin and its offset. A dense panel is (rows, width) entries of
    `dense` or, in a table too large for the cache, bare bins of `packed`. A sparse one leaves out
    each column's skipped bin, and its rows are the runs of `sparse` between its rows + 1
    `row_starts`.
    """

    columns: np.ndarray
    codes: Bytes
    rows: Ints32
    levels: np.ndarray
    tops: Floats
    panels: np.ndarray
    in_panels: Ints
    offsets: np.ndarray
    dense: np.ndarray
    packed: Bytes
    sparse: np.ndarray
    row_starts: Ints

    @property
    def n_entries(self) -> int:
        return len(self.dense) + len(self.packed) + len(self.sparse)

    @property
    def n_bins(self) -> int:
        return int(self.panels["stop"].max(initial=0))

    def constrained(self, directions: Ints) -> "BinnedRows":
        columns = self.columns.copy()  # A layout is shared among fits.
        columns["direction"] = directions
        return self._replace(columns=columns)


def bin_layout(
    table: Table, weights: Floats, max_bins: int, fewest_stored: int, n_threads: int
) -> BinnedRows:
    """A table's layout, which unweighted fits share."""

    def build() -> BinnedRows:
        binned, edges = binned_columns(table, weights, max_bins, fewest_stored, n_threads)
        return lay_out(binned, edges, table.schema, n_threads)

    key = "boosting", max_bins, fewest_stored if table.is_sparse else None
    return table.prepared(key, build) if weights.min() == weights.max() else build()


def lay_out(binned: BinnedColumns, edges: Edges, schema: Schema, n_threads: int) -> BinnedRows:
    n_rows, columns = binned.n_rows, np.zeros(len(schema), COLUMN)
    columns["start"], columns["end"] = binned.starts[:-1], binned.starts[1:]
    columns["first_top"], columns["levels"] = edges.starts[:-1], binned.lines
    columns["n_levels"], columns["has_missing"] = schema.level_counts, binned.has_missing()
    sizes = np.where(schema.categorical, schema.level_counts, np.diff(edges.starts))
    sizes += columns["has_missing"]
    by_levels = np.where(sizes > _MOST_BINS_TRIED_SINGLY, GROUPED, SINGLY)
    columns["kind"] = np.where(schema.categorical & (sizes > 2), by_levels, IN_ORDER)

    if binned.is_sparse:
        commonest, is_sparse = binned.zeros.astype(np.int64), sizes > 1
        shares = 1 - np.diff(binned.starts) / n_rows
    else:
        commonest, shares = _commonest(binned, sizes)
        is_sparse = (shares >= _SHARE_WORTH_SKIPPING) & (sizes > 1)
        is_sparse &= shares[is_sparse].sum() >= _CELLS_WORTH_SKIPPING
        is_sparse |= binned.lines != NO_LEVELS  # Only sparse entries are wide enough.
    most_sparse = max(1, int(np.sum(1 - shares[is_sparse]) / _ENTRIES_A_SPARSE_ROW))
    is_dense = (sizes > 1) & ~is_sparse
    is_packed = n_rows * np.count_nonzero(is_dense) > _CELLS_WORTH_PACKING
    room = np.full(len(sizes), _BINS_A_PANEL // PACKED_WIDTH) if is_packed else sizes
    dense_groups = _shared_out(is_dense, room, len(schema))
    groups = dense_groups + _shared_out(is_sparse, sizes, most_sparse)
    in_panels = np.concatenate([np.empty(0, np.int64), *groups])
    firsts = np.append(0, np.cumsum(-(-sizes[in_panels] // RUN) * RUN))
    columns["first"][in_panels] = firsts[:-1]
    columns["stop"] = columns["first"] + sizes
    columns["skipped"] = np.where(is_sparse, columns["first"] + commonest, NO_BIN)

    panels, places = np.zeros(len(groups), PANEL), np.cumsum([0, *map(len, groups)])
    n_dense, widths = len(dense_groups), np.diff(places)
    panels["first"], panels["stop"] = firsts[places[:-1]], firsts[places[1:]]
    panels["first_column"], panels["stop_column"] = places[:-1], places[1:]
    panels["width"][:n_dense] = widths[:n_dense]
    panels["start"] = np.append(
        n_rows * places[:n_dense], (n_rows + 1) * np.arange(len(groups) - n_dense)
    )
    offsets = np.zeros(len(in_panels) + PACKED_WIDTH, np.uint32)  # So many are read at once.
    offsets[: len(in_panels)] = firsts[:-1] - np.repeat(panels["first"], widths)
    n_cells = n_rows * places[n_dense]
    dense, packed = (
        np.empty(0 if is_packed else n_cells, np.uint16),
        np.empty(n_cells * is_packed, np.uint8),
    )
    row_starts = np.zeros((len(groups) - n_dense, n_rows + 1), np.int64)

    def fill(number: int) -> np.ndarray:
        """Fill the panel's part of `dense` or `row_starts`, and return its sparse entries."""
        chosen, own = columns[groups[number]], offsets[places[number] : places[number + 1]]
        if number < n_dense:
            start = panels["start"][number]
            _interleave(binned.codes, chosen, own, dense[start:], packed[start:])
            return own[:0]
        starts = row_starts[number - n_dense]
        if binned.is_sparse:
            return _stored_entries(binned, chosen, own, starts)
        for is_counted in (False, True):
            entries = np.empty(starts[-1], np.uint32)
            _list_uncommon(binned.codes, binned.levels, chosen, own, starts, entries, is_counted)
        return entries

    threads = n_threads if len(binned.codes) > _CELLS_WORTH_THREADS else 1
    entries = np.concatenate([offsets[:0], *thread_map(fill, range(len(groups)), threads)])
    row_starts[1:] += np.cumsum(row_starts[:-1, -1:], axis=0)
    by_row = dense, packed, entries, row_starts.ravel()
    by_column = columns, binned.codes, binned.rows, binned.levels, edges.tops
    return BinnedRows(*by_column, panels, in_panels, offsets, *by_row)


def _shared_out(is_chosen: Bools, sizes: Ints, most_panels: int) -> list[Ints]:
    """The chosen columns, in even panels that stay in the cache if `most_panels` allows."""
    chosen = np.flatnonzero(is_chosen)
    if not len(chosen):
        return []
    ends = np.cumsum(np.maximum(sizes[chosen], RUN))
    panel = (ends - 1) * min(-(-ends[-1] // _BINS_A_PANEL), most_panels) // ends[-1]
    return np.split(chosen, np.flatnonzero(np.diff(panel)) + 1)


def _commonest(binned: BinnedColumns, sizes: Ints) -> tuple[Ints, Floats]:
    """Each column's commonest bin and its share. They sway only speed, so a sample will do."""
    every, step = np.arange(len(sizes)), 1 + binned.n_rows // _SAMPLED_ROWS
    sample = np.minimum(binned.matrix[:, ::step], sizes[:, None] - 1)
    sample[binned.lines != NO_LEVELS] = binned.levels[:, ::step]
    numbered = sample + (np.cumsum(sizes) - sizes)[:, None]
    counts = np.bincount(numbered.ravel())[numbered]
    best = counts.argmax(axis=1)
    return sample[every, best], counts[every, best] / sample.shape[1]


def _stored_entries(
    binned: BinnedColumns, chosen: np.ndarray, offsets: np.ndarray, row_starts: Ints
) -> np.ndarray:
    """As `_list_uncommon`, for a sparse table."""
    lengths = chosen["end"] - chosen["start"]
    starts = np.append(0, np.cumsum(lengths))
    places = np.arange(starts[-1]) + np.repeat(chosen["start"] - starts[:-1], lengths)
    lasts = np.repeat(chosen["stop"] - chosen["first"] - 1, lengths)
    entries = 2 * (np.minimum(binned.codes[places], lasts) + np.repeat(offsets, lengths))
    shape = binned.n_rows, len(chosen)
    by_row = sparse.csc_array((entries, binned.rows[places], starts), shape).tocsr()
    row_starts[:] = by_row.indptr
    return by_row.data.astype(np.uint32)


@borrowing_kernel
def _interleave(
    codes: Bytes, chosen: np.ndarray, offsets: np.ndarray, dense: np.ndarray, packed: Bytes
) -> None:
    """Fill a dense panel with the `chosen` columns' bins, of which missing is the last."""
    width, n_rows = uint64(len(chosen)), chosen[0].end - chosen[0].start
    for first in range(0, n_rows, 1024):
        for place in range(width):
            column = chosen[place]
            own, last = codes[column.start :], column.stop - column.first - 1
            offset = offsets[place]
            for row in range(uint64(first), uint64(min(first + 1024, n_rows))):
                if len(packed):
                    packed[row * width + place] = min(own[row], last)
                else:
                    dense[row * width + place] = 2 * (min(own[row], last) + offset)


@borrowing_kernel
def _list_uncommon(
    codes: Bytes,
    levels: np.ndarray,
    chosen: np.ndarray,
    offsets: np.ndarray,
    row_starts: Ints,
    entries: np.ndarray,
    is_counted: bool,
) -> None:
    """Find a sparse panel's `row_starts` or, once it `is_counted`, fill its `entries`."""
    n_rows = len(row_starts) - 1
    for first in range(0, n_rows, 1024):
        for place in range(len(chosen)):
            column = chosen[place]
            own, last = codes[column.start :], column.stop - column.first - 1
            line, skipped = column.levels, column.skipped - column.first
            for row in range(uint64(first), uint64(min(first + 1024, n_rows))):
                code = min(own[row], last) if line == NO_LEVELS else levels[line, row]
                if not is_counted:
                    row_starts[row] += code != skipped
                elif code != skipped:  # Each row fills from its end, which so becomes its start.
                    row_starts[row] -= 1
                    entries[uint64(row_starts[row])] = 2 * (code + offsets[place])
    for row in range(0 if is_counted else n_rows):
        row_starts[row + 1] += row_starts[row]
