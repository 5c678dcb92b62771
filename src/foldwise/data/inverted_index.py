"""Products of sparse rows with other sparse rows, whose cells are listed by column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.instructions import items_from

_COMMON = 8  # A column that one row in this many uses is quicker written out, for SIMD.


class Lists(NamedTuple):
    """The rows or columns of a sparse matrix. List i is `starts[i] : starts[i + 1]` of the rest."""

    starts: NDArray[np.uint64]
    places: NDArray[np.uint32]
    values: Any


def by_row(matrix: Any, dtype: Any = np.float64) -> Lists:
    places = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
    values = np.require(matrix.data, dtype, ["C", "W"])
    return Lists(matrix.indptr.astype(np.uint64), places, values)


def by_column(rows: Lists, width: int) -> Lists:
    """The inverted index. A common column's list has a value for every row, and no places."""
    n_rows, counts = len(rows.starts) - 1, np.bincount(rows.places, minlength=width)
    counts[counts > n_rows // _COMMON] = n_rows
    starts = np.zeros(width + 1, np.uint64)
    np.cumsum(counts.view(np.uint64), out=starts[1:])
    index = Lists(starts, np.empty(starts[-1], np.uint32), np.zeros(starts[-1], rows.values.dtype))
    _invert(rows, index, starts.copy())
    return index


def written_out(columns: Any) -> Lists:
    """A C-ordered (columns, rows) array as an inverted index."""
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.uint64)
    return Lists(starts, np.empty(0, np.uint32), columns.ravel())


@borrowing_kernel
def _invert(rows: Lists, index: Lists, ends: NDArray[np.uint64]) -> None:
    n_rows, one = np.uint64(len(rows.starts) - 1), np.uint64(1)
    for row in range(n_rows):
        for entry in range(rows.starts[row], rows.starts[row + one]):
            column = rows.places[entry]
            first = index.starts[column]
            at = first + row if index.starts[column + one] - first == n_rows else ends[column]
            index.places[at], index.values[at] = row, rows.values[entry]
            ends[column] += one


@borrowing_kernel
def add_products(rows: Lists, first: int, index: Lists, totals: Any) -> None:
    """Add to `totals` the dot products of `rows`, from `first` on, with the rows of `index`."""
    for row in range(len(totals)):
        add_overlaps(rows, first + row, index, 2.0, totals[row])


@inner_kernel
def add_overlaps(rows: Lists, row: int, index: Lists, power: float, totals: Any) -> None:
    """Add to `totals` the overlap of one row with each row of `index`, for a power of 1 or 2.

    |a - b| ** power = |a| ** power + |b| ** power - 2 * overlap(a, b), which is 0 if either is.
    """
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column, ours = rows.places[entry], rows.values[entry]
        first: Any = np.int64(index.starts[column])
        n = np.int64(index.starts[column + 1]) - first
        places, theirs = items_from(index.places, first), items_from(index.values, first)
        if n == len(totals):
            for at in range(n):
                totals[at] += _overlap(ours, theirs[at], power)
        else:
            for at in range(n):
                totals[places[at]] += _overlap(ours, theirs[at], power)


@inner_kernel
def _overlap(a: Any, b: Any, power: float) -> Any:
    if power == 2:
        return a * b
    size, along = abs(a), b if a > 0 else -b
    along = along if along > 0 else size - size
    return along if along < size else size
