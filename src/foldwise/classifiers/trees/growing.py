"""Growing classification trees, for the decision tree, the forest and AdaBoost."""

from dataclasses import dataclass

import numpy as np

from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.kernels import grow_trees
from foldwise.classifiers.trees.workspace import (
    NO_SPLIT,
    NODES,
    SETS,
    TREES,
    VOTES,
    WAITING,
    Limits,
    Search,
    Work,
    new_nodes,
    new_work,
    training_columns,
    with_room,
)
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import checkpoint

_LARGEST_EXPONENT = 970
_SHARED_BYTES_PER_CELL = 12  # A cell, and its rank in two layouts.
_THREAD_BYTES_PER_ROW = 120  # Scratch space, weights, and a node for every few rows.


@dataclass(frozen=True, eq=False)
class Grown:
    """Trees, and for each node its depth, its distinct rows and the vote it would give as a leaf.

    An inner node's `vote` is true only under `Limits.inner_votes`. A split with a branch for each
    category is several nodes of one depth.
    """

    trees: Trees
    vote: Ints32
    depth: Ints32
    n_rows: Ints32


class Grower:
    """Prepares the training rows once. Any number of threads may then grow trees from them."""

    def __init__(
        self, table: Table, labels: Labels, max_bins: int | None = None, n_threads: int = 1
    ) -> None:
        n_rows, n_columns = len(table), len(table.schema)
        require_memory(
            n_rows * (_SHARED_BYTES_PER_CELL * n_columns + _THREAD_BYTES_PER_ROW * n_threads),
            f"Growing trees on a {n_rows:,} x {n_columns:,} table",
            "Use fewer rows or columns" + (", or lower n_jobs." if n_threads > 1 else "."),
        )
        self._columns = training_columns(table, labels, max_bins, n_threads)
        self._n_classes = labels.n_classes
        self._idle_work: list[Work] = []

    def grow(self, limits: Limits, weights: Floats, seeds: Ints) -> Grown:
        """Grow a tree for each seed, all with the same row weights."""
        units, exponent = _in_whole_units(weights)
        grown = self.grow_counted(limits, np.tile(units, (len(seeds), 1)), seeds)
        # Where the total would overflow, the nodes' weights keep only their proportions.
        np.ldexp(grown.trees.weight, min(exponent, _LARGEST_EXPONENT), out=grown.trees.weight)
        return grown

    def grow_counted(self, limits: Limits, counts: Ints, seeds: Ints) -> Grown:
        """Grow tree t from `counts[t]` copies of each row."""
        n_leaves = counts.shape[1]
        if not limits.multiway:
            n_leaves = min(n_leaves, 2 ** min(limits.max_depth, 32))
        work = self._take_work()
        out = new_nodes(len(seeds), 2 * n_leaves * len(seeds), self._n_classes)
        search = Search(NO_SPLIT, 0, False)
        while out.used[WAITING] or out.used[TREES] < len(seeds):
            checkpoint()
            out = with_room(out, work)
            search = grow_trees(self._columns, limits, work, out, counts, seeds, search)
        self._idle_work.append(work)
        nodes, sets, votes = slice(out.used[NODES]), out.used[SETS], out.used[VOTES]
        trees = Trees(
            out.starts,
            out.column[nodes].copy(),
            out.link[nodes].copy(),
            out.threshold[nodes].copy(),
            out.missing_left[nodes].copy(),
            out.weight[nodes].copy(),
            out.set_starts[: sets + 1].copy(),
            out.set_levels[: out.set_starts[sets]].copy(),
            out.vote_starts[: votes + 1].copy(),
            out.vote_classes[: out.vote_starts[votes]].copy(),
            out.vote_amounts[: out.vote_starts[votes]].copy(),
            np.zeros(self._n_classes),
        )
        return Grown(trees, out.vote[nodes], out.depth[nodes], out.n_rows[nodes])

    def _take_work(self) -> Work:
        try:
            return self._idle_work.pop()
        except IndexError:
            return new_work(self._columns, self._n_classes)


def _in_whole_units(weights: Floats) -> tuple[Ints, int]:
    """Whole numbers that add up exactly in a float, and the power of two that they count."""
    largest = np.frexp(weights.max())[1]
    exponent = int(largest + np.frexp(np.ldexp(weights, -largest).sum())[1]) - 52
    if -52 < exponent <= 0 and np.all(weights == np.rint(weights)):
        exponent = 0
    units = np.ceil(np.ldexp(weights, -exponent))
    return np.maximum(units, weights > 0).astype(np.int64), exponent
