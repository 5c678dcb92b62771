"""Sequential minimal optimisation of the SVM dual, on a Gram matrix held in memory.

With a = y alpha, the dual maximises y.a - a.Ka / 2 subject to sum(a) = 0 and low <= a <= high,
where a row's bounds are 0 and y C weight. Its gradient is the *residual* r = y - Ka. At the
optimum no row that can rise has a larger residual than a row that can fall, and the intercept
lies between the two groups. The *gap* is by how much that fails. A step raises the row with the
largest residual, and lowers the partner that gains most (Fan, Chen and Lin, 2005).

Steps run in rounds on single-precision residuals, which doubles the vector width. Between rounds
the residuals are brought up to date in double precision, so rounding does not build up.

Gram matrices are flat, and followed by PADDING finite numbers: loops overrun a row to a whole
number of vectors, since a scalar remainder would cost as much as the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.form import contests
from foldwise.classifiers.kernel.gram import PADDING, Buffers
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import (
    borrowing_kernel,
    borrowing_vector_kernel,
    inline_kernel,
    inner_kernel,
)

_WORK_PER_CALL = 400_000_000  # Matrix entries visited: a few tenths of a second.
FINEST_GAP = 1e-11
_FLATTEST = 1e-12  # Stands in for a curvature of zero or less.
_MOSTLY_SLACK = 0.3
_ZERO: Any = np.int64(0)  # For a literal 0, Numba would compile a callee twice.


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
    """Room for a pair of n rows.

    `pair_gram` holds n^2 numbers if there are more than two classes, and `shrunk_gram` n^2 / 4.
    The rows of `state` are a, r, low and high, and those of `round_state` a, low and high.
    """

    pair_gram: Floats32
    shrunk_gram: Floats32
    state: Floats
    round_state: Floats
    singles: Floats32
    members: Ints
    active: Ints

    @classmethod
    def of(cls, n: int, buffers: Buffers, gathers_pairs: bool = False) -> "Scratch":
        return cls(
            buffers.get("pair", n * n * gathers_pairs),
            buffers.get("shrunk", n * n // 4),
            np.empty((4, n)),
            np.empty((3, n)),
            np.empty((4, n + PADDING), dtype=np.float32),
            np.empty(n, dtype=np.int64),
            np.empty(n, dtype=np.int64),
        )


@borrowing_kernel
def solve_pairs(
    gram: Floats32, starts: Ints, bounds: Floats, limits: Stopping, duals: Duals, scratch: Scratch
) -> bool:
    """Carry on with `duals` for a while, in place; return whether all are finished.

    Rows are sorted by class, and class c begins at `starts[c]`. `bounds` is (C, rows): each C,
    ascending, times each row's weight. Every C but the first starts from the one before.
    """
    coefficients, residuals, intercepts, steps, gaps = duals
    state, members = scratch.state, scratch.members
    n_classes, last = len(starts) - 1, len(bounds) - 1
    work, pair = _ZERO, -1
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            pair += 1
            if not np.isnan(gaps[last, pair]):
                continue
            n_first = starts[first + 1] - starts[first]
            n = n_first + starts[second + 1] - starts[second]
            for t in range(n):
                members[t] = starts[first] + t if t < n_first else starts[second] + t - n_first
            pair_gram = gram
            if n_classes > 2:
                pair_gram = scratch.pair_gram
                _gather(gram, starts[n_classes], members, n, pair_gram)
                work += n * n
            for c in range(len(bounds)):
                if not np.isnan(gaps[c, pair]):
                    continue
                source = c - 1 if c > 0 and steps[c, pair] == 0 else c
                for t in range(n):
                    rival, row = second - 1 if t < n_first else first, members[t]
                    state[0, t] = coefficients[source, rival, row]
                    state[1, t] = residuals[source, rival, row]
                    state[2, t] = 0.0 if t < n_first else -bounds[c, row]
                    state[3, t] = bounds[c, row] if t < n_first else 0.0
                if source != c:
                    warm_start(state, n, bounds[c, 0] / bounds[source, 0])
                gap, intercepts[c, pair], steps[c, pair], work = solve_pair(
                    pair_gram, n, limits, c == last, steps[c, pair], work, scratch
                )
                gaps[c, pair] = gap
                for t in range(n):
                    rival = second - 1 if t < n_first else first
                    coefficients[c, rival, members[t]] = state[0, t]
                    residuals[c, rival, members[t]] = state[1, t]
                if np.isnan(gap):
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


@borrowing_kernel
def solve_pair(
    gram: Floats32, n: int, limits: Stopping, last: bool, steps: int, work: int, scratch: Scratch
) -> tuple[float, float, int, int]:
    """Run rounds on `scratch.state`. Return the gap (NaN to pause), intercept, steps and work.

    Only the `last` C of a path can be a hard margin.
    """
    state, own, singles, active = (
        scratch.state,
        scratch.round_state,
        scratch.singles,
        scratch.active,
    )
    a, residual, low, high = state[0], state[1], state[2], state[3]
    stalled = False
    while True:
        top, bottom = -np.inf, np.inf
        for t in range(n):
            top = residual[t] if (a[t] < high[t]) & (residual[t] > top) else top
            bottom = residual[t] if (a[t] > low[t]) & (residual[t] < bottom) else bottom
        total, squared_length, size = 0.0, 0.0, 0.0
        if last and limits.thinnest > 0:
            for t in range(n):
                total += abs(a[t])
                squared_length += abs(a[t]) - a[t] * residual[t]
                size += abs(a[t] * gram[t * n + t])
        too_thin = is_too_thin(total, squared_length, size, limits.thinnest)
        refining = steps < limits.least_steps
        aim = FINEST_GAP if refining else limits.tolerance
        if (not top - bottom >= aim) | (steps >= limits.most_steps) | stalled | too_thin:
            return (top - bottom if top > bottom else 0.0), (top + bottom) / 2, steps, work
        if work > _WORK_PER_CALL:
            return np.nan, 0.0, steps, work

        # Shrink to the rows that could join a violating pair, if that repays copying their Gram.
        m = _ZERO
        for t in range(n):
            active[m] = t
            rises = (a[t] < high[t]) & (residual[t] >= bottom)
            m += rises | ((a[t] > low[t]) & (residual[t] <= top))
        round_gram, quota = gram, 64 + n // 4
        if limits.shrinking & (n > PADDING) & (2 * m <= n) & (m * m <= steps * n):
            round_gram, quota = scratch.shrunk_gram, 2 * n
            _gather(gram, n, active, m, round_gram)
        else:
            m = n
            for t in range(n):
                active[t] = t
        quota = min(quota, (limits.least_steps if refining else limits.most_steps) - steps)
        start = _ZERO
        for t in range(m):
            row = active[t]
            own[0, t], own[1, t], own[2, t] = a[row], low[row], high[row]
            singles[0, t] = residual[row] - top
            if (residual[row] == top) & (a[row] < high[row]):
                start = t
        taken = _take_steps(round_gram, m, start, 0.99 * aim, quota, own, singles)
        steps, stalled = steps + taken, taken == 0
        work += taken * (m + 400) + 50 * n
        for t in range(m):
            row = active[t]
            change = own[0, t] - a[row]
            if change != 0:
                values = gram[row * n :]
                for u in range(n):
                    residual[u] -= change * values[u]
                a[row] = own[0, t]
                work += n


@inline_kernel
def is_too_thin(total: float, squared_length: float, size: float, thinnest: float) -> bool:
    """The classes' convex hulls are at most 2 |w| / sum(alpha) apart. `size` is alpha.diag(K)."""
    return (total > 0) & (4 * squared_length <= thinnest * total * size)


@borrowing_vector_kernel
def _take_steps(
    gram: Floats32, n: int, i: Any, aim: float, quota: int, state: Floats, singles: Floats32
) -> int:
    """Take up to `quota` steps, the first of which raises row `i`; return how many were taken.

    The rows of `state` are a, low and high; `singles[0]` holds residuals. Both are updated.
    """
    a, low, high = state[0], state[1], state[2]
    residual, diagonal, cannot_rise, cannot_fall = singles[0], singles[1], singles[2], singles[3]
    padded = (n + PADDING - 1) // PADDING * PADDING
    for t in range(padded):  # Infinite handicaps take the place of branches.
        diagonal[t] = gram[t * n + t] if t < n else np.float32(0)
        residual[t] = residual[t] if t < n else np.float32(0)
        cannot_rise[t] = 0.0 if t < n and a[t] < high[t] else np.inf
        cannot_fall[t] = 0.0 if t < n and a[t] > low[t] else np.inf
    positions = PADDING - 1
    while positions < padded - 1:
        positions = 2 * positions + 1
    keep = np.int32(~positions)

    for taken in range(quota):
        row_i, top, own = gram[i * n : i * n + padded], residual[i], diagonal[i]
        best, widest = np.int32(0), np.int32(0)
        for t in range(padded):
            gap = top - residual[t] - cannot_fall[t]
            gain = gap * abs(gap) / _curvature(own, diagonal[t], row_i[t])
            best = max(best, _ranked(gain, t, keep))
            widest = max(widest, np.float32(gap).view(np.int32))
        j = best & positions
        gap = top - residual[j] - cannot_fall[j]
        if np.int32(widest).view(np.float32) < aim or not gap > 0 or cannot_rise[i] > 0:
            return taken

        room_i, room_j = high[i] - a[i], a[j] - low[j]
        step = min(np.float64(gap) / _curvature(own, diagonal[j], row_i[j]), min(room_i, room_j))
        a[i] = a[i] + step if step < room_i else high[i]
        a[j] = a[j] - step if step < room_j else low[j]
        cannot_rise[i], cannot_fall[i] = 0.0 if a[i] < high[i] else np.inf, 0.0
        cannot_fall[j], cannot_rise[j] = 0.0 if a[j] > low[j] else np.inf, 0.0

        # Residuals are kept relative to j's, so they are most precise where the choice is close.
        row_j, move = gram[j * n : j * n + padded], np.float32(step)
        origin = residual[j] - move * (row_i[j] - row_j[j])
        best = np.int32(j)
        for t in range(padded):
            residual[t] -= move * (row_i[t] - row_j[t]) + origin
            best = max(best, _ranked(residual[t] - cannot_rise[t], t, keep))
        i = best & positions
        if i >= n or cannot_rise[i] > 0:  # Only overflow leads here.
            return taken + 1
    return quota


@inline_kernel
def _curvature(own: np.float32, other: np.float32, between: np.float32) -> np.float32:
    curvature = (own - between) + (other - between)
    return curvature if curvature > np.float32(_FLATTEST) else np.float32(_FLATTEST)


@inline_kernel
def _ranked(value: np.float32, position: int, keep: np.int32) -> np.int32:
    """The bits of `value` with `position` in the last few, so that an integer maximum finds it."""
    return np.int32((np.float32(value).view(np.int32) & keep) | position)


@inner_kernel
def _gather(gram: Floats32, n: int, members: Ints, m: int, out: Floats32) -> None:
    """Copy the Gram matrix of the first `m` members."""
    for s in range(m):
        source, target = gram[members[s] * n :], out[s * m :]
        for t in range(m):
            target[t] = source[np.uint64(members[t])]
