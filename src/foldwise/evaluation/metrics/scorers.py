"""A scikit-learn scorer as a measure, with influences from the jackknife."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from foldwise.classifiers.base import as_decision
from foldwise.data.labels import distinct_labels
from foldwise.data.user_rows import take_rows
from foldwise.evaluation.metrics.contingency import contingency
from foldwise.evaluation.metrics.measure_kinds import Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.runtime.arrays import Floats, Ints

_JACKKNIFE_BLOCKS = 50


class Replay(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted classifier, to a scorer that will ask about one set of rows.

    Its classes and columns are sorted, as scikit-learn's metrics take them to be.
    """

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        self._columns = np.argsort(distinct_labels(predictions.classes)[1])
        self.classes_ = predictions.classes[self._columns]
        self.gave_scores_ = False

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions.classes[self.predictions.predicted]

    @available_if(lambda self: self.predictions.probabilities is not None)
    def predict_proba(self, X: Any) -> Any:
        self.gave_scores_ = True
        return np.asarray(self.predictions.probabilities)[:, self._columns]

    @available_if(lambda self: self.predictions.scores is not None)
    def decision_function(self, X: Any) -> Floats:
        self.gave_scores_ = True
        return as_decision(np.asarray(self.predictions.scores)[:, self._columns])


@dataclass(frozen=True, eq=False, kw_only=True)
class ScorerMeasure(Measure):
    """A function `(estimator, X, y)` for which higher is better.

    X : the user's rows, for a scorer that may read them.
    is_weighted : whether the user gave weights. Those of repeats alone are all alike.
    by_counts : where a confusion matrix, as weighted rows, is all that it needs: the value of
        each one so far. Thousands of settings give far fewer matrices.
    """

    scorer: Any
    X: Any = None
    is_weighted: bool = False
    by_counts: dict[bytes, float] | None = None

    @classmethod
    def of(cls, scorer: Any, example: Predictions, X: Any, is_weighted: bool) -> "ScorerMeasure":
        """Try the scorer on `example`, to refuse it early and to learn what it asks for."""
        name, is_made = _name_of(scorer), hasattr(scorer, "_score_func")
        measure = cls(
            name=name,
            title=name,
            bounds=(-np.inf, np.inf),
            undefined="the scorer gives no number for these rows",
            scorer=scorer,
            X=None if is_made else X,
            is_weighted=is_weighted,
        )
        try:
            value, asked = measure._called(example)
            if not np.isfinite(value):
                raise ValueError(f"it gave {value}")
        except Exception as error:
            remedy = "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
            if is_made:
                remedy = "Check its arguments, such as pos_label and average."
            if is_weighted and "sample_weight" in str(error):
                remedy = "With row weights, it must take sample_weight."
            raise ValueError(
                f"The metric {name} fails as a scorer on these labels. {remedy} Its error was "
                f"{type(error).__name__}: {error}"
            ) from error
        if asked.gave_scores_:
            return replace(measure, needs="scores")
        with suppress(Exception):  # It may take no weights, or read them otherwise.
            counted = replace(measure, by_counts={})
            if is_made and np.isclose(counted(example), value, rtol=1e-9, atol=0):
                return counted
        return measure

    def unit_influences(self, predictions: Predictions, units: Ints, n_units: int = 0) -> Floats:
        """Leave out blocks of units in turn. A block's whole influence goes to one of its units."""
        distinct, places = np.unique(units, return_inverse=True)
        n_blocks = min(_JACKKNIFE_BLOCKS, len(distinct))
        order = np.random.default_rng(0).permutation(len(distinct))
        blocks = np.argsort(order)[places] % n_blocks
        values = np.array([self(predictions.take(blocks != block)) for block in range(n_blocks)])
        influences = np.zeros(max(n_units, distinct[-1] + 1))
        if not np.isnan(values).all():
            deviations = np.nan_to_num(np.nanmean(values) - values)
            influences[distinct[order[:n_blocks]]] = deviations * np.sqrt(1 - 1 / n_blocks)
        return influences

    def perfect_value(self, predictions: Predictions) -> float:
        certain = np.eye(len(predictions.classes))[predictions.truth]
        return self(
            replace(predictions, predicted=predictions.truth, scores=None, probabilities=certain)
        )

    def one_more_mistake(self, predictions: Predictions) -> float:
        """The most that it loses if the first right answer for some class is made wrong."""
        right = np.flatnonzero(predictions.truth == predictions.predicted)
        codes, firsts = np.unique(predictions.truth[right], return_index=True)
        value, losses = self(predictions), [0.0]
        for code, row in zip(codes[:_JACKKNIFE_BLOCKS], right[firsts], strict=False):
            truth = predictions.truth.copy()
            truth[row] = (code + 1) % len(predictions.classes)
            losses.append(value - self(replace(predictions, truth=truth)))
        return float(np.nanmax(losses))

    def _value(self, predictions: Predictions) -> float:
        folds = predictions.folds
        if self.by_counts is not None:
            return self._of_counts(predictions, self.by_counts)
        if folds is not None and self.needs == "scores":  # As for ROC AUC: see `with_folds`.
            values = [self._pooled(predictions.take(folds == fold)) for fold in np.unique(folds)]
            sizes = np.bincount(folds, row_weights(predictions))[np.unique(folds)]
            if 2 * sizes[defined := ~np.isnan(values)].sum() > sizes.sum():
                return float(np.average(np.array(values)[defined], weights=sizes[defined]))
        return self._pooled(predictions)

    def _of_counts(self, predictions: Predictions, known: dict[bytes, float]) -> float:
        counts = contingency(
            predictions if self.is_weighted else replace(predictions, weights=None)
        ).counts
        truth, predicted = np.nonzero(counts)
        cells = Predictions(
            predictions.classes, truth, predicted, weights=counts[truth, predicted] * 1.0
        )
        key = hashlib.sha256(np.array([truth, predicted, row_weights(cells)]).tobytes()).digest()
        if key not in known:
            known[key] = replace(self, is_weighted=True)._pooled(cells)
        return known[key]

    def _pooled(self, predictions: Predictions) -> float:
        try:
            value = self._called(predictions)[0]
        except (ValueError, ZeroDivisionError):  # As when a fold lacks a class.
            return np.nan
        return value if np.isfinite(value) else np.nan

    def _called(self, predictions: Predictions) -> tuple[float, Replay]:
        if predictions.scores is None and predictions.probabilities is not None:
            logits = np.log(np.maximum(predictions.probabilities, 1e-300))
            predictions = replace(predictions, scores=logits)
        model, y = Replay(predictions), predictions.classes[predictions.truth]
        X = None if self.X is None else take_rows(self.X, row_positions(predictions))
        weights = {"sample_weight": row_weights(predictions)} if self.is_weighted else {}
        with config_context(skip_parameter_validation=True):
            return float(self.scorer(model, X, y, **weights)), model


def _name_of(scorer: Any) -> str:
    function = getattr(scorer, "_score_func", scorer)
    function = getattr(function, "func", function)  # A partial.
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "score")
    return f"neg_{name}" if getattr(scorer, "_sign", 1) < 0 else name
