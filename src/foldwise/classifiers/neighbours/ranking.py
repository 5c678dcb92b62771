"""Exact lengths in float64, and each query's list of the nearest points that it has met."""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.neighbours.metric import GOWER_POWER, Points
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.jit.hints import reference_to
from foldwise.runtime.jit.instructions import prefetch

UNDERFLOW = 1e-280
"""A smaller sum of squares may have lost its terms."""

_MOST_BATCH_POINTS = 64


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
        size = min(lengths.shape[1], _MOST_BATCH_POINTS)
        return cls(lengths, found, np.empty(size), np.empty(size, np.int64))

    def take(self, queries: slice) -> "Nearest":
        return Nearest(self.lengths[queries], self.found[queries], *self[2:])


@borrowing_vector_kernel
def offer(
    all_queries: Points,
    first: int,
    stop: int,
    all_points: Points,
    power: float,
    candidates: Ints,
    n_candidates: int | np.int64,
    nearest: Nearest,
) -> None:
    """Measure the first `n_candidates` from a range of queries, and list those near enough."""
    queries, points = reference_to(all_queries), reference_to(all_points)
    lengths, found, batch_lengths, batch_found = nearest
    ours, theirs, last = queries.dense, points.dense, np.uint64(lengths.shape[1] - 1)
    row, place, n_batched, one = np.uint64(first), np.uint64(0), np.uint64(0), np.uint64(1)
    # Sorting stalls on each point in turn, unless it is in cache.
    for ahead in range(n_candidates if n_candidates < _MOST_BATCH_POINTS else _MOST_BATCH_POINTS):
        for cell in range(0, theirs.shape[1] + 7 if theirs.shape[1] < 64 else 64, 8):
            prefetch(theirs, candidates[ahead] * theirs.shape[1] + cell)
    for _ in range((stop - first) * n_candidates):
        candidate, farthest = candidates[place], lengths[row, last]
        point = np.uint64(candidate)
        matches = n_ours = n_theirs = shared = 0
        for col in range(points.codes.shape[1]):
            our_code, their_code = queries.codes[row, col], points.codes[point, col]
            n_ours += our_code >= 0
            n_theirs += their_code >= 0
            matches += (our_code >= 0) & (our_code == their_code)
            shared += (our_code >= 0) & (their_code >= 0)
        differing = n_ours + n_theirs - 2 * matches
        length = squares = 0.0
        if power == GOWER_POWER:
            present = shared
            for col in range(ours.shape[1]):
                gap = abs(ours[row, col] - theirs[point, col])
                length += gap if gap >= 0 else 0.0
                present += gap >= 0
            length = (length + (shared - matches)) / present if present else 1.0
        elif power == 1 or power == 2:
            for col in range(ours.shape[1]):
                gap = ours[row, col] - theirs[point, col]
                length += abs(gap)
                squares += gap * gap
            length += differing
            if n_ours + n_theirs:
                height, other = queries.heights[row], points.heights[point]
                squares += (n_ours - matches) * height * height
                squares += (n_theirs - matches) * other * other
                squares += matches * (height - other) * (height - other)
        if power == 2 and squares > UNDERFLOW:
            length = np.sqrt(squares)
        elif power != 1 and power != GOWER_POWER and (power != 2 or length > 0):
            # Powers of gaps over the largest neither overflow nor vanish.
            length = 1.0 if differing else 0.0
            for col in range(ours.shape[1]):
                gap = abs(ours[row, col] - theirs[point, col])
                length = gap if gap > length else length
            if 0 < length <= farthest and power < np.inf:
                total = differing * (1 / length) ** power if differing else 0.0
                for col in range(ours.shape[1]):
                    total += (abs(ours[row, col] - theirs[point, col]) / length) ** power
                length *= total ** (1 / power)

        if length <= farthest and (length < farthest or candidate < found[row, last]):
            slot = n_batched
            while slot and batch_lengths[slot - one] >= length:
                if batch_lengths[slot - one] == length and batch_found[slot - one] < candidate:
                    break
                batch_lengths[slot] = batch_lengths[slot - one]
                batch_found[slot] = batch_found[slot - one]
                slot -= one
            batch_lengths[slot], batch_found[slot] = length, candidate
            n_batched += one
        place += one
        if n_batched == np.uint64(len(batch_found)) or place == np.uint64(n_candidates):
            n_old = last + one
            while n_batched:  # Merge from the far end, where the list overflows.
                length, candidate = batch_lengths[n_batched - one], batch_found[n_batched - one]
                while n_old and lengths[row, n_old - one] >= length:
                    old_length, old_point = lengths[row, n_old - one], found[row, n_old - one]
                    if old_length == length and old_point < candidate:
                        break
                    n_old -= one
                    slot = n_old + n_batched
                    if slot <= last:
                        lengths[row, slot], found[row, slot] = old_length, old_point
                n_batched -= one
                slot = n_old + n_batched
                if slot <= last:
                    lengths[row, slot], found[row, slot] = length, candidate
        if place == np.uint64(n_candidates):
            row, place = row + one, np.uint64(0)
