"""Growing classification trees, for the decision tree, the forest and AdaBoost."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.kernels import GINI, grow_trees
from foldwise.classifiers.trees.workspace import (
    NODES,
    SETS,
    VOTES,
    Limits,
    new_nodes,
    new_work,
    training_columns,
    with_room,
)
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.threads import checkpoint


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
        self._columns = training_columns(table, labels, max_bins, n_threads)
        self._n_classes = labels.n_classes

    def grow(self, limits: Limits, weights: Floats, seeds: Ints) -> Grown:
        """Grow a tree for each seed, all with the same row weights."""
        units, exponent = _in_whole_units(weights)
        grown = self.grow_counted(limits, np.tile(units, (len(seeds), 1)), seeds)
        np.ldexp(grown.trees.weight, exponent, out=grown.trees.weight)
        return grown

    def grow_counted(self, limits: Limits, counts: Ints, seeds: Ints) -> Grown:
        """Grow tree t from `counts[t]` copies of each row."""
        n_leaves = counts.shape[1]
        if not limits.multiway:
            n_leaves = min(n_leaves, 2 ** min(limits.max_depth, 32))
        work = new_work(self._columns, self._n_classes)
        out = new_nodes(len(seeds), 2 * n_leaves * len(seeds), self._n_classes)
        while not grow_trees(self._columns, limits, work, out, counts, seeds):
            checkpoint()
            out = with_room(out, work)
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

    def voting_tree(self, weights: Floats, max_depth: int) -> Trees:
        """One Gini tree whose leaves give 1 to their heaviest class: a leaf's `link` is its class."""
        limits = Limits(GINI, int(max_depth), len(self._columns.counts))
        trees = self.grow(limits, weights, np.zeros(1, np.int64)).trees
        winners = trees.node_values(0).argmax(axis=1)
        return replace(
            trees,
            link=np.where(trees.column == LEAF, winners, trees.link).astype(np.int32),
            vote_starts=np.arange(self._n_classes + 1),
            vote_classes=np.arange(self._n_classes, dtype=np.int32),
            vote_amounts=np.ones(self._n_classes),
        )


def _in_whole_units(weights: Floats) -> tuple[Ints, int]:
    """Whole numbers that add up exactly in a float, and the power of two that they count."""
    largest = np.frexp(weights.max())[1]
    exponent = int(largest + np.frexp(np.ldexp(weights, -largest).sum())[1]) - 52
    if -52 < exponent <= 0 and np.all(weights == np.rint(weights)):
        exponent = 0
    return np.ceil(np.ldexp(weights, -exponent)).astype(np.int64), exponent
