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
    """A measure of a ranking, and the influence of a positive and a negative row at each score."""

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


def ranking_of(scores: Floats, is_positive: Bools, weights: Floats | None = None) -> Ranking:
    """Rank rows. Without weights only the scores are sorted, which is several times quicker."""
    if weights is not None:
        return ranked(scores, is_positive * weights, ~is_positive * weights)[0]
    distinct, sizes = np.unique(scores, return_counts=True)
    places = distinct.searchsorted(np.sort(scores.compress(is_positive)))
    positives = np.bincount(places, minlength=len(distinct)).astype(np.float64)
    return Ranking(distinct[::-1], positives[::-1], (sizes - positives)[::-1])


def class_ranking(predictions: Predictions, code: int) -> Ranking:
    """Rank class `code` against all the others."""
    scores = class_scores(predictions, code)
    return ranking_of(scores, predictions.truth == code, predictions.weights)


def caught_by(ranking: Ranking, shares: Any) -> Any:
    """The positive rows within each of these top `shares` of all. A tie is cut in proportion."""
    taken = np.r_[0, np.cumsum(ranking.positives + ranking.negatives)]
    return np.interp(shares * taken[-1], taken, np.r_[0, np.cumsum(ranking.positives)])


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
    lowered = np.cumsum(pull * precision[::-1])[::-1]
    raised = np.cumsum(pull)[::-1] - lowered
    return Area(value, (precision - value + raised) / n_positive, -lowered / n_positive)


def gini_area(ranking: Ranking) -> Area:
    """Twice the area between the ROC curve and the diagonal."""
    value, of_positive, of_negative = roc_area(ranking)
    return Area(2 * value - 1, 2 * of_positive, 2 * of_negative)


def widest_lead(ranking: Ranking) -> Area:
    """Kolmogorov and Smirnov's statistic: the most that the true positive rate leads the false."""
    hits, alarms = np.cumsum(ranking.positives), np.cumsum(ranking.negatives)
    if not (len(hits) and hits[-1] and alarms[-1]):
        return _undefined(ranking)
    cut = (hits / hits[-1] - alarms / alarms[-1]).argmax()
    found, raised = hits[cut] / hits[-1], alarms[cut] / alarms[-1]
    is_above = np.arange(len(hits)) <= cut
    of_sides = (is_above - found) / hits[-1], (raised - is_above) / alarms[-1]
    return Area(float(found - raised), *of_sides)


def recall_within(share: float, ranking: Ranking) -> Area:
    """The share of the positive rows that are among the top `share` of all."""
    sizes, n_positive = ranking.positives + ranking.negatives, ranking.positives.sum()
    if not n_positive:
        return _undefined(ranking)
    reach, n_rows = min(share, 1 - share) / 2, sizes.sum()
    fewer, caught, more = caught_by(ranking, share + reach * np.array([-1, 0, 1]))
    room = share * n_rows - np.cumsum(sizes) + sizes
    taken = room.clip(0, sizes) / np.maximum(sizes, np.finfo(float).tiny)
    # A row that is taken pushes out another at the edge, which may be positive.
    pushed_out = (taken - share) * (more - fewer) / (2 * reach * n_rows)
    value = float(caught / n_positive)
    return Area(value, (taken - value - pushed_out) / n_positive, -pushed_out / n_positive)


def _undefined(ranking: Ranking) -> Area:
    nothing = np.zeros(len(ranking.scores))
    return Area(np.nan, nothing, nothing)
