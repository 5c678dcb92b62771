"""A round of boosting for an additive model: one small Newton step for each term in turn.

LANES models are fitted at once, one in each lane of a vector, and each leaves out its own fold of
the rows. The last axis of every float array is the lanes, so cell c of one starts at c * LANES.

A step is not the best stump, but the mean of all stumps, weighted by their gains. That is
about what many bagged fits would average to, for the price of one.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64

from foldwise.runtime.arrays import Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.simd import LANES, load, maximum, spread, store, where

TERM = np.dtype(
    [
        ("first", np.int64),  # Its cells are first:stop of all the shapes.
        ("stop", np.int64),
        ("n_ordered", np.int64),  # So many cells are bins of a number. The rest are levels or NaN.
        ("width", np.int64),  # For a pair, its cells are a grid of this width. Otherwise 0.
        ("direction", np.int64),
    ]
)

_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-12)
_LEAST_SHARE = np.float32(1e-4)  # Keeps powers clear of subnormal numbers, which are slow.
# Added to hessians. A level stands alone, where a cut is shared by many bins.
_CUT_SMOOTHING, _LEVEL_SMOOTHING = np.float32(0.03), np.float32(20)
QUADRANT_SMOOTHING = np.float32(10)
_LONGEST_ODDS = np.float32(1e15)
_LONGEST_STEP = np.float32(1)  # In logits. A rare class's Newton step would be 1 / its share.


class LaneRows(NamedTuple):
    """Training rows. `odds` is (rows, outputs, lanes): each score's exponential.

    Two classes have one output, for the second. Row r trains where `masks[folds[r]]` is 1.
    """

    labels: Ints
    weights: Floats32
    folds: Ints
    masks: Floats32
    odds: Floats32


@borrowing_kernel
def boost(
    terms: np.ndarray,
    codes: np.ndarray,
    rows: LaneRows,
    sharpness: int,
    pace: tuple[Floats32, Floats32],
    shapes: Floats32,
    scratch: Floats32,
) -> None:
    """Step each term once, which moves `shapes` and the rows' odds.

    `pace` is each term's rates, and its gains, which this sets.
    `codes` is (terms, rows): each row's cell, counted from the term's first. `shapes` is (outputs,
    cells, lanes), and `scratch` is (3, outputs, cells of the largest term, lanes). The stumps'
    weights are squared `sharpness` times.
    """
    keep_compact()
    rates, gains = pace
    g, h, steps, room = scratch[0], scratch[1], scratch[2], scratch.shape[2] * LANES
    for number in range(len(terms)):
        term, gain = terms[number], spread(_ZERO)
        size, rate = (term.stop - term.first) * LANES, load(rates, number * LANES)
        for line in range(3 * len(shapes)):
            for at in range(line * room, line * room + size, LANES):
                store(scratch, at, spread(_ZERO))
        _add_rows(rows, codes[number], g, h)
        for output in range(len(shapes)):
            shape, step = shapes[output, term.first :], steps[output]
            own_g, own_h = g[output], h[output]
            if term.width:
                gain = gain + _step_grid(size, term.width * LANES, own_g, own_h, step)
            else:
                gain = gain + _step_levels(size, term.n_ordered * LANES, own_g, own_h, step)
                gain = gain + _step_bins(term, sharpness, rate, shape, own_g, own_h, step)
            for at in range(0, size, LANES):
                change = _clipped(rate * load(step, at), -_LONGEST_STEP, _LONGEST_STEP)
                store(shape, at, load(shape, at) + change)
                store(step, at, _exp(change))
        store(gains, number * LANES, gain)
        _scale_odds(rows.odds, codes[number], steps)


@inner_kernel
def _add_rows(rows: LaneRows, codes: np.ndarray, g: Floats32, h: Floats32) -> None:
    """Add each row's gradients and hessians to its cell."""
    keep_compact()
    labels, weights, folds, masks, odds = rows
    n_outputs, stride, one = odds.shape[1], g.shape[1] * LANES, spread(_ONE)
    for row in range(len(codes)):
        weight = spread(weights[row]) * load(masks, folds[row] * LANES)
        at, first = int64(codes[row]) * LANES, row * n_outputs * LANES
        if n_outputs == 1:
            against = one / (one + load(odds, first))
            share = load(odds, first) * against
            store(g, at, load(g, at) + weight * (spread(float32(labels[row])) - share))
            store(h, at, load(h, at) + weight * share * against)
            continue
        total = spread(_ZERO)
        for output in range(n_outputs):
            total = total + load(odds, first + output * LANES)
        scale, own = one / total, at + labels[row] * stride
        store(g, own, load(g, own) + weight)
        for output in range(n_outputs):
            share = load(odds, first + output * LANES) * scale
            store(g, at, load(g, at) - weight * share)
            store(h, at, load(h, at) + weight * share * _abs(one - share))
            at += stride


@inner_kernel
def _scale_odds(odds: Floats32, codes: np.ndarray, factors: Floats32) -> None:
    keep_compact()
    for row in range(len(codes)):
        for output in range(odds.shape[1]):
            at = (row * odds.shape[1] + output) * LANES
            factor = load(factors, (output * factors.shape[1] + int64(codes[row])) * LANES)
            store(odds, at, _clipped(load(odds, at) * factor, _ONE / _LONGEST_ODDS, _LONGEST_ODDS))


@inner_kernel
def _step_levels(size: int, ordered: int, g: Floats32, h: Floats32, step: Floats32) -> Any:
    """Give each level its own step, and all `ordered` cells one together. Return the gain."""
    keep_compact()
    for at in range(LANES, ordered, LANES):  # From here on, ordered cells hold running totals.
        store(g, at, load(g, at) + load(g, at - LANES))
        store(h, at, load(h, at) + load(h, at - LANES))
    all_g = all_h = gain = spread(_ZERO)
    first, extra = max(ordered - LANES, 0), spread(_LEVEL_SMOOTHING)
    for at in range(first, size, LANES):
        all_g, all_h = all_g + load(g, at), all_h + load(h, at)
    mean, freedom = all_g / (all_h + spread(_CUT_SMOOTHING)), spread(_ZERO)
    for at in range(first, size, LANES):
        pull, scale = load(g, at) - mean * load(h, at), spread(_ONE) / (load(h, at) + extra)
        store(step, at, mean + pull * scale)
        gain, freedom = gain + pull * pull * scale, freedom + load(h, at) * scale
    # Chance alone gives a column more gain for each level that is free to move.
    return gain * spread(float32(3)) / (freedom + spread(float32(2)))


@inner_kernel
def _step_bins(
    term: Any,
    sharpness: int,
    rate: Any,
    shape: Floats32,
    g: Floats32,
    h: Floats32,
    step: Floats32,
) -> Any:
    """Add the mean stump to the common step of a number's bins. Return the best stump's gain."""
    keep_compact()
    last, zero, best = (term.n_ordered - 1) * LANES, spread(_ZERO), spread(_TINY)
    if last <= 0:
        return zero
    all_h, extra = load(h, last) + spread(_TINY), spread(_CUT_SMOOTHING)
    mean, sign = load(g, last) / all_h, spread(float32(term.direction))
    for at in range(0, last, LANES):  # Each cut's jump, gain and right share replace its totals.
        right_share = _abs(spread(_ONE) - load(h, at) / all_h)
        pull = mean * load(h, at) - load(g, at)
        jump = pull / (load(h, at) * right_share + extra)
        if term.direction:  # A jump the wrong way may only undo earlier ones.
            undoing = (load(shape, at) - load(shape, at + LANES)) / rate
            jump = where(sign * jump < sign * undoing, undoing, jump)
        gain = _abs(jump * pull)
        best = maximum(best, gain)
        store(step, at, jump)
        store(g, at, gain)
        store(h, at, right_share)
    total, height = spread(_TINY), zero
    for at in range(0, last, LANES):
        weight = load(g, at) / best
        for _ in range(sharpness):
            weight = weight * weight + spread(_TINY)
        jump = weight * load(step, at)
        store(g, at, jump)
        total, height = total + weight, height - jump * load(h, at)
    common, scale = load(step, last), spread(_ONE) / total
    for at in range(0, last + LANES, LANES):
        store(step, at, common + height * scale)
        height = height + load(g, at)
    return best


@inner_kernel
def _step_grid(size: int, width: int, g: Floats32, h: Floats32, step: Floats32) -> Any:
    """The mean of the trees that cut a pair's grid in four. Return the best one's gain."""
    keep_compact()
    _accumulate(g, size, width)
    _accumulate(h, size, width)
    best, total, bottom = spread(_TINY), spread(_TINY), size - width
    for is_weighing in range(2):
        for top in range(0, bottom, width):
            for left in range(0, width - LANES, LANES):
                corners = top + left, top + width - LANES, bottom + left, size - LANES
                g0, g1, g2, g3 = _quadrants(g, corners)
                h0, h1, h2, h3 = _quadrants(h, corners)
                extra = spread(QUADRANT_SMOOTHING)
                v0, v1 = g0 / (_abs(h0) + extra), g1 / (_abs(h1) + extra)
                v2, v3 = g2 / (_abs(h2) + extra), g3 / (_abs(h3) + extra)
                gain = g0 * v0 + g1 * v1 + g2 * v2 + g3 * v3
                if not is_weighing:
                    best = maximum(best, gain)
                    continue
                weight = gain / best + spread(_LEAST_SHARE)
                weight = weight * weight * weight * weight  # Most of the many cuts are poor.
                total, below = total + weight, top + width
                # `step` holds differences, whose running totals are the quadrants' values.
                store(step, 0, load(step, 0) + weight * v0)
                store(step, left + LANES, load(step, left + LANES) + weight * (v1 - v0))
                store(step, below, load(step, below) + weight * (v2 - v0))
                store(step, below + left + LANES, weight * (v3 - v2 - v1 + v0))
    _accumulate(step, size, width)
    for at in range(0, size, LANES):
        store(step, at, load(step, at) / total)
    return best


@inner_kernel
def _accumulate(grid: Floats32, size: int, width: int) -> None:
    """Make each cell the total of those above it and to its left, itself included."""
    keep_compact()
    for top in range(0, size, width):
        across = spread(_ZERO)
        for at in range(top, top + width, LANES):
            across = across + load(grid, at)
            store(grid, at, across + load(grid, at - width) if top else across)


@inner_kernel
def _quadrants(totals: Floats32, corners: tuple[int, int, int, int]) -> tuple[Any, Any, Any, Any]:
    first, top, left = load(totals, corners[0]), load(totals, corners[1]), load(totals, corners[2])
    return first, top - first, left - first, load(totals, corners[3]) - top - left + first


@inner_kernel
def _clipped(vector: Any, low: Any, high: Any) -> Any:
    vector = maximum(vector, spread(low))
    return where(spread(high) < vector, spread(high), vector)


@inner_kernel
def _abs(vector: Any) -> Any:
    return where(vector < spread(_ZERO), spread(_ZERO) - vector, vector)


@inner_kernel
def _exp(x: Any) -> Any:
    """Taylor's series, for steps of at most _LONGEST_STEP."""
    total = spread(_ONE)
    for power in range(8, 0, -1):
        total = spread(_ONE) + total * x * spread(float32(1 / power))
    return total
