"""One pass of dual coordinate ascent over sparse rows, for each kind of loss.

Weights are the sum of the rows, each times its dual. A visit moves a row's duals, and with them
the weights, towards the best that they can be while the other rows' stay as they are. `weights`
is (width, lanes) and `duals` is (rows, lanes), with a lane for each output, all in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.linear.design import Indices
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel, inner_kernel
from foldwise.runtime.jit.instructions import prefetch
from foldwise.runtime.jit.simd import (
    LANES,
    largest,
    load,
    maximum,
    places,
    spread,
    store,
    total,
    where,
)

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_TINY = np.float32(1e-12)
_LEAST_EXPONENT = np.float32(-32)
_SQUARINGS = 5
_SERIES = tuple(
    np.float32(2.0 ** (-_SQUARINGS * k) / f) for k, f in enumerate([1, 1, 2, 6, 24, 120])
)


class SparseRows(NamedTuple):
    """Sparse rows, with each one's class, the cost of its loss, and its sum of squares."""

    starts: Ints
    indices: Indices
    values: Floats32
    codes: Ints
    costs: Floats32
    norms: Floats32


class Ascent(NamedTuple):
    """What passes change, and how far they step.

    The intercept is `weights[0]`, and takes `share` of each change in a dual. A step for the hinge
    goes `stride` times as far as its minimum.
    """

    weights: Floats32
    duals: Floats32
    share: np.float32
    stride: np.float32


@inner_kernel
def _fetch_ahead(rows: SparseRows, order: Ints, place: int, duals: Floats32) -> None:
    """Rows come in random order, so each would miss the cache."""
    later, soon = order[min(place + 6, len(order) - 1)], order[min(place + 2, len(order) - 1)]
    prefetch(rows.starts, later)
    prefetch(duals, later * duals.shape[1])
    for entry in range(rows.starts[soon], rows.starts[soon + 1] + 15, 16):
        prefetch(rows.indices, entry)
        prefetch(rows.values, entry)


@inner_kernel
def _margins(rows: SparseRows, row: int, weights: Floats32, lane: Any) -> Any:
    margins = load(weights, lane)
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        at = rows.indices[entry] * weights.shape[1] + lane
        margins = margins + load(weights, at) * spread(rows.values[entry])
    return margins


@inner_kernel
def _move(
    rows: SparseRows, row: int, weights: Floats32, lane: Any, changes: Any, share: Any
) -> None:
    store(weights, lane, load(weights, lane) + changes * spread(share))
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        at = rows.indices[entry] * weights.shape[1] + lane
        store(weights, at, load(weights, at) + changes * spread(rows.values[entry]))


@borrowing_vector_kernel
def fill_norms(starts: Ints, values: Floats, norms: Floats) -> None:
    for row in range(len(norms)):
        norm = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            norm += values[entry] * values[entry]
        norms[row] = norm


@borrowing_kernel
def correct_intercepts(
    weights: Floats32, previous: Floats, dual_sums: Floats, share: float, pull: float
) -> float:
    """At the minimum, the duals add up to `pull` times the intercept. Return the largest excess.

    How far the last pass moved each intercept from its `previous` value tells what the duals added.
    """
    most = 0.0
    for lane in range(len(previous) if share else 0):
        dual_sums[lane] += (weights[0, lane] - previous[lane]) / share
        excess = dual_sums[lane] - pull * weights[0, lane]
        weights[0, lane] += share * excess
        previous[lane], most = weights[0, lane], abs(excess) if abs(excess) > most else most
    return most


@borrowing_vector_kernel
def binary_pass(
    rows: SparseRows, order: Ints, state: Ascent, positive: int, is_logistic: bool
) -> tuple[float, float]:
    """For one output. Return as `softmax_pass` does if `is_logistic`, else as `hinges_pass`."""
    weights, duals, share, stride = state
    error, loss = 0.0, 0.0
    for place in range(len(order)):
        _fetch_ahead(rows, order, place, duals)
        row = order[place]
        first, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
        margin, cost, norm = weights[0, 0], rows.costs[row], rows.norms[row] + share
        for entry in range(first, stop):
            margin += weights[rows.indices[entry], 0] * rows.values[entry]
        sign = _ONE if rows.codes[row] == positive else -_ONE
        dual = sign * duals[row, 0]
        if is_logistic:
            odds = np.exp(min(max(-sign * margin, _LEAST_EXPONENT), -_LEAST_EXPONENT))
            wrong, held = odds / (_ONE + odds), dual / cost
            curvature = abs(_HALF * (wrong + held) * (_ONE - _HALF * (wrong + held))) + _TINY
            change = cost * (wrong - held) / (_ONE + cost * norm * curvature)
            error += _HALF * cost * (wrong - held) ** 2 / curvature
            loss += cost * np.log(_ONE + odds)
        else:
            slope = sign * margin - _ONE + _HALF * dual / cost
            change = max(-stride * slope / (norm + _HALF / cost), -dual)
            error = max(error, float(abs(slope)) if change else 0.0)
        if change:
            change *= sign
            duals[row, 0] += change
            weights[0, 0] += change * share
            for entry in range(first, stop):
                weights[rows.indices[entry], 0] += change * rows.values[entry]
    return error, loss


@borrowing_kernel
def hinges_pass(
    rows: SparseRows, order: Ints, state: Ascent, first_class: int, n_classes: int
) -> float:
    """The squared hinge, for up to LANES classes. Return the steepest slope met."""
    weights, duals, share, stride = state
    zero, one, steepest = spread(_ZERO), spread(_ONE), spread(_ZERO)
    is_used = places() < spread(n_classes)
    for place in range(len(order)):
        _fetch_ahead(rows, order, place, duals)
        row = order[place]
        signs = where(places() == spread(rows.codes[row] - first_class), one, zero - one)
        held, softness = signs * load(duals, row * LANES), _HALF / rows.costs[row]
        slopes = signs * _margins(rows, row, weights, np.int64(0)) - one + held * spread(softness)
        slopes = where(is_used, slopes, spread(-_LEAST_EXPONENT))
        sizes = where(zero < held, maximum(slopes, zero - slopes), zero - slopes)
        if largest(sizes) > 0:
            steepest = maximum(steepest, sizes)
            rate = spread(-stride / (rows.norms[row] + share + softness))
            changes = signs * maximum(slopes * rate, zero - held)
            store(duals, row * LANES, signs * held + changes)
            _move(rows, row, weights, np.int64(0), changes, share)
    return largest(steepest)


@borrowing_kernel
def softmax_pass(
    rows: SparseRows, order: Ints, state: Ascent, scratch: Floats32, n_classes: int
) -> tuple[float, float]:
    """The log loss of many classes. Return the duality gap and the loss, summed as rows are met.

    A row's duals stand for probabilities, and its step is Newton's towards those of its margins.
    The curvature is taken halfway between the two, for at either end the step could overshoot.
    """
    weights, duals, share, _ = state
    zero, one, n_lanes, dual_gap, loss = spread(_ZERO), spread(_ONE), weights.shape[1], 0.0, 0.0
    for place in range(len(order)):
        _fetch_ahead(rows, order, place, duals)
        row = order[place]
        code, cost, tops = rows.codes[row], rows.costs[row], spread(np.float32(-np.inf))
        for lane in range(0, n_lanes, LANES):
            margins = _margins(rows, row, weights, lane)
            margins = where(places() < spread(n_classes - lane), margins, spread(np.float32(-1e30)))
            store(scratch, lane, margins)
            tops = maximum(tops, margins)
        top, sums = largest(tops), zero
        shortfall = top - scratch[0, code]
        for lane in range(0, n_lanes, LANES):
            powers = _exp(load(scratch, lane) - spread(top))
            store(scratch, lane, powers)
            sums = sums + powers
        norm = total(sums)
        loss += cost * (np.log(norm) + shortfall)

        stiffness, pushes, gives, excess = (
            spread(cost * (rows.norms[row] + share)),
            zero,
            zero,
            zero,
        )
        for lane in range(0, n_lanes, LANES):
            held = where(places() == spread(code - lane), one, zero)
            held = held - load(duals, row * n_lanes + lane) * spread(_ONE / cost)
            wanted = load(scratch, lane) * spread(_ONE / norm)
            curvatures = spread(_HALF) * (wanted + maximum(held, zero - held))
            misses, damping = held - wanted, one / (one + stiffness * curvatures)
            store(scratch, lane, misses * damping)
            store(scratch, n_lanes + lane, curvatures * damping)
            pushes, gives = pushes + misses * damping, gives + curvatures * damping
            excess = excess + misses * misses / curvatures
        dual_gap += _HALF * cost * total(excess)
        balance = spread(total(pushes) / total(gives))  # The probabilities must still sum to 1.
        for lane in range(0, n_lanes, LANES):
            changes = spread(cost) * (load(scratch, lane) - balance * load(scratch, n_lanes + lane))
            at = row * n_lanes + lane
            store(duals, at, load(duals, at) + changes)
            _move(rows, row, weights, lane, changes, share)
    return dual_gap, loss


@inner_kernel
def _exp(exponents: Any) -> Any:
    """For exponents up to 0, to six digits: the series of a small root, squared repeatedly."""
    exponents, powers = maximum(exponents, spread(_LEAST_EXPONENT)), spread(_SERIES[5])
    for degree in range(4, -1, -1):
        powers = powers * exponents + spread(_SERIES[degree])
    for _ in range(_SQUARINGS):
        powers = powers * powers
    return powers
