"""The contingency matrix, and the measures of each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.evaluation.display import Tabular
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.rates import RATES, matrix_totals, ratio
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed


@dataclass(frozen=True, eq=False, repr=False)
class PerClass(Tabular):
    """Measures of each class against the rest, as arrays in the order of `classes`.

    `rows` counts each class's true rows. An undefined measure is NaN.
    """

    classes: np.ndarray
    rows: np.ndarray
    precision: Floats
    recall: Floats
    specificity: Floats
    false_positive_rate: Floats
    false_negative_rate: Floats
    f1: Floats

    def _caption(self) -> str:
        return "Each class against the rest"

    def _columns(self) -> dict[str, Any]:
        measures = {name: getattr(self, name) for name in ("rows", *RATES)}
        return {"class": [str(label) for label in self.classes]} | measures

    def _notes(self) -> list[str]:
        undefined = {name: self.classes[np.isnan(getattr(self, name))] for name in RATES}
        return [
            f"{RATES[name].title} undefined: {RATES[name].undefined.format(listed(classes))}"
            for name, classes in undefined.items()
            if len(classes)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Contingency(Tabular):
    """A confusion matrix.

    `counts[i, j]` rows are truly of `classes[i]` and predicted to be of `classes[j]`.
    """

    classes: np.ndarray
    counts: np.ndarray

    def per_class(self) -> PerClass:
        """Return precision, recall, specificity, both error rates and F1 for each class."""
        totals = matrix_totals(self.counts)
        measures = {name: ratio(*rate.fraction(totals)) for name, rate in RATES.items()}
        return PerClass(self.classes, self.counts.sum(axis=1), **measures)

    def _caption(self) -> str:
        return "Contingency matrix: a row for each true class, a column for each predicted one"

    def _columns(self) -> dict[str, Any]:
        names = [str(label) for label in self.classes]
        if len(set(names)) < len(names):  # Such as 1 and "1".
            names = [repr(label) for label in self.classes.tolist()]
        columns = zip(names, self.counts.T, strict=True)
        return {"true": names} | {f"predicted {name}": column for name, column in columns}


def reordered(matrix: Contingency, old_codes: Ints) -> Contingency:
    return Contingency(matrix.classes[old_codes], matrix.counts[np.ix_(old_codes, old_codes)])


def contingency(predictions: Predictions) -> Contingency:
    """Count the rows by true and predicted class."""
    n_classes = len(predictions.classes)
    cells = predictions.truth.astype(np.int64, copy=False) * n_classes + predictions.predicted
    counts = np.bincount(cells, predictions.weights, n_classes**2)
    return Contingency(predictions.classes, counts.reshape(n_classes, n_classes))
