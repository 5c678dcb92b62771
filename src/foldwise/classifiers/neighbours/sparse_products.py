"""The screen's dot products for queries that are mostly zeros, as one-hot rows are.

The usual tile is several queries by one panel of points, and skips only the cells that none of
them uses. Here it is one query by several panels, and skips all its zeros.
"""

from typing import NamedTuple

import numpy as np

from foldwise.runtime.arrays import Floats32, Ints
from foldwise.runtime.jit import simd
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.simd import TILE_HEIGHT, TILE_WIDTH

_COST = 1.7  # Of a product here, over one in the usual tile.
_CACHED_CELLS = 7000  # The points' cells for one part of the columns should stay in the L1 cache.
_LEAST_PART_CELLS = 16
_MOST_PARTS = 4  # Each adds a rounding.


class UsedCells(NamedTuple):
    """Query q uses `cells[starts[q, p] : starts[q, p + 1]]` in part p of the columns.

    There are no queries if the usual tile is quicker.
    """

    starts: Ints
    cells: Ints


DENSE = UsedCells(np.empty((0, 0), np.int64), np.empty(0, np.int64))


def used_cells(panels: Floats32, size: int, first: int) -> UsedCells:
    """For panels of queries, each `size` cells long, whose dense part starts at `first`."""
    is_used = panels.view(np.int32).reshape(-1, size, TILE_HEIGHT) != 0
    is_used[:, :first] = False
    cost = _COST * np.count_nonzero(is_used) / TILE_HEIGHT
    if cost >= len(is_used) * (size - first):
        return DENSE
    by_query = is_used.transpose(0, 2, 1).copy()
    if cost >= np.count_nonzero(by_query.any(axis=1)):
        return DENSE
    places, rows = np.flatnonzero(by_query), np.arange(0, is_used.size, size)
    n_parts = 1 + min(
        size * TILE_HEIGHT * TILE_WIDTH // _CACHED_CELLS,
        len(places) // len(rows) // _LEAST_PART_CELLS,
        _MOST_PARTS - 1,
    )
    edges = np.arange(n_parts + 1) * size // n_parts
    return UsedCells(places.searchsorted(rows[:, None] + edges), places % size)


@inner_kernel
def multiply_used(
    queries: Floats32,
    used: UsedCells,
    first_query: int,
    points: Floats32,
    start: int,
    stop: int,
    products: Floats32,
) -> None:
    """Multiply as many queries as `products` has room for by the points from `start` to `stop`.

    `points` and `products` have a row for each panel, and TILE_HEIGHT rows to spare.
    """
    keep_compact()
    (starts, cells), size = used, points.shape[1] // TILE_WIDTH
    n_lines, left = products.shape[1] // TILE_WIDTH, len(starts) - first_query
    for panel in range(0, (stop - start + TILE_WIDTH - 1) // TILE_WIDTH, TILE_HEIGHT):
        for part in range(starts.shape[1] - 1):
            for line in range(n_lines if n_lines < left else left):
                query, whole = first_query + line, simd.whole_zero_tile()
                ours, lane = query // TILE_HEIGHT * size, query % TILE_HEIGHT
                low, high = np.uint64(starts[query, part]), np.uint64(starts[query, part + 1])
                for place in range(low, high):
                    col = cells[place]
                    whole = whole + simd.pair_products(
                        simd.filled(queries, ours + col, lane),
                        simd.load_tile(points, start // TILE_WIDTH + panel, col * TILE_WIDTH),
                    )
                total = simd.as_floats(whole)
                if part:
                    total = total + simd.load_tile(products, panel, line * TILE_WIDTH)
                simd.store_tile(products, panel, line * TILE_WIDTH, total)
