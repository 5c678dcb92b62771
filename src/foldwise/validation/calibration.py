"""Whether probabilities come true, and what acting on them gains. Both need only a ranking."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri

from foldwise.evaluation.display import json_number
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.curves import CalibrationCurve, calibration_curve
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.ranking import Ranking
from foldwise.runtime.arrays import Floats

_SUREST = 1e-15
_MOST_STEPS = 100
_ENDS = ("value", "low", "high")
_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True, eq=False)
class CalibrationCheck:
    """A logistic regression of what happened on the log odds given to it, and the binned curve.

    slope, intercept : of that line; 1 and 0 are perfect, and a lower slope means too sure.
    in_the_large : the intercept with the slope held at 1; above 0, probabilities are too low.
    """

    slope: Estimate
    intercept: Estimate
    in_the_large: Estimate
    curve: CalibrationCurve

    @classmethod
    def of(cls, ranking: Ranking, positive: str | None) -> "CalibrationCheck":
        """`ranking` is by the probability of `positive`, or of each row's likeliest class."""
        chances, met, missed = ranking
        logits = logit(chances.clip(_SUREST, 1 - _SUREST))
        ones = np.ones(len(logits))
        line, level = [_undefined("it needs rows that came true and rows that did not")] * 2, None
        if met.any() and missed.any():
            [level] = _logistic(ones[None], logits, met, missed)
            yes, no = logits[met > 0], logits[missed > 0]
            line = [_undefined("the probabilities do not overlap between the outcomes")] * 2
            if yes.min() < no.max() and no.min() < yes.max():
                line = _logistic(np.stack([ones, logits]), 0 * logits, met, missed)
        return cls(line[1], line[0], level or line[0], _curve(ranking, positive))

    @property
    def predicted(self) -> float:
        return float(np.average(self.curve.predicted, weights=self.curve.rows))

    @property
    def observed(self) -> float:
        return float(np.average(self.curve.observed, weights=self.curve.rows))

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"class": self.curve.positive}
        for name in ("slope", "intercept", "in_the_large"):
            value, low, high = (json_number(getattr(getattr(self, name), end)) for end in _ENDS)
            found |= {name: value, f"{name}_interval": None if value is None else [low, high]}
        bins = {
            name: getattr(self.curve, name).tolist() for name in ("predicted", "observed", "rows")
        }
        return found | {"predicted": self.predicted, "observed": self.observed, "curve": bins}


@dataclass(frozen=True, eq=False)
class DecisionCurve:
    """Vickers and Elkin's net benefit of acting on the rows that reach each threshold.

    It is true positives per row, less false positives weighted by the threshold's odds.
    """

    thresholds: Floats
    model: Floats
    everyone: Floats

    @classmethod
    def of(cls, ranking: Ranking) -> "DecisionCurve":
        chances, positives, negatives = ranking
        reached = np.searchsorted(-chances, -_THRESHOLDS, "right")
        hits, alarms = (np.r_[0, np.cumsum(each)] for each in (positives, negatives))
        odds, n_rows = _THRESHOLDS / (1 - _THRESHOLDS), hits[-1] + alarms[-1]
        benefits = ((hits[at] - odds * alarms[at]) / n_rows for at in (reached, -1))
        return cls(_THRESHOLDS, *benefits)

    def to_dict(self) -> dict[str, Any]:
        return {name: values.tolist() for name, values in vars(self).items()}


def _curve(ranking: Ranking, positive: str | None) -> CalibrationCurve:
    chances, truth = np.tile(ranking.scores, 2), np.repeat([1, 0], len(ranking.scores))
    rows = Predictions(
        np.array([False, True]),
        truth,
        truth,
        probabilities=np.column_stack([1 - chances, chances]),
        weights=np.concatenate([ranking.positives, ranking.negatives]),
    )
    return replace(calibration_curve(rows), positive=positive)


def _logistic(terms: Floats, offset: Floats, met: Floats, missed: Floats) -> list[Estimate]:
    """The weight of each row of `terms`, with its Wald interval, by Newton's method on counts."""
    weights, counts = np.zeros(len(terms)), met + missed
    for _ in range(_MOST_STEPS):
        chances = expit(offset + np.einsum("t,tr->r", weights, terms))
        spread = terms * (counts * chances * (1 - chances))
        covariance = np.linalg.pinv(np.einsum("tr,ur->tu", spread, terms))
        step = covariance @ np.einsum("tr,r->t", terms, met - counts * chances)
        # Sure answers have almost no curvature, so a whole step could overshoot.
        weights += step / max(1.0, np.abs(step).max() / (1 + np.abs(weights).max() / 10))
        if np.abs(step).max() < 1e-9:
            break
    halves = ndtri(0.975) * np.sqrt(np.abs(covariance.diagonal()))
    return [
        Estimate(w, w - h, w + h) for w, h in zip(weights.tolist(), halves.tolist(), strict=True)
    ]


def _undefined(reason: str) -> Estimate:
    return Estimate(math.nan, math.nan, math.nan, reason=reason)
