"""Columns as at most 255 bins, for split searches that add up histograms."""

from dataclasses import dataclass

import numpy as np

from foldwise.data.edges import MISSING_BIN, share_out
from foldwise.data.ranks import Ranks, ranked, threshold_between
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bytes, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.threads import blocks, thread_map

_PADDING = 64


@dataclass(frozen=True, eq=False)
class Bins:
    """A table's cells as small bin numbers.

    `codes` is (columns, rows). Column j uses bins `0:counts[j]`, and MISSING_BIN where missing.
    `padded_codes` is the same memory, flat and with room to read a vector from its last cell.

    A number is in bin b or lower if it is at most `thresholds[j, b]`; from the last bin on, that
    is the largest float, which parts present from missing. A level has a bin to itself while
    there are enough; after that the lightest levels share the last. `bin_of[ranks.starts[j] + r]`
    is the bin of rank, or level, r.
    """

    codes: Bytes
    padded_codes: Bytes
    counts: Ints
    thresholds: Floats
    bin_of: Bytes
    ranks: Ranks

    def level_bins(self, column: int) -> Bytes:
        """The bin of each level of a categorical column."""
        return self.bin_of[self.ranks.starts[column] : self.ranks.starts[column + 1]]


def binned(table: Table, weights: Floats, max_bins: int = 255, n_threads: int = 1) -> Bins:
    """Bins of about equal weight. `table` is a training table, and `max_bins` is 2 to 255."""
    if np.all(weights == 1):
        return table.prepared(
            ("bins", max_bins), lambda: _bins(table, weights, max_bins, n_threads)
        )
    return _bins(table, weights, max_bins, n_threads)


def _bins(table: Table, weights: Floats, max_bins: int, n_threads: int) -> Bins:
    ranks = ranked(Table(table.schema, table.values) if table.is_sparse else table, n_threads)
    n_columns, counts = len(ranks.counts), np.minimum(ranks.counts, max_bins)
    column_of = np.repeat(np.arange(n_columns), ranks.counts)
    bin_of = (np.arange(len(column_of)) - ranks.starts[column_of]).astype(np.uint8)
    for column in np.flatnonzero(ranks.counts > max_bins):
        bins = bin_of[ranks.starts[column] : ranks.starts[column + 1]]
        totals = np.bincount(ranks.codes[column], weights)[: len(bins)]
        if table.schema.categorical[column]:
            bins[:] = max_bins - 1
            bins[np.argsort(-totals, kind="stable")[: max_bins - 1]] = np.arange(max_bins - 1)
        else:
            share_out(totals.astype(np.float64), max_bins, bins)
            counts[column] = bins[-1] + 1

    thresholds = np.full((n_columns, MISSING_BIN), np.finfo(np.float64).max)
    tops = np.flatnonzero((bin_of[1:] != bin_of[:-1]) & (column_of[1:] == column_of[:-1]))
    between = threshold_between(ranks.values[tops], ranks.values[tops + 1])
    thresholds[column_of[tops], bin_of[tops]] = between

    padded_codes = np.zeros(ranks.codes.size + _PADDING, np.uint8)
    codes = padded_codes[:-_PADDING].reshape(ranks.codes.shape)

    def recode(block: slice) -> None:
        _recode(ranks.codes[block], ranks.starts[block.start :], bin_of, codes[block])

    thread_map(recode, blocks(n_columns, max(1, 2**20 // len(table))), n_threads)
    return Bins(codes, padded_codes, counts, thresholds, bin_of, ranks)


@borrowing_kernel
def _recode(ranks: np.ndarray, starts: Ints, bin_of: Bytes, codes: Bytes) -> None:
    for column in range(len(ranks)):
        bins = bin_of[starts[column] : starts[column + 1]]
        for row in range(ranks.shape[1]):
            rank = ranks[column, row]
            codes[column, row] = bins[rank] if rank < len(bins) else MISSING_BIN
