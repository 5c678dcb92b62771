"""Solves the SVM dual of every pair of classes, holding only so many kernel values at once.

A problem whose Gram matrix is small, or serves many solves, is solved whole. A larger one is
solved a working set at a time.
"""

import math
from collections.abc import Sequence

import numpy as np

from foldwise.classifiers.kernel import smo
from foldwise.classifiers.kernel.form import class_pairs
from foldwise.classifiers.kernel.gram import Buffers, held_products
from foldwise.classifiers.kernel.path import CostPath
from foldwise.classifiers.kernel.working_sets import WorkingSets
from foldwise.runtime.threads import Workers, checkpoint, thread_map

_BYTES_PER_ENTRY = 13  # A product, a kernel value and the solver's copy of a quarter.
_FEWEST_HELD_ROWS = 16
_MOST_HELD_ROWS = 16_000
_WHOLE_ROWS = 2500
_SMALL_CLASS_ROWS = 100  # Below this, calls from Python for each pair would outweigh the solving.


class Solver:
    """Fills in the duals of `paths`, which share their points.

    Sizes follow from the cache, never from the thread count.
    """

    def __init__(self, paths: Sequence[CostPath], cache_bytes: float) -> None:
        self._paths, self._cache_bytes = paths, cache_bytes
        shares = 1 if len(paths[0].counts) == 2 else 2  # So that two pairs can run at once.
        affordable = math.sqrt(cache_bytes / shares / _BYTES_PER_ENTRY)
        self._most_rows = int(np.clip(affordable, _FEWEST_HELD_ROWS, _MOST_HELD_ROWS))
        reused = sum(len(path.bounds) for path in paths) > 1
        worthwhile = _WHOLE_ROWS * (2 if paths[0].gram.points.costly else 1)
        self._whole_rows = self._most_rows if reused else min(self._most_rows, worthwhile)
        self._buffers = Buffers()

    def solve(self, n_threads: int) -> None:
        counts = self._paths[0].counts
        if len(counts) == 2 or counts.sum() <= min(
            self._most_rows, _SMALL_CLASS_ROWS * len(counts)
        ):
            self._solve_together(self._paths, n_threads)
            return
        first, second = class_pairs(len(counts))
        sizes = counts[first] + counts[second]
        largest_first = np.argsort(-sizes, kind="stable").tolist()
        at_once = self._affordable(n_threads, int(sizes.max()))
        thread_map(
            lambda pair: self._solve_pair(pair, n_threads // at_once), largest_first, at_once
        )

    def _affordable(self, n_threads: int, n_rows: int) -> int:
        """How many threads may each hold a Gram matrix."""
        held = _BYTES_PER_ENTRY * min(n_rows, self._most_rows) ** 2
        return int(np.clip(self._cache_bytes // held, 1, n_threads))

    def _solve_pair(self, pair: int, n_threads: int) -> None:
        counts = self._paths[0].counts
        a, b = (side[pair] for side in class_pairs(len(counts)))
        ends, sizes = np.cumsum(counts), counts[[a, b]]
        rows = np.concatenate([np.arange(ends[c] - counts[c], ends[c]) for c in (a, b)])
        points = self._paths[0].gram.points[rows]
        parts = [path.among(rows, points, sizes) for path in self._paths]
        self._solve_together(parts, n_threads)
        rivals = np.repeat([b - 1, a], sizes)
        for part, path in zip(parts, self._paths, strict=True):
            for ours, whole in zip(part.duals[:2], path.duals[:2], strict=True):
                whole[:, rivals, rows] = ours[:, 0]
            for found, per_pair in zip(part.duals[2:], path.duals[2:], strict=True):
                per_pair[:, pair] = found[:, 0]

    def _solve_together(self, paths: Sequence[CostPath], n_threads: int) -> None:
        counts, points = paths[0].counts, paths[0].gram.points
        with Workers(n_threads) as workers:
            if len(counts) == 2 and len(points) > self._whole_rows:
                for path in paths:
                    WorkingSets(path, self._most_rows, self._buffers, workers).solve()
            elif len(paths) == 1:
                self._solve_whole(paths[0], workers, None)
            else:
                held = held_products(points, workers)
                with Workers(1) as alone:
                    thread_map(
                        lambda path: self._solve_whole(path, alone, held),
                        paths,
                        self._affordable(n_threads, len(points)),
                    )

    def _solve_whole(self, path: CostPath, workers: Workers, held: np.ndarray | None) -> None:
        flat = self._buffers.get("gram", len(path.gram) ** 2)
        path.gram.fill(flat, workers, held)
        starts = np.concatenate([[0], np.cumsum(path.counts)])
        largest_pair = int(np.sort(path.counts)[-2:].sum())
        scratch = smo.Scratch.of(largest_pair, self._buffers, gathers_pairs=len(path.counts) > 2)
        while not smo.solve_pairs(flat, starts, path.bounds, path.limits, path.duals, scratch):
            checkpoint()
