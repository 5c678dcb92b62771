"""AdaBoost for tables."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from foldwise.classifiers.adaboost.learners import voting, weak_learner
from foldwise.classifiers.adaboost.samme import boost
from foldwise.classifiers.base import (
    Classifier,
    Setting,
    StagedMixin,
    as_decision,
)
from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees import structure
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.tree import DecisionTreeClassifier, TreeRecord
from foldwise.data.labels import Labels, as_labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, softmax
from foldwise.runtime.messages import DataWarning, warn
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import Workers

_TREE_DEFAULTS = {"max_depth": 1, "min_weight_fraction_leaf": 0.0}
_TREE = rules.Rule(
    "a DecisionTreeClassifier of Foldwise or scikit-learn",
    lambda value: (
        isinstance(value, BaseEstimator) and type(value).__name__ == "DecisionTreeClassifier"
    ),
)


@stored("AdaBoostRecord")
class AdaBoostRecord:
    """What AdaBoost keeps of its rounds.

    Each round's say and error, and its tree as it was grown, with class shares at the leaves.
    """

    says: Floats
    errors: Floats
    members: Trees
    nodes: TreeRecord


@with_parameters
class AdaBoostClassifier(StagedMixin, Classifier[Trees]):
    """A weighted vote of small trees, each fitted to the rows that the others got wrong (SAMME).

    Parameters
    ----------
    estimator : DecisionTreeClassifier, optional
        Foldwise's or scikit-learn's. Only its parameters are read; they describe each round's tree.
    n_estimators : int, default=50
        The most rounds. A tree that is perfect, or no better than chance, ends boosting.
    learning_rate : float, default=1.0
        A factor for each tree's say in the vote.
    max_depth : int or None, default=1
        The depth of each tree, when there is no `estimator`.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the weight in a leaf, when there is no `estimator`. Under very uneven
        weights it keeps a few light rows from claiming a leaf.
    algorithm : {"SAMME"}, default="SAMME"
    class_weight : dict or "balanced", optional
        A factor for the first weights of each class's rows.
    n_jobs : int, optional
        Threads; all usable cores by default.
    random_state : int or RandomState, optional
        Matters only if `estimator` draws columns or cuts at random.

    Attributes
    ----------
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the parameters of each round's.
    estimators_ : list of DecisionTreeClassifier
        Each round's tree.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each tree's say and weighted error; 0 and 1 for rounds that were never reached.
    feature_importances_ : ndarray
        The trees' importances, averaged by their say.

    Notes
    -----
    A tree that is no better than chance is dropped. If it is the first, the model gives the class
    priors and warns, where scikit-learn's raises. Of equal stumps on complete numbers, the first
    column and then the lowest cut wins. Other ties, missing values and categories are as for
    `DecisionTreeClassifier`. As in scikit-learn, `predict_proba` is a softmax of the mean vote and
    stays close to uniform; `foldwise.compare` and `foldwise.fit` calibrate it.

    Examples
    --------
    >>> model = AdaBoostClassifier(n_estimators=3).fit([[1], [2], [3], [4]], list("abba"))
    >>> model.predict([[0], [2.5], [9]]).tolist()
    ['a', 'b', 'a']
    """

    _rules: ClassVar = {
        "estimator": rules.NONE | _TREE,
        "n_estimators": rules.whole(1, 10**8),
        "learning_rate": rules.number(0, 1e6, "(]"),
        "max_depth": rules.NONE | rules.whole(1),
        "min_weight_fraction_leaf": rules.number(0, 0.5, "[]"),
        "algorithm": rules.one_of("SAMME"),
    }
    _output = "logit"
    _takes_float32 = True
    _swept = frozenset({"n_estimators"})

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_depth: int | None = 1
    min_weight_fraction_leaf: float = 0.0
    algorithm: str = "SAMME"
    class_weight: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def decision_function(self, X: Any) -> Floats:
        """Return a score per class; for two classes, one score that favours the second."""
        return self._decision(self._scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return map(self._decision, self._staged_scores(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        from sklearn.metrics import accuracy_score  # Slow, and no study needs it.

        for predicted in self.staged_predict(X):
            yield accuracy_score(y, predicted, sample_weight=sample_weight)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimator_(self) -> DecisionTreeClassifier:
        check_is_fitted(self)
        return self._tree()

    @property
    def estimator_weights_(self) -> Floats:
        return self._padded(self._fitted.record.says, 0)

    @property
    def estimator_errors_(self) -> Floats:
        return self._padded(self._fitted.record.errors, 1)

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        fitted, described, members = self._fitted, self._tree(), []
        trees, nodes = fitted.record.members, fitted.record.nodes
        for number in range(len(trees)):
            own = slice(*trees.starts[number : number + 2])
            record = replace(nodes, depth=nodes.depth[own], n_rows=nodes.n_rows[own])
            tree = structure.extracted(trees, number, fitted.schema)
            members.append(described._with({}))
            members[-1].fitted_ = Fitted(
                fitted.schema, fitted.classes, fitted.present, tree, record
            )
        return members

    @property
    def feature_importances_(self) -> Floats:
        says = self._fitted.record.says
        return structure.as_shares(says) @ [tree.feature_importances_ for tree in self.estimators_]

    def _round_weights(self, X: Any, y: Any, sample_weight: Any = None) -> Floats:
        """Return (rounds + 1, rows): the training rows' weights before each round, and at last."""
        table = self._rows(X)
        labels = as_labels(y, len(table), sample_weight, self.classes_).reweighted(
            self.class_weight
        )
        truth = labels.classes[labels.codes]
        wrong = np.array([tree.predict(table) != truth for tree in self.estimators_])
        growth = np.cumsum(self._fitted.record.says[:, None] * wrong, axis=0)
        with np.errstate(divide="ignore"):
            return softmax(np.log(labels.weights) + np.pad(growth, ((1, 0), (0, 0))))

    def _learn(self, table: Table, labels: Labels) -> tuple[Trees, AdaBoostRecord]:
        tree = self._tree()
        if tree.max_features is not None or tree.splitter != "best":
            tree.random_state = np.random.RandomState(self._seed())  # A new draw each round.
        with Workers(self._threads) as workers:
            learner = weak_learner(tree, table, labels, workers)
            boosting = boost(learner.grow, labels.weights, labels.n_classes, self.learning_rate)
            rounds = list(islice(boosting, self.n_estimators))
        if not rounds[0].say:
            warn(
                "The first tree does no better than chance, so every class gets its prior. Raise "
                "max_depth, or add columns that tell the classes apart.",
                DataWarning,
                stacklevel=3,
            )
        elif not rounds[-1].say:
            rounds.pop()
        grown, errors, says = zip(*rounds, strict=True)
        record = AdaBoostRecord(np.array(says), np.array(errors), *learner.gathered(grown))
        # A tree gives its class 1 and the others -1 / (K - 1); logits are that over K - 1.
        others, total = labels.n_classes - 1, np.cumsum(says)[-1]
        form = voting(record.members, record.says * labels.n_classes / others**2)
        base = np.full(labels.n_classes, -1 / others**2 if total else 0.0)
        return replace(form, base=base, divisor=float(total or 1)), record

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        wanted = [setting.get("n_estimators", self.n_estimators) for setting in settings]
        sizes = sorted(set(wanted))
        form, record = self._with({"n_estimators": sizes[-1]})._learn(train, labels)
        scores = dict(zip(sizes, self._prefixes(form, record.says, test, sizes), strict=True))
        return (scores[size] for size in wanted)

    def _prefixes(
        self, form: Trees, says: Floats, table: Table, sizes: Sequence[int]
    ) -> Iterator[Floats]:
        totals = np.cumsum(says)
        for size, votes in zip(sizes, form.staged_votes(table, sizes, self._threads), strict=True):
            yield form.base + votes / (totals[:size][-1] or 1)

    def _staged_scores(self, X: Any) -> Iterator[Floats]:
        form, says = self._fitted.form, self._fitted.record.says
        return map(
            self._widened, self._prefixes(form, says, self._rows(X), range(1, len(form) + 1))
        )

    def _decision(self, scores: Floats) -> Floats:
        return as_decision(scores * (len(self._fitted.present) - 1))

    def _padded(self, values: Floats, filler: float) -> Floats:
        return np.append(values, np.full(max(self.n_estimators - len(values), 0), filler))

    def _tree(self) -> DecisionTreeClassifier:
        """A new tree of ours, with the parameters of each round's."""
        own = {name: getattr(self, name) for name in _TREE_DEFAULTS}
        if self.estimator is None:
            return DecisionTreeClassifier(**own)
        given = self.estimator.get_params()
        for name, value in own.items():
            if value not in (_TREE_DEFAULTS[name], given[name]):
                raise ValueError(
                    f"{name} is {value}, but estimator's is {given[name]}. Set only one."
                )
        settings = {name: value for name, value in given.items() if value is not None}
        tree = DecisionTreeClassifier()._with(settings)
        tree._check_parameters()
        return tree

    def _with(self, setting: Setting) -> Self:
        nested = {name: value for name, value in setting.items() if "__" in name}
        changed = super()._with({name: setting[name] for name in setting if name not in nested})
        return clone(changed).set_params(**nested) if nested else changed

    def _check_loaded(self) -> None:
        super()._check_loaded()
        fitted, record = self._fitted, self._fitted.record
        require(isinstance(record, AdaBoostRecord), "the record is not AdaBoost's")
        record.members.check(fitted.schema, len(fitted.present))
        require(
            record.says.shape
            == record.errors.shape
            == (len(fitted.form),)
            == (len(record.members),)
            and record.nodes.depth.shape == record.nodes.n_rows.shape == record.members.column.shape
            and record.nodes.had_missing.shape == (len(fitted.schema),),
            "AdaBoost's record does not match its trees",
        )
