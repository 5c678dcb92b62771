"""Rows ranked by a score: the counts behind ROC and precision-recall curves, and their areas."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from foldwise.evaluation.metrics.predictions import Predictions, class_scores, row_weights
from foldwise.runtime.arrays import Bools, Floats, Ints


class Ranking(NamedTuple):
    """Positive and negative rows at each distinct score, from the highest. Ties move together."""

    scores: Floats
    positives: Floats
    negatives: Floats


class Area(NamedTuple):
    """An area, and the influence on it of one positive and one negative row at each score."""

    value: float
    of_positive: Floats
    of_negative: Floats


def ranked(scores: Floats, positives: np.ndarray, negatives: np.ndarray) -> tuple[Ranking, Ints]:
    """Gather amounts by score. Also return where in the ranking each entry went."""
    order = np.argsort(scores)[::-1]
    falling = scores[order]
    starts = np.ones(len(order), dtype=bool)
    starts[1:] = falling[1:] != falling[:-1]
    places = np.empty(len(order), dtype=np.int64)
    places[order] = np.cumsum(starts) - 1
    amounts = (np.bincount(places, amount).astype(np.float64) for amount in (positives, negatives))
    return Ranking(falling[starts], *amounts), places


def class_ranking(predictions: Predictions, code: int) -> tuple[Ranking, Ints]:
    """Rank class `code` against all the others."""
    positive = predictions.truth == code
    weights = 1.0 if predictions.weights is None else predictions.weights
    return ranked(class_scores(predictions, code), positive * weights, ~positive * weights)


def class_area(
    area: Callable[[Ranking], Area], predictions: Predictions, code: int
) -> tuple[float, Floats]:
    """The area for class `code`, and the influence of each unit of a row's weight.

    Where the predictions name their folds, it is the mean of the folds' areas.
    """
    scores, positive = class_scores(predictions, code), predictions.truth == code
    weights, influences = row_weights(predictions), np.zeros(len(predictions))
    folds = _comparable_folds(positive, predictions.folds)
    values, sizes = np.zeros(len(folds)), np.array([weights[rows].sum() for rows in folds])
    for fold, rows in enumerate(folds):
        side, amounts = positive[rows], weights[rows]
        ranking, places = ranked(scores[rows], side * amounts, ~side * amounts)
        values[fold], of_positive, of_negative = area(ranking)
        influences[rows] = np.where(side, of_positive[places], of_negative[places])
    if len(folds) == 1:
        return float(values[0]), influences
    mean = float(np.average(values, weights=sizes))
    for rows, value, size in zip(folds, values, sizes, strict=True):
        influences[rows] = (size * influences[rows] + value - mean) / sizes.sum()
    return mean, influences


def _comparable_folds(positive: Bools, folds: Ints | None) -> list[Any]:
    """The rows of each fold that has both sides; all rows as one, if that loses most of them."""
    if folds is not None:
        counts = np.bincount(2 * folds + positive, minlength=2 * folds.max() + 2).reshape(-1, 2)
        mixed, smaller = counts.all(axis=1), counts[:, counts.sum(axis=0).argmin()]
        if mixed.any() and 2 * smaller[mixed].sum() >= smaller.sum():
            return [np.flatnonzero(folds == fold) for fold in np.flatnonzero(mixed)]
    return [slice(None)]


def roc_area(ranking: Ranking) -> Area:
    """The chance that a positive row outranks a negative one, with DeLong's influences."""
    _, positives, negatives = ranking
    n_positive, n_negative = positives.sum(), negatives.sum()
    if not (n_positive and n_negative):
        return _undefined(ranking)
    # Counts until the last step, so that equal areas are equal to the last bit.
    beaten = n_negative - np.cumsum(negatives) + negatives / 2
    beating = np.cumsum(positives) - positives / 2
    value = float((positives * beaten).sum() / (n_positive * n_negative))
    return Area(
        value,
        (beaten / n_negative - value) / n_positive,
        (beating / n_positive - value) / n_negative,
    )


def precision_area(ranking: Ranking) -> Area:
    """Average precision: the mean, over positive rows, of the precision down to that row."""
    _, positives, negatives = ranking
    n_positive = positives.sum()
    if not n_positive:
        return _undefined(ranking)
    called = np.maximum(np.cumsum(positives + negatives), np.finfo(float).tiny)
    precision = np.cumsum(positives) / called
    value = float((positives * precision).sum() / n_positive)
    # A row also moves the precision of every positive row ranked with it or below it.
    pull = (positives / called)[::-1]
    raised = np.cumsum(pull * (1 - precision[::-1]))[::-1]
    lowered = np.cumsum(pull * precision[::-1])[::-1]
    return Area(value, (precision - value + raised) / n_positive, -lowered / n_positive)


def _undefined(ranking: Ranking) -> Area:
    nothing = np.zeros(len(ranking.scores))
    return Area(np.nan, nothing, nothing)
