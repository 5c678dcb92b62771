"""Exact search, by whichever way suits the points. Every way gives the same answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldwise.classifiers.neighbours.kd_tree import KdTree
from foldwise.classifiers.neighbours.metric import Metric, Points
from foldwise.classifiers.neighbours.ranking import Nearest, offer
from foldwise.classifiers.neighbours.screen import Screen
from foldwise.classifiers.neighbours.sparse_search import SparseSearch
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_MOST_TREE_COLUMNS = 12
_LEAST_TREE_POINTS = 5000
_PROBES = 16
_SCREENED_PER_TREE_READ = 14  # Reading a point in a leaf costs about as much as screening these.
_MOST_BLOCK_QUERIES = 8192
_MOST_BLOCK_NEIGHBOURS = 2**19
_LEAST_BLOCK_PAIRS = 2**19
_CELLS_PER_CALL = 2 * 10**7
_CELLS_PER_PAIR = 30  # What measuring a pair costs besides its cells.
_MOST_CELLS_UNSCREENED = 400_000  # Measuring these costs about as much as setting up a screen.

Search = Callable[[Points, Nearest], Any]


class Index:
    """The `members` of some points, in rising order, to be searched about `depth` deep."""

    def __init__(self, metric: Metric, points: Points, members: Ints, depth: int) -> None:
        self._metric, self._points, self._members = metric, points, members
        self._power, self._depth = float(metric.p), min(depth, len(members))
        self._cells_per_query = len(members) * (points.size // len(points.codes) + _CELLS_PER_PAIR)
        self._search: Search | None = None
        self._is_prepared = False

    def __len__(self) -> int:
        return len(self._members)

    def prepare(self, n_queries: int, n_threads: int) -> Search:
        """The way to search for so many queries. A tree or screen is built when first needed."""
        is_little = n_queries * self._cells_per_query <= _MOST_CELLS_UNSCREENED
        if is_little and not self._points.is_sparse:
            return self._measure_all
        if not self._is_prepared:
            self._search = self._quickest_search(n_threads)
            self._is_prepared = True
        return self._search or self._measure_all  # Stored, it would keep this index alive.

    def blocks(self, n_queries: int, depth: int, n_threads: int) -> list[slice]:
        """Even shares for the threads; a query's neighbours do not depend on its block."""
        most = max(1, min(_MOST_BLOCK_QUERIES, _MOST_BLOCK_NEIGHBOURS // depth))
        n_blocks = n_threads * max(1, -(-n_queries // (most * n_threads)))
        size = max(-(-n_queries // n_blocks), min(most, _LEAST_BLOCK_PAIRS // len(self)), 1)
        return blocks(n_queries, size)

    def nearest(self, queries: Points, depth: int, n_threads: int = 1) -> tuple[Floats, Ints]:
        """Distances and positions of `depth` points for each query: nearest, then first, first."""
        shape = len(queries.codes), depth
        require_memory(16 * shape[0] * depth, "Listing these neighbours", "Ask for fewer.")
        lengths, found = np.full(shape, np.inf), np.zeros(shape, np.int64)
        way = self.prepare(shape[0], n_threads)

        def search(block: slice) -> None:
            way(queries.take(block), Nearest.filling(lengths[block], found[block]))

        if n_threads == 1:
            search(slice(None))
        else:
            thread_map(search, self.blocks(*shape, n_threads), n_threads)
        return self._metric.distances(lengths), found

    def _quickest_search(self, n_threads: int) -> Search | None:
        points, members, can_screen = self._points, self._members, self._power in (1, 2)
        if points.is_sparse:
            return SparseSearch(self._metric, points, members).search
        if (
            self._metric.name != "gower"
            and 0 < points.matrix.shape[1] <= _MOST_TREE_COLUMNS
            and len(self) >= _LEAST_TREE_POINTS
        ):
            # How well a tree prunes depends on how the points lie, so try it on a few.
            tree = KdTree(points, members, self._power)
            probes = points.take(members[:: len(self) // _PROBES][:_PROBES])
            shape = _PROBES, self._depth
            lists = np.full(shape, np.inf), np.zeros(shape, np.int64)
            n_read = tree.search(probes, Nearest.filling(*lists)) / _PROBES
            if not can_screen or n_read * _SCREENED_PER_TREE_READ < len(self):
                return tree.search
        return Screen(points, members, self._power, n_threads).search if can_screen else None

    def _measure_all(self, queries: Points, nearest: Nearest) -> None:
        points, members = self._points, self._members
        for some in blocks(len(queries.codes), 1 + _CELLS_PER_CALL // self._cells_per_query):
            checkpoint()
            span = some.start, some.stop
            offer(queries, span, points, self._power, members, len(self), nearest)
