"""Curves of one class against the rest: ROC, precision-recall, calibration, cost and lift.

A row is called positive when its score is at or above a threshold. Thresholds fall from infinity,
through the midpoints of successive distinct scores, to minus infinity.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.display import Tabular, cell_text, json_number
from foldwise.evaluation.metrics.costs import cost_matrix
from foldwise.evaluation.metrics.predictions import Predictions, positive_code, row_weights
from foldwise.evaluation.metrics.ranking import (
    Ranking,
    caught_by,
    class_ranking,
    precision_area,
    roc_area,
)
from foldwise.evaluation.metrics.rates import ratio
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed


@dataclass(frozen=True, eq=False, repr=False)
class _Curve(Tabular):
    """A curve whose array fields are its table's columns."""

    positive: Any

    def _columns(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def _about(self, curve: str, summary: str, value: float) -> str:
        text = "undefined, for want of rows on one side" if np.isnan(value) else cell_text(value)
        return f"{curve} for {listed([self.positive])}; {summary} {text}"


@dataclass(frozen=True, eq=False, repr=False)
class RocCurve(_Curve):
    """Both rates at each threshold, from (0, 0) to (1, 1), and the area under them."""

    thresholds: Floats
    false_positive_rate: Floats
    true_positive_rate: Floats
    auc: float

    def _caption(self) -> str:
        return self._about("ROC curve", "AUC", self.auc)


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionRecallCurve(_Curve):
    """Recall and precision at each threshold that some row reaches.

    `prevalence`, the share of positive rows, is the precision of guessing.
    """

    thresholds: Floats
    recall: Floats
    precision: Floats
    average_precision: float
    prevalence: float

    def _caption(self) -> str:
        return self._about("Precision-recall curve", "average precision", self.average_precision)


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationCurve(_Curve):
    """Mean `predicted` probability and `observed` share in each bin that holds any `rows`.

    `error` is the mean gap between the two. Where `positive` is None, the probability is that of
    each row's likeliest class, and the share is how often that class is right.
    """

    predicted: Floats
    observed: Floats
    rows: Floats
    error: float

    def _caption(self) -> str:
        if self.positive is None:
            return f"Calibration of the likeliest class; mean gap {cell_text(self.error)}"
        return self._about("Calibration", "mean gap", self.error)


@dataclass(frozen=True, eq=False, repr=False)
class CostCurve(_Curve):
    """Cost per row at each threshold: first never answering `positive`, last always.

    `best_cost` flatters `best_threshold`, which was chosen on these same rows.
    """

    thresholds: Floats
    cost: Floats
    best_threshold: float
    best_cost: float

    def _caption(self) -> str:
        return self._about("Cost by threshold", "lowest cost per row", self.best_cost)


@dataclass(frozen=True, eq=False, repr=False)
class Lift(_Curve):
    """Rows in equal bins, the likeliest first. Rows that tie across an edge are shared out.

    rows, positives, rate : a bin's rows, the positive ones among them, and their share.
    lift : that rate over the rate in all rows.
    caught, cumulative_lift : the share of all positive rows, and the lift, down to that bin.
    """

    bin: Ints
    rows: Floats
    positives: Floats
    rate: Floats
    lift: Floats
    caught: Floats
    cumulative_lift: Floats

    @classmethod
    def of(cls, label: Any, ranking: Ranking, bins: int = 10) -> "Lift":
        rules.whole(1, 10_000).check("bins", bins)
        shares = np.arange(bins + 1) / bins
        reached = caught_by(ranking, shares)
        rows = np.full(bins, (ranking.positives + ranking.negatives).sum() / bins)
        positives, caught = np.diff(reached), ratio(reached[1:], reached[-1])
        of_bins = rows, positives, positives / rows, ratio(bins * positives, reached[-1])
        return cls(label, np.arange(1, bins + 1), *of_bins, caught, caught / shares[1:])

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each bin as plain values fit for JSON, with None for NaN."""
        columns = self._columns()
        return [
            {name: json_number(values[at]) for name, values in columns.items()} | {"bin": at + 1}
            for at in range(len(self.bin))
        ]

    def _caption(self) -> str:
        return f"Lift for {listed([self.positive])}, likeliest rows first"


def roc_curve(predictions: Predictions, positive: Any = None) -> RocCurve:
    """Trace the true against the false positive rate."""
    label, ranking = _ranking(predictions, positive)
    thresholds, hits, alarms = swept(ranking)
    rates = ratio(alarms, alarms[-1]), ratio(hits, hits[-1])
    return RocCurve(label, thresholds, *rates, roc_area(ranking).value)


def precision_recall_curve(predictions: Predictions, positive: Any = None) -> PrecisionRecallCurve:
    """Trace precision against recall."""
    label, ranking = _ranking(predictions, positive)
    thresholds, hits, alarms = (array[1:] for array in swept(ranking))
    precision, area = ratio(hits, hits + alarms), precision_area(ranking).value
    recall = ratio(hits, hits[-1])
    return PrecisionRecallCurve(label, thresholds, recall, precision, area, float(precision[-1]))


def calibration_curve(
    predictions: Predictions, positive: Any = None, n_bins: int = 10
) -> CalibrationCurve:
    """Compare probabilities with how often they come true, in bins of equal width.

    With more than two classes and none named, take each row's likeliest class.
    """
    rules.whole(1, 10_000).check("n_bins", n_bins)
    probabilities = predictions.probabilities
    if probabilities is None:
        raise ValueError("Calibration needs probabilities. Use a model with predict_proba.")
    if positive is None and len(predictions.classes) > 2:
        label, chance = None, probabilities.max(axis=1)
        came_true = predictions.truth == probabilities.argmax(axis=1)
    else:
        code = positive_code(predictions.classes, positive)
        label, chance = predictions.classes[code], probabilities[:, code]
        came_true = predictions.truth == code
    bins = np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], chance)
    weights = row_weights(predictions)
    sums = np.array([np.bincount(bins, weights * each) for each in (1, chance, came_true)])
    rows, expected, met = sums[:, sums[0] > 0]
    error = float(np.abs(expected - met).sum() / rows.sum())
    return CalibrationCurve(label, expected / rows, met / rows, rows, error)


def cost_curve(predictions: Predictions, costs: Any = None, positive: Any = None) -> CostCurve:
    """Trace the cost per row against the threshold, for two classes.

    Thresholds are probabilities where there are any. Without `costs`, each mistake costs 1.
    """
    if len(predictions.classes) != 2:
        raise ValueError(
            f"A threshold decides between two classes, and there are {len(predictions.classes)}. "
            "Use the measure 'cost' instead."
        )
    if predictions.probabilities is not None:
        predictions = replace(predictions, scores=None)
    matrix = cost_matrix({} if costs is None else costs, predictions.classes)
    yes = positive_code(predictions.classes, positive)
    label, ranking = _ranking(predictions, positive)
    thresholds, hits, alarms = swept(ranking)
    total = sum(
        called * matrix[true, yes] + (called[-1] - called) * matrix[true, 1 - yes]
        for true, called in ((yes, hits), (1 - yes, alarms))
    )
    cost = total / (hits[-1] + alarms[-1])
    return CostCurve(label, thresholds, cost, float(thresholds[cost.argmin()]), float(cost.min()))


def _ranking(predictions: Predictions, positive: Any) -> tuple[Any, Ranking]:
    code = positive_code(predictions.classes, positive)
    return predictions.classes[code], class_ranking(predictions, code)


def swept(ranking: Ranking) -> tuple[Floats, Floats, Floats]:
    """Thresholds, and the positive and negative rows that reach each."""
    above, below = ranking.scores[:-1], ranking.scores[1:]
    middles = above / 2 + below / 2
    between = np.where(middles > below, middles, above)  # Adjacent floats have no midpoint.
    return (
        np.concatenate([[np.inf], between, [-np.inf]]),
        np.concatenate([[0], np.cumsum(ranking.positives)]),
        np.concatenate([[0], np.cumsum(ranking.negatives)]),
    )
