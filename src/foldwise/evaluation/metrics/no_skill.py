"""The best that can be done on a measure without looking at the columns."""

from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import LabelMeasure, Measure
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.rates import Totals
from foldwise.runtime.arrays import Floats, Ints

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
    def fit(cls, measure: Measure, classes: np.ndarray, totals: np.ndarray) -> "NoSkill":
        """`totals` counts the rows of each class."""
        totals = np.where(totals > 0, totals, _UNSEEN_CLASS_ROWS)
        shares = totals / totals.sum()
        constants = np.eye(len(shares))[np.argsort(-shares, kind="stable")]
        if measure.needs != "labels":
            return cls(measure, classes, shares, constants[0])
        if isinstance(measure, LabelMeasure):
            options = np.vstack([constants, shares, _leaning_to_common(shares)])
            expected = Totals(options * shares, np.broadcast_to(shares, options.shape), options)
            values = measure.formula(expected)
        else:
            options, every = constants, np.arange(len(shares))
            values = np.array(
                [
                    measure(Predictions(classes, every, every * 0 + code, weights=shares))
                    for code in options.argmax(axis=1)
                ]
            )
        losses = np.nan_to_num(measure.sign * values, nan=np.inf).round(10)
        is_perfect = losses.min() == measure.sign * measure.bounds[measure.higher_is_better]
        return cls(measure, classes, shares, options[losses.argmin()], bool(is_perfect))

    @property
    def constant(self) -> int | None:
        """The class that it always answers, or None where it guesses at random."""
        return int(self.answers.argmax()) if self.answers.max() == 1 else None

    def predictions(self, truth: Ints, rows: Ints) -> Predictions:
        """Its answers on `rows`, the same whenever the rows are."""
        random, shape = np.random.default_rng(rows[:8]), (len(rows), len(self.classes))
        guesses = random.choice(len(self.classes), len(rows), p=self.answers)
        if self.measure.needs == "scores":  # Shares vary by fold, and would rank the folds.
            return Predictions(self.classes, truth, guesses, np.zeros(shape), rows=rows)
        probabilities = np.broadcast_to(self.shares, shape)
        return Predictions(self.classes, truth, guesses, None, probabilities, rows)


def _leaning_to_common(shares: Floats) -> Floats:
    """Guesses among which weighted F1 has its maximum: p * (c * sqrt(p) - 1), for some c."""
    scales = np.geomspace(1.01, 100, 64)[:, None] / np.sqrt(shares.max())
    answers = shares * np.maximum(scales * np.sqrt(shares) - 1, 0)
    return answers / answers.sum(axis=1, keepdims=True)
