"""From any method's scores to probabilities that mean what they say."""

import numpy as np

from foldwise.classifiers.form import Output
from foldwise.model.softmax_fit import fit_softmax
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.stored import require, stored

# These four are part of the model file format: stored slopes assume them.
PROBABILITY_FLOOR = 1e-3
WIDEST_GAP = 1e30
LINEAR_REACH = 30.0
CURVATURE = 3.0

_PRIOR_SLOPES = np.array([0.5, 0.5])
_SLOPE_RIDGE = 0.2
_BIAS_RIDGE = 4.0
_ENDLESS_UNIT = 2.0**20  # No gap in log odds reaches LINEAR_REACH of these.


def score_gaps(scores: Floats, output: Output) -> Floats:
    """How far each class falls short of the row's best, on an additive scale."""
    if output == "probability":
        scores = np.log(scores + PROBABILITY_FLOOR)
    best = np.maximum(*scores.T) if scores.shape[1] == 2 else scores.max(axis=1)
    return np.minimum(best[:, None] - scores, WIDEST_GAP)


@stored("Calibration")
class Calibration:
    """logit = bias - slopes[0] * min(g, LINEAR_REACH) - slopes[1] * log(1 + CURVATURE * g).

    g is a class's `score_gaps` over `unit`. The straight term alone is Platt or temperature
    scaling; the bent one tames methods whose wide gaps mean little, such as naive Bayes.
    """

    unit: float
    slopes: Floats
    bias: Floats

    @classmethod
    def learn(
        cls, gaps: Floats32, truth: Ints, row_weights: Floats, *, with_bias: bool = True
    ) -> "Calibration":
        """Fit to the gaps of rows that the method was not trained on."""
        positive = gaps[gaps > 0]
        middle = len(positive) // 2
        typical = float(np.partition(positive, middle)[middle]) if len(positive) else 1.0
        unit = max(typical / 3, 1e-30)
        terms = np.array(_terms(gaps.astype(np.float64) / unit), dtype=np.float32)
        bias_ridge = _BIAS_RIDGE if with_bias else None
        return cls(
            unit, *fit_softmax(terms, truth, row_weights, _PRIOR_SLOPES, _SLOPE_RIDGE, bias_ridge)
        )

    @classmethod
    def learn_linear(cls, gaps: Floats32, truth: Ints, row_weights: Floats) -> "Calibration":
        """Rescale and shift log odds, and no more, so that a sum of points stays one."""
        terms = np.array([-gaps], dtype=np.float32)
        (slope,), bias = fit_softmax(
            terms, truth, row_weights, np.ones(1), _SLOPE_RIDGE, _BIAS_RIDGE
        )
        return cls(_ENDLESS_UNIT, np.array([slope * _ENDLESS_UNIT, 0.0]), bias)

    @classmethod
    def identity(cls, gaps: Floats32, truth: Ints, row_weights: Floats) -> "Calibration":
        """Learn nothing, for a method whose log odds must stay exactly as they are."""
        return cls(_ENDLESS_UNIT, np.array([_ENDLESS_UNIT, 0.0]), np.zeros(gaps.shape[1]))

    def logits(self, gaps: Floats | Floats32) -> Floats:
        straight, bent = _terms(np.divide(gaps, self.unit, dtype=np.float64))
        return self.slopes[0] * straight + self.slopes[1] * bent + self.bias

    def check(self, n_classes: int) -> None:
        require(
            1e-30 <= self.unit < np.inf
            and (self.slopes.shape, self.bias.shape) == ((2,), (n_classes,))
            and np.abs([*self.slopes, *self.bias]).max() < 1e30,
            "a calibration is out of range",
        )


def _terms(gaps: Floats) -> tuple[Floats, Floats]:
    return -np.minimum(gaps, LINEAR_REACH), -np.log1p(CURVATURE * gaps)
