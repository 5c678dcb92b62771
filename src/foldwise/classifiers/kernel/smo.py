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

from typing import NamedTuple

import numpy as np

from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.compiling import inline_kernel, kernel, vector_kernel

PADDING = 64
_WORK_PER_CALL = 400_000_000  # Matrix entries visited: a few tenths of a second.
_FINEST_GAP = 1e-11
_FLATTEST = 1e-12  # Stands in for a curvature of zero or less.


class Limits(NamedTuple):
    """A solve ends at a gap below `tolerance`, or after `most_steps`.

    It goes on refining until `least_steps`. It gives up once the squared margin is sure to be
    below `thinnest`, relative to the kernel's values.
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


class Scratch(NamedTuple):
    """Room for a pair of n rows.

    `pair_gram` holds n^2 numbers if there are more than two classes, and `shrunk_gram` n^2 / 4.
    `doubles` is (7, n), `singles` (4, n) and `members` (2, n). All but those rows are padded.
    """

    pair_gram: Floats32
    shrunk_gram: Floats32
    doubles: Floats
    singles: Floats32
    members: Ints


@kernel
def solve_pairs(
    gram: Floats32,
    starts: Ints,
    bounds: Floats,
    limits: Limits,
    duals: Duals,
    scratch: Scratch,
) -> bool:
    """Carry on with `duals` for a while, in place; return whether all are finished.

    Rows are sorted by class, and class c begins at `starts[c]`. `bounds` is (C, rows): each C,
    ascending, times each row's weight. Every C but the first starts from the one before.
    """
    n_classes = len(starts) - 1
    state, members = scratch.doubles, scratch.members[0]
    work, pair = np.int64(0), -1
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            pair += 1
            if not np.isnan(duals.gaps[-1, pair]):
                continue
            n_first = starts[first + 1] - starts[first]
            n = n_first + starts[second + 1] - starts[second]
            for t in range(n):
                members[t] = starts[first] + t if t < n_first else starts[second] + t - n_first
            pair_gram = gram
            if n_classes > 2:
                pair_gram = scratch.pair_gram
                _gather(gram, starts[-1], members[:n], pair_gram)
                work += n * n
            for c in range(len(bounds)):
                if not np.isnan(duals.gaps[c, pair]):
                    continue
                source = c - 1 if c > 0 and duals.steps[c, pair] == 0 else c
                total, length = 0.0, 0.0
                for t in range(n):
                    rival, row = second - 1 if t < n_first else first, members[t]
                    state[0, t] = duals.coefficients[source, rival, row]
                    state[1, t] = duals.residuals[source, rival, row]
                    state[2, t] = 0.0 if t < n_first else -bounds[c, row]
                    state[3, t] = bounds[c, row] if t < n_first else 0.0
                    total += abs(state[0, t])
                    length += state[0, t] * ((1.0 if t < n_first else -1.0) - state[1, t])
                if source != c:
                    growth = bounds[c, 0] / bounds[source, 0]
                    if not total > WARM * growth * length:
                        growth = 1.0
                    for t in range(n):
                        y = 1.0 if t < n_first else -1.0
                        if growth > 1 and abs(state[0, t]) == bounds[source, members[t]]:
                            state[0, t] = y * bounds[c, members[t]]
                        else:
                            state[0, t] *= growth
                        state[1, t] = y - growth * (y - state[1, t])
                outcome = _solve(pair_gram, n, limits, duals.steps[c, pair], work, scratch)
                duals.gaps[c, pair], duals.intercepts[c, pair], duals.steps[c, pair], work = outcome
                for t in range(n):
                    rival = second - 1 if t < n_first else first
                    duals.coefficients[c, rival, members[t]] = state[0, t]
                    duals.residuals[c, rival, members[t]] = state[1, t]
                if np.isnan(duals.gaps[c, pair]):
                    return False
    return True


WARM = 0.3


@kernel
def _solve(
    gram: Floats32, n: int, limits: Limits, steps: int, work: int, scratch: Scratch
) -> tuple[float, float, int, int]:
    """Run rounds on one pair. Return the gap (NaN to pause), intercept, steps and work so far.

    The rows of `scratch.doubles` are a, r, low and high, then a round's own a, low and high.
    """
    state, singles, active = scratch.doubles, scratch.singles, scratch.members[1]
    a, residual, low, high = state[0], state[1], state[2], state[3]
    stalled = False
    while True:
        top, bottom, total, length, size = -np.inf, np.inf, 0.0, 0.0, 0.0
        for t in range(n):
            top = residual[t] if (a[t] < high[t]) & (residual[t] > top) else top
            bottom = residual[t] if (a[t] > low[t]) & (residual[t] < bottom) else bottom
        if limits.thinnest > 0:
            for t in range(n):
                total += abs(a[t])
                length += abs(a[t]) - a[t] * residual[t]
                size += abs(a[t] * gram[t * n + t])
        refining = steps < limits.least_steps
        aim = _FINEST_GAP if refining else limits.tolerance
        # The classes' convex hulls are at most 2 |w| / sum(alpha) apart; length is |w|^2.
        too_thin = total > 0 and 4 * length <= limits.thinnest * total * size
        if not top - bottom >= aim or steps >= limits.most_steps or stalled or too_thin:
            return (top - bottom if top > bottom else 0.0), (top + bottom) / 2, steps, work
        if work > _WORK_PER_CALL:
            return np.nan, 0.0, steps, work

        # Shrink to the rows that could join a violating pair, if that repays copying their Gram.
        m = np.int64(0)
        for t in range(n):
            active[m] = t
            rises = (a[t] < high[t]) & (residual[t] >= bottom)
            m += rises | ((a[t] > low[t]) & (residual[t] <= top))
        round_gram, quota = gram, 64 + n // 4
        if limits.shrinking and n > PADDING and 2 * m <= n and m * m <= steps * n:
            round_gram, quota = scratch.shrunk_gram, 2 * n
            _gather(gram, n, active[:m], round_gram)
        else:
            m = n
            for t in range(n):
                active[t] = t
        quota = min(quota, (limits.least_steps if refining else limits.most_steps) - steps)
        quota = min(quota, limits.most_steps - steps)
        start = 0
        for t in range(m):
            row = active[t]
            state[4, t], state[5, t], state[6, t] = a[row], low[row], high[row]
            singles[0, t] = residual[row] - top
            if residual[row] == top and a[row] < high[row]:
                start = t
        taken = _take_steps(round_gram, m, start, 0.99 * aim, quota, state[4:], singles)
        steps, stalled = steps + taken, taken == 0
        work += taken * (m + 400) + 50 * n
        for t in range(m):
            row = active[t]
            if state[4, t] != a[row]:
                _subtract_row(gram[row * n : (row + 1) * n], state[4, t] - a[row], residual)
                a[row] = state[4, t]
                work += n


@vector_kernel
def _take_steps(
    gram: Floats32, n: int, i: int, aim: float, quota: int, state: Floats, singles: Floats32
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


@kernel
def _gather(gram: Floats32, n: int, members: Ints, out: Floats32) -> None:
    m = len(members)
    for s in range(m):
        source, target = gram[members[s] * n :], out[s * m :]
        for t in range(m):
            target[t] = source[np.uint64(members[t])]


@vector_kernel
def _subtract_row(values: Floats32, change: float, residual: Floats) -> None:
    for t in range(len(values)):
        residual[t] -= change * values[t]


@kernel
def subtract_rows(values: Floats32, changes: Floats, residual: Floats) -> None:
    """residual -= changes @ values, summed in double precision."""
    for s in range(len(changes)):
        _subtract_row(values[s], changes[s], residual)
