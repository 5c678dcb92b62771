"""Every measure by name. All of them can be pickled, to travel with a task."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foldwise.data.class_order import class_ranks
from foldwise.data.labels import per_class
from foldwise.evaluation.metrics import rates
from foldwise.evaluation.metrics.costs import cost_matrix
from foldwise.evaluation.metrics.measure_kinds import (
    LabelMeasure,
    LossMeasure,
    Measure,
    RankMeasure,
)
from foldwise.evaluation.metrics.ordinal import DISTANCE, KAPPA, ORDINAL_NAMES, ordinal_measure
from foldwise.evaluation.metrics.predictions import Predictions, positive_code
from foldwise.evaluation.metrics.ranking import precision_area, roc_area
from foldwise.evaluation.metrics.rates import RATES, Totals
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed, suggestion

_AREAS = {
    "roc_auc": ("ROC AUC", roc_area, "it needs rows of {} and rows of another class"),
    "average_precision": ("average precision", precision_area, "no row is truly {}"),
}
_ALIASES = {
    "auc": "roc_auc",
    "brier": "brier_score_loss",
    "brier_score": "brier_score_loss",
    "class_distance": DISTANCE,
    "expected_cost": "cost",
    "fnr": "false_negative_rate",
    "fpr": "false_positive_rate",
    "logloss": "log_loss",
    "mcc": "matthews_corrcoef",
    "neg_brier_score": "brier_score_loss",
    "neg_log_loss": "log_loss",
    "quadratic_kappa": KAPPA,
    "qwk": KAPPA,
    "roc_auc_ovr": "roc_auc_macro",
    "roc_auc_ovr_weighted": "roc_auc_weighted",
    "sensitivity": "recall",
    **{f"{name}_micro": "accuracy" for name in ("f1", "precision", "recall")},
}
_STANDARD = (
    "accuracy",
    "balanced_accuracy",
    *RATES,
    "matthews_corrcoef",
    *_AREAS,
    "log_loss",
    "brier_score_loss",
)
NAMES = (
    *_STANDARD,
    "weighted_accuracy",
    "cost",
    *(f"{name}_{average}" for name in (*RATES, *_AREAS) for average in ("macro", "weighted")),
    *ORDINAL_NAMES,
)
_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)  # As scikit-learn clips.


def measure_named(
    name: str,
    classes: np.ndarray,
    *,
    positive: Any = None,
    class_weights: Any = None,
    costs: Any = None,
    order: Any = None,
) -> Measure:
    """Return a measure for predictions over `classes`.

    A measure of one class takes `positive`. With none named it takes the last of two classes, or
    the macro average of more. Averages leave out classes for which the measure is undefined.
    """
    name, classes = canonical_name(name), np.asarray(classes)
    code = positive_code(classes, positive)
    if name in ORDINAL_NAMES:
        return ordinal_measure(name, classes, class_ranks(classes, order))
    match name:
        case "accuracy":
            return _accuracy(name, name, np.ones(len(classes)))
        case "weighted_accuracy":
            return _weighted_accuracy(class_weights, classes)
        case "balanced_accuracy":
            return _rate(name, "balanced accuracy", "recall", "macro", "of any class")
        case "matthews_corrcoef":
            return LabelMeasure(
                name=name,
                title="Matthews correlation",
                bounds=(-1.0, 1.0),
                undefined="the true labels or the predicted ones are all of one class",
                formula=rates.matthews,
                row_evidence=partial(_rate_evidence, "recall", "macro"),
            )
        case "log_loss" | "brier_score_loss":
            return _probability_loss(name, len(classes))
        case "cost":
            return _cost(costs, classes)
    base, _, average = name.rpartition("_")
    if average not in ("macro", "weighted"):
        base, average = name, "macro" if positive is None and len(classes) > 2 else ""
    title = RATES[base].title if base in RATES else _AREAS[base][0]
    subject = "one class" if average else listed([classes[code]])
    title = f"{average} {title}" if average else f"{title} for {subject}"
    if base in RATES:
        found = _rate(name, title, base, average or code, subject)
        if average and base in ("specificity", "false_positive_rate"):
            return replace(found, trials_per_row=max(len(classes) - 1, 1))
        return found
    _, area, undefined = _AREAS[base]
    return RankMeasure(
        name=name,
        title=title,
        needs="scores",
        undefined=undefined.format(subject),
        is_average=bool(average),
        area=area,
        codes=tuple(range(len(classes))) if average else (code,),
        by_size=average == "weighted",
    )


def measure_for(
    metric: Any, example: Predictions, X: Any = None, *, is_weighted: bool = False, **options: Any
) -> Measure:
    """A measure from our name for it, a scorer, or scikit-learn's name for a scorer.

    A scorer is tried on `example`, whose rows are positions in the user's `X`.
    """
    if not callable(metric):
        try:
            canonical_name(metric)
        except ValueError:
            from sklearn.metrics import get_scorer, get_scorer_names  # Slow, and seldom needed.

            if metric not in get_scorer_names():
                raise
            measure = measure_for(get_scorer(metric), example, is_weighted=is_weighted)
            return replace(measure, name=metric, title=metric)
        return measure_named(metric, example.classes, **options)
    from foldwise.evaluation.metrics.scorers import ScorerMeasure  # It imports scikit-learn.

    return ScorerMeasure.of(metric, example, X, is_weighted)


def standard_names(class_weights: Any = None, costs: Any = None, order: Any = None) -> list[str]:
    """The measures of a summary; those that need weights, costs or an order join given these."""
    options = {"weighted_accuracy": class_weights, "cost": costs} | dict.fromkeys(
        ORDINAL_NAMES, order
    )
    return [*_STANDARD, *(name for name, option in options.items() if option is not None)]


def needs_order(metric: Any) -> bool:
    """Whether a user's metric, which may be a scorer or a slip, is one for ordered classes."""
    try:
        return canonical_name(metric) in ORDINAL_NAMES
    except ValueError:
        return False


def canonical_name(name: str) -> str:
    spelling = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    for candidate in (spelling, spelling.removesuffix("_score")):
        if candidate in NAMES or candidate in _ALIASES:
            return _ALIASES.get(candidate, candidate)
    raise ValueError(f"There is no measure {name!r}. {suggestion(name, [*NAMES, *_ALIASES])}")


def _accuracy(name: str, title: str, weights: Floats) -> Measure:
    return LabelMeasure(
        name=name,
        title=title,
        undefined="no row has any weight",
        formula=partial(_share_right, weights),
        row_evidence=partial(_class_evidence, weights),
    )


def _weighted_accuracy(class_weights: Any, classes: np.ndarray) -> Measure:
    if class_weights is None:
        raise ValueError(
            "weighted_accuracy needs class weights. Give a weight for any of "
            f"{listed(classes)}, or use balanced_accuracy."
        )
    rules.CLASS_WEIGHT.check("class_weights", class_weights)
    if not isinstance(class_weights, Mapping):
        return measure_named("balanced_accuracy", classes)
    weights = per_class(class_weights, classes, "class_weights", default=1.0)
    if not weights.any():
        raise ValueError("Every class weight is 0. Give at least one class a weight.")
    return _accuracy("weighted_accuracy", "class-weighted accuracy", weights)


def _share_right(weights: Floats, totals: Totals) -> Floats:
    return rates.ratio((totals.hits * weights).sum(-1), (totals.actual * weights).sum(-1))


def _class_evidence(weights: Floats, predictions: Predictions, _: Totals) -> Floats:
    return weights[predictions.truth]


def _rate(name: str, title: str, rate: str, over: int | str, subject: str) -> Measure:
    return LabelMeasure(
        name=name,
        title=title,
        higher_is_better=RATES[rate].higher_is_better,
        is_average=isinstance(over, str),
        undefined=RATES[rate].undefined.format(subject),
        formula=partial(_rate_value, rate, over),
        row_evidence=partial(_rate_evidence, rate, over),
    )


def _rate_value(rate: str, over: int | str, totals: Totals) -> Floats:
    values = rates.ratio(*RATES[rate].fraction(totals))
    if isinstance(over, int):
        return values[..., over]
    return rates.defined_mean(values, _shares(over, totals))


def _shares(over: int | str, totals: Totals) -> np.ndarray:
    """How much each class counts in an average."""
    if isinstance(over, int):
        return np.arange(len(totals.actual)) == over
    return totals.actual if over == "weighted" else totals.actual + totals.called > 0


def _rate_evidence(rate: str, over: int | str, predictions: Predictions, totals: Totals) -> Floats:
    """A row counts by its share of the denominators that it is in."""
    fraction, n_classes = RATES[rate].fraction, len(totals.actual)
    per_unit = np.nan_to_num(rates.ratio(_shares(over, totals), fraction(totals)[1]))
    one, none = np.eye(n_classes), np.zeros((n_classes, n_classes))
    as_true = (fraction(Totals(none, one, none))[1] * per_unit).sum(axis=1)
    as_called = (fraction(Totals(none, none, one))[1] * per_unit).sum(axis=1)
    return as_true[predictions.truth] + as_called[predictions.predicted]


def _probability_loss(name: str, n_classes: int) -> Measure:
    title, losses, worst = {
        "log_loss": ("log loss", _log_losses, np.inf),
        "brier_score_loss": ("Brier score", _squared_errors, 1.0 if n_classes == 2 else 2.0),
    }[name]
    return LossMeasure(
        name=name, title=title, needs="probabilities", bounds=(0.0, worst), losses=losses
    )


def _chance_of_truth(predictions: Predictions) -> Floats:
    return np.asarray(predictions.probabilities)[np.arange(len(predictions)), predictions.truth]


def _log_losses(predictions: Predictions) -> Floats:
    return -np.log(np.maximum(_chance_of_truth(predictions), _SMALLEST_PROBABILITY))


def _squared_errors(predictions: Predictions) -> Floats:
    errors = np.array(predictions.probabilities, dtype=np.float64)
    errors[np.arange(len(predictions)), predictions.truth] -= 1
    return np.einsum("ij,ij->i", errors, errors) / (2 if errors.shape[1] == 2 else 1)


def _cost(costs: Any, classes: np.ndarray) -> Measure:
    if costs is None:
        raise ValueError(
            f"The measure 'cost' needs costs. Say what it costs to miss any of {listed(classes)}."
        )
    matrix = cost_matrix(costs, classes)
    return LossMeasure(
        name="cost",
        title="cost per row",
        bounds=(0.0, float(matrix.max())),
        losses=partial(_costs_incurred, matrix),
    )


def _costs_incurred(matrix: Floats, predictions: Predictions) -> Floats:
    return matrix[predictions.truth, predictions.predicted]
