"""Sequential minimal optimisation of the SVM dual, on a Gram matrix that fits in memory.

With a = y alpha, the dual maximises y.a - a.Ka / 2 subject to sum(a) = 0 and low <= a <= high,
where a row's bounds are 0 and y C weight. Its gradient is the *residual* r = y - Ka. At the
optimum no row that can rise has a larger residual than a row that can fall, and the intercept
lies between the two groups. The *gap* is by how much that fails. A step raises the row with the
largest residual, and lowers the partner that gains most (Fan, Chen and Lin, 2005).

Steps run in rounds on single-precision residuals, which doubles the vector width. Between rounds
the residuals are brought up to date in double precision, so rounding does not build up.

Loops overrun a row of kernel values to a whole number of vectors, since a scalar remainder would
cost as much as the rest.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.kernel.form import contests
from foldwise.classifiers.kernel.gram import Buffers
from foldwise.classifiers.kernel.loops import ZERO, add_rows, aligned
from foldwise.classifiers.kernel.row_cache import NO_RATE, RowCache, fetch
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inline_kernel, inner_kernel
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

_WORK_PER_CALL = 600_000_000  # Matrix entries visited: a few tenths of a second.
FINEST_GAP = 1e-11
_FLATTEST = 1e-12  # Stands in for a curvature of zero or less.
_MOSTLY_SLACK = 0.3
_FEWEST_SHRUNK = 64


class Stopping(NamedTuple):
    """A solve ends at a gap below `tolerance`, or after `most_steps`.

    It goes on refining until `least_steps`. With a hard margin, it gives up once the squared
    margin is sure to be below `thinnest`, relative to the kernel's values; otherwise that is 0.
    """

    tolerance: float
    least_steps: int
    most_steps: int
    thinnest: float
    shrinking: bool


class Duals(NamedTuple):
    """Solutions for each C. A gap is NaN while its solve is unfinished.

    `coefficients` and `residuals` are (C, rivals, rows), laid out as in `Expansion`; the rest are
    (C, pairs). The first class of a pair has y = 1.
    """

    coefficients: Floats
    residuals: Floats
    intercepts: Floats
    steps: Ints
    gaps: Floats

    @classmethod
    def unsolved(cls, counts: Ints, n_penalties: int) -> "Duals":
        """All coefficients zero, so that each residual is its row's y."""
        signs = np.repeat(contests(len(counts))[1].T, counts, axis=1)
        per_pair = (n_penalties, len(counts) * (len(counts) - 1) // 2)
        residuals = np.empty((n_penalties, *signs.shape))
        residuals[:] = signs
        steps, gaps = np.zeros(per_pair, dtype=np.int64), np.full(per_pair, np.nan)
        return cls(np.zeros(residuals.shape), residuals, np.zeros(per_pair), steps, gaps)


class Scratch(NamedTuple):
    """Room for a pair of n rows, with a column for each.

    state : a, r, low and high, then the kernel's diagonal and the change of a in each slot.
    round_state : a, low and high of the rows in a round.
    singles : their r and half diagonal, and infinity if they cannot rise, and cannot fall.
    active : which rows those are, and their slots in `shrunk_gram`.
    """

    shrunk_gram: Floats32
    state: Floats
    round_state: Floats
    singles: Floats32
    active: Ints

    @classmethod
    def of(cls, n: int, buffers: Buffers) -> "Scratch":
        padded = n + -n % LANES
        return cls(
            buffers.get("shrunk", n * (n + 2 * LANES) // 4),
            np.zeros((6, padded)),
            np.empty((3, n)),
            aligned(4 * padded)[: 4 * padded].reshape(4, padded),
            np.arange(2 * n).reshape(2, n) - n,
        )


@borrowing_kernel
def solve_pairs(
    pairs: Ints,
    cache: RowCache,
    rate: float,
    bounds: Floats,
    limits: Stopping,
    duals: Duals,
    scratch: Scratch,
) -> bool:
    """Carry on with `duals` for a while, in place; return whether all of `pairs` are finished.

    A row of `pairs` is a pair's number and its two classes. `bounds` is (C, rows): each C,
    ascending, times each row's weight. Every C but the first starts from the one before.
    """
    keep_compact()
    coefficients, residuals, intercepts, all_steps, gaps = duals
    shrunk_gram, state, own, singles, active = scratch
    starts, slots, tallies, values = cache.starts, cache.slots, cache.tallies, cache.values
    work, last = 0, len(bounds) - 1
    for place in range(len(pairs) * len(bounds)):
        k, c = place // len(bounds), place % len(bounds)
        pair, first, second = pairs[k, 0], pairs[k, 1], pairs[k, 2]
        if not np.isnan(gaps[c, pair]):
            continue
        n_first = starts[first + 1] - starts[first]
        n = n_first + starts[second + 1] - starts[second]
        stride = (n + 2 * LANES - 1) // LANES * LANES
        for kind in range(2):
            if tallies[kind, 0] != pair:
                tallies[kind, 0], tallies[kind, 1] = pair, 0
                for t in range(n):
                    slots[kind, t] = -1
        steps, stalled = all_steps[c, pair], False
        source = c - 1 if c > 0 and steps == 0 else c
        t = 0
        for side in range(2):
            label, rival = (second, first) if side else (first, second - 1)
            for row in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                u, bound = np.uint64(t), bounds[c, row]
                state[0, u] = coefficients[source, rival, row]
                state[1, u] = residuals[source, rival, row]
                state[2, u], state[3, u] = (-bound, 0.0) if side else (0.0, bound)
                state[4, u] = 1.0
                if rate == NO_RATE:
                    state[4, u] = cache.products[np.int64(row) * (starts[-1] + 1)]
                t += 1
        if source != c:
            warm_start(state, n, bounds[c, 0] / bounds[source, 0])

        while True:
            top, bottom, too_thin = _survey(state, n, limits.thinnest if c == last else 0.0)
            refining = steps < limits.least_steps
            aim = FINEST_GAP if refining else limits.tolerance
            if (not top - bottom >= aim) | (steps >= limits.most_steps) | stalled | too_thin:
                gaps[c, pair] = top - bottom if top > bottom else 0.0
                break
            if work > _WORK_PER_CALL:
                break
            # Shrink to the rows that could join a violating pair, if that repays copying them.
            most = min(n // 2, int(np.sqrt(steps * n))) * (limits.shrinking & (n > _FEWEST_SHRUNK))
            m, i = _begin_round(state, n, top, bottom, most, active[0], own, singles)
            gram, width, slot_of, quota = values, stride, slots[0], 64 + n // 4
            if m < n:
                width = (m + LANES - 1) // LANES * LANES
                gram, slot_of, quota = shrunk_gram, active[1], 2 * n
            quota = min(quota, (limits.least_steps if refining else limits.most_steps) - steps)
            taken, gathered, j = 0, 0, -ZERO - 1
            while True:
                if m < n and gathered < m:
                    wanted = active[0, gathered]
                    if slots[0, wanted] >= 0:
                        _gather(
                            values[slots[0, wanted] * stride :],
                            active[0],
                            m,
                            gram[gathered * width :],
                        )
                        gathered += 1
                        continue
                else:
                    more, i, j, wanted = _take_steps(
                        gram, width, slot_of, m, i, j, 0.99 * aim, quota - taken, own, singles
                    )
                    taken += more
                    if wanted < 0:
                        break
                fetch(cache, first, second, wanted, rate, stride)
                work += 4 * n
            steps, stalled = steps + taken, taken == 0
            changes = state[5][: tallies[0, 1]]
            work += (
                taken * (m + 400)
                + 50 * n
                + n * _end_round(state, active[0], m, own, slots[0], changes)
            )
            add_rows(values, stride, changes, state[1][:n])

        intercepts[c, pair], all_steps[c, pair], t = (top + bottom) / 2, steps, 0
        for side in range(2):
            label, rival = (second, first) if side else (first, second - 1)
            for row in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                coefficients[c, rival, row] = state[0, np.uint64(t)]
                residuals[c, rival, row] = state[1, np.uint64(t)]
                t += 1
        if np.isnan(gaps[c, pair]):
            return False
    return True


@borrowing_kernel
def warm_start(state: Floats, n: int, growth: float) -> None:
    """Adapt a solution to bounds that have grown `growth` times.

    Where slack makes up most of the loss, coefficients grow with C, so scale them. Otherwise
    they are near their final values already.
    """
    total, squared_length = 0.0, 0.0
    for t in range(n):
        total += abs(state[0, t])
        squared_length += abs(state[0, t]) - state[0, t] * state[1, t]
    if total > _MOSTLY_SLACK * growth * squared_length:
        for t in range(n):
            y = 1.0 if state[3, t] > 0 else -1.0
            grown, bound = growth * state[0, t], state[2, t] + state[3, t]
            state[0, t] = bound if grown / bound > 1 - 1e-14 else grown
            state[1, t] = y - growth * (y - state[1, t])


@inner_kernel
def _survey(state: Floats, n: int, thinnest: float) -> tuple[float, float, bool]:
    """The largest residual that can rise, the least that can fall, and whether to give up."""
    keep_compact()
    tops, bottoms = spread(-np.inf), spread(-np.inf)
    lowest, width = tops, state.shape[1]
    for t in range(n, (n + LANES - 1) // LANES * LANES):
        state[0, t] = state[1, t] = state[2, t] = state[3, t] = 0.0
    for t in range(0, n, LANES):
        a, residual = load(state, t), load(state, width + t)
        rising = where(a < load(state, 3 * width + t), residual, lowest)
        falling = where(load(state, 2 * width + t) < a, spread(0.0) - residual, lowest)
        tops = where(tops < rising, rising, tops)
        bottoms = where(bottoms < falling, falling, bottoms)
    total, squared_length, size = 0.0, 0.0, 0.0
    for t in range(n if thinnest > 0 else 0):
        total += abs(state[0, t])
        squared_length += abs(state[0, t]) - state[0, t] * state[1, t]
        size += abs(state[0, t] * state[4, t])
    return largest(tops), -largest(bottoms), is_too_thin(total, squared_length, size, thinnest)


@inline_kernel
def is_too_thin(total: float, squared_length: float, size: float, thinnest: float) -> bool:
    """The classes' convex hulls are at most 2 |w| / sum(alpha) apart. `size` is alpha.diag(K)."""
    return (total > 0) & (4 * squared_length <= thinnest * total * size)


@inner_kernel
def _begin_round(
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
def _end_round(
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
def _take_steps(
    gram: Floats32,
    stride: int,
    slots: Ints,
    n: int,
    i: int,
    j: int,
    aim: float,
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
        step = min(np.float64(gap) / curvature, min(room_i, room_j))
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


@inline_kernel
def _handicap(is_able: bool) -> np.float32:
    """0 or infinity, which takes the place of a branch."""
    return np.int32((is_able - 1) & 0x7F800000).view(np.float32)


@inner_kernel
def _gather(source: Floats32, members: Ints, m: int, out: Floats32) -> None:
    for t in range(m):
        out[t] = source[np.uint64(members[t])]
