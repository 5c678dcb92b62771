"""Efron's .632 and Efron and Tibshirani's .632+ rules, for any measure."""

from dataclasses import replace

import numpy as np

from foldwise.evaluation.metrics.measures import Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_weights

_MOST_CROSSED_CELLS = 4_000_000


def point_632(training: float, left_out: float) -> float:
    return 0.368 * training + 0.632 * left_out


def point_632_plus(training: float, left_out: float, uninformed: float) -> float:
    """Lean further on the left-out error as overfitting nears that of no information.

    All three are errors: lower is better.
    """
    excess = min(left_out, uninformed) - training
    overfit = excess / (uninformed - training) if excess > 0 else 0.0
    return point_632(training, left_out) + excess * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)


def no_information(measure: Measure, predictions: Predictions) -> float:
    """The measure had these predictions been paired with the labels at random."""
    n_classes = len(predictions.classes)
    if measure.needs == "labels":
        weights: np.ndarray
        answers, rows = np.unique(predictions.predicted, return_index=True)
        weights = np.bincount(predictions.predicted, predictions.weights)[answers]
    else:
        kept = min(len(predictions), max(1, _MOST_CROSSED_CELLS // n_classes**2))
        rows = np.linspace(0, len(predictions) - 1, kept).round().astype(int)
        weights = row_weights(predictions)[rows]
    sizes = np.bincount(predictions.truth, predictions.weights, n_classes)
    labelled = (
        predictions
        if measure.needs != "labels"
        else replace(predictions, scores=None, probabilities=None)
    )
    crossed = replace(
        labelled.take(np.repeat(rows, n_classes)),
        truth=np.tile(np.arange(n_classes), len(rows)),
        weights=np.outer(weights, sizes).ravel().astype(np.float64),
    )
    return measure(crossed)
