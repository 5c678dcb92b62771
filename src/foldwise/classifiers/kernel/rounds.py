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
    places,
    reinterpreted,
    spread,
    store,
    where,
)

_FLATTEST = 1e-12  # Stands in for a curvature of zero or less.


class PairState(NamedTuple):
    """Bare arrays for a pair's rows, which kernels pass by reference.

    Five fields in double precision have a cell for each row, and `falls` has how far a round has
    lowered a, by the row's slot in the cache. The others have a cell for each of the round's rows:
    its place among all, its residual less some constant, half its diagonal, and two handicaps of 0
    or infinity, which take the place of branches.
    """

    a: Any
    residual: Any
    low: Any
    high: Any
    diagonal: Any
    falls: Any
    active: Any
    shifted: Any
    halves: Any
    cannot_rise: Any
    cannot_fall: Any


@inner_kernel
def begin_round(state: Any, n: int, top: float, bottom: float, most: int) -> tuple[int, int]:
    """Set out the rows that could violate, or all if over `most`. Return how many, and the top."""
    keep_compact()
    a, residual, low, high, active = state.a, state.residual, state.low, state.high, state.active
    m = start = ZERO
    for t in range(n * (most > 0)):
        active[m] = t
        m += ((a[t] < high[t]) & (residual[t] >= bottom)) | ((a[t] > low[t]) & (residual[t] <= top))
    if (m > most) | (m == 0):
        m = n
    for t in range((m + LANES - 1) & -LANES):  # The cells that pad the last vector cannot move.
        row = active[t] = active[t] if (m < n) & (t < m) else t
        rises = (t < m) & (a[row] < high[row])
        state.shifted[t], state.halves[t] = residual[row] - top, state.diagonal[row] / 2
        state.cannot_rise[t] = _handicap(rises)
        state.cannot_fall[t] = _handicap((t < m) & (a[row] > low[row]))
        if rises & (residual[row] == top):
            start = t
    return m, start


@inner_kernel
def take_steps(
    state: Any,
    gram: Any,
    stride: int,
    slots: Any,
    shrunk: bool,
    n: int,
    i: int,
    j: int,
    aim: float,
    stretch: float,
    quota: int,
) -> tuple[int, int, int, int]:
    """Take up to `quota` steps. The first raises the round's row `i`, and lowers `j` unless -1.

    `gram` has the round's rows in order if it is `shrunk`, and otherwise in their `slots`.
    Return the steps taken, `i` and `j` to go on from, and a row that `gram` lacks, or -1.
    """
    keep_compact()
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
        up = state.active[i]
        if slots[up] < 0:
            lacking = i
            break
        row_i, top = (i if shrunk else slots[up]) * stride, shifted[i]
        if j < 0:
            best, widest, position = spread(-(2**31)), zeros, places()
            tops, half = spread(top), spread(halves[i])
            for t in range(0, n, LANES):
                gaps = reinterpreted(tops - load(shifted, t) - load(cannot_fall, t))
                gaps = where(gaps < zeros, zeros, gaps)
                bends = half + load(halves, t) - load(gram, row_i + t)
                bends = reinterpreted(where(flattest < bends, bends, flattest))
                # The gain is gap^2 / curvature, and a float's bits are nearly its logarithm.
                ranks = (gaps - (bends >> spread(1))) & keep | position
                best = where(best < ranks, ranks, best)
                widest = where(widest < gaps, gaps, widest)
                position = position + onward
            j = largest(best) & positions
            if largest(reinterpreted(widest)) < aim:
                break
        gap, down = top - shifted[j] - cannot_fall[j], state.active[j]
        if not gap > 0:
            break
        if slots[down] < 0:
            lacking = j
            break

        row_j = (j if shrunk else slots[down]) * stride
        fall_j = gram[row_j + j] - gram[row_i + j]
        curvature = max(np.float64(gram[row_i + i] - gram[row_j + i] + fall_j), _FLATTEST)
        was_up, was_down = a[up], a[down]
        room_up, room_down = high[up] - was_up, was_down - low[down]
        step = min(stretch * gap / curvature, min(room_up, room_down))
        a[up] = was_up + step if step < room_up else high[up]
        a[down] = was_down - step if step < room_down else low[down]
        state.falls[slots[up]] += was_up - a[up]
        state.falls[slots[down]] += was_down - a[down]
        cannot_rise[i], cannot_fall[i] = _handicap(a[up] < high[up]), 0.0
        cannot_fall[j], cannot_rise[j] = _handicap(a[down] > low[down]), 0.0

        # Residuals are kept relative to j's, so they are most precise where the choice is close.
        move, origin = spread(np.float32(step)), spread(shifted[j] + np.float32(step) * fall_j)
        best, position = spread(j), places()
        for t in range(0, n, LANES):
            change = move * (load(gram, row_i + t) - load(gram, row_j + t)) + origin
            residuals = load(shifted, t) - change
            store(shifted, t, residuals)
            ranks = reinterpreted(residuals - load(cannot_rise, t)) & keep | position
            best = where(best < ranks, ranks, best)
            position = position + onward
        i, j, taken = largest(best) & positions, -1, taken + 1
        if cannot_rise[i] > 0:  # Only overflow leads here.
            break
    return taken, i, j, lacking


@inner_kernel
def _handicap(is_able: bool) -> np.float32:
    return np.float32(0 if is_able else np.inf)
