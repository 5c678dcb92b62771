"""Solves the SVM dual of every pair of classes, holding only so many kernel values at once.

A problem whose Gram matrix is small, or serves many solves, is solved whole. A larger one is
solved a working set at a time.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.form import class_pairs
from foldwise.classifiers.kernel.gram import Buffers, held_products
from foldwise.classifiers.kernel.in_memory import solve_by_rows, solve_whole
from foldwise.classifiers.kernel.path import CostPath
from foldwise.classifiers.kernel.working_sets import WorkingSets
from foldwise.runtime.threads import Workers, thread_map

_BYTES_PER_ENTRY = 8  # A product and a kernel value, in single precision.
_FEWEST_HELD_ROWS = 16
_MOST_HELD_ROWS = 16_000
_WHOLE_ROWS = 2500
_TERMS_PER_TASK = 2e8  # Pairs are batched up to this many Gram entries times features.
_SMALL_CLASS_ROWS = 100  # Below this, calls from Python for each pair would outweigh the solving.


class Solver:
    """Fills in the duals of `paths`, which share their points.

    Sizes follow from the cache, never from the thread count.
    """

    def __init__(self, paths: Sequence[CostPath], cache_bytes: float) -> None:
        counts, points = paths[0].counts, paths[0].gram.points
        self._entry_bytes = _BYTES_PER_ENTRY + (0 if paths[0].gram.is_single else 4)
        # A class's costly products with itself are kept for all its pairs, if there is room.
        # Without that, Fashion-MNIST takes two fifths longer.
        own_bytes = points.costly and points.dense.itemsize * int(counts @ counts)
        self._keeps_own = len(counts) > 2 and 0 < own_bytes <= cache_bytes / 4
        self._own_products: list[Any] = []
        self._paths, self._cache_bytes = paths, cache_bytes - own_bytes * self._keeps_own
        shares = 1 if len(counts) == 2 else 2  # So that two pairs can run at once.
        affordable = int(math.sqrt(self._cache_bytes / shares / self._entry_bytes))
        self._most_rows = min(max(affordable, _FEWEST_HELD_ROWS), _MOST_HELD_ROWS)
        reused = sum(len(path.bounds) for path in paths) > 1
        worthwhile = _WHOLE_ROWS * (2 if points.costly or points.quick_by_row else 1)
        self._whole_rows = self._most_rows if reused else min(self._most_rows, worthwhile)
        self._buffers = Buffers()

    def solve(self, n_threads: int) -> None:
        counts, points = self._paths[0].counts, self._paths[0].gram.points
        if len(counts) == 2 or counts.sum() <= min(
            self._most_rows, _SMALL_CLASS_ROWS * len(counts)
        ):
            self._solve_together(self._paths, n_threads)
            return
        first, second = class_pairs(len(counts))
        sizes = counts[first] + counts[second]
        largest_first = np.argsort(-sizes, kind="stable")
        at_once = self._affordable(n_threads, int(sizes.max()))
        if self._keeps_own and sizes.max() <= self._whole_rows:
            classes = [points[a:b] for a, b in pairwise([0, *counts.cumsum()])]
            with Workers(1) as alone:
                products = partial(held_products, workers=alone)
                self._own_products = thread_map(products, classes, n_threads)
        n_apart = np.count_nonzero(sizes > self._whole_rows) if points.quick_by_row else len(sizes)
        tasks = [
            partial(self._solve_pair, pair, n_threads // at_once)
            for pair in largest_first[:n_apart].tolist()
        ]
        rest = largest_first[n_apart:]
        if len(rest):
            terms = np.cumsum(sizes[rest] ** 2.0) * len(self._paths) * points.dense.shape[1]
            for pairs in np.split(rest, np.flatnonzero(np.diff(terms // _TERMS_PER_TASK)) + 1):
                tasks.append(partial(solve_by_rows, self._paths, pairs, self._buffers))
        thread_map(lambda task: task(), tasks, at_once)

    def _affordable(self, n_threads: int, n_rows: int) -> int:
        """How many threads may each hold a Gram matrix."""
        held = self._entry_bytes * min(n_rows, self._most_rows) ** 2
        return int(max(min(self._cache_bytes / held, n_threads), 1))

    def _solve_pair(self, pair: int, n_threads: int) -> None:
        counts = self._paths[0].counts
        a, b = (side[pair] for side in class_pairs(len(counts)))
        ends, sizes = np.cumsum(counts), counts[[a, b]]
        rows = np.concatenate([np.arange(ends[c] - counts[c], ends[c]) for c in (a, b)])
        points = self._paths[0].gram.points[rows]
        parts = [path.among(rows, points, sizes) for path in self._paths]
        known = self._own_products and (self._own_products[a], self._own_products[b])
        self._solve_together(parts, n_threads, known)
        rivals = np.repeat([b - 1, a], sizes)
        for part, path in zip(parts, self._paths, strict=True):
            for ours, whole in zip(part.duals[:2], path.duals[:2], strict=True):
                whole[:, rivals, rows] = ours[:, 0]
            for found, per_pair in zip(part.duals[2:], path.duals[2:], strict=True):
                per_pair[:, pair] = found[:, 0]

    def _solve_together(self, paths: Sequence[CostPath], n_threads: int, known: Any = None) -> None:
        counts, points = paths[0].counts, paths[0].gram.points
        with Workers(n_threads) as workers:
            if len(counts) == 2 and len(points) > self._whole_rows:
                for path in paths:
                    WorkingSets(path, self._most_rows, self._buffers, workers).solve()
            else:
                at_once = self._affordable(n_threads, len(points))
                solve_whole(paths, self._buffers, workers, at_once, known)
