"""Searching all the points: float32 lower bounds rule out nearly all, and the rest are measured.

With a product that is a * b for power 2 and min(a, b) for power 1,
|a - b| ** power = product(a, a) + product(b, b) - 2 * product(a, b). Summed over the columns,
the last term is a matrix product, or a loop as quick as one.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.neighbours.metric import Points
from foldwise.classifiers.neighbours.ranking import offer_screened
from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.compiling import kernel, vector_kernel
from foldwise.runtime.threads import blocks, checkpoint

_TILE_POINTS = 4096
_LANES = 256
_SAMPLE_ROWS = 31
_LARGEST = 1e15  # Squares must fit in float32. Clipping only shortens, so bounds stay bounds.
_UNDERFLOW = 1e-30
_ROUNDING = 2.0**-22  # Of a float32 sum, for each term, relative to the two points' sizes.
_STRIP = 512


class _Tile(NamedTuple):
    """Points as columns, so that loops over them vectorise."""

    first: int
    numbers: Floats32
    codes: Ints32
    heights: Floats32


class Screen:
    """For powers 1 and 2. Narrowed rows end in their own term of the sum, and a 1."""

    def __init__(self, points: Points, power: float) -> None:
        self._points, self._power = points, power
        n_points, n_dense = points.dense.shape
        # The median is not dragged off by outliers, which would cost all other rows their digits.
        sample = np.sort(points.dense[:: -(-n_points // _SAMPLE_ROWS)], axis=0)
        self._centre = sample[len(sample) // 2]
        size = np.abs(sample - self._centre).max(initial=min(points.codes.shape[1], 1))
        self._unit = 1 / max(float(size), 1e-300) if size else 1.0
        self._width = n_dense + 2 if power == 2 else -(-n_dense // 4) * 4 + 2
        n_tiles = -(-n_points // _TILE_POINTS)
        self._tiles = [self._tile(rows) for rows in blocks(n_points, -(-n_points // n_tiles))]

    def search(self, queries: Points, lengths: Floats, found: Ints) -> None:
        """Fill each query's heap."""
        narrowed = self._narrowed(queries)
        if self._power == 2:
            narrowed[:, :-2] *= -2
            narrowed[:, -1], narrowed[:, -2] = narrowed[:, -2], 1
        heights = (2 * self._heights(queries)).astype(np.float32)
        width = len(self._tiles[0].heights)
        minima = np.empty(min(width, max(_LANES, 4 * lengths.shape[1])), np.float32)
        scratch = minima, np.empty(len(minima) + 1, np.int64), np.empty(width + 1, np.int64)
        # Bounds should stay in cache, yet long rows need many queries to repay reading a tile.
        size = int(np.clip(2 * self._width, 64, 512)) if self._power == 2 else 64
        space = np.empty(min(size, len(narrowed)) * width, np.float32)
        for block in blocks(len(narrowed), size):
            asked, numbers = queries.take(block), narrowed[block]
            for tile in self._tiles:
                checkpoint()
                bounds = space[: len(numbers) * len(tile.heights)].reshape(len(numbers), -1)
                if self._power == 2:
                    np.matmul(numbers, tile.numbers, out=bounds)
                else:
                    _fill_manhattan(numbers, tile.numbers, bounds)
                if len(tile.codes):
                    _subtract_matches(asked.codes, heights[block], tile.codes, tile.heights, bounds)
                offer_screened(
                    asked,
                    self._points,
                    self._power,
                    bounds,
                    self._unit,
                    tile.first,
                    *scratch,
                    lengths[block],
                    found[block],
                )

    def _tile(self, rows: slice) -> _Tile:
        points = self._points.take(rows)
        numbers, heights = self._narrowed(points).T, points.heights.astype(np.float32)
        if self._power == 1:
            numbers = np.ascontiguousarray(numbers)
        return _Tile(rows.start, numbers, np.ascontiguousarray(points.codes.T), heights)

    def _heights(self, points: Points) -> Floats:
        """Scaled so that times another point's own height, it is their narrowed product."""
        return points.heights * (self._unit**self._power if points.codes.shape[1] else 0.0)

    def _narrowed(self, points: Points) -> Floats32:
        narrowed = np.zeros((len(points.dense), self._width), np.float32)
        coded = (points.codes >= 0).sum(axis=1) * self._heights(points) * points.heights
        rounding = _ROUNDING * (self._width + points.codes.shape[1] + 8)
        _narrow(points.dense, self._centre, self._unit, self._power, coded, rounding, narrowed)
        return narrowed


@vector_kernel
def _narrow(
    dense: Floats,
    centre: Floats,
    unit: float,
    power: float,
    coded: Floats,
    rounding: float,
    narrowed: Floats32,
) -> None:
    """Centre and scale each row. Its own term is lowered by all that float32 could get wrong."""
    last = narrowed.shape[1] - 1
    for row in range(len(dense)):
        own = size = coded[row]
        for col in range(dense.shape[1]):
            value = min(max((dense[row, col] - centre[col]) * unit, -_LARGEST), _LARGEST)
            narrowed[row, col] = value
            term = value * value if power == 2 else value
            own += term
            size += abs(term)
        narrowed[row, last - 1], narrowed[row, last] = own - rounding * size - _UNDERFLOW, 1


@vector_kernel
def _fill_manhattan(queries: Floats32, points: Floats32, bounds: Floats32) -> None:
    """Four columns at a time, over a strip of points that stays in the nearest cache."""
    own, two = len(points) - 2, np.float32(2)
    for start in range(0, points.shape[1], _STRIP):
        strip = range(np.uint64(start), np.uint64(min(start + _STRIP, points.shape[1])))
        for query in range(len(queries)):
            ours = queries[query, own]
            for point in strip:
                bounds[query, point] = ours + points[own, point]
            for col in range(0, own, 4):
                a, b = queries[query, col], queries[query, col + 1]
                c, d = queries[query, col + 2], queries[query, col + 3]
                for point in strip:
                    bounds[query, point] -= two * (
                        (min(a, points[col, point]) + min(b, points[col + 1, point]))
                        + (min(c, points[col + 2, point]) + min(d, points[col + 3, point]))
                    )


@kernel
def _subtract_matches(
    our_codes: Ints32, our_heights: Floats32, codes: Ints32, heights: Floats32, bounds: Floats32
) -> None:
    for query in range(len(bounds)):
        height = our_heights[query]
        for col in range(len(codes)):
            code = our_codes[query, col]
            if code >= 0:
                for point in range(len(heights)):
                    matches = np.float32(codes[col, point] == code)
                    bounds[query, point] -= matches * height * heights[point]
