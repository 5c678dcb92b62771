"""The random forest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from foldwise.classifiers.base import Setting
from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees import structure
from foldwise.classifiers.trees.bagging import Bagging
from foldwise.classifiers.trees.form import Trees, joined
from foldwise.classifiers.trees.learner import TreeLearner
from foldwise.classifiers.trees.tree import DecisionTreeClassifier, TreeRecord
from foldwise.classifiers.trees.warm_start import kept_fit
from foldwise.classifiers.trees.workspace import Limits
from foldwise.data.labels import Labels, as_labels
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.ranks import ranked
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import counted, warn
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import Workers, thread_map
from foldwise.schema.frames import as_table

_MOST_DRAWS = 2**31 - 1


@stored("ForestRecord")
class ForestRecord:
    """What a forest keeps beside its trees.

    `had_missing` is per column. `oob_shares` is (rows, classes), if it was asked for.
    """

    criterion: str
    had_missing: Bools
    oob_shares: Floats | None = None
    oob_score: float | None = None


@with_parameters
class RandomForestClassifier(TreeLearner):
    """The mean of many decision trees, each grown on a draw of the rows and of the columns.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    criterion, splitter, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for `DecisionTreeClassifier`. `splitter="random", bootstrap=False` gives extra trees.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        Columns drawn at each node. More are drawn while all so far are constant there.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As for `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Draw each tree's rows with replacement, with chances in proportion to their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by `f(y, predicted)`.
    n_jobs : int, default=None
        Threads; None uses every core. Results do not depend on it.
    random_state : int or RandomState, default=None
        Seeds all draws.
    verbose : int, default=0
        Has no effect.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add new ones up to `n_estimators`.
    class_weight : dict, "balanced" or "balanced_subsample", default=None
        A factor for the weights of each class's rows. The two names mean the same.
    max_samples : int or float, default=None
        Rows to draw for a tree: a count, a share of the total weight, or as many as there are.
    max_bins : int, default=None
        Try only thresholds between this many bins of a column, 2 to 255. None tries them all.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    estimators_ : list of DecisionTreeClassifier
        The trees. Each takes the same rows, and gives the same labels, as the forest.
    feature_importances_ : ndarray
        The mean of the trees' importances.
    oob_score_ : float
        The score over rows that some tree did not draw. Needs `oob_score`.
    oob_decision_function_ : ndarray
        Out-of-bag probabilities; NaN for a row that every tree drew. Needs `oob_score`.

    Notes
    -----
    Ties, missing values and categories are as for the tree, with columns in the order drawn. A node
    takes 25 bytes, and a forest that cannot fit in memory is refused as soon as its first trees
    show their size. With `max_leaf_nodes` or `ccp_alpha`, a search grows one forest for each depth.
    Unlike in scikit-learn, a tree's `n_node_samples` count weight, and there is no
    `estimators_samples_`.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **TreeLearner._rules,
        "n_estimators": rules.whole(1, 1_000_000),
        "bootstrap": rules.FLAG,
        "oob_score": rules.FLAG | rules.CALLABLE,
        "verbose": rules.whole(0) | rules.FLAG,
        "warm_start": rules.FLAG,
        "class_weight": rules.CLASS_WEIGHT | rules.one_of("balanced_subsample"),
        "max_samples": rules.NONE | rules.POSITIVE,
        "max_bins": rules.NONE | rules.whole(2, 255),
    }
    _swept = frozenset({"n_estimators", "max_depth"})

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    class_weight: Any = None
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    max_bins: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` and labels `y`. A row of weight 3 is drawn three times as often."""
        if not self.oob_score:
            return super().fit(X, y, sample_weight)
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        table = as_table(X)
        labels = as_labels(y, len(table), sample_weight)
        super().fit(table, labels)
        self._score_out_of_bag(table, labels)
        return self

    def apply(self, X: Any) -> Ints:
        """Return (rows, trees): the number of the leaf that each row reaches in each tree."""
        return self._fitted.form.leaves(self._rows(X), self._threads)

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Return a sparse (rows, nodes) matrix of the nodes passed, and where each tree's begin."""
        form, schema = self._fitted.form, self._fitted.schema
        paths = [
            structure.paths_to(structure.extracted(form, number, schema), leaves)
            for number, leaves in enumerate(self.apply(X).T)
        ]
        return sparse.hstack(paths).tocsr(), form.starts.copy()

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        return [self._member(number) for number in range(len(self._fitted.form))]

    @property
    def feature_importances_(self) -> Floats:
        fitted = self._fitted
        totals = np.zeros(len(fitted.schema))
        for number in range(len(fitted.form)):
            tree = structure.extracted(fitted.form, number, fitted.schema)
            totals += structure.importances(tree, fitted.record.criterion, len(totals))
        return structure.as_shares(totals)

    @property
    def oob_decision_function_(self) -> Floats:
        return self._out_of_bag_record.oob_shares

    @property
    def oob_score_(self) -> float:
        score = self._out_of_bag_record.oob_score
        return np.nan if score is None else score

    @property
    def _out_of_bag_record(self) -> Any:
        if self._fitted.record.oob_shares is None:
            raise AttributeError("Out-of-bag results need a fit with oob_score=True.")
        return self._fitted.record

    def _member(self, number: int) -> DecisionTreeClassifier:
        fitted = self._fitted
        tree = structure.extracted(fitted.form, number, fitted.schema)
        n_rows = np.rint(np.minimum(tree.weight, _MOST_DRAWS)).astype(np.int32)
        depths = structure.binary_depths(tree)
        record = TreeRecord(fitted.record.criterion, depths, n_rows, fitted.record.had_missing)
        member = DecisionTreeClassifier(
            **{name: getattr(self, name) for name in TreeLearner._rules}
        )
        member.fitted_ = Fitted(fitted.schema, fitted.classes, fitted.present, tree, record)
        return member

    def _learn(self, table: Table, labels: Labels) -> tuple[Trees, ForestRecord]:
        earlier = kept_fit(self, table, labels)
        parts = [earlier.form] if earlier else []
        bagging, cut = self._bagging(table, labels), self._cut(table)
        limits = self._limits(table, cut)._replace(shuffle=True)

        def grow(batch: range) -> Trees:
            if cut.needs_pruning:
                trees = bagging.grow_pruned(limits, batch, cut, self.criterion, table.schema)
            else:
                trees = bagging.grow(limits, batch).trees
            self._require_room_for_more_like(trees)
            return trees

        batches = bagging.batches(sum(map(len, parts)), self.n_estimators)
        parts += thread_map(grow, batches, self._threads)
        base = np.zeros(labels.n_classes)
        forest = joined(parts, table.schema, base, self.n_estimators, self._threads)
        shares = bagging.out_of_bag(forest, table, self._threads) if self.oob_score else None
        return forest, ForestRecord(self.criterion, ranked(table).has_missing, shares)

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        forests = [self._with({**setting, "oob_score": False}) for setting in settings]
        cuts, sizes = [f._cut(train) for f in forests], [f.n_estimators for f in forests]
        depths = np.unique([cut.max_depth for cut in cuts])
        if cuts[0].needs_pruning:  # Then a shallower tree is no truncation of a deeper one.
            votes = forests[0]._votes_of_each_depth(train, labels, test, sorted(set(sizes)), depths)
        else:
            limits = self._limits(train, *cuts)._replace(shuffle=True, inner_votes=len(depths) > 1)
            votes = self._votes_at_depths(train, labels, test, set(sizes), depths, limits)
        for cut, size in zip(cuts, sizes, strict=True):
            yield votes[size][depths.searchsorted(cut.max_depth)] / size

    def _votes_at_depths(
        self,
        train: Table,
        labels: Labels,
        test: Table,
        sizes: set[int],
        depths: Ints,
        limits: Limits,
    ) -> dict[int, Floats]:
        """For each size, the (depths, rows, classes) votes, from one forest that is not kept."""
        totals, votes = np.zeros((len(depths), len(test), labels.n_classes)), {}
        with Workers(self._threads) as workers:
            for batch, part in self._bagging(train, labels).in_turn(limits, max(sizes), workers):
                done = 0
                for size in sorted({batch.stop, *(size for size in sizes if size - 1 in batch)}):
                    trees = slice(done, size - batch.start)
                    part.trees.add_votes_at_depths(test, trees, part.vote, depths, totals)
                    done = trees.stop
                    if size in sizes:
                        votes[size] = totals.copy()
        return votes

    def _votes_of_each_depth(
        self, train: Table, labels: Labels, test: Table, sizes: list[int], depths: Ints
    ) -> dict[int, Floats]:
        """As `_votes_at_depths`, from a forest for each depth."""
        stages = []
        for depth in depths:
            forest = self._with({"n_estimators": sizes[-1], "max_depth": depth})
            trees, _ = forest._learn(train, labels)
            stages.append(list(trees.staged_votes(test, sizes, self._threads)))
        return dict(zip(sizes, np.stack(stages, axis=1), strict=True))

    def _bagging(self, table: Table, labels: Labels) -> Bagging:
        wanted, n_draws = self.max_samples, len(table)
        if wanted is not None:
            draws = wanted if isinstance(wanted, Integral) else wanted * labels.weights.sum()
            if draws > _MOST_DRAWS:
                raise ValueError(
                    f"max_samples={wanted!r} asks for {draws:.3g} rows a tree. Give a count of at "
                    f"most {_MOST_DRAWS:,}."
                )
            n_draws = max(1, int(draws))
        grower = self._grower(table, labels, self.max_bins)
        return Bagging(grower, labels.weights, n_draws if self.bootstrap else None, self._seed())

    def _require_room_for_more_like(self, trees: Trees) -> None:
        require_memory(
            2 * trees.n_bytes / len(trees) * self.n_estimators,  # Joining the batches copies them.
            f"A forest of {counted(self.n_estimators, 'tree')} on these rows",
            "Lower n_estimators or max_samples, or raise min_samples_leaf.",
        )

    def _score_out_of_bag(self, table: Table, labels: Labels) -> None:
        """Complete the record. Rows of no weight were in no tree's bag."""
        fitted, trained = self._fitted, labels.reweighted(self.class_weight).weights > 0
        shares = np.empty((len(table), labels.n_classes))
        shares[trained] = self._widened(fitted.record.oob_shares)
        shares[~trained] = self._scores(table.take(np.flatnonzero(~trained)))
        scored = ~np.isnan(shares).any(axis=1)
        if not scored.all():
            warn(
                f"Every tree drew {counted(int(np.sum(~scored)), 'row')}, which the "
                "out-of-bag score leaves out. Raise n_estimators.",
                stacklevel=3,
            )
        truth, guess = labels.codes[scored], shares[scored].argmax(axis=1)
        score = None
        if callable(self.oob_score) and scored.any():
            score = float(self.oob_score(labels.classes[truth], labels.classes[guess]))
        elif scored.any():
            score = float(np.mean(truth == guess))
        self.fitted_ = replace(
            fitted, record=replace(fitted.record, oob_shares=shares, oob_score=score)
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            option = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{option} needs draws of the rows. Set bootstrap=True, or drop it.")

    def _check_loaded(self) -> None:
        super()._check_loaded()
        record = self._fitted.record
        require(
            isinstance(record, ForestRecord)
            and record.had_missing.shape == (len(self._fitted.schema),),
            "the forest's record does not match its columns",
        )
