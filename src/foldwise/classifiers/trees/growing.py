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
    Batch,
    Limits,
    Nodes,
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
_UNWANTED = np.empty(0, np.int32)
_NOT_BEGUN = Search(NO_SPLIT, 0, False)
_SHARED_BYTES_PER_CELL = 14  # A cell, and its rank in two widths.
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
            _SHARED_BYTES_PER_CELL * table.cells.size + _THREAD_BYTES_PER_ROW * n_rows * n_threads,
            f"Growing trees on a {n_rows:,} x {n_columns:,} table",
            "Use fewer rows or columns" + (", or lower n_jobs." if n_threads > 1 else "."),
        )
        directions = np.zeros(n_columns, np.int64) if directions is None else directions
        self._columns = coded_rows(table, labels, directions, max_bins, n_threads)
        self._is_monotone = bool(directions.any())
        self._n_classes = labels.n_classes
        self._idle: list[tuple[Work, Nodes]] = []  # Fresh memory costs a fault for each page.

    def grow(self, limits: Limits, weights: Floats, seeds: Ints) -> Grown:
        """Grow a tree for each seed, all with the same row weights."""
        units, exponent = _in_whole_units(weights)
        grown = self.grow_counted(limits, np.tile(units, (len(seeds), 1)), seeds)
        # Where the total would overflow, the nodes' weights keep only their proportions.
        np.ldexp(grown.trees.weight, min(exponent, _LARGEST_EXPONENT), out=grown.trees.weight)
        return grown

    def grow_counted(
        self, limits: Limits, counts: Ints, seeds: Ints, vote_of_row: Ints32 = _UNWANTED
    ) -> Grown:
        """Grow tree t from `counts[t]` copies of each row.

        `vote_of_row` receives, for each row of the last tree, the `observed` vote of its leaf.
        """
        n_leaves = counts.shape[1]
        if self._is_monotone:
            limits = limits._replace(inner_votes=True)
        if not limits.multiway:
            n_leaves = min(n_leaves, 2 ** min(limits.max_depth, 32))
        work, out = self._take_space(len(seeds), 2 * n_leaves * len(seeds))
        batch, search = Batch(counts, seeds, vote_of_row), _NOT_BEGUN
        while out.used[WAITING] or out.used[TREES] < len(seeds):
            checkpoint()
            out = with_room(out, work)
            search = grow_trees(self._columns, limits, work, out, batch, search)
        used = out.used.tolist()
        nodes, sets, votes = slice(used[NODES]), used[SETS], used[VOTES]
        entries, vote = slice(out.vote_starts[votes]), out.vote[nodes].copy()
        trees = Trees(
            out.starts[: len(seeds) + 1].copy(),
            out.column[nodes].copy(),
            out.link[nodes].copy(),
            out.threshold[nodes].copy(),
            out.missing_left[nodes].copy(),
            out.weight[nodes].copy(),
            out.set_starts[: sets + 1].copy(),
            out.set_levels[: out.set_starts[sets]].copy(),
            out.vote_starts[: votes + 1].copy(),
            out.vote_classes[entries].copy(),
            out.vote_amounts[entries].copy(),
            np.zeros(self._n_classes),
        )
        grown = Grown(trees, vote, out.depth[nodes].copy(), out.n_rows[nodes].copy(), vote)
        self._idle.append((work, out))
        return _clipped(grown, self._columns.directions) if self._is_monotone else grown

    def _take_space(self, n_trees: int, n_nodes: int) -> tuple[Work, Nodes]:
        """Scratch space and empty nodes that no other thread is using."""
        try:
            work, out = self._idle.pop()
        except IndexError:
            work, out = new_work(self._columns, self._n_classes), None
        if out is None or len(out.starts) <= n_trees or len(out.column) < n_nodes:
            out = new_nodes(n_trees, n_nodes, self._n_classes)
        out.used[:], out.used[VOTES] = 0, self._n_classes
        return work, out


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
