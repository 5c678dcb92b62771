"""Sequential minimal optimisation of the SVM dual, on a Gram matrix that fits in memory.

With a = y alpha, the dual maximises y.a - a.Ka / 2 subject to sum(a) = 0 and low <= a <= high,
where a row's bounds are 0 and y C weight. Its gradient is the *residual* r = y - Ka. At the
optimum no row that can rise has a larger residual than a row that can fall, and the intercept
lies between the two groups. The *gap* is by how much that fails. A step raises the row with the
largest residual, and lowers the partner that gains most (Fan, Chen and Lin, 2005).

Steps run in rounds on single-precision residuals, which doubles the vector width. Between rounds
the residuals are brought up to date in double precision, so rounding does not build up.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.form import contests
from foldwise.classifiers.kernel.gram import Buffers
from foldwise.classifiers.kernel.loops import ZERO, add_rows, aligned
from foldwise.classifiers.kernel.rounds import begin_round, end_round, gather, take_steps
from foldwise.classifiers.kernel.row_cache import NO_RATE, RowCache, fetch, turn_to
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.simd import LANES, largest, load, spread, where

_WORK_PER_CALL = 600_000_000  # Matrix entries visited: a few tenths of a second.
FINEST_GAP = 1e-11
_STRETCH = 1.25  # Overshooting each pair's own optimum saves a sixth of the steps.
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
        signs = contests(len(counts))[1].T.repeat(counts, axis=1)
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
            np.arange(-n, n).reshape(2, n),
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
    held, room, found = reference_to(cache), reference_to(scratch), reference_to(duals)
    work, last = ZERO, len(bounds) - 1
    for place in range(len(pairs) * len(bounds)):
        k, c = divmod(place, len(bounds))
        pair, first, second = pairs[k, 0], pairs[k, 1], pairs[k, 2]
        if not np.isnan(found.gaps[c, pair]):
            continue
        n, steps, stalled = turn_to(held, pair, first, second), found.steps[c, pair], False
        source = c - ((c > 0) & (steps == 0))
        _load_state(room.state, held, found, source, first, second, bounds[c], rate)
        if source != c:
            warm_start(room.state, n, bounds[c, 0] / bounds[source, 0])
        while True:
            top, bottom, too_thin = _survey(room.state, n, limits.thinnest * (c == last))
            refining = steps < limits.least_steps
            aim, stretch = (FINEST_GAP, 1.0) if refining else (limits.tolerance, _STRETCH)
            ended = (not top - bottom >= aim) | (steps >= limits.most_steps) | stalled | too_thin
            if ended | (work > _WORK_PER_CALL):
                break
            # Shrink to the rows that could join a violating pair, if that repays copying them.
            most = min(n // 2, int(np.sqrt(steps * n))) * (limits.shrinking & (n > _FEWEST_SHRUNK))
            m, i = begin_round(
                room.state, n, top, bottom, most, room.active[0], room.round_state, room.singles
            )
            left = (limits.least_steps if refining else limits.most_steps) - steps
            taken, moved = _run_round(
                held, room, first, second, rate, n, m, i, 0.99 * aim, stretch, left
            )
            steps, stalled = steps + taken, taken == 0
            work += taken * (m + 400) + (50 + 4 * moved) * n
        _store_state(room.state, held, found, c, first, second)
        found.intercepts[c, pair], found.steps[c, pair] = (top + bottom) / 2, steps
        if not ended:
            return False
        found.gaps[c, pair] = top - bottom if top > bottom else 0.0
    return True


@inner_kernel
def _run_round(
    cache: Any,
    scratch: Any,
    first: int,
    second: int,
    rate: float,
    n: int,
    m: int,
    i: int,
    aim: float,
    stretch: float,
    left: int,
) -> tuple[int, int]:
    """Step on `m` of the `n` rows, then update all. Return the steps taken and the rows moved."""
    keep_compact()
    stride, active, slots = (n + 2 * LANES - 1) // LANES * LANES, scratch.active[0], cache.slots[0]
    gram, width, slot_of, quota = cache.values, stride, slots, 64 + n // 4
    if m < n:
        gram, slot_of, quota = scratch.shrunk_gram, scratch.active[1], 2 * n
        width = (m + LANES - 1) // LANES * LANES
        for t in range(m):
            if slots[active[t]] < 0:
                fetch(cache, first, second, active[t], rate, stride)
            gather(cache.values, slots[active[t]] * stride, active, m, gram, t * width)
    taken, j, quota = ZERO, ZERO - 1, min(quota, left)
    while True:
        more, i, j, wanted = take_steps(
            gram,
            width,
            slot_of,
            m,
            i,
            j,
            aim,
            stretch,
            quota - taken,
            scratch.round_state,
            scratch.singles,
        )
        taken += more
        if wanted < 0:
            break
        fetch(cache, first, second, wanted, rate, stride)
    changes = scratch.state[5][: cache.tallies[0, 1]]
    moved = end_round(scratch.state, active, m, scratch.round_state, slots, changes)
    add_rows(cache.values, stride, changes, scratch.state[1][:n])
    return taken, moved


@inner_kernel
def _load_state(
    state: Floats,
    cache: Any,
    duals: Any,
    c: int,
    first: int,
    second: int,
    bounds: Floats,
    rate: float,
) -> None:
    keep_compact()
    starts, t = cache.starts, np.uint64(0)
    for side in range(2):
        label, rival = (second, first) if side else (first, second - 1)
        for row in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
            state[0, t] = duals.coefficients[c, rival, row]
            state[1, t] = duals.residuals[c, rival, row]
            state[2, t], state[3, t] = -side * bounds[row], (1 - side) * bounds[row]
            state[4, t] = cache.products[row * np.uint64(starts[-1] + 1)] if rate == NO_RATE else 1
            t += np.uint64(1)


@inner_kernel
def _store_state(state: Floats, cache: Any, duals: Any, c: int, first: int, second: int) -> None:
    keep_compact()
    starts, t = cache.starts, np.uint64(0)
    for side in range(2):
        label, rival = (second, first) if side else (first, second - 1)
        for row in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
            duals.coefficients[c, rival, row] = state[0, t]
            duals.residuals[c, rival, row] = state[1, t]
            t += np.uint64(1)


@borrowing_kernel
def warm_start(state: Floats, n: int, growth: float) -> None:
    """Adapt a solution to bounds that have grown `growth` times.

    Where slack makes up most of the loss, coefficients grow with C, so scale them. Otherwise
    they are near their final values already.
    """
    keep_compact()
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


@borrowing_kernel
def is_too_thin(total: float, squared_length: float, size: float, thinnest: float) -> bool:
    """The classes' convex hulls are at most 2 |w| / sum(alpha) apart. `size` is alpha.diag(K)."""
    return (total > 0) & (4 * squared_length <= thinnest * total * size)
