"""The kinds of measure: of label totals, of a ranking, of the true class's place, and a mean loss.

Besides its value, a measure gives each row's influence: to first order, the error of the value
is the sum of the influences. Intervals and paired tests for every measure rest on that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from foldwise.classifiers.form import top_class
from foldwise.evaluation.metrics import rates
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.evaluation.metrics.ranking import Area, Ranking, class_area, class_ranking
from foldwise.evaluation.metrics.rates import Totals
from foldwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Measure:
    """A named function of predictions, which is NaN where `why_undefined` has a reason.

    trials_per_row : the classes in whose rates each row counts, if the measure averages those.
    flattery : the standard errors to allow for, if the value is the best of many on the same rows.
    """

    name: str
    title: str
    higher_is_better: bool = True
    is_average: bool = False
    trials_per_row: int = 1
    flattery: float = 0.0
    needs: Literal["labels", "scores", "probabilities"] = "labels"
    bounds: tuple[float, float] = (0.0, 1.0)
    undefined: str = "there are no rows"

    def __call__(self, predictions: Predictions) -> float:
        return self._value(predictions) if self.applies_to(predictions) else np.nan

    @property
    def sign(self) -> int:
        """What to multiply it by so that lower is better."""
        return -1 if self.higher_is_better else 1

    def applies_to(self, predictions: Predictions) -> bool:
        if self.needs == "labels" or predictions.probabilities is not None:
            return True
        return self.needs == "scores" and predictions.scores is not None

    def perfect_value(self, predictions: Predictions) -> float:
        """Its value had every answer been right and certain."""
        return self.bounds[self.higher_is_better]

    def why_undefined(self, predictions: Predictions) -> str | None:
        if not self.applies_to(predictions):
            return f"it needs {self.needs}, and there are none"
        return self.undefined if np.isnan(self(predictions)) else None

    def influences(self, predictions: Predictions) -> Floats:
        """Each row's influence, given that the measure is defined."""
        raise NotImplementedError

    def unit_influences(self, predictions: Predictions, units: Ints, n_units: int = 0) -> Floats:
        """The influence of each independent unit, given each row's unit."""
        return np.bincount(units, self.influences(predictions), n_units).astype(np.float64)

    def evidence(self, predictions: Predictions) -> Floats:
        """How much each row counts, up to a factor. This gives the effective number of rows."""
        return row_weights(predictions)

    def _value(self, predictions: Predictions) -> float:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelMeasure(Measure):
    """A formula over per-class totals that does not change when all are multiplied alike."""

    formula: Callable[[Totals], Floats]
    row_evidence: Callable[[Predictions, Totals], np.ndarray]

    def _value(self, predictions: Predictions) -> float:
        return float(self.formula(rates.totals_of(predictions)))

    def influences(self, predictions: Predictions) -> Floats:
        truth, predicted = predictions.truth, predictions.predicted
        slope = rates.slopes(self.formula, rates.totals_of(predictions))
        hits = np.where(truth == predicted, slope.hits[truth], 0)
        return (hits + slope.actual[truth] + slope.called[predicted]) * row_weights(predictions)

    def evidence(self, predictions: Predictions) -> Floats:
        totals = rates.totals_of(predictions)
        return self.row_evidence(predictions, totals) * row_weights(predictions)


@dataclass(frozen=True, eq=False, kw_only=True)
class RankMeasure(Measure):
    """The mean of an area over the classes `codes`, each ranked against the rest."""

    area: Callable[[Ranking], Area]
    codes: tuple[int, ...]
    by_size: bool

    def of_rankings(self, rankings: list[Ranking]) -> float:
        values = np.array([self.area(ranking).value for ranking in rankings])
        if len(values) == 1:
            return float(values[0])
        return float(rates.defined_mean(values, np.array([self._weight(r) for r in rankings])))

    def variance(self, rankings: list[Ranking]) -> float:
        """Exact for one class. Rankings do not say how classes covary, so an average errs high.

        No row is positive for two classes, and few rank high as a negative for many. But a row that
        ranks low in its own class tends to rank high in another, so those parts are added in full.
        """
        parts, total = [], 0.0
        for ranking in rankings:
            value, of_positive, of_negative = self.area(ranking)
            if not np.isnan(value):
                sides = ranking.positives @ of_positive**2, ranking.negatives @ of_negative**2
                parts.append(self._weight(ranking) ** 2 * np.array(sides))
                total += self._weight(ranking)
        deviation = min(np.sqrt(np.sum(parts, axis=axis)).sum() for axis in (0, 1))
        return float(deviation / total) ** 2

    def _value(self, predictions: Predictions) -> float:
        if predictions.folds is None:
            return self.of_rankings([class_ranking(predictions, code) for code in self.codes])
        return self._value_and_influences(predictions)[0]

    def influences(self, predictions: Predictions) -> Floats:
        return self._value_and_influences(predictions)[1]

    def _value_and_influences(self, predictions: Predictions) -> tuple[float, Floats]:
        summed, weights = np.zeros(len(predictions)), row_weights(predictions)
        sizes = np.bincount(predictions.truth, weights, len(predictions.classes))
        values, shares = np.zeros((2, len(sizes)))
        for code in self.codes:
            value, influences = class_area(self.area, predictions, code)
            if not np.isnan(value):
                values[code], shares[code] = value, sizes[code] if self.by_size else 1.0
                summed += shares[code] * influences
        if not shares.any():
            return np.nan, summed
        value = float((values * shares).sum() / shares.sum())
        if self.by_size:  # A row also adds to its own class's part in the average.
            summed += (values - value)[predictions.truth]
        return value, summed / shares.sum() * weights

    def evidence(self, predictions: Predictions) -> Floats:
        """An area is no surer than a proportion over the smaller side of each ranking."""
        weights = row_weights(predictions)
        sizes = np.bincount(predictions.truth, weights, len(predictions.classes))
        per_class = np.zeros(len(sizes))
        for code in self.codes:
            side = (np.arange(len(sizes)) == code) == (2 * sizes[code] <= sizes.sum())
            if sizes[side].any():
                per_class += side * (sizes[code] if self.by_size else 1) / sizes[side].sum()
        return per_class[predictions.truth] * weights

    def _weight(self, ranking: Ranking) -> float:
        return float(ranking.positives.sum()) if self.by_size else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class TopClassesMeasure(Measure):
    """The share of rows whose true class is among the `k` likeliest."""

    k: int

    def credits(self, ahead: Ints, tied: Ints) -> Floats:
        """Given `places_of_truth`. Classes that tie share the places that are left."""
        return ((self.k - ahead) / tied).clip(0, 1)

    def _value(self, predictions: Predictions) -> float:
        credits, weights = self.credits(*places_of_truth(predictions)), row_weights(predictions)
        return float(rates.ratio((credits * weights).sum(), weights.sum()))

    def influences(self, predictions: Predictions) -> Floats:
        credits, weights = self.credits(*places_of_truth(predictions)), row_weights(predictions)
        return (credits - self._value(predictions)) * weights / weights.sum()


def places_of_truth(predictions: Predictions) -> tuple[Ints, Ints]:
    """For each row, the classes that outscore the true one, and those that tie, itself included."""
    given = predictions.scores if predictions.probabilities is None else predictions.probabilities
    columns = np.asarray(given)
    own = np.take_along_axis(columns, predictions.truth[:, None], axis=1)
    ahead, tied = (np.einsum("rc->r", each, dtype=int) for each in (columns > own, columns == own))
    return ahead, np.maximum(tied, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class LossMeasure(Measure):
    """The mean of a loss per row."""

    losses: Callable[[Predictions], Floats]
    higher_is_better: bool = False

    def worst_possible(self, predictions: Predictions) -> float:
        """The largest loss that such answers can have, whatever the truth."""
        if self.needs == "labels":
            return self.bounds[1]
        least_likely = top_class(-np.asarray(predictions.probabilities))
        return float(self.losses(replace(predictions, truth=least_likely)).max())

    def _value(self, predictions: Predictions) -> float:
        if not len(predictions):
            return np.nan
        losses, weights = self.losses(predictions), predictions.weights
        if weights is None:
            return float(losses.mean())
        return float((losses * weights).sum() / weights.sum()) if weights.any() else np.nan

    def influences(self, predictions: Predictions) -> Floats:
        weights = row_weights(predictions)
        return (self.losses(predictions) - self._value(predictions)) * weights / weights.sum()
