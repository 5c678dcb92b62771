"""Where to cut columns into at most 255 bins, for split searches that add up histograms."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint8, uint64

from foldwise.data.table import Table
from foldwise.runtime.arrays import Bytes, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.threads import blocks, thread_map

MISSING_BIN = 255

_SAMPLED_ROWS = 200_000
_CELLS_A_BLOCK = 2**17
_LARGEST = np.finfo(np.float64).max


class Edges(NamedTuple):
    """The upper edges of each column's bins: those of column j are `tops[starts[j]:starts[j + 1]]`.

    A number is in the first bin whose top it does not exceed. The last top is the largest float.
    """

    tops: Floats
    starts: Ints

    @classmethod
    def joined(cls, columns: list[Floats]) -> "Edges":
        return cls(np.concatenate(columns), np.cumsum([0, *map(len, columns)]))

    def of(self, column: int) -> Floats:
        return self.tops[self.starts[column] : self.starts[column + 1]]

    def code(self, values: Floats, starts: Ints, bins: Bytes, bin_starts: Ints) -> None:
        """Write the bins of each column's `values[starts[j]:starts[j + 1]]` at `bin_starts[j]`."""
        _code(self.tops, self.starts, values, starts, bins, bin_starts)


def dense_edges(table: Table, weights: Floats, max_bins: int, n_threads: int = 1) -> Edges:
    """Bins of about equal weight, and one for each of a category's first 255 levels.

    A tall table's come from a sample, and its extremes, so that a rare flag keeps its own bin.
    """
    cells, n_rows = table.cells, len(table)
    if n_rows > _SAMPLED_ROWS:
        ends = thread_map(lambda end: end.reduce(cells), (np.fmin, np.fmax), n_threads)
        rows = np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLED_ROWS, replace=False))
        cells, weights = cells[rows], weights[rows]
        cells[:2] = ends
    is_weighted = weights.min() < weights.max()

    def cut(block: slice) -> list[Floats]:
        values = np.array(cells[:, block].T, np.float64, order="C")
        totals = weights[values.argsort()] if is_weighted else np.ones(values.shape)
        values.sort()
        starts = np.arange(len(values) + 1) * len(cells)
        counts = _cut(values.ravel(), totals.ravel(), starts, max_bins)
        return [tops[:count].copy() for tops, count in zip(values, counts, strict=True)]

    spans = blocks(cells.shape[1], 1 + _CELLS_A_BLOCK // len(cells))
    columns = [tops for part in thread_map(cut, spans, n_threads) for tops in part]
    for column in np.flatnonzero(table.schema.level_counts):
        n_levels = min(table.schema.level_counts[column], MISSING_BIN)
        columns[column] = np.append(np.arange(n_levels - 1), _LARGEST)
    return Edges.joined(columns)


def sparse_edges(by_column: Any, weights: Floats, max_bins: int) -> Edges:
    """The `dense_edges` of a CSC matrix, in each column of which one entry stands for the zeros."""
    every = np.arange(by_column.shape[1])
    columns = np.repeat(every, np.diff(by_column.indptr))
    weights = weights if weights.min() < weights.max() else np.ones(len(weights))
    totals = weights[by_column.indices]
    has_zeros = np.diff(by_column.indptr) < len(weights)
    of_zeros = np.maximum(weights.sum() - np.bincount(columns, totals, len(every)), 0)
    values = np.append(by_column.data, np.where(has_zeros, 0.0, np.nan))
    order = np.lexsort((values, np.append(columns, every)))
    values, starts = values[order], by_column.indptr + np.arange(len(every) + 1)
    counts = _cut(values, np.append(totals, of_zeros)[order], starts, max_bins)
    ends = np.cumsum(counts)
    places = np.arange(ends[-1]) + np.repeat(starts[:-1] - ends + counts, counts)
    return Edges(values[places], np.append(0, ends))


def _cut(values: Floats, totals: Floats, starts: Ints, max_bins: int) -> Ints:
    counts = np.empty(len(starts) - 1, np.int64)
    _find_tops(values, totals, starts, max_bins, np.empty(len(values), np.uint8), counts)
    return counts


@borrowing_kernel
def _find_tops(
    values: Floats, totals: Floats, starts: Ints, max_bins: int, bins: Bytes, counts: Ints
) -> None:
    """Overwrite the start of each column's sorted `values` with its `counts[j]` tops.

    `totals` are the values' weights, and are overwritten too. NaN comes last.
    """
    for column in range(len(counts)):
        own, weights = values[starts[column] : starts[column + 1]], totals[starts[column] :]
        n_distinct, total, previous = uint64(0), 0.0, np.nan
        for place in range(uint64(len(own))):
            value = own[place]
            if value != value:
                break
            is_new = value != previous
            n_distinct, total = n_distinct + uint64(is_new), total * (not is_new) + weights[place]
            own[n_distinct - uint64(1)], weights[n_distinct - uint64(1)] = value, total
            previous = value
        n_bins = min(max_bins, _bins_worth_having(weights[:n_distinct]))
        is_shared, count = n_distinct > n_bins, 0
        if is_shared:
            share_out(weights[:n_distinct], n_bins, bins)
        for rank in range(1, np.int64(n_distinct)):
            if not is_shared or bins[rank] != bins[rank - 1]:
                low, high = own[rank - 1], own[rank]
                middle = low / 2 + high / 2  # Between adjacent floats, it may equal either.
                own[count], count = middle if low <= middle < high else low, count + 1
        own[count], counts[column] = _LARGEST, count + 1


@inner_kernel
def _bins_worth_having(totals: Floats) -> int:
    """Few, where nine rows in ten share a value and the others seldom repeat, as in TF-IDF.

    A bin for each of those rows would cost far more than adding them up does, and tell nothing.
    """
    whole, heaviest, lightest = 0.0, 0.0, np.inf
    for total in totals:
        whole, heaviest, lightest = whole + total, max(heaviest, total), min(lightest, total)
    if whole - heaviest < min(whole / 10, 2 * len(totals) * lightest):
        return 8 + int(np.sqrt(len(totals)))
    return MISSING_BIN


@borrowing_kernel
def share_out(totals: Floats, n_bins: int, bins: Bytes) -> None:
    """Fill `bins` with each rank's bin. A heavy value gets its own, and the rest share evenly."""
    whole = 0.0
    for total in totals:
        whole += total
    heavy, light_weight, light_bins = whole / n_bins, whole, n_bins
    for total in totals:
        if total >= heavy:
            light_weight -= total
            light_bins -= 1
    current, held = 0, 0.0
    for rank in range(len(totals)):
        is_heavy = totals[rank] >= heavy
        is_full = is_heavy or held >= heavy or held * max(light_bins, 1) >= light_weight
        if rank and is_full and current < n_bins - 1:
            if totals[rank - 1] < heavy:
                light_weight -= held
                light_bins -= 1
            current, held = current + 1, 0.0
        held += totals[rank]
        bins[rank] = current


@borrowing_kernel
def _code(
    tops: Floats, top_starts: Ints, values: Floats, starts: Ints, bins: Bytes, bin_starts: Ints
) -> None:
    """A binary search, one step for all of a column's values at a time, so none waits on a load."""
    for column in range(len(starts) - 1):
        own, found = values[starts[column] : starts[column + 1]], bins[bin_starts[column] :]
        edges = tops[top_starts[column] : top_starts[column + 1]]
        last = uint64(len(edges) - 1)
        for place in range(uint64(len(own))):
            found[place] = 0
        for bit in range(7, -1, -1):
            below = uint64((1 << bit) - 1)
            for place in range(uint64(len(own) * (below < last))):
                is_above = edges[min(found[place] + below, last)] < own[place]
                found[place] |= uint8(is_above) << bit
        for place in range(uint64(len(own))):
            found[place] = found[place] if own[place] == own[place] else MISSING_BIN
