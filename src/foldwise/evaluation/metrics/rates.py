"""Measures of predicted labels, as formulas over three totals per class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.runtime.arrays import Floats


class Totals(NamedTuple):
    """Rows rightly called, truly of, and called each class. Classes are on the last axis."""

    hits: Floats
    actual: Floats
    called: Floats

    @property
    def others(self) -> Floats:
        return self.actual.sum(axis=-1, keepdims=True) - self.actual


class Rate(NamedTuple):
    """A per-class measure: `fraction` gives its numerators and denominators."""

    title: str
    fraction: Callable[[Totals], tuple[Floats, Floats]]
    undefined: str
    higher_is_better: bool = True


RATES = {
    "precision": Rate("precision", lambda t: (t.hits, t.called), "no row is predicted to be {}"),
    "recall": Rate("recall", lambda t: (t.hits, t.actual), "no row is truly {}"),
    "specificity": Rate(
        "specificity", lambda t: (t.others - (t.called - t.hits), t.others), "every row is truly {}"
    ),
    "false_positive_rate": Rate(
        "false positive rate",
        lambda t: (t.called - t.hits, t.others),
        "every row is truly {}",
        False,
    ),
    "false_negative_rate": Rate(
        "false negative rate", lambda t: (t.actual - t.hits, t.actual), "no row is truly {}", False
    ),
    "f1": Rate(
        "F1", lambda t: (2 * t.hits, t.actual + t.called), "no row is, or is predicted to be, {}"
    ),
}


def totals_of(predictions: Predictions) -> Totals:
    truth, weights, n_classes = predictions.truth, predictions.weights, len(predictions.classes)
    right = truth == predictions.predicted
    counts = (
        np.bincount(truth, right if weights is None else right * weights, n_classes),
        np.bincount(truth, weights, n_classes),
        np.bincount(predictions.predicted, weights, n_classes),
    )
    return Totals(*np.array(counts, dtype=np.float64))


def matrix_totals(counts: np.ndarray) -> Totals:
    """Totals of a contingency matrix indexed [true, predicted]."""
    return Totals(counts.diagonal() * 1.0, counts.sum(axis=1) * 1.0, counts.sum(axis=0) * 1.0)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def defined_mean(values: Floats, weights: np.ndarray) -> Floats:
    """The weighted mean, along the last axis, of the values that are not NaN."""
    defined = ~np.isnan(values)
    weights = weights * defined
    return ratio((np.where(defined, values, 0) * weights).sum(axis=-1), weights.sum(axis=-1))


def matthews(totals: Totals) -> Floats:
    n_rows = totals.actual.sum(axis=-1, keepdims=True)
    covariance = (totals.hits * n_rows - totals.actual * totals.called).sum(axis=-1)
    spreads = [
        (counts * (counts.sum(axis=-1, keepdims=True) - counts)).sum(axis=-1)
        for counts in (totals.actual, totals.called)
    ]
    return ratio(covariance, np.sqrt(spreads[0] * spreads[1]))


def slopes(formula: Callable[[Totals], Floats], totals: Totals) -> Totals:
    """How fast `formula` moves with each total, by forward differences."""
    point = np.stack(totals)
    steps = 1e-7 * np.where(point > 0, point, 1)
    value, found = formula(totals), []
    for kind, step in enumerate(steps):
        moved = list(totals)
        moved[kind] = point[kind] + np.diag(step)
        found.append((formula(Totals(*moved)) - value) / step)
    return Totals(*found)
