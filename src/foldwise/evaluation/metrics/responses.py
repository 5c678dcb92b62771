"""Predictions from a sweep's scores, from any fitted classifier, or from plain arrays."""

from typing import Any

import numpy as np

from foldwise.classifiers.fitted import FormScorer
from foldwise.classifiers.form import (
    Output,
    as_probabilities,
    top_class,
    two_sided,
    with_absent_classes,
)
from foldwise.data.labels import Labels, coded_labels, distinct_labels, label_values
from foldwise.data.weights import relative_weights
from foldwise.evaluation.metrics.predictions import Predictions, positive_code
from foldwise.runtime.arrays import Bools, Floats, Ints, softmax
from foldwise.runtime.messages import counted, listed

_ROUNDING = 1e-6
_SUM_TOLERANCE = 0.005
"""Per class: probabilities written to a file are rounded, and no longer sum to exactly 1."""


def as_offered(estimator: FormScorer[Any], scores: Floats) -> tuple[Floats, Output]:
    """Logits become probabilities where a fitted `estimator` would give only those.

    Probabilities that round to 1 tie, and so rank rows less well than their logits do.
    """
    if estimator._output == "logit" and not hasattr(estimator, "decision_function"):
        return softmax(scores), "probability"
    return scores, estimator._output


def from_scores(scores: Floats, output: Output, labels: Labels, rows: Ints) -> Predictions:
    """`scores` are those of one of our methods on `rows`."""
    return Predictions(
        labels.classes,
        labels.codes[rows],
        top_class(scores),
        None if output == "probability" else scores,
        as_probabilities(scores, output),
        rows,
    )


def from_model(
    model: Any, X: Any, classes: np.ndarray, truth: Ints, *, labels_only: bool = False
) -> Predictions:
    """Ask a fitted classifier. Its columns are aligned to `classes`, of which it may know part."""
    predicted = _codes(label_values(model.predict(X)), classes)
    scores = probabilities = None
    if not labels_only and hasattr(model, "classes_"):
        known = _codes(np.asarray(model.classes_), classes)
        if hasattr(model, "predict_proba"):
            probabilities = _aligned(model.predict_proba(X), known, len(classes), "probability")
        if hasattr(model, "decision_function") and (probabilities is None or len(classes) == 2):
            margins = np.asarray(model.decision_function(X), dtype=np.float64)
            margins = two_sided(margins) if margins.ndim == 1 else margins
            if margins.shape[1] == len(known):  # Not so where there is a column per pair.
                scores = _aligned(margins, known, len(classes), "margin")
    return Predictions(classes, truth, predicted, scores, probabilities)


def raw_scores(model: Any, X: Any, classes: np.ndarray) -> tuple[Floats, Output]:
    """A fitted classifier's most telling (rows, classes) numbers, and what kind they are."""
    if isinstance(model, FormScorer) and type(model).__module__.startswith("foldwise."):
        known = _codes(model.classes_, classes)
        return _aligned(model._scores(X), known, len(classes), model._output), model._output
    if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        known = _codes(np.asarray(model.classes_), classes)
        return _aligned(model.predict_proba(X), known, len(classes), "probability"), "probability"
    found = from_model(model, X, classes, np.empty(0, np.int64))
    if found.scores is None:
        return np.eye(len(classes))[found.predicted], "probability"
    return found.scores, "margin"


def as_predictions(
    y_true: Any,
    y_predicted: Any = None,
    *,
    probabilities: Any = None,
    scores: Any = None,
    classes: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
) -> Predictions:
    """Check labels and scores from any source, for the measures and curves.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_predicted : array-like of shape (n_rows,), optional
        By default, the class with the highest probability or score.
    probabilities, scores : array-like of shape (n_rows, n_classes) or (n_rows,), optional
        One column is that of the `positive` of two classes; a score above 0 favours it.
    classes : array-like, optional
        The classes, in the order of the columns. By default, the labels met, sorted.
    positive : label, optional
        By default, the second class.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. Only the proportions matter.
    """
    if y_predicted is None and probabilities is None and scores is None:
        raise ValueError("There is nothing to score. Give y_predicted, probabilities or scores.")
    met = [coded_labels(y) for y in (y_true, y_predicted) if y is not None]
    n_rows, n_predicted = len(met[0][1]), len(met[-1][1])
    if not n_rows or n_predicted != n_rows:
        raise ValueError(
            f"There are {counted(n_rows, 'true label')} and {n_predicted:,} predicted. "
            "Give at least one row, and a prediction for each."
        )
    if classes is None:
        classes = all_classes(*(labels for labels, _ in met))
        numbers = scores if probabilities is None else probabilities
        if np.ndim(numbers) == 1 and classes.dtype.kind in "biuf" and {*classes} <= {0, 1}:
            classes = np.array([0, 1], dtype=classes.dtype)  # Even if one of them is not met.
    classes = label_values(classes)
    codes = [_recoded(places, labels, classes) for labels, places in met]
    shape = (n_rows, len(classes))
    sides = slice(None, None, 1 if positive_code(classes, positive) else -1)
    if scores is not None:
        order = sides if np.ndim(scores) == 1 else slice(None)
        scores = _columns(scores, "scores", shape)[:, order]
    if probabilities is not None:
        order = sides if np.ndim(probabilities) == 1 else slice(None)
        probabilities = probability_columns(probabilities, "probabilities", shape)[:, order]
    if y_predicted is None:
        codes.append(top_class(scores if probabilities is None else probabilities))
    weights = relative_weights(sample_weight, shape[0])
    return Predictions(classes, codes[0], codes[1], scores, probabilities, weights=weights)


def all_classes(*label_arrays: np.ndarray) -> np.ndarray:
    """The sorted labels found in any of the arrays."""
    found = [distinct_labels(values)[0] for values in label_arrays]
    if len({classes.dtype for classes in found}) > 1:  # Or NumPy would merge 1 and "1".
        found = [classes.astype(object) for classes in found]
    return distinct_labels(np.concatenate(found))[0]


def are_probabilities(numbers: Floats) -> Bools:
    """For each row, whether it could be a probability for each class."""
    within = (numbers >= -_ROUNDING) & (numbers <= 1 + _ROUNDING)
    adds_up = np.abs(numbers @ np.ones(numbers.shape[1]) - 1) <= _SUM_TOLERANCE * numbers.shape[1]
    return adds_up if within.all() else adds_up & within.all(axis=1)  # A short axis is slow.


def probability_columns(given: Any, name: str, shape: tuple[int, int]) -> Floats:
    """Check probabilities, of which one column is that of the second of two classes."""
    probabilities = _columns(given, name, shape)
    proper = are_probabilities(probabilities)
    if not proper.all():
        row = int(proper.argmin())
        raise ValueError(
            f"Row {row + 1:,} has the {name} {listed(probabilities[row])}. "
            "They must lie from 0 to 1 and sum to 1; give other numbers as scores."
        )
    return probabilities


def _columns(given: Any, name: str, shape: tuple[int, int]) -> Floats:
    values = np.asarray(given, dtype=np.float64)
    if values.shape == shape[:1] and shape[1] == 2:
        values = two_sided(values) if name == "scores" else np.stack([1 - values, values], axis=1)
    elif values.shape == shape[:1] and name == "scores":
        values = values[:, None]
    else:
        values = values.copy()  # Measures are taken later, and the caller may reuse the array.
    if values.shape != shape:
        raise ValueError(
            f"{name} has shape {values.shape}, but there are {counted(shape[0], 'row')} and "
            f"{counted(shape[1], 'class', 'classes')}. Pass classes= to name the columns."
        )
    if not np.isfinite(values).all():
        row = np.isfinite(values).all(axis=1).argmin()
        raise ValueError(f"{name} is missing or infinite in row {row + 1:,}. Fill it in.")
    return values


def _codes(values: np.ndarray, classes: np.ndarray) -> Ints:
    found, codes = distinct_labels(values)
    return _recoded(codes, found, classes)


def _recoded(codes: Ints, found: np.ndarray, classes: np.ndarray) -> Ints:
    """From positions in `found` to those in `classes`."""
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    strangers = [label for label in found.tolist() if label not in code_of]
    if strangers:
        raise ValueError(
            f"The labels include {listed(strangers)}, but the classes are {listed(classes)}. "
            "Use a classifier, and labels of one type."
        )
    new = [code_of[label] for label in found.tolist()]
    return codes if new == [*range(len(new))] else np.array(new, dtype=np.int64)[codes]


def _aligned(columns: Any, known: Ints, n_classes: int, output: Output) -> Floats:
    order = np.argsort(known)
    ordered = np.asarray(columns, dtype=np.float64)[:, order]
    return with_absent_classes(ordered, known[order], n_classes, output)
