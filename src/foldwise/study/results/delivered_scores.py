"""Held-out rows, with scores on the scale of the model that is delivered.

The folds' models were fitted on fewer rows, and in time order on earlier ones, so a threshold
flags other shares of their scores than of the final model's. They still tell how well rows are
ranked. So the held-out rows keep their order, and take the final model's quantiles.

Those come from its scores for its own rows. As far as it has learnt those rows by heart, they say
nothing of new ones, and the folds' scores under its calibration stand in. Where a class is rare, a
model can rank its own rows perfectly and still give them modest probabilities. It is then asked
about rows that it has not seen: each crossed with another that the folds scored alike.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.model.constraint import flagging
from foldwise.model.decision import Decision
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Outcome

_ENOUGH_OF_EACH_OUTCOME = 50
_FEWEST_LATEST_ROWS, _FIRST_ROWS, _MOST_ROWS = 500, 2_000, 20_000
_MEMORISED = 0.8
"""A model whose Brier score is this much lower on its own rows has learnt them by heart."""
_ORDER_MEMORISED = 0.9
"""And one that misorders this much fewer pairs of them has learnt their order."""
_COLUMN_GROUPS, _CROSSED_SHARE, _WEAK_AUC = 16, 0.35, 0.75

_SCALES: WeakKeyDictionary[Outcome, Predictions] = WeakKeyDictionary()


class DeliveredScores(NamedTuple):
    """Each row's score, whether what it scores came true, and its weight."""

    scores: Floats
    hits: Bools
    weights: Floats
    n_repeats: int

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        score: Callable[[Predictions], Floats],
        is_hit: Callable[[Predictions], Bools],
    ) -> "DeliveredScores":
        """In time order, these are for rows like the last period."""
        held_out, problem = outcome.forecast.as_delivered, outcome.problem
        assert held_out is not None
        judged = held_out.predictions
        if problem.times is not None:
            for start in held_out.edges[-2::-1]:  # One period may hold too few of a rare class.
                judged = held_out.predictions.take(slice(start, None))
                if np.bincount(is_hit(judged), minlength=2).min() >= _ENOUGH_OF_EACH_OUTCOME:
                    break
        if outcome not in _SCALES:
            is_hurried = outcome.budget is not None and not outcome.predictor.decision.constraint
            latest, most = _latest(outcome.forecast), _FIRST_ROWS if is_hurried else _MOST_ROWS
            _SCALES[outcome] = _like_new_answers(problem, outcome.predictor, latest, most)
        levels, scale = _quantile_levels(score(judged), row_weights(judged)), _SCALES[outcome]
        scores = _quantiles(score(scale), row_weights(scale), levels)
        return cls(scores, is_hit(judged), row_weights(judged), len(held_out.repeats))


def delivered_decision(predictor: Predictor, problem: Problem, forecast: Forecast) -> Decision:
    """Its rule, with a constraint's threshold moved to flag as many rows as it did in the folds."""
    rule = predictor.decision
    if rule.constraint is None:
        return rule
    like_new = _like_new_answers(problem, predictor, _latest(forecast), _MOST_ROWS)
    return flagging(rule, like_new, rule.share)


def _latest(forecast: Forecast) -> Predictions:
    """The folds' answers under the final model's settings: in time order, the last period's.

    A short period's quantiles are too noisy to set a threshold by, so earlier ones then join it.
    """
    held_out = forecast.as_delivered or forecast.tested
    if forecast.times is None:
        return held_out.predictions
    times, sizes = forecast.times[row_positions(held_out.predictions)], np.diff(held_out.edges)
    latest_first = np.argsort(-np.maximum.reduceat(times, held_out.edges[:-1]), kind="stable")
    periods = latest_first[: 1 + sizes[latest_first].cumsum().searchsorted(_FEWEST_LATEST_ROWS)]
    return held_out.predictions.take(np.isin(np.arange(len(sizes)), periods).repeat(sizes))


def _like_new_answers(
    problem: Problem, predictor: Predictor, held_out: Predictions, most: int
) -> Predictions:
    """The final model's answers and the folds', weighted to stand for its answers to new rows."""
    _, once = np.unique(row_positions(held_out), return_index=True)
    once = np.random.default_rng(0).permutation(once)

    def answers(count: int, is_crossed: bool = False) -> Predictions:
        some = held_out.take(once[:count])
        crossings = _crossings(some, len(problem.table.schema)) if is_crossed else ()
        rows = row_positions(some)
        return problem.predictions(rows, *predictor.apply(problem.table_of(rows, crossings)))

    own, trust, is_crossed = answers(_FIRST_ROWS), 1.0, False
    # New rows fill a tree's leaves as its own rows do, however closely it fits them.
    if any(member.method != "tree" for member in predictor.members):
        first = held_out.take(once[:_FIRST_ROWS])
        brier, auc = (measure_named(name, own.classes) for name in ("brier", "roc_auc"))
        overfit = 1 - brier(own) / max(brier(first), 1e-12)
        trust = 1 - float(np.clip(np.nan_to_num(overfit) / _MEMORISED, 0, 1))
        is_crossed = 1 - auc(own) < (1 - _ORDER_MEMORISED) * (1 - auc(first))
        is_crossed &= not problem.table.is_sparse
        if is_crossed and problem.times is not None and auc(first) < _WEAK_AUC:
            trust = 1.0  # An earlier model's scale can be far off, and crossing blurs little here.
    if trust and (is_crossed or min(len(once), most) > _FIRST_ROWS):
        own = answers(most, is_crossed)
    return Predictions.joined(
        [
            replace(part, weights=share * row_weights(part) / row_weights(part).sum())
            for part, share in ((own, trust), (held_out, 1 - trust))
            if share
        ]
    )


def _crossings(held_out: Predictions, width: int) -> list[tuple[Ints, Ints]]:
    """For `Problem.table_of`: each row takes some cells from the next in order of its answer."""
    chances, random = np.asarray(held_out.probabilities), np.random.default_rng(0)
    order = np.lexsort((chances.max(axis=1), chances.argmax(axis=1)))
    places, following = np.arange(len(order)), np.roll(order, -1)[order.argsort()]
    return [
        (columns, np.where(random.random(len(places)) < _CROSSED_SHARE, following, places))
        for columns in np.array_split(np.arange(width), min(width, _COLUMN_GROUPS))
    ]


def _quantile_levels(scores: Floats, weights: Floats) -> Floats:
    """Each row's place from 0 to 1. Ties are shuffled, since a file may be sorted by class."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores))
    levels = np.empty(len(scores))
    levels[order] = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return levels


def _quantiles(scores: Floats, weights: Floats, levels: Floats) -> Floats:
    """Without interpolation, so that a model with few distinct scores keeps them."""
    order = np.argsort(scores)
    reached = np.cumsum(weights[order])
    return scores[order][reached.searchsorted(levels * reached[-1]).clip(max=len(scores) - 1)]
