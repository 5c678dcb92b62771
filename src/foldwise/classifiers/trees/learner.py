"""The parameters that the decision tree and the forest have in common."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

from foldwise.classifiers.base import Classifier, ProbabilityMixin
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.growing import Grower
from foldwise.classifiers.trees.monotone import MONOTONIC_CST, column_directions
from foldwise.classifiers.trees.pruning import Cut
from foldwise.classifiers.trees.workspace import ENTROPY, ERROR, GINI, Limits
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules

MAX_FEATURES = rules.NONE | rules.one_of("sqrt", "log2") | rules.whole(1) | rules.number(0, 1, "(]")
_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "error": ERROR}
_UNLIMITED = 2**31 - 1


class TreeLearner(ProbabilityMixin, Classifier[Trees]):
    """An estimator that grows classification trees: their parameters, as limits on growing."""

    _output = "probability"
    _takes_float32 = True
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "criterion": rules.one_of(*_CRITERIA),
        "splitter": rules.one_of("best", "random"),
        "max_depth": rules.NONE | rules.whole(1),
        "min_samples_split": rules.whole(2) | rules.number(0, 1, "(]"),
        "min_samples_leaf": rules.whole(1) | rules.number(0, 1),
        "min_weight_fraction_leaf": rules.number(0, 0.5, "[]"),
        "max_features": MAX_FEATURES,
        "max_leaf_nodes": rules.NONE | rules.whole(2),
        "min_impurity_decrease": rules.NON_NEGATIVE,
        "ccp_alpha": rules.NON_NEGATIVE,
        "monotonic_cst": MONOTONIC_CST,
    }

    criterion: str
    splitter: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Any

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def n_outputs_(self) -> int:
        return self.classes_.ndim  # Always 1, but only once fitted.

    def _grower(self, table: Table, labels: Labels, max_bins: int | None = None) -> Grower:
        directions = column_directions(self.monotonic_cst, table.schema, labels.n_classes)
        return Grower(table, labels, max_bins, self._threads, directions)

    def _cut(self, table: Table) -> Cut:
        deepest = min(self.max_depth or _UNLIMITED, (self.max_leaf_nodes or _UNLIMITED) - 1)
        min_split = max(2, _row_count(self.min_samples_split, len(table)))
        return Cut(
            int(min(deepest, _UNLIMITED)), min_split, self.max_leaf_nodes, float(self.ccp_alpha)
        )

    def _limits(self, table: Table, *cuts: Cut) -> Limits:
        """Limits that grow a tree large enough for all of `cuts`."""
        min_leaf = _row_count(self.min_samples_leaf, len(table))
        return Limits(
            criterion=_CRITERIA[self.criterion],
            max_depth=max(cut.max_depth for cut in cuts),
            max_features=columns_per_node(self.max_features, len(table.schema)),
            min_split=max(min(cut.min_split for cut in cuts), 2 * min_leaf),
            min_leaf=min_leaf,
            min_weight=float(self.min_weight_fraction_leaf),
            min_gain=float(self.min_impurity_decrease),
            random_cuts=self.splitter == "random",
            inner_votes=len(cuts) > 1 or cuts[0].needs_pruning,
        )


def columns_per_node(max_features: Any, n_columns: int) -> int:
    wanted = n_columns if max_features is None else max_features
    if isinstance(wanted, str):
        wanted = math.sqrt(n_columns) if wanted == "sqrt" else math.log2(n_columns)
    elif not isinstance(wanted, Integral):
        wanted *= n_columns
    return min(max(1, int(wanted)), n_columns)


def _row_count(amount: float, n_rows: int) -> int:
    """A whole number is a count, and a fraction a share of the rows."""
    return (
        min(int(amount), _UNLIMITED) if isinstance(amount, Integral) else math.ceil(amount * n_rows)
    )
