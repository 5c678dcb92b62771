"""Searching all the points: narrow copies rule out nearly all, and the rest are measured.

With a product that is a * b for power 2 and min(a, b) for power 1,
|a - b| ** power = product(a, a) + product(b, b) - 2 * product(a, b). Summed over the columns,
the last term has the shape of a matrix product, and runs as quickly.

For power 1 the copies are float32. For power 2 they are int16, which multiplies twice as fast:
each point is rounded to whole steps, _STEPS of which make its length. Rounding moves it by at
most `_drift` steps, so by the triangle inequality no length changes by more than two such moves.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.neighbours.metric import Points
from foldwise.classifiers.neighbours.ranking import Nearest, offer
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit import simd
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import prefetch, trailing_zeros
from foldwise.runtime.jit.simd import LANES, TILE_HEIGHT, TILE_WIDTH
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_MOST_SLAB_POINTS = 16384
_MOST_SLAB_CELLS = 2**20
_CELLS_PER_CALL = 2**17
_PRODUCTS_PER_CALL = 4 * 10**9
_LANE_MULTIPLE = 64
_LANE_FACTOR = 4
_SAMPLE_ROWS = 31
_MOST_BISECTIONS = 24
_STEPS = 32_000  # A coordinate fits in int16, and a dot product in int32.
_LEAST_STEP = 1e-18
_LARGEST = 1e15  # Squares must fit in float32. Clipping only shortens, so bounds stay bounds.
_UNDERFLOW = 1e-30
_ROUNDING = 2.0**-22  # Of a float32 sum, for each term, relative to the two points' sizes.
_HEIGHT, _STEP, _OWN, _CODES = range(4)


class _Narrowing(NamedTuple):
    """How points are narrowed: less `centre` and times `unit`, into `size` cells each.

    Rounding moves a point by at most `drift` steps.
    """

    power: float
    centre: Floats
    unit: float
    drift: float
    size: int


class _Side(NamedTuple):
    """The queries, or the points searched: `panels` are the narrowed copies of their `rows`."""

    points: Points
    rows: Ints
    panels: Floats32


class _Slab(NamedTuple):
    """The narrowed points `start:stop`, dealt into `n_lanes`, and room to screen them.

    `bounds` has a line for each query of a tile: the lanes' minima, then each point's bound.
    """

    start: int
    stop: int
    n_lanes: int
    bounds: Floats32
    scratch: Ints


class Screen:
    """Bounds on half of (unit * length) ** power, less the query's own term, for powers 1 and 2.

    A narrowed point is a row of 32-bit cells: its height, its step, its own term of the sum, its
    codes, and its dense part. A panel holds one side of a SIMD tile's points as columns, so that
    it is read in order.
    """

    def __init__(self, points: Points, members: Ints, power: float, n_threads: int) -> None:
        n_dense, n_codes = points.matrix.shape[1], points.codes.shape[1]
        # The median is not dragged off by outliers, which would cost all other rows their digits.
        # It is also the commonest value of a sparse or one-hot column, whose zeros can be skipped.
        sample = points.matrix.take(members[:: -(-len(members) // _SAMPLE_ROWS)], axis=0)
        sample.sort(axis=0)
        centre = sample[len(sample) // 2]
        reach = np.abs(sample - centre).max(initial=min(n_codes, 1))
        self._narrowing = _Narrowing(
            power,
            centre,
            unit=1 / max(float(reach), 1e-300) if reach else 1.0,
            drift=0.51 * math.sqrt(n_dense + 1),  # Half a step, and float32's rounding.
            size=_CODES + n_codes + (-(-n_dense // 2) if power == 2 else n_dense),
        )
        self._searched = self._narrowed(points, members, TILE_WIDTH, -1, n_threads)

    def search(self, queries: Points, nearest: Nearest) -> None:
        """Fill each query's list, from one slab of points after another."""
        n_points, (n_queries, depth) = len(self._searched.rows), nearest.found.shape
        size = self._narrowing.size
        n_slabs = -(-n_points // min(_MOST_SLAB_POINTS, 1 + _MOST_SLAB_CELLS // size))
        width = _rounded_up(n_points / n_slabs, TILE_WIDTH)
        most_lanes = _rounded_up(
            max(4 * depth, math.sqrt(_LANE_FACTOR * depth * width)), _LANE_MULTIPLE
        )
        bounds = simd.aligned((TILE_HEIGHT, most_lanes + width + LANES))  # Staggered in the cache.
        scratch = np.empty(max(width + 1, size), np.int64)
        for block in blocks(n_queries, TILE_HEIGHT + _PRODUCTS_PER_CALL // (width * size)):
            rows = np.arange(block.stop - block.start)
            asked = self._narrowed(queries.take(block), rows, TILE_HEIGHT, -2, 1)
            for span in blocks(n_points, width):
                checkpoint()
                n_lanes = min(most_lanes, _rounded_up(span.stop - span.start, TILE_WIDTH))
                slab = _Slab(span.start, span.stop, n_lanes, bounds, scratch)
                _offer_screened(asked, self._searched, self._narrowing, slab, nearest.take(block))

    def _narrowed(
        self, points: Points, rows: Ints, width: int, missing: int, n_threads: int
    ) -> _Side:
        """Panels of `width` rows. The two sides' `missing` codes differ, so never match."""
        power, centre, _, _, size = narrowing = self._narrowing
        n_panels, first = -(-len(rows) // width), _CODES + points.codes.shape[1]
        panels = simd.aligned((n_panels * size, width))
        last = panels[(n_panels - 1) * size :]
        last[:] = 0
        last[_OWN] = np.inf

        def narrow(some: slice) -> None:
            cells = np.zeros(size, np.float32)
            values = np.empty(len(centre), np.float32) if power == 2 else cells[first:]
            chosen = rows[some.start * width : some.stop * width]
            part = _Side(points, chosen, panels[some.start * size :])
            _narrow(part, narrowing, missing, values, cells[first:].view(np.int16), cells)

        thread_map(narrow, blocks(n_panels, 1 + _CELLS_PER_CALL // (size * width)), n_threads)
        return _Side(points, rows, panels)


def _rounded_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


@borrowing_vector_kernel
def _narrow(
    side: _Side,
    narrowing: _Narrowing,
    missing: int,
    values: Floats32,
    shorts: np.ndarray,
    cells: Floats32,
) -> None:
    """Put each point together in `cells`, and copy it to its panel.

    The dense part of `cells` is `values` for power 1, and `shorts` for power 2. A point's own
    term is halved, and lowered by all that float32 could get wrong.
    """
    (dense, codes, heights), rows, panels = side
    power, centre, unit, _, _ = narrowing
    width = panels.shape[1]
    rounding = _ROUNDING * (8 if power == 2 else 8 + len(cells))
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        height = unit * heights[row] if power == 2 else np.sqrt(unit * heights[row])
        own = size = squares = 0.0
        for col in range(np.uint64(dense.shape[1])):
            value = (dense[row, col] - centre[col]) * unit
            value = value if value < _LARGEST else _LARGEST
            values[col] = value = value if value > -_LARGEST else -_LARGEST
            own += value
            size += abs(value)
            squares += value * value
        cells[_STEP] = np.sqrt(squares) / _STEPS + _LEAST_STEP if power == 2 else 1.0
        if power == 2:
            step, square_steps = np.float64(cells[_STEP]), np.int32(0)
            per_step = np.float32(1 / step)
            for col in range(np.uint64(dense.shape[1])):
                shorts[col] = steps = np.int32(np.rint(values[col] * per_step))
                square_steps = np.int32(square_steps + steps * steps)
            own = size = square_steps * step * step
        n_known = 0
        for col in range(np.uint64(codes.shape[1])):
            cells[np.uint64(_CODES) + col] = codes[row, col] if codes[row, col] >= 0 else missing
            n_known += codes[row, col] >= 0
        coded = n_known * height * height if n_known else 0.0
        cells[_HEIGHT] = height
        cells[_OWN] = 0.5 * (own + coded) - rounding * (size + coded) - _UNDERFLOW
        panel, lane = np.uint64(place // width), np.uint64(place % width)
        for col in range(np.uint64(len(cells))):
            panels[panel * np.uint64(len(cells)) + col, lane] = cells[col]


@borrowing_kernel
def _offer_screened(
    asked: _Side, searched: _Side, narrowing: _Narrowing, slab: _Slab, nearest: Nearest
) -> None:
    """Offer each query those points of the slab that its bounds cannot rule out.

    A level that a list's worth of the lanes' minima lie under picks out the likely points, and
    measuring them seldom leaves any others in doubt.
    """
    keep_compact()
    (queries, _, narrowed), (points, members, panels) = asked, searched
    power, _, unit, drift, size = narrowing
    start, stop, n_lanes, bounds, scratch = slab
    lengths, n_codes = nearest.lengths, points.codes.shape[1]
    end, depth = np.uint64(n_lanes + stop - start), lengths.shape[1]
    for query in range(len(lengths)):
        tile, line = query // TILE_HEIGHT, query % TILE_HEIGHT
        if line == 0:
            _fill_bounds(narrowed, tile * size, panels, n_codes, narrowing, slab)
        margin = 2 * drift * narrowed[tile * size + _STEP, line]
        own = narrowed[tile * size + _OWN, line]
        done, wanted, first = np.float32(-np.inf), depth, line * bounds.shape[1]
        while True:
            reach = unit * lengths[query, depth - 1]
            if power == 2:
                reach = reach * (1 + drift / _STEPS) + margin
                reach *= reach
            level = np.float32(0.5 * reach - own)
            if level <= done:
                break
            level = _lowered(level, -own, bounds, line, n_lanes, wanted)
            n_candidates = np.int64(0)
            for lanes in range(0, n_lanes, LANES):
                hits = simd.as_bits(simd.spread(level) < simd.load(bounds, first + lanes))
                hits ^= 2**LANES - 1
                while hits:
                    column = np.uint64(n_lanes + lanes + trailing_zeros(hits))
                    hits &= hits - 1
                    while column < end:
                        bound = bounds[np.uint64(line), column]
                        scratch[np.uint64(n_candidates)] = start - n_lanes + np.int64(column)
                        n_candidates += (bound > done) & (bound <= level)
                        column += np.uint64(n_lanes)
            for place in range(n_candidates):
                scratch[place] = members[scratch[place]]
            if n_candidates:
                offer(queries, (query, query + 1), points, power, scratch, n_candidates, nearest)
            done, wanted = level, n_lanes


@inner_kernel
def _fill_bounds(
    narrowed: Floats32,
    ours: int,
    panels: Floats32,
    n_codes: int,
    narrowing: _Narrowing,
    slab: _Slab,
) -> None:
    """Fill the slab's bounds for the panel of queries that begins at row `ours` of `narrowed`.

    For power 2, cells in which all these queries have zeros are skipped. Without that, the one-hot
    adult and amazon tables take a quarter to a half longer.
    """
    keep_compact()
    start, stop, n_lanes, bounds, used = slab
    size, lane, n_used = narrowing.size, 0, 0
    for col in range(_CODES + n_codes, size):
        cells = simd.reinterpreted(simd.load(narrowed, (ours + col) * TILE_HEIGHT))
        used[n_used] = col
        n_used += ~simd.as_bits(cells == simd.spread(0)) & (2**TILE_HEIGHT - 1) != 0
    for column in range(0, stop - start, TILE_WIDTH):
        theirs, total = (start + column) // TILE_WIDTH * size, simd.zero_tile()
        if narrowing.power == 2:
            whole = simd.whole_zero_tile()
            for place in range(np.uint64(n_used)):
                col = used[place]
                for cell in range(0, TILE_WIDTH, LANES):  # Skipping hides the order from the cache.
                    prefetch(panels, (theirs + size + col) * TILE_WIDTH + cell)
                whole = whole + simd.pair_products(
                    simd.upright(narrowed, ours + col, 0), simd.across(panels, theirs + col, 0)
                )
            total = simd.as_floats(whole) * simd.across(panels, theirs + _STEP, 0)
        else:
            for col in range(_CODES + n_codes, size):
                a, b = simd.upright(narrowed, ours + col, 0), simd.across(panels, theirs + col, 0)
                total = total + simd.where(a < b, a, b)
        total = total * simd.upright(narrowed, ours + _STEP, 0)
        total = simd.across(panels, theirs + _OWN, 0) - total
        if n_codes:
            simd.store_tile(bounds, 0, n_lanes + column, total)  # The registers hold one tile.
            total = simd.zero_tile()
            for col in range(_CODES, _CODES + n_codes):
                a, b = simd.upright(narrowed, ours + col, 0), simd.across(panels, theirs + col, 0)
                total = total + simd.as_floats(a == b)
            total = total * simd.across(panels, theirs + _HEIGHT, 0)
            total = total * simd.upright(narrowed, ours + _HEIGHT, 0)
            total = simd.load_tile(bounds, 0, n_lanes + column) - total
        simd.store_tile(bounds, 0, n_lanes + column, total)
        if column > lane:
            least = simd.load_tile(bounds, 0, lane)
            total = simd.where(total < least, total, least)
        simd.store_tile(bounds, 0, lane, total)
        lane = lane + TILE_WIDTH if lane + TILE_WIDTH < n_lanes else 0


@inner_kernel
def _lowered(
    level: np.float32, zero: np.float32, bounds: Floats32, line: int, n_lanes: int, wanted: int
) -> np.float32:
    """Bisect toward a level with just over `wanted` of a line's minima under it.

    `zero` is the level of a point that lies on the query.
    """
    keep_compact()
    low, trial, first = zero, level, line * bounds.shape[1]
    for _ in range(_MOST_BISECTIONS):
        over = simd.spread(0)
        for cell in range(first, first + n_lanes, LANES):
            is_over = simd.spread(trial) < simd.load(bounds, cell)
            over = simd.where(is_over, over + simd.spread(1), over)
        count = n_lanes - simd.total(over)
        if count <= wanted and trial < level:
            low = trial
        else:
            level = trial
            if count <= wanted + 2 + wanted // 8:
                break
        if level < np.inf:
            trial = np.float32(0.5) * (low + level)
        elif low > zero:
            trial = zero + np.float32(4) * (low - zero)
        else:
            trial = bounds[line, 0] + np.float32(1e-4) * (np.float32(1e-2) + abs(zero))
    return level
