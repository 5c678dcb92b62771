"""Exact lengths in float64, and the loops that choose which points to measure.

Each query keeps its nearest points so far in a row of `lengths` and of `found`: a heap whose
root is the farthest. Of equal lengths, the later point counts as farther.
"""

import numpy as np

from foldwise.classifiers.neighbours.metric import GOWER_POWER, Points
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit import simd
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel, inline_kernel

_UNDERFLOW = 1e-280
_MOST_BISECTIONS = 24


@inline_kernel
def _replace_root(
    lengths: Floats, found: Ints, query: int, size: int, length: float, point: int
) -> None:
    place, last = np.uint64(0), np.uint64(size - 1)
    while place + place < last:
        left = place + place + np.uint64(1)
        right = min(left + np.uint64(1), last)
        child = left + np.uint64(
            (lengths[query, right] > lengths[query, left])
            | (
                (lengths[query, right] == lengths[query, left])
                & (found[query, right] > found[query, left])
            )
        )
        below = lengths[query, child]
        if (below < length) | ((below == length) & (found[query, child] < point)):
            break
        lengths[query, place], found[query, place] = below, found[query, child]
        place = child
    lengths[query, place], found[query, place] = length, point


@borrowing_kernel
def sort_heaps(lengths: Floats, found: Ints) -> None:
    """Turn each heap into a list, nearest first."""
    for query in range(len(lengths)):
        for last in range(lengths.shape[1] - 1, 0, -1):
            length, point = lengths[query, last], found[query, last]
            lengths[query, last], found[query, last] = lengths[query, 0], found[query, 0]
            _replace_root(lengths, found, query, last, length, point)


@borrowing_vector_kernel
def _offer(
    queries: Points,
    query: int,
    points: Points,
    power: float,
    candidates: Ints,
    n_candidates: int | np.int64,
    lengths: Floats,
    found: Ints,
) -> None:
    """Measure the first `n_candidates` from one query, and keep those that are near enough."""
    ours, theirs, height = queries.dense, points.dense, queries.heights[query]
    for place in range(n_candidates):
        point = np.uint64(candidates[place])
        matches = only_ours = only_theirs = shared = 0
        for col in range(points.codes.shape[1]):
            our_code, their_code = queries.codes[query, col], points.codes[point, col]
            only_ours += (our_code >= 0) & (our_code != their_code)
            only_theirs += (their_code >= 0) & (our_code != their_code)
            matches += (our_code >= 0) & (our_code == their_code)
            shared += (our_code >= 0) & (their_code >= 0)
        length = 0.0
        if power == 2:
            if matches + only_ours + only_theirs:
                other = points.heights[point]
                length = only_ours * height * height + only_theirs * other * other
                length += matches * (height - other) * (height - other)
            for col in range(ours.shape[1]):
                gap = ours[query, col] - theirs[point, col]
                length += gap * gap
        elif power <= 1:
            present = shared
            for col in range(ours.shape[1]):
                gap = abs(ours[query, col] - theirs[point, col])
                length += gap if gap >= 0 else 0.0
                present += gap >= 0
            if power == GOWER_POWER:
                length = (length + (shared - matches)) / present if present else 1.0
            else:
                length += only_ours + only_theirs
        if power == 2 and length > _UNDERFLOW:
            length = np.sqrt(length)
        elif power != 1 and power != GOWER_POWER:
            # Powers of gaps over the largest neither overflow nor vanish.
            length = 1.0 * (only_ours + only_theirs > 0)
            for col in range(ours.shape[1]):
                length = max(length, abs(ours[query, col] - theirs[point, col]))
            if 0 < length <= lengths[query, 0] and power < np.inf:
                total = (only_ours + only_theirs) * min(1 / length, 1.0) ** power
                for col in range(ours.shape[1]):
                    total += (abs(ours[query, col] - theirs[point, col]) / length) ** power
                length *= total ** (1 / power)
        farthest = lengths[query, 0]
        if length < farthest or (length == farthest and candidates[place] < found[query, 0]):
            _replace_root(lengths, found, query, lengths.shape[1], length, candidates[place])


@borrowing_kernel
def offer_all(
    queries: Points, points: Points, power: float, everyone: Ints, lengths: Floats, found: Ints
) -> None:
    for query in range(len(lengths)):
        _offer(queries, query, points, power, everyone, len(everyone), lengths, found)


@borrowing_kernel
def offer_screened(
    queries: Points,
    points: Points,
    power: float,
    unit: float,
    narrowed: Floats32,
    panels: Floats32,
    start: int,
    stop: int,
    bounds: Floats32,
    minima: Floats32,
    lanes: Ints,
    candidates: Ints,
    lengths: Floats,
    found: Ints,
) -> None:
    """Offer each query those points from `start` to `stop` that a `Screen` cannot rule out.

    The points are dealt into lanes. A level that a heap's worth of the lanes' minima lie under
    picks out the likely points, and measuring those seldom leaves any others in doubt.
    """
    width, n_lanes = np.uint64(stop - start), np.uint64(minima.shape[1])
    for query in range(len(lengths)):
        line = np.uint64(query % simd.TILE_HEIGHT)
        if line == 0:
            _fill_bounds(
                narrowed, query, panels, start, stop, points.codes.shape[1], power, bounds, minima
            )
        done, wanted = np.float32(-np.inf), lengths.shape[1]
        while True:
            reach = unit * lengths[query, 0]
            level = np.float32(reach * reach if power == 2 else reach)
            if level <= done:
                break
            level, n_under = _lowered(level, minima, line, wanted)
            if not n_under:
                break
            n_hit = n_candidates = np.uint64(0)
            for lane in range(n_lanes):
                lanes[n_hit] = lane
                n_hit += np.uint64(minima[line, lane] <= level)
            for hit in range(n_hit):
                column = np.uint64(lanes[hit])
                while column < width:
                    bound = bounds[line, column]
                    candidates[n_candidates] = start + np.int64(column)
                    n_candidates += np.uint64((bound > done) & (bound <= level))
                    column += n_lanes
            _offer(
                queries, query, points, power, candidates, np.int64(n_candidates), lengths, found
            )
            done, wanted = level, minima.shape[1]


@inline_kernel
def _fill_bounds(
    narrowed: Floats32,
    first: int,
    panels: Floats32,
    start: int,
    stop: int,
    n_codes: int,
    power: float,
    bounds: Floats32,
    minima: Floats32,
) -> None:
    """For a tile's height of queries from `first`: bounds to the points, and lanes' minima."""
    size, lane = narrowed.shape[1], 0
    for column in range(0, stop - start, simd.TILE_WIDTH):
        top, total = (start + column) // simd.TILE_WIDTH * size, simd.zero_tile()
        for col in range(n_codes):
            ours, theirs = simd.down(narrowed, first, col), simd.across(panels, top + col, 0)
            total = total + simd.as_floats(ours == theirs)
        if n_codes:
            total = total * simd.down(narrowed, first, n_codes)
            total = total * simd.across(panels, top + n_codes, 0)
        for col in range(n_codes + 1, size - 1 if power == 2 else 0):
            total = total + simd.down(narrowed, first, col) * simd.across(panels, top + col, 0)
        for col in range(n_codes + 1, size - 1 if power == 1 else 0):
            ours, theirs = simd.down(narrowed, first, col), simd.across(panels, top + col, 0)
            total = total + simd.where(ours < theirs, ours, theirs)
        total = simd.down(narrowed, first, size - 1) - (total + total)
        total = total + simd.across(panels, top + size - 1, 0)
        simd.store_tile(bounds, 0, column, total)
        if column > lane:
            least = simd.load_tile(minima, 0, lane)
            total = simd.where(total < least, total, least)
        simd.store_tile(minima, 0, lane, total)
        lane = lane + simd.TILE_WIDTH if lane + simd.TILE_WIDTH < minima.shape[1] else 0


@inline_kernel
def _lowered(
    level: np.float32, minima: Floats32, line: np.uint64, wanted: int
) -> tuple[np.float32, int]:
    """Bisect toward a level with just over `wanted` minima under it. Also count those."""
    low, trial, n_under = np.float32(0), level, 0
    for _ in range(_MOST_BISECTIONS):
        count = np.int32(0)
        for lane in range(minima.shape[1]):
            count = np.int32(count + (minima[line, lane] <= trial))
        if count <= wanted and trial < level:
            low = trial
        else:
            level, n_under = trial, int(count)
        if n_under <= wanted + 2 + wanted // 8:
            break
        if level < np.inf:
            trial = np.float32(0.5) * (low + level)
        else:
            trial = max(np.float32(4) * low, minima[line, 0], np.float32(1e-6))
    return level, n_under


@borrowing_kernel
def offer_leaves(
    queries: Points,
    points: Points,
    power: float,
    nodes: Ints,
    boxes: Floats,
    order: Ints,
    ordered: Floats,
    stack: Ints,
    stack_gaps: Floats,
    candidates: Ints,
    lengths: Floats,
    found: Ints,
) -> int:
    """Walk a `KdTree` for each query, nearer child first. Return how many points were read.

    Gaps are lower bounds from the dense part: squared for power 2, and for a power other than
    1 and 2 the largest along any axis.
    """
    asked, n_read = queries.dense, 0
    for query in range(len(asked)):
        stack[0], stack_gaps[0], height, reach = 0, 0.0, 1, np.inf
        while height:
            height -= 1
            if stack_gaps[height] > reach:
                continue
            node, size = stack[height], 0.0
            for col in range(asked.shape[1] if reach < np.inf else 0):
                size = _widened(size, _outside(asked[query, col], boxes, node, col), power)
            if size > reach:
                continue
            while nodes[
                node, 2
            ]:  # One axis is enough to choose a side, and often to skip the other.
                left, axis = nodes[node, 2], nodes[node, 3]
                value = asked[query, axis]
                goes_right = value - boxes[left, 1, axis] > boxes[left + 1, 0, axis] - value
                node, other = left + goes_right, left + 1 - goes_right
                stack[height] = other
                stack_gaps[height] = _widened(0.0, _outside(value, boxes, other, axis), power)
                height += 1
            start, stop, n_candidates = nodes[node, 0], nodes[node, 1], np.int64(0)
            for place in range(np.uint64(start), np.uint64(stop)):
                size = 0.0
                for col in range(asked.shape[1]):
                    size = _widened(size, abs(asked[query, col] - ordered[place, col]), power)
                candidates[n_candidates] = order[place]
                n_candidates += size <= reach
            n_read += stop - start
            if n_candidates:
                _offer(queries, query, points, power, candidates, n_candidates, lengths, found)
                reach = lengths[query, 0] * (1 + 1e-12)
                reach = reach * reach + _UNDERFLOW if power == 2 else reach
    return n_read


@inline_kernel
def _widened(size: float, gap: float, power: float) -> float:
    return size + gap * gap if power == 2 else size + gap if power == 1 else max(size, gap)


@inline_kernel
def _outside(value: float, boxes: Floats, node: int, col: int) -> float:
    gap = max(boxes[node, 0, col] - value, value - boxes[node, 1, col])
    return 0.5 * (gap + abs(gap))
