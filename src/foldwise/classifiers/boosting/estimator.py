"""Gradient boosting on histograms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.base import (
    Classifier,
    MarginMixin,
    Setting,
    StagedMixin,
    as_decision,
)
from foldwise.classifiers.boosting.gradients import odds_of, prior_scores
from foldwise.classifiers.boosting.layout import bin_layout
from foldwise.classifiers.boosting.rounds import Booster, trees_per_round
from foldwise.classifiers.boosting.state import FIXED_POINT, Plan, Rows
from foldwise.classifiers.boosting.stopping import EarlyStopping
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees.form import Trees, joined
from foldwise.classifiers.trees.learner import MAX_FEATURES, columns_per_node
from foldwise.classifiers.trees.monotone import MONOTONIC_CST, column_directions
from foldwise.classifiers.trees.warm_start import kept_fit
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import Workers

_LONGEST_STEP = 1.0  # In logits. A rare class's Newton step would be about 1 / its share.
_LEAST_HESSIAN = 1e-3
_LEVEL_SMOOTHING = 10.0
# A level of pure noise adds 2 / pi to the gain of the best grouping. Charging all of that would
# starve columns that hold both signal and thousands of levels.
_LEVEL_PENALTY = 0.45
_ENOUGH_ROWS = 250_000  # For one tree.
_EVERY_CUT = 2**16
_FEWEST_LEVEL_ROWS = 5


@stored("BoostingRecord")
class BoostingRecord:
    """What boosting measured, and the `seed` that a warm start goes on with.

    `importances` are shares of the `total_gain`. The held-out losses, if any, begin before the
    first round, and the training losses after it.
    """

    importances: Floats
    validation_losses: Floats
    train_losses: Floats = field(default_factory=lambda: np.empty(0))
    total_gain: float = 0.0
    seed: int | None = None


@with_parameters
class GradientBoostingClassifier(StagedMixin, MarginMixin, Classifier[Trees]):
    """Small trees added one after another, each a Newton step on the log loss.

    Trees grow leaf by leaf from histograms, and split on categories and missing values as they
    are. No leaf moves a logit by more than 1, which keeps rare classes stable.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
        The loss to minimise.
    learning_rate : float, default=0.1
        Shrinks each tree.
    n_estimators : int, default=100
        Rounds. Each grows one tree for two classes, and otherwise one for each class.
    subsample : float, default=1.0
        Each row's chance of being used for a tree.
    min_gradient : float or "auto", default="auto"
        A row whose probability is nearer than this to its label is used for a tree only by chance,
        and then counts for more. With many classes, 0.02 saves much of the time. "auto" is 0 up to
        500,000 rows. Past that it rises to 1, but leaves each tree 250,000 rows or more.
    min_samples_split : int, default=2
        Fewest rows in a node that is split.
    min_samples_leaf : int or "auto", default="auto"
        Fewest rows in a leaf. "auto" is 20, or a twentieth of the rows if that is less. A row
        counts as its rounded weight, and at least once.
    max_depth : int, default=None
        Most tests on the way to a leaf.
    max_leaf_nodes : int or None, default=31
        Most leaves in a tree.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Number or share of the columns drawn at each node. If none of them can be split, one that
        can is drawn.
    max_thresholds : int, default=None
        Thresholds to draw for each numeric column at each node, instead of trying all. One or
        two give smoother models, which need more rounds and often predict better on small tables.
    l2_regularization : float, default=0.0
        Penalty on the squares of leaf values.
    max_bins : int, default=255
        Most bins for a numeric column, from 2 to 255. A sample of 200,000 rows places them.
    early_stopping : bool, default=False
        Hold out some rows, and stop once their loss no longer falls.
    validation_fraction : float, default=0.1
        Share of each class to hold out.
    n_iter_no_change : int, default=None
        Rounds to wait for a fall; 10 if None. Setting it turns early stopping on.
    tol : float, default=1e-4
        Least fall that counts.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the second of two classes may only grow likelier as the
        column rises, -1 if only less likely, 0 for no constraint.
    warm_start : bool, default=False
        Keep the rounds of the last fit, and add new ones up to `n_estimators`.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    cache_size : float, default=1000
        Most megabytes of histograms to keep. It changes only the speed.
    random_state : int or RandomState, default=None
        Seeds the sampling and the hold-out.
    n_jobs : int, default=None
        Threads; None uses every core. It changes only the speed.
    verbose : int, default=0
        Accepted for scikit-learn's sake, and ignored.

    Attributes
    ----------
    n_estimators_ : int
        Rounds grown.
    n_trees_per_iteration_ : int
        Trees in each round.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the total gain.
    train_score_ : ndarray of shape (n_estimators_,)
        The training rows' mean log loss after each round.
    validation_score_ : ndarray
        With early stopping, minus the held-out log loss at the start and after each round.

    Notes
    -----
    Of equal splits, the earlier column wins, then the lower threshold, which lies in the middle of
    any run of empty bins. Missing values and unseen categories go to the better side, or to the
    larger if the node met none. Of up to four levels, missing included, one is parted from the
    rest. Any greater number are ordered by their smoothed gradient and cut in two, with a penalty
    for each level, so that a column of noise with many levels does not crowd out the others.

    It has the parameter names of scikit-learn's `GradientBoostingClassifier` and the algorithm of
    its `HistGradientBoostingClassifier`, so a default tree has 31 leaves, not a depth of 3.
    `train_score_` is not doubled for two classes. There is no `init` or `estimators_`.

    Examples
    --------
    >>> model = GradientBoostingClassifier().fit([[0], [1], [10], [11]], list("aabb"))
    >>> model.predict([[2], [9]]).tolist()
    ['a', 'b']
    """

    _output = "logit"
    _takes_float32 = True
    _swept = frozenset({"n_estimators"})
    _rules: ClassVar = {
        "loss": rules.one_of("log_loss"),
        "learning_rate": rules.POSITIVE,
        "n_estimators": rules.whole(1),
        "subsample": rules.number(0, 1, "(]"),
        "min_gradient": rules.number(0, 1, "[]") | rules.one_of("auto"),
        "min_samples_split": rules.whole(2),
        "min_samples_leaf": rules.whole(1) | rules.one_of("auto"),
        "max_depth": rules.NONE | rules.whole(1),
        "max_leaf_nodes": rules.NONE | rules.whole(2),
        "max_features": MAX_FEATURES,
        "max_thresholds": rules.NONE | rules.whole(1),
        "l2_regularization": rules.NON_NEGATIVE,
        "max_bins": rules.whole(2, 255),
        "early_stopping": rules.FLAG,
        "validation_fraction": rules.number(0, 1),
        "n_iter_no_change": rules.NONE | rules.whole(1),
        "tol": rules.NON_NEGATIVE,
        "monotonic_cst": MONOTONIC_CST,
        "warm_start": rules.FLAG,
        "cache_size": rules.POSITIVE,
        "verbose": rules.whole(0) | rules.FLAG,
    }

    _: KW_ONLY
    loss: str = "log_loss"
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    min_gradient: float | str = "auto"
    min_samples_split: int = 2
    min_samples_leaf: int | str = "auto"
    max_depth: int | None = None
    max_leaf_nodes: int | None = 31
    max_features: float | str | None = None
    max_thresholds: int | None = None
    l2_regularization: float = 0.0
    max_bins: int = 255
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    monotonic_cst: Any = None
    warm_start: bool = False
    class_weight: Any = None
    cache_size: float = 1000
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return map(as_decision, self._staged_scores(X))

    def apply(self, X: Any) -> np.ndarray:
        """Return (rows, rounds, trees in a round): the leaf that each row reaches."""
        leaves = self._fitted.form.leaves(self._rows(X), self._threads)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    @property
    def n_trees_per_iteration_(self) -> int:
        return trees_per_round(len(self._fitted.present))

    @property
    def n_estimators_(self) -> int:
        return len(self._fitted.form) // self.n_trees_per_iteration_

    @property
    def feature_importances_(self) -> Floats:
        return self._fitted.record.importances

    @property
    def train_score_(self) -> Floats:
        return self._fitted.record.train_losses

    @property
    def validation_score_(self) -> Floats:
        return -self._fitted.record.validation_losses

    def _learn(
        self, table: Table, labels: Labels, scored: bool = True
    ) -> tuple[Trees, BoostingRecord]:
        n_outputs, schema = trees_per_round(labels.n_classes), table.schema
        directions = column_directions(self.monotonic_cst, schema, labels.n_classes)
        earlier = kept_fit(self, table, labels, n_outputs)
        past = earlier.record if earlier else BoostingRecord(np.zeros(len(schema)), np.empty(0))
        seed = self._seed() if past.seed is None else past.seed  # The same rows stay held out.
        stopping, weights = None, labels.weights
        if self.early_stopping or self.n_iter_no_change is not None:
            patience = self.n_iter_no_change or 10
            stopping = EarlyStopping(labels, self.validation_fraction, patience, self.tol, seed)
            stopping.losses += past.validation_losses[:-1].tolist()
            weights = stopping.training_weights
        base = prior_scores(np.bincount(labels.codes, weights).astype(np.float64))
        weights = weights if np.any(weights != 1) else np.ones(1)
        plan = self._plan(weights, len(labels), directions, seed)
        fewest_stored = math.ceil(plan.min_leaf / plan.most_count)
        layout = bin_layout(table, labels.weights, int(self.max_bins), fewest_stored, self._threads)
        kept, first = [], 0
        if earlier:
            kept, first, base = [earlier.form], len(earlier.form) // n_outputs, earlier.form.base
        rows = Rows.empty(len(labels), n_outputs, weights, (self.n_estimators + 1) * scored)
        scores = earlier.form.scores(table, self._threads) if earlier else base[None]
        rows.labels[:], rows.odds[:] = labels.codes, odds_of(scores)
        layout, cache_bytes = layout.constrained(directions), self.cache_size * 1e6
        with Workers(self._threads) as workers:
            booster = Booster(layout, schema, plan, rows, cache_bytes, workers)
            should_stop = stopping.watching(rows.odds) if stopping else None
            grown, gains = booster.grow(range(first, self.n_estimators), should_stop)
        trees = joined(kept + grown, schema, base)
        gains += past.importances * past.total_gain
        return trees, BoostingRecord(
            gains / (gains.sum() or 1.0),
            np.array(stopping.losses if stopping else [], dtype=np.float64),
            np.append(past.train_losses, rows.losses[first + 1 : len(trees) // n_outputs + 1]),
            float(gains.sum()),
            seed,
        )

    def _plan(self, weights: Floats, n_rows: int, directions: Ints, seed: int) -> Plan:
        """`weights` are those of `Rows`."""
        n_alike, asked = n_rows // len(weights), self.min_samples_leaf
        counts = np.clip(np.rint(weights), weights > 0, 2**31 // n_rows + 1)
        total, total_weight = n_alike * int(counts.sum()), n_alike * float(weights.sum())
        min_leaf = int(np.clip(total // 20, 1, 20) if isinstance(asked, str) else min(asked, total))
        min_split = int(min(max(self.min_samples_split, 2 * min_leaf), total + 1))
        most_count = min(counts.max(), max(min_split, 64))  # More would cost bits, for little.
        total = n_alike * int(np.minimum(counts, most_count, out=counts).sum())

        max_depth = int(min(self.max_depth or n_rows, n_rows))
        room = min(max(total // min_leaf, 2), n_rows, 2 ** min(max_depth, 62))
        max_leaves = int(min(self.max_leaf_nodes or room, room))
        unit = min(1.0, weights.max()) / total_weight * FIXED_POINT  # That of an ordinary row.
        min_gradient, most_boost = self.min_gradient, np.inf
        if isinstance(min_gradient, str):
            most_boost = max(n_rows / _ENOUGH_ROWS, 1.0)
            min_gradient = min(most_boost / 6, 1) if most_boost > 2 else 0
        return Plan(
            learning_rate=float(self.learning_rate),
            max_value=float(min(_LONGEST_STEP / self.learning_rate, 1e4)),
            l2=float(min(self.l2_regularization / total_weight, 1e12) * FIXED_POINT),
            min_hessian=float(_LEAST_HESSIAN * unit),
            level_smoothing=float(_LEVEL_SMOOTHING * unit),
            level_penalty=float(_LEVEL_PENALTY * unit),
            subsample=float(self.subsample),
            min_gradient=float(min_gradient),
            most_boost=most_boost,
            total_weight=total_weight,
            most_count=float(most_count),
            count_bits=total.bit_length(),
            min_leaf=min_leaf,
            min_split=min_split,
            min_level=min(min_leaf, _FEWEST_LEVEL_ROWS),
            max_depth=max_depth,
            max_leaves=max_leaves,
            n_tried_columns=columns_per_node(self.max_features, len(directions)),
            n_tried_cuts=int(min(self.max_thresholds or _EVERY_CUT, _EVERY_CUT)),
            depth_first=max_leaves == room,  # Then the order of splits cannot matter.
            is_monotone=bool(directions.any()),
            is_screened=self.max_thresholds is None and total < 2**31,
            is_sampled=bool(self.subsample < 1 or min_gradient),
            is_weighted=len(weights) > 1,
            seed=seed,
        )

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        rounds = [setting.get("n_estimators", self.n_estimators) for setting in settings]
        trees, _ = self._with({"n_estimators": max(rounds)})._learn(train, labels, scored=False)
        sizes = np.array(rounds) * trees_per_round(labels.n_classes)
        for run in np.split(sizes, np.flatnonzero(np.diff(sizes) < 0) + 1):
            for votes in trees.staged_votes(test, run, self._threads):
                yield trees.base + votes

    def _staged_scores(self, X: Any) -> Iterator[Floats]:
        trees, step = self._fitted.form, self.n_trees_per_iteration_
        stages = trees.staged_votes(self._rows(X), range(step, len(trees) + 1, step), self._threads)
        return (self._widened(trees.base + votes) for votes in stages)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        record = self._fitted.record
        require(
            isinstance(record, BoostingRecord)
            and record.importances.shape == (self.n_features_in_,)
            and len(self._fitted.form) % self.n_trees_per_iteration_ == 0,
            "the boosting record does not match the trees",
        )
