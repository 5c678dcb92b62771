"""The cascade for tables."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.adaboost.learners import voting, weak_learner
from foldwise.classifiers.adaboost.samme import Round, boost
from foldwise.classifiers.base import Classifier, MarginMixin
from foldwise.classifiers.cascade.stages import Stage, cascade_margins, check_stages
from foldwise.classifiers.cascade.training import (
    GOAL_RULES,
    HELD_OUT,
    NEGATIVE,
    POSITIVE,
    CascadeTrainer,
    Examples,
    Goals,
    held_out,
)
from foldwise.classifiers.form import two_sided
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees.form import LEAF, Trees, joined
from foldwise.classifiers.trees.tree import DecisionTreeClassifier
from foldwise.data.labels import Labels, class_code
from foldwise.data.table import Schema, Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import DataWarning, listed, warn
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import Workers


@stored("Cascade")
class Cascade:
    """The stages take the trees in order. A tree votes for (0) or against (1) rejecting a row.

    `positive` is the class of the rows that pass every stage; `cascade_margins` gives the scores.
    """

    trees: Trees
    stages: tuple[Stage, ...]
    positive: int
    stop_reason: str

    def scores(self, table: Table, n_threads: int) -> Floats:
        def votes(alive: Ints, rounds: slice) -> Floats:
            rows = table if len(alive) == len(table) else table.take(alive)
            return _net_votes(self.trees, rows, rounds, n_threads)

        margins = cascade_margins(self.stages, len(table), votes)
        return two_sided(margins if self.positive else -margins)

    def check(self, schema: Schema, n_classes: int) -> None:
        require(n_classes == 2 and self.positive in (0, 1), "a cascade needs two classes")
        self.trees.check(schema, n_classes)
        check_stages(self.stages, len(self.trees))


@with_parameters
class CascadeClassifier(MarginMixin, Classifier[Cascade]):
    """A chain of AdaBoost stages, each of which rejects many negatives and almost no positives.

    A row is positive if it passes every stage, and leaves at the first that it fails.
    `decision_function` ranks rejected rows too: by the stages passed, then by the shortfall.

    Parameters
    ----------
    max_stages : int, default=10
        Training ends here, or earlier once no negative is left that can be rejected.
    max_stage_size : int, default=100
        The most rounds of boosting in one stage.
    stage_recall : float, default=0.99
        The share of held-out positives that each stage must pass.
    stage_false_alarm_rate : float, default=0.5
        A stage is complete once it passes no more than this share of its negatives.
    validation_fraction : float, default=0.3
        The share of positives held out to set the thresholds.
    max_depth : int, default=1
        The depth of each tree.
    pos_label : optional
        The class that must not be missed; by default the second of `classes_`.
    n_jobs : int, optional
        Threads; all usable cores by default.
    random_state : int or RandomState, optional
        Chooses the held-out positives.

    Attributes
    ----------
    stages_ : tuple
        Each stage's `size`, `threshold`, `recall` and `false_alarm_rate`.
    stop_reason_ : str
        Why training ended.

    Notes
    -----
    It takes two classes, and has no `predict_proba`. Each stage boosts on from the last one's
    scores, on the rows that survive, and a row exactly at a threshold is rejected. Recall
    compounds: ten stages at 0.99 pass about 90% of positives. The rates in `stages_` come from the
    rows that set the thresholds and trained the stages, so new rows do somewhat worse. Missing
    values and categories are as for `DecisionTreeClassifier`.

    Examples
    --------
    >>> model = CascadeClassifier(random_state=0).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
    >>> model.predict([[0.5], [10]]).tolist(), model.stages_[0].recall
    ([0, 1], 1.0)
    """

    _rules: ClassVar = GOAL_RULES | {
        "max_depth": rules.whole(1),
        "pos_label": rules.NONE | rules.Rule("a class label", np.isscalar),
    }
    _output = "margin"

    _: KW_ONLY
    max_stages: int = 10
    max_stage_size: int = 100
    stage_recall: float = 0.99
    stage_false_alarm_rate: float = 0.5
    validation_fraction: float = 0.3
    max_depth: int = 1
    pos_label: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    @property
    def stages_(self) -> tuple[Stage, ...]:
        return self._fitted.form.stages

    @property
    def stop_reason_(self) -> str:
        return self._fitted.form.stop_reason

    def _learn(self, table: Table, labels: Labels) -> tuple[Cascade, None]:
        if labels.n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported. The target has {listed(labels.classes)}"
                ". Label one class as positive and the rest as negative, or use AdaBoostClassifier."
            )
        positive = 1
        if self.pos_label is not None:
            positive = class_code(self.pos_label, labels.classes, "pos_label")
        positives = np.flatnonzero(labels.codes == positive)
        random = np.random.default_rng(self._seed())
        held = held_out(len(positives), self.validation_fraction, random)
        roles = np.full(len(table), NEGATIVE)
        roles[positives] = np.where(held, HELD_OUT, POSITIVE)
        examples = Examples(np.arange(len(table)), roles, labels.weights, np.zeros(len(table)))
        tree = DecisionTreeClassifier(max_depth=self.max_depth, random_state=0)
        with Workers(self._threads) as workers:
            trainer = _TableTrainer(examples, Goals.of(self), table, tree, workers)
            stop_reason = trainer.train()
        if trainer.stages[0].false_alarm_rate == 1:
            warn(f"Every row passes. {stop_reason}", DataWarning, stacklevel=3)
        trees = joined([each.tree for each in trainer.rounds], table.schema, np.zeros(2))
        return Cascade(trees, trainer.stages, positive, stop_reason), None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class _TableTrainer(CascadeTrainer[Trees]):
    """Its examples are row numbers."""

    def __init__(
        self,
        examples: Examples,
        goals: Goals,
        table: Table,
        tree: DecisionTreeClassifier,
        workers: Workers,
    ) -> None:
        super().__init__(examples, goals)
        self._table, self._tree, self._workers = table, tree, workers

    def boosted(self, training: Bools, weights: Floats) -> Iterator[tuple[Round[Trees], Floats]]:
        rows, chosen = self._table.take(self.examples.items), np.flatnonzero(training)
        codes = (self.examples.roles[chosen] == POSITIVE).astype(np.int64)
        labels = Labels(np.arange(2), codes, weights, self.examples.items[chosen])
        seen = rows.take(chosen).for_training()
        learner = weak_learner(self._tree, seen, labels, self._workers)
        for latest in boost(learner.grow, weights, 2):
            tree = voting(learner.gathered([latest.tree])[0], np.array([latest.say]))
            tree = _recoded(tree, seen.schema, rows.schema)
            votes = _net_votes(tree, rows, slice(0, 1), self._workers.n_threads)
            yield Round(tree, latest.error, latest.say), votes


def _recoded(trees: Trees, seen: Schema, whole: Schema) -> Trees:
    """Trees grown on rows that lack some levels, with their sets in the whole table's codes."""
    levels = trees.set_levels.copy()
    for node in np.flatnonzero((trees.column != LEAF) & seen.categorical[trees.column]).tolist():
        own, every = (schema.columns[trees.column[node]].levels for schema in (seen, whole))
        code_of = {level: code for code, level in enumerate(every)}
        start, left = trees.set_starts[int(trees.threshold[node])], trees.levels_left(node)
        levels[start : start + len(left)] = [code_of[own[code]] for code in left]
    return replace(trees, set_levels=levels)


def _net_votes(trees: Trees, table: Table, rounds: slice, n_threads: int) -> Floats:
    totals = np.zeros((len(table), 2))
    trees.add_votes(table, rounds.start, rounds.stop, totals, n_threads)
    return totals[:, 1] - totals[:, 0]
