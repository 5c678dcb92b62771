"""A round of SMO steps, on residuals in single precision. Arrays are those of `smo.Scratch`.

Loops overrun a row of kernel values to a whole number of vectors, since a scalar remainder would
cost as much as the rest.
"""

import numpy as np

from foldwise.classifiers.kernel.loops import ZERO
from foldwise.runtime.arrays import Floats, Floats32, Ints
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


@inner_kernel
def begin_round(
    state: Floats,
    n: int,
    top: float,
    bottom: float,
    most: int,
    active: Ints,
    own: Floats,
    singles: Floats32,
) -> tuple[int, int]:
    """Set out the rows that could violate, or all if over `most`. Return how many, and the top."""
    keep_compact()
    m, start = ZERO, ZERO
    for t in range(n if most else 0):
        active[np.uint64(m)] = t
        rises = (state[0, t] < state[3, t]) & (state[1, t] >= bottom)
        m += rises | ((state[0, t] > state[2, t]) & (state[1, t] <= top))
    if m > most or m == 0:
        m = n
        for t in range(n):
            active[t] = t
    for t in range(m):
        row = np.uint64(active[t])
        a, residual, low, high = state[0, row], state[1, row], state[2, row], state[3, row]
        own[0, t], own[1, t], own[2, t] = a, low, high
        singles[0, t], singles[1, t] = residual - top, state[4, row] / 2
        singles[2, t], singles[3, t] = _handicap(a < high), _handicap(a > low)
        if (residual == top) & (a < high):
            start = t
    for t in range(m, (m + LANES - 1) // LANES * LANES):
        singles[0, t] = singles[1, t] = 0.0
        singles[2, t] = singles[3, t] = np.inf
    return m, start


@inner_kernel
def end_round(
    state: Floats, active: Ints, m: int, own: Floats, slots: Ints, changes: Floats
) -> int:
    """Take over the round's coefficients. Note by slot how far each fell, and count those."""
    keep_compact()
    for slot in range(len(changes)):
        changes[slot] = 0.0
    moved = 0
    for t in range(m):
        row = np.uint64(active[t])
        if own[0, t] != state[0, row]:
            changes[slots[row]] = state[0, row] - own[0, t]
            state[0, row] = own[0, t]
            moved += 1
    return moved


@inner_kernel
def take_steps(
    gram: Floats32,
    stride: int,
    slots: Ints,
    n: int,
    i: int,
    j: int,
    aim: float,
    stretch: float,
    quota: int,
    own: Floats,
    singles: Floats32,
) -> tuple[int, int, int, int]:
    """Take up to `quota` steps. The first raises row `i`, and lowers `j` unless that is -1.

    Return the steps taken, `i` and `j` to go on from, and a row that `gram` lacks, or -1.
    """
    keep_compact()
    halves, cannot_rise, cannot_fall = singles.shape[1], 2 * singles.shape[1], 3 * singles.shape[1]
    # A value's last few bits give way to its position, so that an integer maximum finds both.
    positions = LANES - 1
    while positions < n - 1:
        positions = 2 * positions + 1
    keep, flattest = spread(~positions), spread(np.float32(_FLATTEST))
    for taken in range(quota):
        if slots[i] < 0:
            return taken, i, j, i
        row_i, top = slots[i] * stride, singles[0, i]
        if j < 0:
            best, widest, position = spread(-(2**31)), spread(0), places()
            tops, half = spread(top), spread(singles[1, i])
            for t in range(0, n, LANES):
                gaps = reinterpreted(tops - load(singles, t) - load(singles, cannot_fall + t))
                gaps = where(gaps < spread(0), spread(0), gaps)
                bends = half + load(singles, halves + t) - load(gram, row_i + t)
                bends = reinterpreted(where(flattest < bends, bends, flattest))
                # The gain is gap^2 / curvature, and a float's bits are nearly its logarithm.
                ranks = (gaps - (bends >> spread(1))) & keep | position
                best = where(best < ranks, ranks, best)
                widest = where(widest < gaps, gaps, widest)
                position = position + spread(LANES)
            j = largest(best) & positions
            if np.int32(largest(widest)).view(np.float32) < aim:
                return taken, i, j, -1
        gap = top - singles[0, j] - singles[3, j]
        if not gap > 0:
            return taken, i, j, -1
        if slots[j] < 0:
            return taken, i, j, j

        row_j = slots[j] * stride
        fall_j = gram[row_j + j] - gram[row_i + j]
        curvature = max(gram[row_i + i] - gram[row_j + i] + fall_j, np.float32(_FLATTEST))
        room_i, room_j = own[2, i] - own[0, i], own[0, j] - own[1, j]
        step = min(stretch * gap / curvature, min(room_i, room_j))
        own[0, i] = own[0, i] + step if step < room_i else own[2, i]
        own[0, j] = own[0, j] - step if step < room_j else own[1, j]
        singles[2, i], singles[3, i] = _handicap(own[0, i] < own[2, i]), 0.0
        singles[3, j], singles[2, j] = _handicap(own[0, j] > own[1, j]), 0.0

        # Residuals are kept relative to j's, so they are most precise where the choice is close.
        move, origin = spread(np.float32(step)), spread(singles[0, j] + np.float32(step) * fall_j)
        best, position = spread(j), places()
        for t in range(0, n, LANES):
            change = move * (load(gram, row_i + t) - load(gram, row_j + t)) + origin
            residuals = load(singles, t) - change
            store(singles, t, residuals)
            ranks = reinterpreted(residuals - load(singles, cannot_rise + t)) & keep | position
            best = where(best < ranks, ranks, best)
            position = position + spread(LANES)
        i, j = largest(best) & positions, -1
        if i >= n or singles[2, i] > 0:  # Only overflow leads here.
            return taken + 1, i, j, -1
    return quota, i, j, -1


@inner_kernel
def _handicap(is_able: bool) -> np.float32:
    """0 or infinity, which takes the place of a branch."""
    return np.int32((is_able - 1) & 0x7F800000).view(np.float32)


@inner_kernel
def gather(source: Floats32, start: int, members: Ints, m: int, out: Floats32, at: int) -> None:
    for t in range(m):
        out[np.uint64(at + t)] = source[np.uint64(start + members[t])]
