"""Searching all the points: float32 lower bounds rule out nearly all, and the rest are measured.

With a product that is a * b for power 2 and min(a, b) for power 1,
|a - b| ** power = product(a, a) + product(b, b) - 2 * product(a, b). Summed over the columns,
the last term has the shape of a matrix product, and runs as quickly.
"""

import math

import numpy as np

from foldwise.classifiers.neighbours.metric import Points
from foldwise.classifiers.neighbours.ranking import offer_screened
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.jit.simd import TILE_HEIGHT, TILE_WIDTH
from foldwise.runtime.threads import blocks, checkpoint

_MOST_SLAB_POINTS = 16384
_MOST_SLAB_CELLS = 2**19
_PRODUCTS_PER_CALL = 4 * 10**9
_LANE_MULTIPLE = 128
_POINTS_PER_LANE = 32
_SAMPLE_ROWS = 31
_LARGEST = 1e15  # Squares must fit in float32. Clipping only shortens, so bounds stay bounds.
_UNDERFLOW = 1e-30
_ROUNDING = 2.0**-22  # Of a float32 sum, for each term, relative to the two points' sizes.
_CACHE_LINE = 64


class Screen:
    """Bounds on (unit * length) ** power, for powers 1 and 2.

    A narrowed point is its codes, its height, its dense part, and its own term of the sum.
    A panel holds a SIMD tile's width of them as columns, so that it is read in order.
    """

    def __init__(self, points: Points, power: float) -> None:
        self._points, self._power = points, power
        n_points, n_codes = points.codes.shape
        # The median is not dragged off by outliers, which would cost all other rows their digits.
        sample = np.sort(points.dense[:: -(-n_points // _SAMPLE_ROWS)], axis=0)
        self._centre = sample[len(sample) // 2]
        reach = np.abs(sample - self._centre).max(initial=min(n_codes, 1))
        self._unit = 1 / max(float(reach), 1e-300) if reach else 1.0
        self._size = n_codes + points.dense.shape[1] + 2
        panels = _aligned(-(-n_points // TILE_WIDTH), self._size, TILE_WIDTH)
        for some in blocks(len(panels), 1 + _MOST_SLAB_CELLS // (4 * self._size * TILE_WIDTH)):
            checkpoint()
            rows = slice(some.start * TILE_WIDTH, some.stop * TILE_WIDTH)
            narrowed = self._narrowed(points.take(rows), TILE_WIDTH, missing=-1)
            panels[some] = narrowed.reshape(-1, TILE_WIDTH, self._size).transpose(0, 2, 1)
        self._panels = panels.reshape(-1, TILE_WIDTH)

    def search(self, queries: Points, lengths: Floats, found: Ints) -> None:
        """Fill each query's heap, from one slab of points after another."""
        n_points = len(self._points.dense)
        n_slabs = -(-n_points // min(_MOST_SLAB_POINTS, 1 + _MOST_SLAB_CELLS // self._size))
        width = _rounded_up(n_points / n_slabs, TILE_WIDTH)
        n_lanes = _rounded_up(max(6 * lengths.shape[1], width / _POINTS_PER_LANE), _LANE_MULTIPLE)
        bounds, candidates = _aligned(TILE_HEIGHT, width), np.empty(width + 1, np.int64)
        lanes = np.empty(n_lanes + 1, np.int64)
        for block in blocks(len(lengths), TILE_HEIGHT + _PRODUCTS_PER_CALL // (width * self._size)):
            asked = queries.take(block)
            narrowed = self._narrowed(asked, TILE_HEIGHT, missing=-2)
            for slab in blocks(n_points, width):
                checkpoint()
                minima = _aligned(
                    TILE_HEIGHT, min(n_lanes, _rounded_up(slab.stop - slab.start, TILE_WIDTH))
                )
                offer_screened(
                    *(asked, self._points, self._power, self._unit),
                    *(narrowed, self._panels, slab.start, slab.stop),
                    *(bounds, minima, lanes, candidates),
                    *(lengths[block], found[block]),
                )

    def _narrowed(self, points: Points, multiple: int, missing: int) -> Floats32:
        """Padded to a `multiple` of rows. The two sides' `missing` codes differ, so never match."""
        n_points, n_codes = points.codes.shape
        narrowed = np.zeros((_rounded_up(n_points, multiple), self._size), np.float32)
        narrowed[n_points:, -1] = np.inf
        coded = np.zeros(n_points)
        if n_codes:
            known, heights = points.codes >= 0, (self._unit * points.heights) ** (self._power / 2)
            narrowed[:n_points, :n_codes] = np.where(known, points.codes, missing)
            narrowed[:n_points, n_codes] = heights
            coded = known.sum(axis=1) * heights**2
        _narrow(points.dense, self._centre, self._unit, self._power, coded, narrowed)
        return narrowed


def _rounded_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def _aligned(*shape: int) -> Floats32:
    """An empty array that starts on a cache line; a vector astride two costs two loads."""
    size = math.prod(shape)
    space = np.empty(size + _CACHE_LINE, np.float32)
    return space[-space.ctypes.data % _CACHE_LINE // space.itemsize :][:size].reshape(shape)


@borrowing_vector_kernel
def _narrow(
    dense: Floats, centre: Floats, unit: float, power: float, coded: Floats, narrowed: Floats32
) -> None:
    """Centre and scale each row. Its own term is lowered by all that float32 could get wrong."""
    last = narrowed.shape[1] - 1
    first, rounding = np.uint64(last - dense.shape[1]), _ROUNDING * (last + 8)
    for row in range(len(dense)):
        own = size = coded[row]
        for col in range(np.uint64(dense.shape[1])):
            value = min(max((dense[row, col] - centre[col]) * unit, -_LARGEST), _LARGEST)
            narrowed[row, first + col] = value
            term = value * value if power == 2 else value
            own += term
            size += abs(term)
        narrowed[row, last] = own - rounding * size - _UNDERFLOW
