"""Searching sparse points. For powers 1 and 2, only the cells that two points share are read."""

import numpy as np

from foldwise.classifiers.neighbours.metric import GOWER_POWER, Metric, Points
from foldwise.classifiers.neighbours.ranking import UNDERFLOW, Nearest, admit, merge
from foldwise.data.inverted_index import Lists, add_overlaps, by_column, by_row
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.threads import blocks, checkpoint

_CELLS_PER_CALL = 10**8
_ROUNDING = 1e-12  # Of a sum of powers, relative to the two points' sizes.
_CANCELLED = 0.01  # A sum that is less of those sizes has lost digits, so it is measured afresh.


class SparseSearch:
    """Exact search among the `members` of some points. A point's size is its sum of powers."""

    def __init__(self, metric: Metric, points: Points, members: Ints) -> None:
        matrix = points.matrix if len(members) == len(points.codes) else points.matrix[members]
        self._metric, self._members, self._rows = metric, members, by_row(matrix)
        self._index = by_column(self._rows, matrix.shape[1]) if metric.p in (1, 2) else self._rows
        self._sizes = self._sizes_of(self._rows)

    def search(self, queries: Points, nearest: Nearest) -> None:
        (n_queries, width), n_points = queries.matrix.shape, len(self._members)
        asked, overlaps = by_row(queries.matrix), np.zeros(n_points)
        searched, sizes = (self._rows, self._index, self._sizes), self._sizes_of(asked)
        norm = float(self._metric.p), width
        for block in blocks(n_queries, 1 + _CELLS_PER_CALL // (n_points + len(self._rows.values))):
            checkpoint()
            _search(asked, sizes, (block.start, block.stop), searched, norm, overlaps, nearest)
        nearest.found[:] = self._members[nearest.found]

    def _sizes_of(self, rows: Lists) -> Floats:
        n_rows = len(rows.starts) - 1
        if self._metric.name == "cosine":  # A row of zeros too is then square to all others.
            return np.ones(n_rows)
        powers = np.square(rows.values) if self._metric.p == 2 else np.abs(rows.values)
        owners = np.arange(n_rows).repeat(np.diff(rows.starts).astype(np.int64))
        return np.bincount(owners, powers, n_rows).astype(np.float64)


@borrowing_kernel
def _search(
    queries: Lists,
    query_sizes: Floats,
    query_range: tuple[int, int],
    searched: tuple[Lists, Lists, Floats],
    norm: tuple[float, int],
    overlaps: Floats,
    nearest: Nearest,
) -> None:
    """Fill a range of queries' lists. `overlaps` is zero before and after."""
    (points, index, sizes), power = searched, norm[0]
    is_indexed = power == 1 or power == 2
    for query in range(query_range[0], query_range[1]):
        n_batched, own, reach = np.uint64(0), query_sizes[query], np.inf
        if is_indexed:
            add_overlaps(queries, query, index, power, overlaps)
        for point in range(len(sizes)):
            size = own + sizes[point]
            total, overlaps[point] = size - 2 * overlaps[point], 0.0
            if total - _ROUNDING * size > reach:
                continue
            farthest = nearest.lengths[query, -1]
            if is_indexed and total > _CANCELLED * size + UNDERFLOW:
                length = np.sqrt(total) if power == 2 else total
            else:
                length = _measured(queries, query, points, point, norm, farthest)
            if length < farthest:
                n_batched = admit(nearest, query, n_batched, length, point)
                if is_indexed and not n_batched:
                    reach = nearest.lengths[query, -1] ** power + UNDERFLOW
        merge(nearest, query, n_batched)


@inner_kernel
def _measured(
    ours: Lists, row: int, theirs: Lists, point: int, norm: tuple[float, int], farthest: float
) -> float:
    """The length between two rows, from their offsets; past `farthest`, only a lower bound.

    Powers are of offsets over the largest so far, so they neither overflow nor vanish.
    """
    (power, width), one = norm, np.uint64(1)
    a, a_stop = ours.starts[row], ours.starts[row + 1]
    b, b_stop = theirs.starts[point], theirs.starts[point + 1]
    largest, total, n_present = 0.0, 0.0, width
    while a < a_stop or b < b_stop:
        our_column = np.int64(ours.places[a]) if a < a_stop else width
        their_column = np.int64(theirs.places[b]) if b < b_stop else width
        offset = 0.0
        if our_column <= their_column:
            offset, a = ours.values[a], a + one
        if their_column <= our_column:
            offset, b = offset - theirs.values[b], b + one
        offset = abs(offset)
        if power == GOWER_POWER:
            total += offset if offset >= 0 else 0.0
            n_present -= offset != offset
        elif offset > farthest:
            return offset
        elif offset > largest:
            total, largest = total * (largest / offset) ** power + 1, offset
        elif offset > 0 and power < np.inf:
            total += (offset / largest) ** power
    if power == GOWER_POWER:
        return total / n_present if n_present else 1.0
    return float(largest * total ** (1 / power))
