"""Which column of someone's probabilities is which class, when the classes have an order."""

from typing import Any

import numpy as np

from foldwise.data.class_order import class_ranks, codes_in_order
from foldwise.data.labels import distinct_labels, label_values
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.responses import all_classes
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import listed


def classes_in_order(order: list[Any], y_true: Any, y_predicted: Any, numbers: Any) -> np.ndarray:
    """The labels met, sorted; with the steps of the order that are not, if they too have columns.

    A single column is that of the higher of two classes, so those come in their order.
    """
    met = all_classes(*(label_values(y) for y in (y_true, y_predicted) if y is not None))
    classes = met[codes_in_order(met, order)]
    if numbers is not None and (np.shape(numbers)[1:] or (2,))[0] == len(order):
        classes = np.fromiter(order, dtype=object)
        classes[class_ranks(met, order).astype(np.int64)] = met
    return distinct_labels(classes)[0] if np.ndim(numbers) == 2 else classes


def with_classes_reordered(predictions: Predictions, old_codes: Ints) -> Predictions:
    new = np.argsort(old_codes)
    numbers = (predictions.scores, predictions.probabilities)
    scores, probabilities = (None if each is None else each[:, old_codes] for each in numbers)
    codes = new[predictions.truth], new[predictions.predicted]
    classes = predictions.classes[old_codes]
    return Predictions(classes, *codes, scores, probabilities, weights=predictions.weights)


def refuse_other_column_order(predictions: Predictions, order: list[Any]) -> None:
    """Unnamed columns are taken to be sorted. Refuse those that plainly follow `order` instead."""
    classes, codes = predictions.classes, codes_in_order(predictions.classes, order)
    numbers = predictions.scores if predictions.probabilities is None else predictions.probabilities
    top = np.asarray(numbers).argmax(axis=1)
    gains = (codes[top] == predictions.truth).astype(int) - (top == predictions.truth)
    if gains.sum() > np.sqrt(np.count_nonzero(gains)):  # A standard error, as in McNemar's test.
        raise ValueError(
            f"Unnamed columns are taken to be sorted, {listed(classes)}, but these fit the labels "
            f"better as {listed(classes[codes])}. Name them with classes=."
        )
