"""Growing classification trees, for the decision tree, the forest and AdaBoost."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.classifiers.trees.coding import coded_rows
from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.kernels import grow_trees
from foldwise.classifiers.trees.monotone import clip_shares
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
    category is several nodes of one depth. `observed` is the vote that holds the class shares of
    the node's rows, which is its `vote` unless a monotone constraint clipped that.
    """

    trees: Trees
    vote: Ints32
    depth: Ints32
    n_rows: Ints32
    observed: Ints32


class Grower:
    """Prepares the training rows once. Any number of threads may then grow trees from them."""

    def __init__(
        self,
        table: Table,
        labels: Labels,
        max_bins: int | None = None,
        n_threads: int = 1,
        directions: Ints | None = None,
    ) -> None:
        n_rows, n_columns = len(table), len(table.schema)
        require_memory(
            n_rows * (_SHARED_BYTES_PER_CELL * n_columns + _THREAD_BYTES_PER_ROW * n_threads),
            f"Growing trees on a {n_rows:,} x {n_columns:,} table",
            "Use fewer rows or columns" + (", or lower n_jobs." if n_threads > 1 else "."),
        )
        directions = np.zeros(n_columns, np.int64) if directions is None else directions
        self._columns = coded_rows(table, labels, directions, max_bins, n_threads)
        self._is_monotone = bool(directions.any())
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
        if self._is_monotone:
            limits = limits._replace(inner_votes=True)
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
        grown = Grown(trees, out.vote[nodes], out.depth[nodes], out.n_rows[nodes], out.vote[nodes])
        return _clipped(grown, self._columns.directions) if self._is_monotone else grown

    def _take_work(self) -> Work:
        try:
            return self._idle_work.pop()
        except IndexError:
            return new_work(self._columns, self._n_classes)


def _clipped(grown: Grown, directions: Ints) -> Grown:
    """Give new votes to the nodes whose shares of two classes would break a constraint."""
    trees = grown.trees
    observed = np.add.reduceat(trees.vote_amounts * trees.vote_classes, trees.vote_starts[:-1])
    shares, bounds = observed[grown.vote], np.empty((len(grown.vote), 2))
    for nodes in map(slice, trees.starts[:-1], trees.starts[1:]):
        tree = trees.column[nodes], trees.link[nodes], trees.threshold[nodes]
        clip_shares(*tree, directions, shares[nodes], bounds)
    moved = shares != observed[grown.vote]
    new_shares, new_votes = np.unique(shares[moved], return_inverse=True)
    vote = grown.vote.copy()
    vote[moved] = len(observed) + new_votes
    ends = trees.vote_starts[-1] + 2 * np.arange(1, len(new_shares) + 1)
    trees = replace(
        trees,
        link=np.where(trees.column == LEAF, vote, trees.link),
        vote_starts=np.append(trees.vote_starts, ends),
        vote_classes=np.append(trees.vote_classes, np.arange(2 * len(ends), dtype=np.int32) % 2),
        vote_amounts=np.append(trees.vote_amounts, np.column_stack([1 - new_shares, new_shares])),
    )
    return replace(grown, trees=trees, vote=vote)


def _in_whole_units(weights: Floats) -> tuple[Ints, int]:
    """Whole numbers that add up exactly in a float, and the power of two that they count."""
    largest = np.frexp(weights.max())[1]
    exponent = int(largest + np.frexp(np.ldexp(weights, -largest).sum())[1]) - 52
    if -52 < exponent <= 0 and np.all(weights == np.rint(weights)):
        exponent = 0
    units = np.ceil(np.ldexp(weights, -exponent))
    return np.maximum(units, weights > 0).astype(np.int64), exponent
