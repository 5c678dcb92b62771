"""A round of SMO steps, on residuals in single precision.

Loops overrun a row of kernel values to a whole number of vectors, since a scalar remainder would
cost as much as the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.loops import ZERO
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.simd import (
    LANES,
    largest,
    load,
    maximum,
    places,
    reinterpreted,
    spread,
    store,
)

_FLATTEST = 1e-12  # Stands in for a curvature of zero or less.


class PairState(NamedTuple):
    """Bare arrays for a pair's rows, which kernels pass by reference.

    Five fields in double precision have a cell for each row, and `falls` has how far a round has
    lowered a, by the row's slot in the cache. The others, in single precision, are a row's residual
    less some constant, half its diagonal, and two handicaps of 0 or infinity in place of branches.
    """

    a: Any
    residual: Any
    low: Any
    high: Any
    diagonal: Any
    falls: Any
    shifted: Any
    halves: Any
    cannot_rise: Any
    cannot_fall: Any


class HeldRows(NamedTuple):
    """The kernel values of a pair's `n` rows. Row t's begin at `slots[t] * stride`, if held."""

    values: Any
    stride: int
    slots: Any
    n: int


@inner_kernel
def begin_round(state: Any, n: int, top: float) -> int:
    """Set out the rows in single precision, and return the one that can rise at the `top`."""
    keep_compact()
    start = ZERO
    for t in range((n + LANES - 1) & -LANES):  # The cells that pad the last vector cannot move.
        rises = state.a[t] < state.high[t]
        state.shifted[t], state.halves[t] = state.residual[t] - top, state.diagonal[t] / 2
        state.cannot_rise[t] = _handicap(rises)
        state.cannot_fall[t] = _handicap(state.a[t] > state.low[t])
        if rises & (state.residual[t] == top):
            start = t
    return start


@inner_kernel
def take_steps(
    state: Any, gram: HeldRows, i: int, j: int, aim: float, stretch: float, quota: int
) -> tuple[int, int, int, int]:
    """Take up to `quota` steps. The first raises row `i`, and lowers `j` unless that is -1.

    Return the steps taken, `i` and `j` to go on from, and a row that `gram` lacks, or -1.
    """
    keep_compact()
    values, stride, slots, n = gram
    a, low, high, shifted = state.a, state.low, state.high, state.shifted
    halves, cannot_rise, cannot_fall = state.halves, state.cannot_rise, state.cannot_fall
    # A value's last few bits give way to its position, so that an integer maximum finds both.
    positions = LANES - 1
    while positions < n - 1:
        positions = 2 * positions + 1
    keep, flattest = spread(~positions), spread(np.float32(_FLATTEST))
    zeros, onward = spread(0), spread(LANES)
    taken, lacking = 0, -1
    while taken < quota:
        if slots[i] < 0:
            lacking = i
            break
        row_i, top = slots[i] * stride, shifted[i]
        if j < 0:
            best, widest, position = spread(-(2**31)), zeros, places()
            tops, half = spread(top), spread(halves[i])
            for t in range(0, n, LANES):
                violations = reinterpreted(tops - load(shifted, t) - load(cannot_fall, t))
                violations = maximum(violations, zeros)
                bends = half + load(halves, t) - load(values, row_i + t)
                bends = reinterpreted(maximum(flattest, bends))
                # The gain is violation^2 / curvature, and a float's bits are nearly its logarithm.
                ranks = (violations - (bends >> spread(1))) & keep | position
                best = maximum(best, ranks)
                widest = maximum(widest, violations)
                position = position + onward
            j = largest(best) & positions
            if largest(reinterpreted(widest)) < aim:
                break
        violation = top - shifted[j] - cannot_fall[j]
        if not violation > 0:
            break
        if slots[j] < 0:
            lacking = j
            break

        row_j = slots[j] * stride
        fall_j = values[row_j + j] - values[row_i + j]
        curvature = max(np.float64(values[row_i + i] - values[row_j + i] + fall_j), _FLATTEST)
        was_up, was_down = a[i], a[j]
        room_up, room_down = high[i] - was_up, was_down - low[j]
        step = min(stretch * violation / curvature, min(room_up, room_down))
        a[i] = was_up + step if step < room_up else high[i]
        a[j] = was_down - step if step < room_down else low[j]
        state.falls[slots[i]] += was_up - a[i]
        state.falls[slots[j]] += was_down - a[j]
        cannot_rise[i], cannot_fall[i] = _handicap(a[i] < high[i]), 0.0
        cannot_fall[j], cannot_rise[j] = _handicap(a[j] > low[j]), 0.0

        # Residuals are kept relative to j's, so they are most precise where the choice is close.
        move, origin = spread(np.float32(step)), spread(shifted[j] + np.float32(step) * fall_j)
        best, position = spread(j), places()
        for t in range(0, n, LANES):
            change = move * (load(values, row_i + t) - load(values, row_j + t)) + origin
            residuals = load(shifted, t) - change
            store(shifted, t, residuals)
            ranks = reinterpreted(residuals - load(cannot_rise, t)) & keep | position
            best = maximum(best, ranks)
            position = position + onward
        i, j, taken = largest(best) & positions, -1, taken + 1
        if cannot_rise[i] > 0:  # Only overflow leads here.
            break
    return taken, i, j, lacking


@inner_kernel
def _handicap(is_able: bool) -> np.float32:
    return np.float32(0 if is_able else np.inf)
