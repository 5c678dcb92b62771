"""Rows ranked by a score: the counts behind ROC and precision-recall curves, and their areas."""

from typing import NamedTuple

import numpy as np

from foldwise.evaluation.predictions import Predictions, class_scores
from foldwise.runtime.arrays import Floats, Ints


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
