"""Solves pairs of classes whose Gram matrices fit in memory. The paths given share their points."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from foldwise.classifiers.kernel import smo
from foldwise.classifiers.kernel.form import class_pairs
from foldwise.classifiers.kernel.gram import Buffers, held_products
from foldwise.classifiers.kernel.path import CostPath
from foldwise.classifiers.kernel.row_cache import NO_RATE, RowCache
from foldwise.runtime.arrays import Ints
from foldwise.runtime.threads import Workers, checkpoint, thread_map


def solve_by_rows(paths: Sequence[CostPath], chosen: Ints, buffers: Buffers) -> None:
    """Solve the `chosen` pairs, computing a row of products when the first path needs it."""
    counts, points = paths[0].counts, paths[0].gram.points
    pairs = _numbered_pairs(len(counts))[chosen]
    n = int(counts[pairs[:, 1:]].sum(axis=1).max())
    scratch = smo.Scratch.of(n)
    cache = RowCache.of_rows(
        points.listed, points.panels, _starts(counts), n, buffers, keeps=len(paths) > 1
    )
    for batch in pairs[:, None] if len(paths) > 1 else [pairs]:
        for path in paths:
            _solve(path, batch, cache, path.gram.kernel.rate, scratch)


def solve_whole(
    paths: Sequence[CostPath], buffers: Buffers, workers: Workers, at_once: int, known: Any = None
) -> None:
    """Solve every pair, for `at_once` paths at a time. `known` is as for `held_products`."""
    counts, gram = paths[0].counts, paths[0].gram
    at_once = min(at_once, len(paths))
    if len(counts) == 2 and at_once == 1 and gram.points.quick_by_row and not known:
        solve_by_rows(paths, np.zeros(1, dtype=np.int64), buffers)
        return
    starts, n = _starts(counts), sum(sorted(counts.tolist())[-2:])
    matrix = held = None
    if gram.is_single:
        matrix = buffers.get("products", len(gram) ** 2)
        held_products(gram.points, workers, matrix, known)
    elif len(paths) > 1 or known:
        held = held_products(gram.points, workers, known=known)

    def solve(batch: Sequence[CostPath], fillers: Workers) -> None:
        source = buffers.get("products", len(gram) ** 2) if matrix is None else matrix
        if matrix is None and len(counts) == 2:
            cache = RowCache.of_values(source, starts)
        else:
            cache = RowCache.of_matrix(source, starts, n, buffers)
        scratch = smo.Scratch.of(n)
        for path in batch:
            if matrix is None:
                path.gram.fill(source, fillers, held)
            rate = NO_RATE if matrix is None else path.gram.kernel.rate
            _solve(path, _numbered_pairs(len(counts)), cache, rate, scratch)

    if at_once == 1:
        solve(paths, workers)
    else:
        with Workers(1) as alone:
            thread_map(lambda path: solve([path], alone), paths, at_once)


def _solve(path: CostPath, pairs: Ints, cache: RowCache, rate: float, scratch: smo.Scratch) -> None:
    cache.forget_values()
    checkpoint()
    while not smo.solve_pairs(pairs, cache, rate, path.bounds, path.limits, path.duals, scratch):
        checkpoint()


def _starts(counts: Ints) -> Ints:
    return np.array([0, *accumulate(counts.tolist())])


@lru_cache(maxsize=16)
def _numbered_pairs(n_classes: int) -> Ints:
    first, second = class_pairs(n_classes)
    return np.column_stack([np.arange(len(first)), first, second])
