"""Exact lengths in float64, and each query's list of the nearest points that it has met."""

import math
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.neighbours.metric import GOWER_POWER, Points
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel, inline_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.instructions import prefetch

UNDERFLOW = 1e-280
"""A smaller sum of squares may have lost its terms."""

_BATCH_POINTS = 48


class Nearest(NamedTuple):
    """(queries, depth) lengths and points: nearest first, and of equal lengths the earlier point.

    Newcomers are sorted in a batch, so that a deep list is not shifted for each of them.
    """

    lengths: Floats
    found: Ints
    batch_lengths: Floats
    batch_found: Ints

    @classmethod
    def filling(cls, lengths: Floats, found: Ints) -> "Nearest":
        depth = lengths.shape[1]
        size = min(depth, _BATCH_POINTS + math.isqrt(2 * depth))
        return cls(lengths, found, np.empty(size), np.empty(size, np.int64))

    def take(self, queries: slice) -> "Nearest":
        return Nearest(self.lengths[queries], self.found[queries], *self[2:])


@borrowing_vector_kernel
def offer(
    all_queries: Points,
    query_range: tuple[int, int],
    all_points: Points,
    power: float,
    candidates: Ints,
    n_candidates: int | np.int64,
    nearest: Nearest,
) -> None:
    """Measure the first `n_candidates` from a range of queries, and list those near enough."""
    queries, points = reference_to(all_queries), reference_to(all_points)
    lengths, found, ours, theirs = nearest.lengths, nearest.found, queries.matrix, points.matrix
    # Sorting stalls on each point in turn, unless its first few cache lines are on their way.
    for place in range(n_candidates if n_candidates < _BATCH_POINTS else _BATCH_POINTS):
        for cell in range(0, theirs.shape[1] + 7 if theirs.shape[1] < 64 else 64, 8):
            prefetch(theirs, candidates[place] * theirs.shape[1] + cell)
    for row in range(np.uint64(query_range[0]), np.uint64(query_range[1])):
        n_batched, farthest, height = np.uint64(0), lengths[row, -1], queries.heights[row]
        for place in range(n_candidates):
            candidate = candidates[place]
            point = np.uint64(candidate)
            matches = n_ours = n_theirs = shared = 0
            for col in range(points.codes.shape[1]):
                our_code, their_code = queries.codes[row, col], points.codes[point, col]
                n_ours += our_code >= 0
                n_theirs += their_code >= 0
                matches += (our_code >= 0) & (our_code == their_code)
                shared += (our_code >= 0) & (their_code >= 0)
            differing, length = n_ours + n_theirs - 2 * matches, 0.0
            if power == GOWER_POWER:
                present = shared
                for col in range(ours.shape[1]):
                    offset = abs(ours[row, col] - theirs[point, col])
                    length += offset if offset >= 0 else 0.0
                    present += offset >= 0
                length = (length + (shared - matches)) / present if present else 1.0
            elif power == 1 or power == 2:
                squares = 0.0
                if n_ours + n_theirs:
                    other, length = points.heights[point], 1.0 * differing
                    squares = (n_ours - matches) * height * height
                    squares += (n_theirs - matches) * other * other
                    squares += matches * (height - other) * (height - other)
                for col in range(ours.shape[1]):
                    offset = ours[row, col] - theirs[point, col]
                    length += abs(offset)
                    squares += offset * offset
                if power == 2 and squares > UNDERFLOW:
                    length = np.sqrt(squares)
                elif power == 2 and length > 0:
                    length = _norm(ours, row, theirs, point, differing, power, farthest)
            else:
                length = _norm(ours, row, theirs, point, differing, power, farthest)

            if length <= farthest and (length < farthest or candidate < found[row, -1]):
                n_batched = admit(nearest, row, n_batched, length, candidate)
                farthest = lengths[row, -1]
        merge(nearest, row, n_batched)


@inline_kernel
def admit(nearest: Nearest, row: int, n_batched: np.uint64, length: float, point: int) -> np.uint64:
    """Sort a point into the batch, which is merged when full. Return how many it now holds."""
    _, _, batch_lengths, batch_found = nearest
    slot, one = n_batched, np.uint64(1)
    while slot and batch_lengths[slot - one] >= length:
        if batch_lengths[slot - one] == length and batch_found[slot - one] < point:
            break
        batch_lengths[slot], batch_found[slot] = batch_lengths[slot - one], batch_found[slot - one]
        slot -= one
    batch_lengths[slot], batch_found[slot] = length, point
    if n_batched + one < np.uint64(len(batch_found)):
        return n_batched + one
    merge(nearest, row, n_batched + one)
    return np.uint64(0)


@inner_kernel
def _norm(
    ours: Floats,
    row: int,
    theirs: Floats,
    point: np.uint64,
    n_ones: int,
    power: float,
    farthest: float,
) -> float:
    """Any norm of two rows' offsets and `n_ones` offsets of 1; past `farthest`, only a lower bound.

    Powers of offsets over the largest neither overflow nor vanish.
    """
    keep_compact()
    largest = 1.0 if n_ones else 0.0
    for col in range(ours.shape[1]):
        offset = abs(ours[row, col] - theirs[point, col])
        largest = offset if offset > largest else largest
    if not 0 < largest <= farthest or power == np.inf:
        return largest
    total = n_ones * (1 / largest) ** power if n_ones else 0.0
    for col in range(ours.shape[1]):
        total += (abs(ours[row, col] - theirs[point, col]) / largest) ** power
    return float(largest * total ** (1 / power))


@inner_kernel
def merge(nearest: Nearest, row: int, n_batched: np.uint64) -> None:
    """Move the batch into a query's list, from the far end, where the list overflows."""
    keep_compact()
    lengths, found, batch_lengths, batch_found = nearest
    n_old = depth = np.uint64(lengths.shape[1])
    one = np.uint64(1)
    while n_batched:
        length, point = batch_lengths[n_batched - one], batch_found[n_batched - one]
        while n_old and lengths[row, n_old - one] >= length:
            old_length, old_point = lengths[row, n_old - one], found[row, n_old - one]
            if old_length == length and old_point < point:
                break
            n_old -= one
            if n_old + n_batched < depth:
                lengths[row, n_old + n_batched], found[row, n_old + n_batched] = (
                    old_length,
                    old_point,
                )
        n_batched -= one
        if n_old + n_batched < depth:
            lengths[row, n_old + n_batched], found[row, n_old + n_batched] = length, point
