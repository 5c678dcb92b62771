"""What a model said about some rows, beside the truth. Every measure is a function of this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.data.labels import Labels, class_code, default_positive
from foldwise.runtime.arrays import Floats, Ints

_PER_ROW = ("truth", "predicted", "scores", "probabilities", "rows", "weights", "folds")


@dataclass(frozen=True, eq=False)
class Predictions:
    """True and predicted classes, with the scores behind them.

    Attributes
    ----------
    classes : array of shape (n_classes,)
    truth, predicted : arrays of shape (n_rows,)
        Positions in `classes`.
    scores : array of shape (n_rows, n_classes), optional
        For ranking rows. With two classes, the ranking is by the columns' difference.
    probabilities : array of shape (n_rows, n_classes), optional
        These rank the rows where there are no scores, or more than two classes.
    rows : array of shape (n_rows,), optional
        Positions in the table.
    weights : array of shape (n_rows,), optional
        How much each row counts.
    folds : array of shape (n_rows,), optional
        Each row's fold. ROC AUC and average precision then rank rows within folds only.
    """

    classes: np.ndarray
    truth: Ints
    predicted: Ints
    scores: Floats | None = None
    probabilities: Floats | None = None
    rows: Ints | None = None
    weights: Floats | None = None
    folds: Ints | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, index: Any) -> "Predictions":
        """Return the rows chosen by positions, a mask or a slice."""
        arrays: list[Any] = [getattr(self, name) for name in _PER_ROW]
        taken: list[Any] = [None if array is None else array[index] for array in arrays]
        return Predictions(self.classes, *taken)

    @staticmethod
    def joined(parts: Sequence["Predictions"]) -> "Predictions":
        """Stack parts that share their classes. What any part lacks, the whole lacks."""
        fields = [[getattr(part, name) for part in parts] for name in _PER_ROW]
        stacked: list[Any] = [
            None if any(array is None for array in arrays) else np.concatenate(arrays)
            for arrays in fields
        ]
        return Predictions(parts[0].classes, *stacked)


def with_folds(predictions: Predictions, sizes: Sequence[int] | Ints) -> Predictions:
    """Mark successive folds of these sizes, unless they are stratified.

    A fold rich in a class is scored by a model that saw few of it, so ranking rows across such
    folds would compare models, not rows. Stratified folds are pooled, which is steadier.
    """
    folds, n_classes = np.repeat(np.arange(len(sizes)), sizes), len(predictions.classes)
    if max(sizes) > 1:
        cells = np.bincount(folds * n_classes + predictions.truth, None, len(sizes) * n_classes)
        counts = cells.reshape(-1, n_classes)
        if np.abs(counts - np.outer(sizes, counts.sum(axis=0)) / len(folds)).max() >= 2:
            return replace(predictions, folds=folds)
    return predictions


def row_weights(predictions: Predictions) -> Floats:
    return np.ones(len(predictions)) if predictions.weights is None else predictions.weights


def row_positions(predictions: Predictions) -> Ints:
    return np.arange(len(predictions)) if predictions.rows is None else predictions.rows


def class_scores(predictions: Predictions, code: int) -> Floats:
    """One score per row, higher where class `code` is likelier."""
    scores, probabilities = predictions.scores, predictions.probabilities
    if scores is not None and len(predictions.classes) == 2:
        return scores[:, code] - scores[:, 1 - code]
    # A logit means nothing apart from its row's others, so probabilities come first.
    columns = scores if probabilities is None else probabilities
    if columns is None:
        raise ValueError("Ranking rows needs scores or probabilities, and there are only labels.")
    return columns[:, code]


def positive_code(labels_or_classes: Labels | np.ndarray, positive: Any = None) -> int:
    """The class named, or else the last in sorted order, or the greatest of numbers."""
    classes = getattr(labels_or_classes, "classes", labels_or_classes)
    if positive is None:
        return default_positive(np.asarray(classes))
    return class_code(positive, np.asarray(classes), "positive")
