"""The decision tree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Bunch

from foldwise.classifiers.base import Setting
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees import structure
from foldwise.classifiers.trees.candidates import Candidates, candidate_splits
from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.growing import Grown
from foldwise.classifiers.trees.learner import TreeLearner, columns_per_node
from foldwise.classifiers.trees.outline import Branch, outline
from foldwise.classifiers.trees.pruning import Cut, Pruner
from foldwise.data.labels import Labels, as_labels
from foldwise.data.ranks import ranked
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.messages import counted, suggestion
from foldwise.runtime.rules import NONE, Rule, one_of, whole
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.terminal_text import printable
from foldwise.schema.frames import as_table


@stored("TreeRecord")
class TreeRecord:
    """What a decision tree keeps beside its nodes.

    `depth` and `n_rows` are per node; `had_missing` is per column.

    A split with a branch for each category is a few binary nodes of one depth.
    """

    criterion: str
    depth: Ints32
    n_rows: Ints32
    had_missing: Bools


@with_parameters
class DecisionTreeClassifier(TreeLearner):
    """A decision tree with exact thresholds, and native categories and missing values.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "error"}, default="gini"
        The impurity that splits reduce. "entropy" and "log_loss" both give information gain.
    splitter : {"best", "random"}, default="best"
        Try every threshold of a numeric column, or one that is drawn evenly over its range.
    max_depth : int, default=None
        Most splits on a path.
    min_samples_split : int or float, default=2
        Fewest rows in a node that splits. A float is a share of the rows.
    min_samples_leaf : int or float, default=1
        Fewest rows in a leaf. A float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        Least share of the weight in a leaf.
    max_features : int, float, {"sqrt", "log2"}, default=None
        Columns drawn at each node. None searches them all.
    random_state : int or RandomState, default=None
        Seeds the draws of `max_features` and `splitter`. Without those a tree is not random.
    max_leaf_nodes : int, default=None
        Most leaves. Splits are kept best first.
    min_impurity_decrease : float, default=0.0
        Least fall in impurity, times the node's share of the weight, that earns a split.
    class_weight : dict or "balanced", default=None
        A factor for the weights of each class's rows.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning. See `cost_complexity_pruning_path`.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the second of two classes may only grow likelier as the
        column rises, -1 if only less likely, 0 for no constraint.
    categorical_split : {"binary", "multiway"}, default="binary"
        Part a categorical column's levels in two, or give each its own branch.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    feature_importances_ : ndarray
        Each column's share of the impurity that the splits remove.
    max_features_ : int
        The number of columns that `max_features` stands for.
    tree_ : Bunch
        The nodes as arrays, under scikit-learn's names.

    Notes
    -----
    This is CART, on one thread. "entropy" with "multiway" gives Quinlan's ID3. Of equally good
    splits, the one with the most distinct training values in its gap wins, then the earlier column
    and the lower threshold; under "error", Gini decides first. Row order has no effect.

    Missing values go to the better side, or form a side of their own. At a node that met none they
    follow the heavier branch. Categories are split as sets, and an unseen one counts as missing.
    With two classes in a node the best set is found. With more, the levels are ordered by each
    class's share in turn (16 classes at most), and the best cut of those orders is taken.

    Unlike scikit-learn's tree, it neither rounds values to float32 nor breaks ties at random, and
    `splitter="random"` stores the midpoint of the gap that its draw fell in. `tree_` has its nodes
    in another order, a NaN threshold for a test of a category, and a multiway split as several
    binary nodes. Use `rules` in place of `export_text`.

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [4]], ["a", "a", "b"])
    >>> print(tree.rules())
    x0 <= 3: a (100% of 2 rows)
    x0 > 3: b (100% of 1 row)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **TreeLearner._rules,
        "categorical_split": one_of("binary", "multiway"),
    }
    _swept = frozenset({"max_depth", "min_samples_split", "max_leaf_nodes", "ccp_alpha"})

    _: KW_ONLY
    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Any = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_split: str = "binary"

    def rules(self, max_depth: int | None = None) -> str:
        """Return the tree as indented text, a line per branch, down to `max_depth` splits."""
        (NONE | whole(1)).check("max_depth", max_depth)
        fitted = self._fitted
        shares, classes = fitted.form.node_values(0), fitted.classes[fitted.present]

        def verdict(node: int) -> str:
            rows = counted(int(fitted.record.n_rows[node]), "row")
            return f"{classes[shares[node].argmax()]} ({shares[node].max():.0%} of {rows})"

        lines = []
        for node, _, depth, condition in self._outline(max_depth):
            is_last = fitted.form.column[node] == LEAF or depth == max_depth
            lines.append(
                "|   " * (depth - 1) + condition + (f": {verdict(node)}" if is_last else "")
            )
        lines = lines or [f"always: {verdict(0)}"]
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the tree shrinks, and its leaves' `impurities` there."""
        self._check_parameters()
        table = as_table(X)
        table, labels, _ = self._training_set(table, as_labels(y, len(table), sample_weight))
        cut = self._cut(table)
        alphas, costs = self._pruner(table, labels, cut).path(cut)
        return Bunch(ccp_alphas=alphas, impurities=costs)

    def apply(self, X: Any) -> Ints:
        """Return the number of the leaf that each row reaches."""
        return self._fitted.form.leaves(self._rows(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse (rows, nodes) matrix that marks the nodes each row passes."""
        return structure.paths_to(self._fitted.form, self.apply(X))

    def get_depth(self) -> int:
        """Return the most splits on any path."""
        return int(self._fitted.record.depth.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return int(np.count_nonzero(self._fitted.form.column == LEAF))

    @property
    def feature_importances_(self) -> Floats:
        fitted = self._fitted
        return structure.importances(fitted.form, fitted.record.criterion, len(fitted.schema))

    @property
    def max_features_(self) -> int:
        return columns_per_node(self.max_features, self.n_features_in_)

    @property
    def tree_(self) -> Bunch:
        tree, record = self._fitted.form, self._fitted.record
        is_leaf, shares = tree.column == LEAF, tree.node_values(0)
        threshold = np.where(self._fitted.schema.categorical[tree.column], np.nan, tree.threshold)
        return Bunch(
            node_count=len(is_leaf),
            n_features=self.n_features_in_,
            n_outputs=self.n_outputs_,
            n_classes=np.array([self.n_classes_]),
            n_leaves=self.get_n_leaves(),
            max_depth=self.get_depth(),
            children_left=np.where(is_leaf, -1, tree.link),
            children_right=np.where(is_leaf, -1, tree.link + 1),
            feature=np.where(is_leaf, -2, tree.column),
            threshold=np.where(is_leaf, -2.0, threshold),
            missing_go_to_left=tree.missing_left.copy(),
            value=self._widened(shares)[:, None, :],
            impurity=structure.row_impurities(shares, record.criterion),
            n_node_samples=record.n_rows.copy(),
            weighted_n_node_samples=tree.weight.copy(),
        )

    def _outline(self, max_depth: int | None = None) -> Iterator[Branch]:
        fitted = self._fitted
        is_joint = structure.joints(fitted.form, fitted.record.depth)
        return outline(fitted.form, is_joint, fitted.schema, fitted.record.had_missing, max_depth)

    def _candidate_splits(self, X: Any, y: Any, column: int | str, node: int = 0) -> Candidates:
        """The splits of one column, scored on those rows of X that pass through `node`."""
        schema, table = self._fitted.schema, self._rows(X)
        if isinstance(column, str):
            if column not in schema.names:
                raise ValueError(
                    f"There is no column {column!r}. {suggestion(column, schema.names)}"
                )
            column = schema.names.index(column)
        whole(0, len(schema) - 1).check("column", column)
        whole(0, len(self._fitted.form.column) - 1).check("node", node)
        labels = as_labels(y, len(table)).reweighted(self.class_weight)
        passes = self.decision_path(table)[:, node].toarray().ravel() > 0
        rows = np.flatnonzero(passes & (labels.weights > 0))
        if not len(rows):
            raise ValueError(f"No row reaches node {node}. Pass the rows the tree was fitted on.")
        return candidate_splits(
            schema.columns[column],
            table.select([column]).values[rows, 0],
            labels.take(rows),
            self._fitted.record.criterion,
            self.categorical_split == "multiway",
        )

    def _learn(self, table: Table, labels: Labels) -> tuple[Trees, TreeRecord]:
        cut = self._cut(table)
        if cut.needs_pruning:
            grown = self._pruner(table, labels, cut).pruned(cut, table.schema)
        else:
            grown = self._grow(table, labels, [cut], inner_votes=False)
        had_missing = ranked(table).has_missing
        record = TreeRecord(self.criterion, grown.depth, grown.n_rows, had_missing)
        return grown.trees, record

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        cuts = [self._with(setting)._cut(train) for setting in settings]
        pruner = self._pruner(train, labels, *cuts)
        for cut in cuts:
            yield pruner.cut(cut).scores(test, 1)

    def _pruner(self, table: Table, labels: Labels, *cuts: Cut) -> Pruner:
        return Pruner(self._grow(table, labels, cuts, inner_votes=True), self.criterion)

    def _grow(self, table: Table, labels: Labels, cuts: Sequence[Cut], inner_votes: bool) -> Grown:
        limits = self._limits(table, *cuts)
        limits = limits._replace(
            shuffle=limits.max_features < len(table.schema),
            multiway=self.categorical_split == "multiway",
            inner_votes=inner_votes,
        )
        seeds = np.array([self._seed() if limits.shuffle or limits.random_cuts else 0])
        return self._grower(table, labels).grow(limits, labels.weights, seeds)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        tree, record = self._fitted.form, self._fitted.record
        require(isinstance(record, TreeRecord) and len(tree) == 1, "it does not hold one tree")
        require(
            record.depth.shape == record.n_rows.shape == tree.column.shape
            and record.had_missing.shape == (len(self._fitted.schema),),
            "the tree's record does not match its nodes",
        )
        require(all_within(record.depth, 0, len(record.depth)), "a node's depth is impossible")
