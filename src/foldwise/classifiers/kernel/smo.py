"""Sequential minimal optimisation of the SVM dual, on a Gram matrix that fits in memory.

With a = y alpha, the dual maximises y.a - a.Ka / 2 subject to sum(a) = 0 and low <= a <= high,
where a row's bounds are 0 and y C weight. Its gradient is the *residual* r = y - Ka. At the
optimum no row that can rise has a larger residual than a row that can fall, and the intercept
lies between the two groups. The *violation* is by how much that fails. A step raises the row with
the largest residual, and lowers the partner that gains most (Fan, Chen and Lin, 2005).

Steps run in rounds on single-precision residuals, which doubles the vector width. Between rounds
the residuals are brought up to date in double precision, so rounding does not build up.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.form import contests
from foldwise.classifiers.kernel.loops import ZERO, add_rows
from foldwise.classifiers.kernel.rounds import HeldRows, PairState, begin_round, take_steps
from foldwise.classifiers.kernel.row_cache import NO_RATE, RowCache, fetch, turn_to
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.instructions import items_from
from foldwise.runtime.jit.simd import LANES, aligned, largest, load, maximum, spread, where

_WORK_PER_CALL = 600_000_000  # Matrix entries visited: a few tenths of a second.
LEAST_VIOLATION = 1e-11
_STRETCH = 1.25  # Overshooting each pair's own optimum saves a sixth of the steps.
_MOSTLY_SLACK = 0.3
_SAVES: Any = np.True_  # Like ZERO, no literal.


class Stopping(NamedTuple):
    """A solve ends at a violation below `tolerance`, or after `most_steps`.

    It goes on refining until `least_steps`. With a hard margin, it gives up once the squared
    margin is sure to be below `thinnest`, relative to the kernel's values; otherwise that is 0.
    """

    tolerance: float
    least_steps: int
    most_steps: int
    thinnest: float


class Duals(NamedTuple):
    """Solutions for each C. A violation is NaN while its solve is unfinished.

    `coefficients` and `residuals` are (C, rivals, rows), laid out as in `Expansion`; the rest are
    (C, pairs). The first class of a pair has y = 1.
    """

    coefficients: Floats
    residuals: Floats
    intercepts: Floats
    steps: Ints
    violations: Floats

    @classmethod
    def unsolved(cls, counts: Ints, n_penalties: int) -> "Duals":
        """All coefficients zero, so that each residual is its row's y."""
        signs = contests(len(counts))[1].T.repeat(counts, axis=1)
        per_pair = (n_penalties, len(counts) * (len(counts) - 1) // 2)
        residuals = np.empty((n_penalties, *signs.shape))
        residuals[:] = signs
        steps, violations = np.zeros(per_pair, dtype=np.int64), np.full(per_pair, np.nan)
        return cls(np.zeros(residuals.shape), residuals, np.zeros(per_pair), steps, violations)


class Scratch(NamedTuple):
    """Room for a pair of n rows: the arrays of `PairState`, end to end and `width` apart."""

    width: int
    doubles: Floats
    singles: Floats32

    @classmethod
    def of(cls, n: int) -> "Scratch":
        width = n + -n % LANES
        return cls(width, np.zeros(6 * width), aligned((4 * width,)))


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
    width, doubles, singles = scratch
    held, found = reference_to(cache), reference_to(duals)
    state = reference_to(
        PairState(
            items_from(doubles, 0),
            items_from(doubles, width),
            items_from(doubles, 2 * width),
            items_from(doubles, 3 * width),
            items_from(doubles, 4 * width),
            items_from(doubles, 5 * width),
            items_from(singles, 0),
            items_from(singles, width),
            items_from(singles, 2 * width),
            items_from(singles, 3 * width),
        )
    )
    slots, work, last = items_from(held.value_slots, 0), ZERO, len(bounds) - 1
    for place in range(len(pairs) * len(bounds)):
        k, c = place // len(bounds), place % len(bounds)
        pair, first, second = pairs[k, 0], pairs[k, 1], pairs[k, 2]
        if not np.isnan(found.violations[c, pair]):
            continue
        n, steps, taken = turn_to(held, pair, first, second), found.steps[c, pair], ZERO + 1
        stride = n if held.is_filled else (n + 2 * LANES - 1) & -LANES
        gram = HeldRows(items_from(held.values, 0), stride, slots, n)
        source = c - ((c > 0) & (steps == 0))
        _exchange(state, held, found, (source, first, second), bounds[c], rate, ~_SAVES)
        if source != c:
            warm_start(doubles, width, n, bounds[c, 0] / bounds[source, 0])
        while True:
            top, bottom, too_thin = _survey(state, n, limits.thinnest * (c == last))
            aim, stretch, left = limits.tolerance, _STRETCH, limits.most_steps - steps
            if steps < limits.least_steps:
                aim, stretch, left = LEAST_VIOLATION, 1.0, limits.least_steps - steps
            ended = (not top - bottom >= aim) | (left <= 0) | (taken == 0) | too_thin
            if ended | (work > _WORK_PER_CALL):
                break
            i, j, taken, quota = begin_round(state, n, top), ZERO - 1, ZERO, min(64 + n // 4, left)
            while True:
                more, i, j, lacking = take_steps(
                    state, gram, i, j, 0.99 * aim, stretch, quota - taken
                )
                taken += more
                if lacking < 0:
                    break
                fetch(held, first, second, lacking, rate, stride)
            falls = doubles[5 * width : 5 * width + held.tallies[1]]
            add_rows(held.values, stride, falls, doubles[width : width + n])
            for slot in range(len(falls)):
                state.falls[slot] = 0.0
            steps, work = steps + taken, work + taken * (n + 400) + (50 + 2 * len(falls)) * n
        _exchange(state, held, found, (c, first, second), bounds[c], rate, _SAVES)
        found.intercepts[c, pair], found.steps[c, pair] = (top + bottom) / 2, steps
        if not ended:
            return False
        found.violations[c, pair] = top - bottom if top > bottom else 0.0
    return True


@inner_kernel
def _exchange(
    state: Any,
    cache: Any,
    duals: Any,
    which: tuple[int, int, int],
    bounds: Floats,
    rate: float,
    saves: bool,
) -> None:
    """Copy a pair's solution at one C from `duals` to `state`, or the other way if it `saves`.

    `which` is the number of that C, and the pair's two classes.
    """
    keep_compact()
    c, first, second = which
    starts, bound, t = items_from(cache.starts, 0), items_from(bounds, 0), 0
    for side in range(2):
        label, rival = (second, first) if side else (first, second - 1)
        a = items_from(duals.coefficients[c, rival], 0)
        residual = items_from(duals.residuals[c, rival], 0)
        for row in range(starts[label], starts[label + 1]):
            if saves:
                a[row], residual[row] = state.a[t], state.residual[t]
            else:
                state.a[t], state.residual[t] = a[row], residual[row]
                state.low[t], state.high[t] = -side * bound[row], (1 - side) * bound[row]
                state.diagonal[t] = (
                    cache.products[row * (len(bounds) + 1)] if rate == NO_RATE else 1
                )
            t += 1
    for u in range(t, (t + LANES - 1) & -LANES):  # Padding, which can neither rise nor fall.
        state.a[u] = state.residual[u] = state.low[u] = state.high[u] = 0.0


@borrowing_kernel
def warm_start(state: Floats, width: int, n: int, growth: float) -> None:
    """Adapt a solution to bounds that have grown `growth` times.

    Where slack makes up most of the loss, coefficients grow with C, so scale them. Otherwise
    they are near their final values already. `state` has a, r, low and high, `width` apart.
    """
    keep_compact()
    a, residual = items_from(state, 0), items_from(state, width)
    low, high = items_from(state, 2 * width), items_from(state, 3 * width)
    total, squared_length = 0.0, 0.0
    for t in range(n):
        total += abs(a[t])
        squared_length += abs(a[t]) - a[t] * residual[t]
    for t in range(n * (total > _MOSTLY_SLACK * growth * squared_length)):
        y = 1.0 if high[t] > 0 else -1.0
        grown, bound = growth * a[t], low[t] + high[t]
        a[t] = bound if grown / bound > 1 - 1e-14 else grown
        residual[t] = y - growth * (y - residual[t])


@inner_kernel
def _survey(state: Any, n: int, thinnest: float) -> tuple[float, float, bool]:
    """The largest residual that can rise, the least that can fall, and whether to give up."""
    keep_compact()
    tops = bottoms = lowest = spread(-np.inf)
    for t in range(0, n, LANES):
        a, residual = load(state.a, t), load(state.residual, t)
        rising = where(a < load(state.high, t), residual, lowest)
        falling = where(load(state.low, t) < a, spread(0.0) - residual, lowest)
        tops = maximum(tops, rising)
        bottoms = maximum(bottoms, falling)
    total, squared_length, size = 0.0, 0.0, 0.0
    for t in range(n * (thinnest > 0)):
        alpha = abs(state.a[t])
        total, size = total + alpha, size + alpha * abs(state.diagonal[t])
        squared_length += alpha - state.a[t] * state.residual[t]
    # The classes' convex hulls are at most 2 |w| / sum(alpha) apart.
    too_thin = (total > 0) & (4 * squared_length <= thinnest * total * size)
    return largest(tops), -largest(bottoms), too_thin
