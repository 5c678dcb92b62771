"""What each threshold for one class makes the delivered model flag."""

from dataclasses import dataclass

import numpy as np

from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats
from foldwise.study.results.delivered_scores import DeliveredScores
from foldwise.study.results.outcome import Outcome

_QUANTILES = 1 - np.array([0.001, 0.002, 0.005, 0.01, 0.02, *np.arange(1, 20) / 20])
_PERCENTS = np.arange(1, 101) / 100
_GAINS_POINTS = 201


def threshold_of(decision: Decision) -> float:
    """The probability from which a rule for two classes answers the positive one, or NaN."""
    if decision.threshold is not None:
        return decision.threshold
    if decision.costs is None:
        return 0.5
    yes, no = decision.positive, 1 - decision.positive
    alarm = decision.costs[no, yes] - decision.costs[no, no]
    miss = decision.costs[yes, no] - decision.costs[yes, yes]
    return float(alarm / (alarm + miss)) if alarm + miss > 0 else np.nan


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Shares of all the rows, by weight, for each of rising `values`.

    own : the place of the model's own threshold, if it has one for this class.
    caught, alarms : the positive and the other rows whose probability reaches each value.
    gains : the share of the positive rows among the likeliest 0%, 0.5%, ... 100% of all.
    """

    values: Floats
    own: int | None
    caught: Floats
    alarms: Floats
    positives: float
    gains: Floats

    @classmethod
    def of(cls, outcome: Outcome, code: int | None = None) -> "Thresholds":
        """For the class with this `code`, against the rest. By default, for the positive one."""
        rule = outcome.predictor.decision
        code = rule.positive if code is None else code
        chances, is_yes, weights, _ = DeliveredScores.of(
            outcome,
            lambda said: np.asarray(said.probabilities)[:, code],
            lambda said: said.truth == code,
        )
        distinct, places = np.unique(chances, return_inverse=True)
        # The weight from each distinct probability up, and none beyond the last.
        yes, no = (
            np.r_[np.bincount(places, weights * chosen)[::-1].cumsum()[::-1], 0] / weights.sum()
            for chosen in (is_yes, ~is_yes)
        )
        if not (yes[0] and no[0]):
            raise ValueError("The held-out rows are all of one class.")
        own = []
        if code == rule.positive and (len(outcome.objective.classes) == 2 or rule.threshold):
            own = [
                _shortest(float(np.nan_to_num(threshold_of(rule), nan=0.5).clip(0, 1)), distinct)
            ]
        # A rare class has all its probabilities near 0, and a common one near 1.
        fine = np.quantile(chances, _QUANTILES)
        low = [float(f"{each:.2g}") for each in fine if 1e-4 < each < 0.05]
        high = [round(1 - float(f"{1 - each:.1g}"), 4) for each in fine if 0.99 < each < 0.9999]
        catching = distinct[(-yes).searchsorted(-_PERCENTS * yes[0], side="right") - 1]
        parts = np.where(np.minimum(catching, 1 - catching) < 0.01, 100_000, 1_000)
        values = np.unique(
            [*_PERCENTS[:-1], *low, *high, *np.floor(catching * parts) / parts, *own]
        )
        reached = distinct.searchsorted(values)
        gains = np.interp(np.linspace(0, 1, _GAINS_POINTS), (yes + no)[::-1], yes[::-1] / yes[0])
        place = int(values.searchsorted(own[0])) if own else None
        return cls(values, place, yes[reached], no[reached], float(yes[0]), gains)


def _shortest(threshold: float, chances: Floats) -> float:
    """The threshold to as few digits as part the sorted `chances` in the same place."""
    rounded = (float(f"{threshold:.{digits}g}") for digits in range(3, 18))
    return next(t for t in rounded if chances.searchsorted(t) == chances.searchsorted(threshold))
