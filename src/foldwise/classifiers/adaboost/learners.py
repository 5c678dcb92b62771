"""The trees that AdaBoost grows on a table, and the vote that they add up to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from foldwise.classifiers.adaboost.stumps import TIE, Stump, StumpSearch
from foldwise.classifiers.trees.form import LEAF, Trees, joined
from foldwise.classifiers.trees.growing import Grower
from foldwise.classifiers.trees.tree import DecisionTreeClassifier, TreeRecord
from foldwise.data.labels import Labels
from foldwise.data.ranks import ranked, threshold_between
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Floats, Ints32
from foldwise.runtime.threads import Workers

_WEIGHT_UNIT = 2.0**-52  # Weights that add up to 1 are whole numbers of it, summed exactly.
_NO_SEED = np.zeros(1, np.int64)


class WeakLearner(Protocol):
    """Grows one round's tree from the rows' weights."""

    def grow(self, weights: Floats) -> tuple[Any, Bools]:
        """Return a tree in the learner's own terms, and the rows that it gets wrong."""
        ...

    def gathered(self, grown: Sequence[Any]) -> tuple[Trees, TreeRecord]:
        """Trees from `grow` as one form, with class shares at its leaves, and their record."""
        ...


def weak_learner(
    tree: DecisionTreeClassifier, table: Table, labels: Labels, workers: Workers
) -> WeakLearner:
    """Grows what `tree` describes, by the quickest way that is open to it."""
    plain = DecisionTreeClassifier(max_depth=tree.max_depth, random_state=tree.random_state)
    if tree.monotonic_cst is not None or vars(tree) != vars(plain):
        return _AnyTrees(tree, table, labels)
    if tree.max_depth != 1 or table.has_missing or table.schema.categorical.any():
        return _PlainTrees(tree, table, labels)
    return _Stumps(table, labels, workers)


def voting(trees: Trees, says: Floats) -> Trees:
    """The same trees, each now giving its say to the heaviest class of the leaf a row reaches."""
    is_leaf = trees.column == LEAF
    link = trees.link.copy()
    link[is_leaf] = np.arange(np.count_nonzero(is_leaf))
    amounts = np.repeat(says, np.diff(trees.starts))[is_leaf]
    return replace(
        trees,
        link=link,
        vote_starts=np.arange(len(amounts) + 1),
        vote_classes=_heaviest(trees)[trees.link[is_leaf]],
        vote_amounts=amounts,
    )


def _heaviest(trees: Trees) -> Ints32:
    """Each vote's first class among those with the largest share."""
    starts, shares = trees.vote_starts, trees.vote_amounts
    largest = np.maximum.reduceat(shares, starts[:-1]).repeat(starts[1:] - starts[:-1])
    tied = np.where(shares * (1 + TIE) >= largest, trees.vote_classes, len(trees.base))
    return np.minimum.reduceat(tied, starts[:-1])


class _AnyTrees:
    """Trees with any parameters, each from a whole fit."""

    def __init__(self, tree: DecisionTreeClassifier, table: Table, labels: Labels) -> None:
        self._tree, self._table, self._labels = tree, table, labels
        unweighted = replace(labels, weights=np.ones(len(labels)))
        self._factors = unweighted.reweighted(tree.class_weight).weights

    def grow(self, weights: Floats) -> tuple[tuple[Trees, TreeRecord], Bools]:
        tree, record, votes = self._fitted(weights)
        return (tree, record), _heaviest(tree).take(votes) != self._labels.codes

    def gathered(self, grown: Sequence[tuple[Trees, TreeRecord]]) -> tuple[Trees, TreeRecord]:
        trees, records = zip(*grown, strict=True)
        depth = np.concatenate([record.depth for record in records])
        n_rows = np.concatenate([record.n_rows for record in records])
        record = replace(records[0], depth=depth, n_rows=n_rows)
        return joined(trees, self._table.schema, trees[0].base), record

    def _fitted(self, weights: Floats) -> tuple[Trees, TreeRecord, Ints32]:
        """A tree, its record, and the vote that each row reaches."""
        labels = replace(self._labels, weights=weights * self._factors)
        tree, record = self._tree._learn(self._table, labels)
        return tree, record, tree.link[tree.leaves(self._table)[:, 0]]


class _PlainTrees(_AnyTrees):
    """Trees limited only in depth. Preparing the rows once outweighs growing a small one."""

    def __init__(self, tree: DecisionTreeClassifier, table: Table, labels: Labels) -> None:
        super().__init__(tree, table, labels)
        self._grower, self._limits = Grower(table, labels), tree._limits(table, tree._cut(table))
        self._had_missing = ranked(table).has_missing

    def _fitted(self, weights: Floats) -> tuple[Trees, TreeRecord, Ints32]:
        counts = np.maximum(np.ceil(weights / _WEIGHT_UNIT), 1).astype(np.int64)
        votes = np.empty(len(weights), np.int32)
        grown = self._grower.grow_counted(self._limits, counts[None], _NO_SEED, votes)
        grown.trees.weight[:] *= _WEIGHT_UNIT
        record = TreeRecord("gini", grown.depth, grown.n_rows, self._had_missing)
        return grown.trees, record, votes


class _Stumps:
    """Plain stumps on complete numbers, from columns that are sorted once."""

    def __init__(self, table: Table, labels: Labels, workers: Workers) -> None:
        self._ranks = ranks = ranked(table, workers.n_threads)
        self._search = StumpSearch(
            ranks.codes, ranks.counts, labels.codes, labels.n_classes, workers, ranks.entries
        )
        self._n_rows = len(table)

    def grow(self, weights: Floats) -> tuple[Stump, Bools]:
        return self._search.grow(weights)

    def gathered(self, grown: Sequence[Stump]) -> tuple[Trees, TreeRecord]:
        ranks = self._ranks
        column, cut, n_right, _, totals = map(np.array, zip(*grown, strict=True))
        below = ranks.starts[column] + cut
        thresholds = threshold_between(ranks.values[below], ranks.values[below + 1])
        sides, n_rows = totals.sum(axis=2), self._n_rows
        n_left, splits = n_rows - n_right, cut >= 0
        kept = np.column_stack([splits, splits, np.ones_like(splits)])  # With no cut, one leaf.

        def nodes(root: Any, left: Any, right: Any, dtype: type) -> np.ndarray:
            filled: np.ndarray = np.empty(kept.shape, dtype)
            filled[:, 0], filled[:, 1], filled[:, 2] = root, left, right
            return filled[kept]

        leaves = totals[kept[:, 1:]]
        leaves /= leaves.sum(axis=1, keepdims=True)
        votes, classes = np.nonzero(leaves)
        last_vote = np.cumsum(1 + splits) - 1
        trees = Trees(
            starts=np.append(0, np.cumsum(kept.sum(axis=1))),
            column=nodes(column, LEAF, LEAF, np.int32),
            link=nodes(1, last_vote - 1, last_vote, np.int32),
            threshold=nodes(thresholds, 0, 0, np.float64),
            missing_left=nodes(sides[:, 0] > sides[:, 1], False, False, np.bool_),
            weight=nodes(sides.sum(axis=1), sides[:, 0], sides[:, 1], np.float64),
            set_starts=np.zeros(1, np.int64),
            set_levels=np.zeros(0, np.int32),
            vote_starts=votes.searchsorted(np.arange(len(leaves) + 1)),
            vote_classes=classes.astype(np.int32),
            vote_amounts=leaves[votes, classes],
            base=np.zeros(leaves.shape[1]),
        )
        depth, rows = nodes(0, 1, splits, np.int32), nodes(n_rows, n_left, n_right, np.int32)
        return trees, TreeRecord("gini", depth, rows, ranks.has_missing)
