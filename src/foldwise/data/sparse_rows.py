"""Putting the entries of sparse rows in column order. A text vectoriser leaves them unsorted.

With SciPy's sort alone, a linear model takes two thirds longer on long texts.
"""

from typing import Any

import numpy as np
from scipy import sparse

from foldwise.runtime.arrays import Floats, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.instructions import trailing_zeros

_FEWEST_ENTRIES = 50_000
_BITS, _SHIFT, _ONE = np.uint64(64), np.uint64(6), np.uint64(1)
_Csr = tuple[Floats, Ints32, Ints32]


def canonical(cells: Any) -> Any:
    """A copy of float64 CSR `cells`, with each row sorted and its repeated columns added up."""
    n_rows, width = cells.shape
    if not (
        cells.indices.dtype == cells.indptr.dtype == np.int32
        and cells.nnz > max(_FEWEST_ENTRIES, width, n_rows * width // 2**14)
    ):
        cells = cells.copy()
        cells.sum_duplicates()
        return cells
    given = (
        np.require(cells.data, requirements=["C", "W"]),
        np.require(cells.indices, requirements=["C", "W"]),
        np.require(cells.indptr, requirements=["C", "W"]),
    )
    values, columns, starts = map(np.empty_like, given)
    marks, groups = (np.zeros(width // size + 1, np.uint64) for size in (64, 64**2))
    _sort_rows(given, (values, columns, starts), np.zeros(width), marks, groups)
    cells = sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), cells.shape)
    cells.has_canonical_format = True
    return cells


@borrowing_kernel
def _sort_rows(given: _Csr, ordered: _Csr, dense: Floats, marks: Any, groups: Any) -> None:
    """Spread each row over `dense` and read it back, which is five times as fast as comparing.

    `marks` has a bit for each column in use, and `groups` one for each word of `marks` in use.
    """
    (given_values, given_columns, given_starts), (values, columns, starts) = given, ordered
    place, starts[0] = np.uint64(0), 0
    for row in range(len(starts) - 1):
        for entry in range(np.uint64(given_starts[row]), np.uint64(given_starts[row + 1])):
            column = np.uint64(given_columns[entry])
            word = column >> _SHIFT
            dense[column] += given_values[entry]
            marks[word] |= _ONE << column % _BITS
            groups[word >> _SHIFT] |= _ONE << word % _BITS
        for group in range(np.uint64(len(groups))):
            used, groups[group] = groups[group], 0
            while used:
                word = group * _BITS + trailing_zeros(used)
                column = word * _BITS + trailing_zeros(marks[word])
                marks[word] &= marks[word] - _ONE
                used &= used - np.uint64(marks[word] == 0)
                columns[place], values[place], dense[column] = column, dense[column], 0.0
                place += _ONE
        starts[row + 1] = place
