"""Every measure by name. All of them can be pickled, to travel with a task."""

import re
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
    TopClassesMeasure,
)
from foldwise.evaluation.metrics.ordinal import DISTANCE, KAPPA, ORDINAL_NAMES, ordinal_measure
from foldwise.evaluation.metrics.predictions import Predictions, positive_code
from foldwise.evaluation.metrics.ranking import (
    gini_area,
    precision_area,
    recall_within,
    roc_area,
    widest_lead,
)
from foldwise.evaluation.metrics.rates import RATES, Totals
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed, suggestion

_BOTH_SIDES = "it needs rows of {} and rows of another class"
_AREAS: dict[str, dict[str, Any]] = {
    "roc_auc": {"title": "ROC AUC", "area": roc_area},
    "average_precision": {
        "title": "average precision",
        "area": precision_area,
        "undefined": RATES["recall"].undefined,
    },
    "ks": {"title": "KS", "area": widest_lead, "flattery": 1.0},
    "gini": {"title": "Gini", "area": gini_area, "bounds": (-1.0, 1.0)},
}
_TOP_CLASSES = re.compile(r"top_(k|[1-9]\d*)_accuracy")
_RECALL_WITHIN = re.compile(r"recall_at_(\d\d?(?:\.\d+)?)%")
_USUAL_K = 2  # As in scikit-learn.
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
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score_loss",
)
NAMES = (
    *_STANDARD,
    "ks",
    "gini",
    "top_k_accuracy",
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
    if top := _TOP_CLASSES.fullmatch(name):
        k = _USUAL_K if top[1] == "k" else int(top[1])
        return TopClassesMeasure(name=name, title=f"top-{k} accuracy", needs="scores", k=k)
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
    subject = "one class" if average else listed([classes[code]])
    fields: dict[str, Any] = (
        {"title": RATES[base].title} if base in RATES else _ranking_fields(base)
    )
    title = f"{average} {fields['title']}" if average else f"{fields['title']} for {subject}"
    if base in RATES:
        found = _rate(name, title, base, average or code, subject)
        if average and base in ("specificity", "false_positive_rate"):
            return replace(found, trials_per_row=max(len(classes) - 1, 1))
        return found
    undefined = fields.get("undefined", _BOTH_SIDES).format(subject)
    fields = {**fields, "title": title, "undefined": undefined}
    return RankMeasure(
        name=name,
        needs="scores",
        is_average=bool(average),
        codes=tuple(range(len(classes))) if average else (code,),
        by_size=average == "weighted",
        **fields,
    )


def _ranking_fields(name: str) -> dict[str, Any]:
    if within := _RECALL_WITHIN.fullmatch(name):
        area = partial(recall_within, float(within[1]) / 100)
        undefined = RATES["recall"].undefined
        return {"title": f"recall in the top {within[1]}%", "area": area, "undefined": undefined}
    return _AREAS[name]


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


def standard_names(
    n_classes: int = 0, class_weights: Any = None, costs: Any = None, order: Any = None
) -> list[str]:
    """The measures of a summary; those that need weights, costs or an order join given these."""
    options = {"weighted_accuracy": class_weights, "cost": costs} | dict.fromkeys(
        ORDINAL_NAMES, order
    )
    tops = [name for name, k in (("top_k_accuracy", 2), ("top_3_accuracy", 3)) if k < n_classes]
    own = ["ks", "gini"] if n_classes == 2 else tops
    return [*_STANDARD, *own, *(name for name, option in options.items() if option is not None)]


def is_measure(name: str) -> bool:
    """Whether this is a measure's own name. Some hold a number: top_3_accuracy, recall_at_2%."""
    within = _RECALL_WITHIN.fullmatch(name)
    return name in NAMES or bool(_TOP_CLASSES.fullmatch(name) or (within and float(within[1])))


def needs_order(metric: Any) -> bool:
    """Whether a user's metric, which may be a scorer or a slip, is one for ordered classes."""
    try:
        return canonical_name(metric) in ORDINAL_NAMES
    except ValueError:
        return False


def canonical_name(name: str) -> str:
    spelling = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    for candidate in (spelling, spelling.removesuffix("_score")):
        if is_measure(candidate) or candidate in _ALIASES:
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
    chances = np.asarray(predictions.probabilities)
    return chances.take(np.arange(0, chances.size, chances.shape[1]) + predictions.truth)


def _log_losses(predictions: Predictions) -> Floats:
    return -np.log(np.maximum(_chance_of_truth(predictions), _SMALLEST_PROBABILITY))


def _squared_errors(predictions: Predictions) -> Floats:
    if len(predictions.classes) == 2:  # Of one class only, as in scikit-learn.
        return np.square(np.asarray(predictions.probabilities)[:, 1] - predictions.truth)
    errors = np.array(predictions.probabilities, dtype=np.float64, order="C")
    errors.ravel()[np.arange(0, errors.size, errors.shape[1]) + predictions.truth] -= 1
    return np.einsum("ij,ij->i", errors, errors)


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
