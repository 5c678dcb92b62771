"""What counts as better, and how probabilities become answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.data.class_order import class_ranks
from foldwise.data.labels import Labels, default_positive, distinct_labels
from foldwise.data.splits import stratified_sample
from foldwise.evaluation.metrics.costs import cost_matrix
from foldwise.evaluation.metrics.measure_kinds import TopClassesMeasure
from foldwise.evaluation.metrics.measures import Measure, measure_for, measure_named
from foldwise.evaluation.metrics.ordinal import DISTANCE, ORDINAL_NAMES
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.model.constraint import codes_by_period, meeting, metric_for, percent
from foldwise.model.decision import Decision, share_of
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.messages import Message, Setting, listed
from foldwise.study.defaults import (
    class_of_interest,
    has_rare_class,
    least_shares,
    metric_of_probabilities,
)
from foldwise.study.problem import Problem

_THRESHOLD = rules.NONE | rules.number(0, 1, "[]") | rules.one_of("auto")
_THRESHOLDS_TRIED = 49
_KAPPA_ROUNDS = 4
_LEAST_KAPPA = 0.1


@dataclass(frozen=True, eq=False)
class Objective:
    """The measure to optimise and the decision rule.

    With `tunes_decision`, `decision` is only the starting point.
    `ranks` are the classes' places on their scale, where the rule is to serve an ordinal measure.
    `names_positive` is whether measures such as recall are of one class, rather than averages.
    `groups` and `is_timed` are of the rows, whose likeness a constraint's margin allows for.
    """

    classes: np.ndarray
    measure: Measure
    decision: Decision
    tunes_decision: bool
    names_positive: bool
    class_weights: Any
    ranks: Floats | None = None
    is_metric_default: bool = False
    groups: Ints | None = None
    is_timed: bool = False

    @classmethod
    def of(
        cls,
        rows: Problem,
        metric: Any = None,
        *,
        X: Any = None,
        costs: Any = None,
        class_weights: Any = None,
        positive: Any = None,
        threshold: Any = None,
        **constraints: Any,
    ) -> "Objective":
        """`constraints` may give one of `capacity`, `min_precision` and `min_recall`."""
        _THRESHOLD.check("threshold", threshold)
        is_auto, is_metric_default = threshold == "auto", metric is None
        classes, example = rows.labels.classes, _example(rows)
        is_guessed = False
        if positive is None and len(classes) == 2:
            last = default_positive(classes)
            code = (
                last if rows.origin.order else class_of_interest(classes, least_shares(rows.labels))
            )
            positive, is_guessed = classes[code], code != last
        if costs is not None and rows.is_order_implicit:
            in_sorted_order, places = distinct_labels(classes)
            costs = cost_matrix(costs, in_sorted_order)[np.ix_(places, places)]
        decision = Decision.of(classes, positive, None if is_auto else threshold, costs)
        decision = replace(decision, is_positive_guessed=is_guessed)
        for name, level in constraints.items():
            if level is not None:
                decision = _constrained(decision, name, level, rows.labels, positive)
                metric = metric or metric_for(decision)
        if metric is None:
            metric = _default_metric(rows.labels, costs, class_weights, is_auto)
        if class_weights is not None and metric == "accuracy":
            metric = "weighted_accuracy"
        measure = measure_for(
            metric,
            example,
            X,
            is_weighted=rows.weights is not None,
            positive=positive,
            class_weights=class_weights,
            costs=costs,
            order=rows.origin.order,
        )
        if class_weights is not None and not measure.name.endswith("_accuracy"):
            raise ValueError(
                f"Class weights only count in weighted accuracy, and the metric is {measure.name}. "
                "Leave one of them out."
            )
        if isinstance(measure, TopClassesMeasure) and measure.k >= len(classes):
            raise ValueError(
                f"With {len(classes)} classes, {measure.title} is always 1. Rank by accuracy."
            )
        if is_auto and measure.needs != "labels":
            raise ValueError(
                f"A threshold does not change {measure.name}, so it cannot be tuned for it. "
                "Give a number, or a metric such as f1 or balanced_accuracy."
            )
        if decision.threshold is not None:
            decision.require_known_positive(classes, "A threshold")
        if rows.monotone:
            decision.require_known_positive(classes, "A monotone constraint")
        ranks = None
        if measure.name in ORDINAL_NAMES and decision.is_plain and not decision.constraint:
            is_auto, ranks = True, class_ranks(classes, rows.origin.order)
        return cls(
            classes,
            measure,
            decision,
            tunes_decision=is_auto or decision.constraint is not None,
            names_positive=positive is not None,
            class_weights=class_weights,
            ranks=ranks,
            is_metric_default=is_metric_default,
            groups=rows.groups,
            is_timed=rows.times is not None,
        )

    @property
    def description(self) -> str:
        """Tells apart any two goals that are not scorers."""
        rule = self.decision
        costs = None if rule.costs is None else rule.costs.tolist()
        ranks = None if self.ranks is None else self.ranks.tolist()
        measure = (self.measure.name, self.measure.title, self.class_weights, ranks)
        return repr((measure, rule.positive, costs, self.rule_arguments))

    @property
    def rule_arguments(self) -> dict[str, Any]:
        """The keyword of `of` that says how its threshold is set."""
        rule, is_auto = self.decision, self.tunes_decision and self.ranks is None
        if rule.constraint:
            return {rule.constraint: rule.level}
        return {"threshold": "auto" if is_auto else rule.threshold}

    @property
    def tunes_by_auc(self) -> bool:
        """Whether settings are chosen for their ranking, since a threshold is set later."""
        return self.tunes_decision and (len(self.classes) == 2 or bool(self.decision.constraint))

    @property
    def measure_of_skill(self) -> Measure:
        """What to test against the baseline. Luck alone gives some KS, and some recall."""
        is_of_order = self.measure.name.startswith(("ks", "gini", "recall_at"))
        if not (is_of_order or self.decision.constraint):
            return self.measure
        positive = self.classes[self.decision.positive] if self.names_positive else None
        return measure_named("roc_auc", self.classes, positive=positive)

    def loss(self, predictions: Predictions) -> float:
        """The measure, signed so that lower is better; NaN where it is undefined."""
        return self.measure.sign * self.measure(predictions)

    def decision_for(self, held_out: Predictions) -> Decision:
        """The rule to use, tuned on these held-out probabilities if that was asked for.

        In time order, their `folds` should name their periods.
        """
        if not self.tunes_decision:
            return self.decision
        if self.decision.constraint:
            return meeting(self.decision, held_out, self.groups, self.is_timed)
        if self.ranks is not None:
            return self._ordinal_decision(held_out, self.ranks)
        probabilities = np.asarray(held_out.probabilities)
        if self.names_positive:
            shares = probabilities[:, self.decision.positive]
            cuts = np.quantile(shares, np.linspace(0, 1, _THRESHOLDS_TRIED + 2)[:-1])
            cuts = np.unique([*cuts, *np.linspace(0.05, 0.95, 19)])
            cuts = cuts[np.argsort(np.abs(cuts - 0.5), kind="stable")]  # A tie goes to the middle.
            options = [replace(self.decision, threshold=float(cut)) for cut in cuts]
        else:  # No one class to favour, so lean toward the rare ones by degrees.
            counts = np.bincount(held_out.truth, held_out.weights, len(self.classes)) + 1.0
            mistakes = 1 - np.eye(len(counts))
            options = [self.decision] + [
                replace(self.decision, costs=mistakes * (counts.max() / counts[:, None]) ** power)
                for power in (0.25, 0.5, 0.75, 1.0)
            ]
        losses = [self.loss(decided(held_out, option)) for option in options]
        return options[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]

    def _ordinal_decision(self, held_out: Predictions, ranks: Floats) -> Decision:
        """The median class for distance. For kappa, the mean rank, stretched and rounded.

        Kappa is a ratio, and is greatest for the rule that stretches each row's mean rank away
        from the overall mean by one over that greatest kappa. A few rounds find it.
        """
        if self.measure.name == DISTANCE:
            return replace(self.decision, costs=np.abs(ranks[:, None] - ranks))
        weights = held_out.weights if row_weights(held_out).any() else None
        centre = np.average(ranks[held_out.truth], weights=weights)

        def stretched(kappa: float) -> Decision:
            aims = centre + (ranks - centre) / kappa
            return replace(self.decision, costs=(aims[:, None] - ranks) ** 2)

        decision = stretched(0.5)
        for _ in range(_KAPPA_ROUNDS):
            kappa = np.nan_to_num(self.measure(decided(held_out, decision)))
            decision = stretched(max(float(kappa), _LEAST_KAPPA))
        return decision


def decided(predictions: Predictions, decision: Decision, is_timed: bool = False) -> Predictions:
    """Under a capacity, or any constraint in time order, each of any `folds` flags its share."""
    if decision.constraint == "capacity" or (is_timed and decision.constraint):
        return replace(predictions, predicted=codes_by_period(decision, predictions))
    return replace(predictions, predicted=decision.codes(np.asarray(predictions.probabilities)))


def _constrained(rule: Decision, name: Any, given: Any, labels: Labels, positive: Any) -> Decision:
    classes, setting = labels.classes, Setting(name)
    ends = "()" if name == "capacity" else "(]"
    level = share_of(name, given, "a share between 0 and 1, such as 0.2 or 20%", ends)
    if positive is None:
        about = f" is about one class, and there are {listed(classes)}. Name it with "
        raise ValueError(Message(setting, about, Setting("positive"), "."))
    rule.require_known_positive(classes, setting)
    share = labels.class_totals[rule.positive] / labels.class_totals.sum()
    if name == "min_precision" and level <= share:
        found = f"{share:.1%} of the rows are {listed([positive])}, so flagging them all has"
        raise ValueError(Message(f"{found} a precision of {percent(level)}. Raise ", setting, "."))
    return replace(rule, constraint=name, level=level)


def _default_metric(labels: Labels, costs: Any, class_weights: Any, tunes_threshold: bool) -> str:
    if costs is not None:
        return "cost"
    if class_weights is not None or not has_rare_class(labels):
        return "accuracy"
    return "balanced_accuracy" if tunes_threshold else metric_of_probabilities(labels)


def _example(rows: RowMetadata) -> Predictions:
    """Made-up answers for some of the rows, to try a scorer on."""
    labels = rows.labels
    some = stratified_sample(np.arange(len(rows)), labels.codes, max(200, 2 * labels.n_classes), 0)
    logits = np.random.default_rng(0).normal(size=(len(some), labels.n_classes))
    logits[np.arange(len(some)), labels.codes[some]] += 1
    return rows.predictions(some, logits.argmax(axis=1), softmax(logits))
