"""A training table laid out for boosting: one long histogram, and the splits that it offers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foldwise.data.bins import binned
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory

_MOST_LEVELS_TRIED_SINGLY = 4
_SAMPLED_ROWS = 256
_CELLS_WORTH_SKIPPING = 8  # Rows of unequal length cost a mispredicted branch each.

COLUMN = np.dtype(
    [
        ("first", np.int64),  # Its bins are first:stop.
        ("stop", np.int64),
        ("commonest", np.int64),
        ("first_extra", np.int64),  # Its candidates beyond the bins are first_extra:stop_extra.
        ("stop_extra", np.int64),
        ("n_levels", np.int64),
        ("has_missing", np.bool_),  # If so, in the last bin.
        ("grouped", np.bool_),  # Its levels are grouped anew at each node.
    ],
    align=True,
)


class Layout(NamedTuple):
    """The bins of all columns, numbered in one run.

    `codes` is (columns, rows). `entries[row_starts[r]:row_starts[r + 1]]` holds row r's bins too,
    though it may leave out each column's commonest, whose totals follow from the others'.

    Histograms are cumulative within each column. Candidate split c, of column `owners[c]`, sends
    left the totals at bins x + y - z, where x, y, z is `recipes[c]`. The first candidates are the
    bins themselves (c, c, c). The extra ones take missing values left, or part one level from
    the rest.
    """

    columns: np.ndarray
    codes: np.ndarray
    entries: np.ndarray
    row_starts: Ints
    owners: Ints
    recipes: Ints


@dataclass(frozen=True, eq=False)
class LaidOut:
    """A layout, and the (columns, bins) thresholds that turn its splits back into numbers."""

    layout: Layout
    thresholds: Floats


def laid_out(table: Table, weights: Floats, max_bins: int, n_threads: int) -> LaidOut:
    if np.all(weights == 1):
        key = ("boosting", max_bins)
        return table.prepared(key, lambda: _lay_out(table, weights, max_bins, n_threads))
    return _lay_out(table, weights, max_bins, n_threads)


def _lay_out(table: Table, weights: Floats, max_bins: int, n_threads: int) -> LaidOut:
    n_rows, n_columns = table.cells.shape
    require_memory(
        28 * n_rows * n_columns,
        f"Boosting on a {n_rows:,} x {n_columns:,} table",
        "Use fewer rows or columns.",
    )
    bins, categorical = binned(table, weights, max_bins, n_threads), table.schema.categorical
    n_known = np.where(categorical, bins.ranks.counts, bins.counts)
    sizes = n_known + bins.ranks.has_missing
    columns = np.zeros(n_columns, COLUMN)
    columns["stop"] = np.cumsum(sizes)
    columns["first"] = first = columns["stop"] - sizes
    columns["n_levels"] = table.schema.level_counts
    columns["has_missing"] = bins.ranks.has_missing
    columns["grouped"] = categorical & (sizes > _MOST_LEVELS_TRIED_SINGLY)

    index = np.uint16 if sizes.sum() < 2**16 else np.uint32
    codes = bins.codes.astype(index)
    gapped = np.flatnonzero(bins.ranks.has_missing)
    codes[gapped] = np.minimum(codes[gapped], n_known[gapped, None].astype(index))
    codes[categorical] = bins.ranks.codes[categorical]  # Every level keeps a bin to itself.
    codes += first[:, None].astype(index)

    entries, row_starts = _by_row(codes, columns)
    owners, recipes = _candidates(columns, categorical)
    return LaidOut(Layout(columns, codes, entries, row_starts, owners, recipes), bins.thresholds)


def _by_row(codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Also sets each column's commonest bin. That sways only speed, so a sample will do."""
    n_columns, n_rows = codes.shape
    sample = np.sort(codes[:, :: 1 + n_rows // _SAMPLED_ROWS], axis=1)
    counts = np.bincount(sample.ravel())[sample]
    columns["commonest"] = sample[np.arange(n_columns), counts.argmax(axis=1)]
    rows = np.ascontiguousarray(codes.T)
    if counts.max(axis=1).sum() < _CELLS_WORTH_SKIPPING * sample.shape[1]:
        return rows.ravel(), np.arange(n_rows + 1) * n_columns
    kept = np.flatnonzero(rows != columns["commonest"].astype(rows.dtype))
    return rows.take(kept), np.searchsorted(kept, np.arange(n_rows + 1) * n_columns)


def _candidates(columns: np.ndarray, categorical: Any) -> tuple[Ints, Ints]:
    """Also sets where each column's extra candidates lie."""
    first, stop = columns["first"], columns["stop"]
    sizes, numbers = stop - first, np.arange(len(columns))
    varied = np.where(categorical, ~columns["grouped"], columns["has_missing"]) & (sizes > 2)
    n_extra = varied * (sizes - 2)
    columns["stop_extra"] = stop[-1] + np.cumsum(n_extra)
    columns["first_extra"] = columns["stop_extra"] - n_extra

    owner = np.repeat(numbers, n_extra)
    lower = first[owner] + stop[-1] + np.arange(len(owner)) - columns["first_extra"][owner]
    # A level alone on the right is like missing values on the left: all but a span of bins.
    upper = np.where(categorical[owner], lower + 1, stop[owner] - 2)
    extra = np.stack([lower, stop[owner] - 1, upper], axis=1)
    plain = np.repeat(np.arange(stop[-1]), 3).reshape(-1, 3)
    return np.concatenate([np.repeat(numbers, sizes), owner]), np.concatenate([plain, extra])
