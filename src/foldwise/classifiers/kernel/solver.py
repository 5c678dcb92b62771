"""Solves the SVM dual of every pair of classes, holding only so many kernel values at once.

A problem whose Gram matrix is cheap, or serves many solves, is solved whole. A larger one is
solved a working set at a time, and matrix products carry each change to the other rows.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.classifiers.kernel import smo
from foldwise.classifiers.kernel.base import Training
from foldwise.classifiers.kernel.form import class_pairs, contests
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.smo import PADDING, Duals, Limits
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks, checkpoint, thread_map

_BYTES_PER_ENTRY = 16  # A product, a kernel value and the solver's copies.
_MOST_HELD_ROWS = 16_000
_BLOCK_ENTRIES = 2**17
_LARGEST_BOUND = 1e15  # Stands in for infinity, beyond what single precision can use.
_WHOLE_ROWS = 1500
_WORKING_ROWS = 512
_GROWTH = 1.5
_LOOSE = 0.1


@dataclass(frozen=True)
class Path:
    """One kernel, whose values are held divided by `unit`, and ascending values of C."""

    kernel: Kernel
    unit: float
    penalties: Floats

    @classmethod
    def of(cls, training: Training, kernel: Kernel, penalties: Any) -> "Path":
        """Choose the power of two that brings the kernel's values within single precision."""
        exponent = math.frexp(training.largest_value(kernel))[1] - 1
        shift = max(exponent, -600) if exponent < 0 else max(exponent - 60, 0)
        return cls(kernel, math.ldexp(1.0, shift), np.unique(np.asarray(penalties, dtype=float)))

    def bounds(self, weights: Floats) -> Floats:
        with np.errstate(over="ignore"):
            penalties = np.minimum(self.penalties * self.unit, _LARGEST_BOUND / weights.max())
        return np.outer(penalties, weights).clip(min=np.finfo(float).tiny)


class Solver:
    """Solves `paths` on `training`. Sizes follow from the cache, never from the thread count."""

    def __init__(
        self, training: Training, paths: Sequence[Path], limits: Limits, cache_bytes: float
    ) -> None:
        self._paths, self._limits, self._cache_bytes = paths, limits, cache_bytes
        self._counts, self._starts = training.basis.counts, training.basis.starts
        self._bounds = [path.bounds(training.weights) for path in paths]
        self._points = _coarsened(training, paths, limits)
        self._most_rows = int(
            np.clip(math.sqrt(cache_bytes / _BYTES_PER_ENTRY), 16, _MOST_HELD_ROWS)
        )
        reused = limits.thinnest > 0 or sum(len(path.penalties) for path in paths) > 1
        self._whole_rows = min(self._most_rows, _MOST_HELD_ROWS if reused else _WHOLE_ROWS)
        self._buffers = threading.local()

    def solve(self, n_threads: int) -> list[Duals]:
        """Return each path's solutions, with coefficients in the kernel's own units."""
        counts, starts = self._counts, self._starts
        n_rows, n_classes = int(starts[-1]), len(counts)
        require_memory(
            32 * n_rows * (n_classes - 1) * sum(len(bounds) for bounds in self._bounds),
            f"An SVM for each pair of {n_classes:,} classes, on {n_rows:,} rows,",
            "Merge rare classes, use fewer rows or settings, or use LinearSVC.",
        )
        if n_classes == 2 or n_rows <= min(self._most_rows, 100 * n_classes):
            solved = self._solve_rows(slice(None), counts, n_threads)
        else:
            solved = self._solve_each_pair(n_threads)
        for path, duals in zip(self._paths, solved, strict=True):
            duals.coefficients[:] /= path.unit
        return solved

    def _solve_each_pair(self, n_threads: int) -> list[Duals]:
        counts, starts = self._counts, self._starts
        first, second = class_pairs(len(counts))
        sizes = counts[first] + counts[second]
        solved = [_unsolved(counts, len(bounds)) for bounds in self._bounds]

        def solve(pair: int) -> None:
            a, b = first[pair], second[pair]
            rows_a, rows_b = np.arange(*starts[a : a + 2]), np.arange(*starts[b : b + 2])
            rows = np.concatenate([rows_a, rows_b])
            rivals = np.repeat([b - 1, a], counts[[a, b]])
            for ours, duals in zip(self._solve_rows(rows, counts[[a, b]], 1), solved, strict=True):
                duals.coefficients[:, rivals, rows] = ours.coefficients[:, 0]
                duals.residuals[:, rivals, rows] = ours.residuals[:, 0]
                for part, whole in zip(ours[2:], duals[2:], strict=True):
                    whole[:, pair] = part[:, 0]

        held = _BYTES_PER_ENTRY * min(int(sizes.max()), self._most_rows) ** 2
        n_threads = min(n_threads, max(1, int(self._cache_bytes // held)))
        thread_map(solve, np.argsort(-sizes, kind="stable").tolist(), n_threads)
        return solved

    def _solve_rows(self, rows: Ints | slice, counts: Ints, n_threads: int) -> list[Duals]:
        points = self._points[rows]
        starts = np.concatenate([[0], np.cumsum(counts)])
        whole = len(counts) > 2 or len(points) <= self._whole_rows
        products: dict[int, Any] | None = {} if len(self._paths) > 1 else None
        solved = []
        with Workers(n_threads) as workers:
            for path, all_bounds in zip(self._paths, self._bounds, strict=True):
                bounds = np.ascontiguousarray(all_bounds[:, rows])
                duals = _unsolved(counts, len(bounds))
                if whole:
                    gram = self._gram(points, path, workers, products)
                    self._run(gram, starts, bounds, self._limits, duals)
                else:
                    for c in range(len(bounds)):
                        one = Duals(*(part[c : c + 1] for part in duals))
                        self._solve_by_working_sets(points, path, bounds[c], one, workers)
                solved.append(duals)
        return solved

    def _solve_by_working_sets(
        self, points: Any, path: Path, bounds: Floats, duals: Duals, workers: Workers
    ) -> None:
        a, residual, limits = duals.coefficients[0, 0], duals.residuals[0, 0], self._limits
        n_first = np.count_nonzero(residual > 0)
        high, low = np.where(residual > 0, bounds, 0.0), np.where(residual > 0, 0.0, -bounds)
        strips = [(strip, points[strip]) for strip in blocks(len(points), 1024)]
        steps, changed = 0, np.arange(1)
        while True:
            rising, falling = (
                np.where(a < high, residual, -np.inf),
                np.where(a > low, residual, np.inf),
            )
            top, bottom = rising.max(), falling.min()
            if (
                not top - bottom >= limits.tolerance
                or steps >= limits.most_steps
                or not len(changed)
            ):
                break
            # Rows strictly between their bounds settle slowly unless they are solved together.
            size = _WORKING_ROWS + _GROWTH * np.count_nonzero((a > low) & (a < high))
            half = int(min(size, self._most_rows, 2 * len(a) - 2)) // 2
            chosen = np.union1d(
                np.argpartition(-rising, half)[:half], np.argpartition(falling, half)[:half]
            )
            part = _unsolved(np.array([len(chosen), 0]), 1)
            part.coefficients[0, 0], part.residuals[0, 0] = a[chosen], residual[chosen]
            part_limits = limits._replace(
                tolerance=max(0.9 * limits.tolerance, _LOOSE * float(top - bottom)),
                least_steps=0,
                most_steps=min(limits.most_steps - steps, 100 * len(chosen)),
                thinnest=0.0,
            )
            starts = np.array([0, np.searchsorted(chosen, n_first), len(chosen)])
            gram = self._gram(points[chosen], path, workers)
            self._run(gram, starts, bounds[None, chosen], part_limits, part)
            steps += int(part.steps[0, 0])
            changes = part.coefficients[0, 0] - a[chosen]
            changed = np.flatnonzero(changes)
            a[chosen] = part.coefficients[0, 0]
            if DEBUG:
                print(
                    len(a),
                    "gap",
                    top - bottom,
                    "q",
                    len(chosen),
                    "changed",
                    len(changed),
                    "steps",
                    part.steps[0, 0],
                    "sv",
                    np.count_nonzero(a),
                    "free",
                    np.count_nonzero((a > low) & (a < high)),
                )
            _spread(points[chosen[changed]], changes[changed], path, strips, residual, workers)
        duals.gaps[:], duals.intercepts[:], duals.steps[:] = top - bottom, (top + bottom) / 2, steps

    def _gram(
        self, points: Any, path: Path, workers: Workers, kept: dict[int, Any] | None = None
    ) -> Floats32:
        """The flat Gram matrix, until the next call. `kept` saves products for other kernels."""
        n = len(points)
        flat = self._buffer("gram", n * n)
        square = flat[: n * n].reshape(n, n)

        def fill(strip: slice) -> None:
            products = kept.get(strip.start) if kept else None
            if products is None:
                products = points[strip].products(points)
            if kept is not None:
                kept[strip.start] = products
            path.kernel.fill_single(square[strip], products, path.unit)

        workers.map(fill, blocks(n, max(256, _BLOCK_ENTRIES // n)))
        return flat

    def _run(
        self, gram: Floats32, starts: Ints, bounds: Floats, limits: Limits, duals: Duals
    ) -> None:
        several = len(starts) > 3
        n = int(np.sort(np.diff(starts))[-2:].sum() if several else starts[-1])
        scratch = smo.Scratch(
            self._buffer("pair", n * n * several),
            self._buffer("shrunk", n * n // 4),
            np.empty((7, n)),
            np.empty((4, n + PADDING), dtype=np.float32),
            np.empty((2, n), dtype=np.int64),
        )
        while not smo.solve_pairs(gram, starts, bounds, limits, duals, scratch):
            checkpoint()

    def _buffer(self, name: str, size: int) -> Floats32:
        """Padded memory that this thread reuses, as fresh pages cost more than filling them."""
        buffers = vars(self._buffers)
        if len(buffers.get(name, ())) < size + PADDING:
            buffers.pop(name, None)
            buffers[name] = np.zeros(size + PADDING, dtype=np.float32)
        return buffers[name]


DEBUG = False


def _unsolved(counts: Ints, n_penalties: int) -> Duals:
    """All coefficients zero, so that each residual is its row's y."""
    signs = np.repeat(contests(len(counts))[1].T, counts, axis=1)
    per_pair = (n_penalties, len(counts) * (len(counts) - 1) // 2)
    residuals = np.empty((n_penalties, *signs.shape))
    residuals[:] = signs
    steps = np.zeros(per_pair, dtype=np.int64)
    gaps = np.full(per_pair, np.nan)
    return Duals(np.zeros(residuals.shape), residuals, np.zeros(per_pair), steps, gaps)


def _spread(
    moved: Any,
    changes: Floats,
    path: Path,
    strips: Sequence[tuple[slice, Any]],
    residual: Floats,
    workers: Workers,
) -> None:
    """Bring every row's residual up to date with the `changes` of the rows that `moved`."""
    parts = [(moved[block], changes[block]) for block in blocks(len(changes), 256)]

    def update(item: tuple[slice, Any]) -> None:
        strip, others = item
        for points, part in parts:
            values = np.empty((len(points), len(others)), dtype=np.float32)
            path.kernel.fill_single(values, points.products(others), path.unit)
            smo.subtract_rows(values, part, residual[strip])

    workers.map(update, strips)


def _coarsened(training: Training, paths: Sequence[Path], limits: Limits) -> Any:
    """The points in single precision, where its rounding would stay well within the tolerance."""
    points = training.points
    if paths[0].kernel.name != "rbf" or limits.least_steps:
        return points
    longest = float(points.squared_lengths.max())
    gamma = max(path.kernel.gamma for path in paths)
    bound = max(float(path.penalties[-1]) for path in paths) * float(training.weights.max())
    error = float(np.finfo(np.float32).eps) * gamma * longest * max(bound, 1.0)
    if error <= limits.tolerance and 1e-15 < longest < 1e15:
        return replace(points, dense=points.dense.astype(np.float32))
    return points
