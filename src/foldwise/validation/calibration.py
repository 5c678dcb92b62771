"""Whether probabilities come true, and what acting on them gains. Both need only a ranking."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri

from foldwise.classifiers.linear.newton import minimise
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


@dataclass(eq=False)
class _LogLoss:
    """The `Objective` of a logistic regression on counts. `terms` has a row for each weight."""

    terms: Floats
    offset: Floats
    met: Floats
    missed: Floats

    def value_at(self, weights: Floats) -> np.float64:
        self._logits = logits = self.offset + np.einsum("t,tr->r", weights, self.terms)
        return -((self.met + self.missed) * log_expit(logits) - self.missed * logits).sum()

    def newton_step(self, weights: Floats, value: float) -> tuple[Floats, np.float64]:
        chances, counts = expit(self._logits), self.met + self.missed
        descent = np.einsum("tr,r->t", self.terms, self.met - counts * chances)
        spread = self.terms * (counts * chances * (1 - chances))
        self.covariance = np.linalg.pinv(np.einsum("tr,ur->tu", spread, self.terms))
        step = self.covariance @ descent
        step /= max(1.0, np.abs(step).max() / 10)  # Sure answers have almost no curvature.
        return step, descent @ step


def _logistic(terms: Floats, offset: Floats, met: Floats, missed: Floats) -> list[Estimate]:
    """The weight of each of the `terms`, with its Wald interval."""
    loss = _LogLoss(terms, offset, met, missed)
    weights = minimise(loss, np.zeros(len(terms)), 1e-13, _MOST_STEPS).weights
    halves = ndtri(0.975) * np.sqrt(np.abs(loss.covariance.diagonal()))
    return [
        Estimate(w, w - h, w + h) for w, h in zip(weights.tolist(), halves.tolist(), strict=True)
    ]


def _undefined(reason: str) -> Estimate:
    return Estimate(math.nan, math.nan, math.nan, reason=reason)
