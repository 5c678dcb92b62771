"""Which measures judge a model, and what was promised of them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.data.class_limits import CLASS_LIMIT
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measure_kinds import Measure
from foldwise.evaluation.metrics.measures import canonical_name, measure_named, standard_names
from foldwise.evaluation.metrics.scorecard import Scorecard
from foldwise.model.predictor import Predictor
from foldwise.model.scoring import accuracy_hides_a_class, costs_by_name, gives_margins
from foldwise.monitoring.tally import Tally
from foldwise.runtime.arrays import Floats, Ints

_OF_PROBABILITIES = ("log_loss", "brier_score_loss")


@dataclass(frozen=True, eq=False)
class Criteria:
    """The measures of one model, with the study's options and its promises that still apply.

    metric : the measure that matters most, which a paired test and the groups go by.
    judged : the promised measures that the verdict goes by.
    is_open : whether `metric` waits for the new rows to say if a class is rare.
    """

    classes: np.ndarray
    metric: str
    options: dict[str, Any]
    promised: dict[str, Estimate]
    gives_probabilities: bool
    judged: tuple[str, ...] = ()
    is_open: bool = False

    @classmethod
    def of(cls, predictor: Predictor, metric: str | None = None) -> "Criteria":
        classes = np.array([str(label) for label in predictor.classes], dtype=object)
        decision, promise = predictor.decision, predictor.origin.promise
        code = predictor.named_positive
        positive = None if code is None else classes[code]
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
        own = next(iter(promised), "accuracy" if costs is None else "cost")
        found = cls(classes, own, options, promised, not gives_margins(predictor))
        if promise is not None:
            found = found._for_classes(promise.totals.actual)
        kept = [name for name in promised if name == "accuracy" or has_interval(promised[name])]
        judged = [name for name in dict.fromkeys([found.metric, own]) if name in kept]
        judged = judged or kept[:1]
        if metric is None:
            return replace(found, judged=tuple(judged), is_open=promise is None)
        name = found._own_name(metric)
        return replace(found, metric=name, judged=(name,) if name in kept else tuple(judged))

    def settled(self, class_rows: Ints) -> "Criteria":
        """Given the new rows of each class, for a model that does not know which are rare."""
        is_told = self.is_open and np.count_nonzero(class_rows) > 1
        return self._for_classes(class_rows) if is_told else self

    @property
    def names(self) -> list[str]:
        given = (self.options[key] for key in ("class_weights", "costs", "order"))
        names = dict.fromkeys([self.metric, *standard_names(len(self.classes), *given)])
        return [name for name in names if self.gives_probabilities or name not in _OF_PROBABILITIES]

    @property
    def positive(self) -> int | None:
        label = self.options["positive"]
        return None if label is None else list(self.classes).index(label)

    def measure(self, name: str) -> Measure:
        return measure_named(name, self.classes, **self.options)

    def new_tally(self, room: float = 1.0) -> Tally:
        ranks_likeliest = self.gives_probabilities and self.positive is None
        return Tally(self.classes.tolist(), self.gives_probabilities, ranks_likeliest, room)

    def scorecard(self, tally: Tally) -> Scorecard:
        """Labels that are no class of the model count as one more class. No label is empty."""
        names = [*self.classes, *[""] * CLASS_LIMIT]
        return Scorecard(tally.contingency(names, len(self.classes)), tally.scores, self.options)

    def _for_classes(self, class_rows: Ints | Floats) -> "Criteria":
        if self.metric != "accuracy" or not accuracy_hides_a_class(class_rows / class_rows.sum()):
            return self
        is_ranked = len(self.classes) == 2 or not self.gives_probabilities
        return replace(self, metric="roc_auc" if is_ranked else "log_loss")

    def _own_name(self, metric: str) -> str:
        """One measure can have two names: of many classes, "f1" is "f1_macro"."""
        name = canonical_name(metric)
        if name in _OF_PROBABILITIES and not self.gives_probabilities:
            raise ValueError(
                f"This model gives no probabilities, which {name} needs. Go by roc_auc or accuracy."
            )
        title = self.measure(name).title
        return next((own for own in self.promised if self.measure(own).title == title), name)


def has_interval(estimate: Estimate) -> bool:
    return not math.isnan(estimate.low + estimate.high)


def titled(estimate: Estimate) -> dict[str, Any]:
    return {"title": estimate.title} | estimate.to_dict()


def difference(first: Estimate, second: Estimate, widening: float = 1.0) -> Estimate:
    """Of independent estimates, with Newcombe's interval, which keeps the skew of both."""
    size = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(size, size - widening * below, size + widening * above, title=first.title)
