"""Which measures judge a model, and whether it kept what was promised of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measure_kinds import Measure
from foldwise.evaluation.metrics.measures import measure_named, standard_names
from foldwise.evaluation.metrics.scorecard import Scorecard
from foldwise.model.predictor import Predictor
from foldwise.model.scoring import costs_by_name, gives_margins

AS_PROMISED, WORSE = "as promised", "worse"
_TOLERANCE = 0.05  # As a share of the promised distance from a perfect score.
_OF_PROBABILITIES = ("log_loss", "brier_score_loss")


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The measures of one model, with the study's options and its promises that still apply.

    `metric` is the measure that the verdict and a paired test go by.
    """

    classes: np.ndarray
    metric: str
    options: dict[str, Any]
    promised: dict[str, Estimate]
    gives_probabilities: bool

    @classmethod
    def of(cls, predictor: Predictor) -> "Yardstick":
        classes = np.array([str(label) for label in predictor.classes], dtype=object)
        decision, promise = predictor.decision, predictor.origin.promise
        positive = classes[decision.positive]
        if len(classes) > 2 and decision.threshold is None:
            is_named = promise is not None and promise.names_positive
            positive = classes[promise.decision.positive] if promise and is_named else None
        is_intact = promise is not None and promise.is_for(decision)
        costs = promise.costs if promise and is_intact else decision.costs
        weights = promise.class_weights if promise else None
        options = {
            "positive": positive,
            "order": predictor.origin.order,
            "costs": costs_by_name(costs, classes),
            "class_weights": None if weights is None else dict(zip(classes, weights, strict=True)),
        }
        promised = promise.estimates if promise else {}
        if not is_intact:  # Another rule leaves the probabilities as they were.
            promised = {name: promised[name] for name in _OF_PROBABILITIES if name in promised}
        metric = next(iter(promised), "accuracy" if costs is None else "cost")
        return cls(classes, metric, options, promised, not gives_margins(predictor))

    @property
    def names(self) -> list[str]:
        given = (self.options[key] for key in ("class_weights", "costs", "order"))
        names = dict.fromkeys([self.metric, *standard_names(*given)])
        return [name for name in names if self.gives_probabilities or name not in _OF_PROBABILITIES]

    @property
    def positive(self) -> int | None:
        label = self.options["positive"]
        return None if label is None else list(self.classes).index(label)

    def measure(self, name: str) -> Measure:
        return measure_named(name, self.classes, **self.options)

    def checked(self, card: Scorecard) -> dict[str, "CheckedMeasure"]:
        checked = {}
        for name in self.names:
            measure, promised = self.measure(name), self.promised.get(name)
            now = replace(card.estimate(name), title=measure.title)
            checked[name] = CheckedMeasure(now, promised, _verdict(now, promised, measure.sign))
        return checked


@dataclass(frozen=True)
class CheckedMeasure:
    """A measure on new rows beside its promise. `verdict` is None if either is lacking."""

    now: Estimate
    promised: Estimate | None
    verdict: str | None

    def to_dict(self) -> dict[str, Any]:
        promised = self.promised and {
            end: self.promised.to_dict()[end] for end in ("value", "low", "high")
        }
        return titled(self.now) | {"promised": promised, "verdict": self.verdict}


def titled(estimate: Estimate) -> dict[str, Any]:
    return {"title": estimate.title} | estimate.to_dict()


def difference(first: Estimate, second: Estimate, widening: float = 1.0) -> Estimate:
    """Of independent estimates, with Newcombe's interval, which keeps the skew of both."""
    gap = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, gap - widening * below, gap + widening * above, True, title=first.title)


def _verdict(now: Estimate, promised: Estimate | None, sign: int) -> str | None:
    """Worse means by more than the luck of both sets of rows, and by enough to matter."""
    if promised is None or math.isnan(now.value - promised.value):
        return None
    gap, shortfall = difference(now, promised), promised.value if sign > 0 else 1 - promised.value
    is_clear = min(sign * gap.low, sign * gap.high) > 0
    return WORSE if is_clear and sign * gap.value > _TOLERANCE * shortfall else AS_PROMISED
