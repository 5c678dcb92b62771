"""Which column of someone's probabilities is which class, when the classes have an order."""

from typing import Any

import numpy as np

from foldwise.data.class_order import class_ranks, codes_in_order
from foldwise.data.labels import distinct_labels, label_values
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.responses import all_classes
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import DataWarning, listed, warn


def classes_in_order(order: list[Any], y_true: Any, y_predicted: Any, numbers: Any) -> np.ndarray:
    """The labels met; and the steps of the order that are not, if they too have columns."""
    met = all_classes(*(label_values(y) for y in (y_true, y_predicted) if y is not None))
    codes = codes_in_order(met, order)
    if numbers is None or (np.shape(numbers)[1:] or (2,))[0] != len(order):
        return met[codes]
    classes = np.fromiter(order, dtype=object)
    classes[class_ranks(met, order).astype(np.int64)] = met
    return classes


def with_classes_reordered(predictions: Predictions, old_codes: Ints) -> Predictions:
    new = np.argsort(old_codes)
    numbers = (predictions.scores, predictions.probabilities)
    scores, probabilities = (None if each is None else each[:, old_codes] for each in numbers)
    codes = new[predictions.truth], new[predictions.predicted]
    classes = predictions.classes[old_codes]
    return Predictions(classes, *codes, scores, probabilities, weights=predictions.weights)


def warn_of_other_column_order(predictions: Predictions, order: list[Any]) -> None:
    """Unnamed columns may be sorted or in `order`. Say so if the reading not taken fits better."""
    classes = predictions.classes
    numbers = predictions.scores if predictions.probabilities is None else predictions.probabilities
    top = np.asarray(numbers).argmax(axis=1)
    for codes in (np.argsort(distinct_labels(classes)[1]), codes_in_order(classes, order)):
        if (codes[top] == predictions.truth).sum() > (top == predictions.truth).sum():
            warn(
                f"The columns were taken to be {listed(classes)}, but fit the labels better as "
                f"{listed(classes[codes])}. Name them with classes=model.classes_.",
                DataWarning,
                stacklevel=3,
            )
