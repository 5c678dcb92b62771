"""What counts as better, and how probabilities become answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.data.class_order import class_ranks
from foldwise.data.labels import distinct_labels
from foldwise.data.splits import stratified_sample
from foldwise.evaluation.metrics.costs import cost_matrix
from foldwise.evaluation.metrics.measures import Measure, measure_for
from foldwise.evaluation.metrics.ordinal import DISTANCE, ORDINAL_NAMES
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.model.decision import Decision
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, softmax
from foldwise.runtime.fingerprint import fingerprint
from foldwise.study.problem import Problem

_THRESHOLD = rules.NONE | rules.number(0, 1, "[]") | rules.one_of("auto")
_THRESHOLDS_TRIED = 49
_KAPPA_ROUNDS = 4
_LEAST_KAPPA = 0.1


class _Unchosen(str):
    """Equal to its text, but known to be a default."""


DEFAULT_METRIC: str = _Unchosen("accuracy")


@dataclass(frozen=True, eq=False)
class Objective:
    """The measure to optimise and the decision rule.

    With `tunes_decision`, `decision` is only the starting point.
    `ranks` are the classes' places on their scale, where the rule is to serve an ordinal measure.
    """

    classes: np.ndarray
    measure: Measure
    decision: Decision
    tunes_decision: bool
    names_positive: bool
    class_weights: Any
    ranks: Floats | None = None

    @classmethod
    def of(
        cls,
        rows: Problem,
        metric: Any = DEFAULT_METRIC,
        *,
        X: Any = None,
        costs: Any = None,
        class_weights: Any = None,
        positive: Any = None,
        threshold: Any = None,
    ) -> "Objective":
        _THRESHOLD.check("threshold", threshold)
        if metric is DEFAULT_METRIC and costs is not None:
            metric = "cost"
        elif class_weights is not None and metric == "accuracy":
            metric = "weighted_accuracy"
        classes, example = rows.labels.classes, _example(rows)
        if costs is not None and any(finding.kind == "class_order" for finding in rows.findings):
            in_sorted_order, places = distinct_labels(classes)
            costs = cost_matrix(costs, in_sorted_order)[np.ix_(places, places)]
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
        is_auto = threshold == "auto"
        if is_auto and measure.needs != "labels":
            raise ValueError(
                f"A threshold does not change {measure.name}, so it cannot be tuned for it. "
                "Give a number, or a metric such as f1 or balanced_accuracy."
            )
        decision = Decision.of(classes, positive, None if is_auto else threshold, costs)
        ranks = None
        if measure.name in ORDINAL_NAMES and decision.is_plain:
            is_auto, ranks = True, class_ranks(classes, rows.origin.order)
        return cls(classes, measure, decision, is_auto, positive is not None, class_weights, ranks)

    @property
    def description(self) -> str:
        """Tells any two goals apart."""
        rule = self.decision
        costs = None if rule.costs is None else rule.costs.tolist()
        scorer = fingerprint([getattr(self.measure, name, None) for name in ("scorer", "X")])
        ranks = None if self.ranks is None else self.ranks.tolist()
        measure = (self.measure.name, self.measure.title, self.class_weights, scorer, ranks)
        return repr((measure, rule.positive, rule.threshold, costs, self.tunes_decision))

    def loss(self, predictions: Predictions) -> float:
        """The measure, signed so that lower is better; NaN where it is undefined."""
        return self.measure.sign * self.measure(predictions)

    def decision_for(self, held_out: Predictions) -> Decision:
        """The rule to use, tuned on these held-out probabilities if that was asked for."""
        if not self.tunes_decision:
            return self.decision
        if self.ranks is not None:
            return self._ordinal_decision(held_out, self.ranks)
        probabilities = np.asarray(held_out.probabilities)
        if len(self.classes) == 2 or self.names_positive:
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


def decided(predictions: Predictions, decision: Decision) -> Predictions:
    return replace(predictions, predicted=decision.codes(np.asarray(predictions.probabilities)))


def _example(rows: RowMetadata) -> Predictions:
    """Made-up answers for some of the rows, to try a scorer on."""
    labels = rows.labels
    some = stratified_sample(np.arange(len(rows)), labels.codes, max(200, 2 * labels.n_classes), 0)
    logits = np.random.default_rng(0).normal(size=(len(some), labels.n_classes))
    logits[np.arange(len(some)), labels.codes[some]] += 1
    return rows.predictions(some, logits.argmax(axis=1), softmax(logits))
