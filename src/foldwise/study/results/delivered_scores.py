"""Held-out rows, with scores on the scale of the model that is delivered.

The folds' models were fitted on fewer rows, and in time order on earlier ones, so a threshold
flags other shares of their scores than of the final model's. They still tell how well rows are
ranked. So the held-out rows keep their order, and take the final model's quantiles.

Those come from its scores for its own rows. As far as it has learnt those rows by heart, they say
nothing of new ones, and the folds' scores under its calibration stand in.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.runtime.arrays import Bools, Floats
from foldwise.study.results.outcome import Outcome

_ENOUGH_OF_EACH_OUTCOME = 50
_FIRST_ROWS, _MOST_ROWS = 2_000, 20_000
_MEMORISED = 0.8
"""A model whose Brier score is this much lower on its own rows has learnt them by heart."""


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
        held_out = outcome.forecast.as_delivered
        assert held_out is not None
        latest = judged = held_out.predictions
        if outcome.problem.times is not None:
            latest = judged.take(slice(held_out.edges[-2], None))
            for start in held_out.edges[-2::-1]:  # One period may hold too few of a rare class.
                judged = held_out.predictions.take(slice(start, None))
                if np.bincount(is_hit(judged), minlength=2).min() >= _ENOUGH_OF_EACH_OUTCOME:
                    break
        levels = _quantile_levels(score(judged), row_weights(judged))
        own, trust = _own_answers(outcome, latest)
        ours, theirs = (row_weights(each) / row_weights(each).sum() for each in (own, latest))
        mixture = np.r_[score(own), score(latest)], np.r_[trust * ours, (1 - trust) * theirs]
        scores = _quantiles(*mixture, levels)
        return cls(scores, is_hit(judged), row_weights(judged), len(held_out.repeats))


def _own_answers(outcome: Outcome, held_out: Predictions) -> tuple[Predictions, float]:
    """The final model's answers for some of these rows, and how far they stand for new rows'."""
    problem, brier = outcome.problem, measure_named("brier_score_loss", held_out.classes)
    _, once = np.unique(row_positions(held_out), return_index=True)
    once = np.random.default_rng(0).permutation(once)

    def answers(count: int) -> Predictions:
        rows = row_positions(held_out)[once[:count]]
        return problem.predictions(rows, *outcome.predictor.apply(problem.table_of(rows)))

    own, trust = answers(_FIRST_ROWS), 1.0
    # New rows fill a tree's leaves as its own rows do, however closely it fits them.
    if any(member.method != "tree" for member in outcome.predictor.members):
        overfit = 1 - brier(own) / max(brier(held_out.take(once[:_FIRST_ROWS])), 1e-12)
        trust = 1 - float(np.clip(np.nan_to_num(overfit) / _MEMORISED, 0, 1))
    if trust and len(once) > _FIRST_ROWS and outcome.budget is None:
        own = answers(_MOST_ROWS)
    return own, trust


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
