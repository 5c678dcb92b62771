"""The best that can be done on a measure without looking at the columns."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import LabelMeasure, Measure, RankMeasure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.evaluation.metrics.rates import Totals
from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.runtime.arrays import Floats

_DRAWS = 8
_UNSEEN_CLASS_ROWS = 0.5  # Or one row of a class that was never met would swamp the log loss.


@dataclass(frozen=True, eq=False)
class NoSkill:
    """The best classifier that ignores the columns, for one measure.

    shares : the classes' shares of the rows, which it gives as every row's probabilities.
    answers : how often it answers each class. For most measures it always gives one answer.
    is_perfect : whether nothing can beat it, as always answering yes has a recall of 1.
    """

    measure: Measure
    classes: np.ndarray
    shares: Floats
    answers: Floats
    is_perfect: bool = False

    @classmethod
    def fit(cls, measure: Measure, seen: Predictions) -> "NoSkill":
        """Learn from the true classes and the weights of `seen`."""
        classes = seen.classes
        totals = np.bincount(seen.truth, seen.weights, len(classes))
        totals = np.where(totals > 0, totals, _UNSEEN_CLASS_ROWS)
        shares = totals / totals.sum()
        options = np.eye(len(shares))[np.argsort(-shares, kind="stable")]
        if measure.needs != "labels":
            return cls(measure, classes, shares, options[0])
        if isinstance(measure, LabelMeasure):
            options = np.vstack([options, shares, _leaning_to_common(shares)])
            expected = Totals(options * shares, np.broadcast_to(shares, options.shape), options)
            values = measure.formula(expected)
        else:
            if isinstance(measure, ScorerMeasure):
                options = np.vstack([options, shares, options.mean(axis=0)])
            values = np.array(
                [_mean_value(cls(measure, classes, shares, o), seen) for o in options]
            )
        losses = np.nan_to_num(measure.sign * values, nan=np.inf).round(10)
        perfect = measure.sign * measure(replace(seen, predicted=seen.truth))
        is_perfect = (
            np.count_nonzero(np.bincount(seen.truth)) > 1 and losses.min() <= perfect + 1e-9
        )
        return cls(measure, classes, shares, options[losses.argmin()], bool(is_perfect))

    @property
    def constant(self) -> int | None:
        """The class that it always answers, or None where it guesses at random."""
        return int(self.answers.argmax()) if self.answers.max() == 1 else None

    def predictions(self, like: Predictions, seed: int = 0) -> Predictions:
        """Its answers for the rows of `like`, the same whenever the rows are."""
        random = np.random.default_rng([*row_positions(like)[:8], seed])
        shape = len(like), len(self.classes)
        guesses = random.choice(len(self.classes), len(like), p=self.answers)
        if isinstance(self.measure, RankMeasure):  # Shares vary by fold, and would rank the folds.
            return replace(like, predicted=guesses, scores=np.zeros(shape), probabilities=None)
        shares = np.broadcast_to(self.shares, shape)
        return replace(like, predicted=guesses, scores=None, probabilities=shares)


def _mean_value(rule: NoSkill, seen: Predictions) -> float:
    """Guesses are drawn several times, or a lucky draw would beat a constant that is better."""
    draws = range(_DRAWS if rule.constant is None else 1)
    return float(np.mean([rule.measure(rule.predictions(seen, draw)) for draw in draws]))


def _leaning_to_common(shares: Floats) -> Floats:
    """Guesses among which weighted F1 has its maximum: p * (c * sqrt(p) - 1), for some c."""
    scales = np.geomspace(1.01, 100, 64)[:, None] / np.sqrt(shares.max())
    answers = shares * np.maximum(scales * np.sqrt(shares) - 1, 0)
    return answers / answers.sum(axis=1, keepdims=True)
