"""A search's `scoring` argument, applied to fitted estimators or to a sweep's scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRequest

from foldwise.classifiers.base import Classifier
from foldwise.classifiers.form import Output
from foldwise.data.class_order import natural_order
from foldwise.data.labels import Labels, as_labels, label_values
from foldwise.data.user_rows import count_rows, take_rows
from foldwise.evaluation.metrics import responses
from foldwise.evaluation.metrics.measures import (
    NAMES,
    Measure,
    canonical_name,
    measure_named,
    needs_order,
)
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.scorers import Replay
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import suggestion

_SAME_AS_OURS = frozenset(
    {"accuracy", "balanced_accuracy", "f1_macro", "f1_weighted", "neg_log_loss", "roc_auc"}
)
_NEED_LABEL_ONE = frozenset({"average_precision", "f1", "precision", "recall"})


@dataclass(frozen=True, eq=False)
class MeasureScorer:
    """One of our measures as a scikit-learn scorer: higher is better, so a loss is negated."""

    name: str
    classes: np.ndarray

    @cached_property
    def _measure(self) -> Measure:
        return measure_named(self.name, self.classes)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        classes = responses.all_classes(self.classes, label_values(y))
        scorer = self if len(classes) == len(self.classes) else MeasureScorer(self.name, classes)
        labels = as_labels(y, count_rows(X), sample_weight, classes)
        labels_only = self._measure.needs == "labels"
        predictions = responses.from_model(
            estimator, X, classes, labels.codes, labels_only=labels_only
        )
        return scorer._of(replace(predictions, weights=labels.weights))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self.name)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _of(self, predictions: Predictions) -> float:
        measure = self._measure
        if not measure.applies_to(predictions):
            raise ValueError(
                f"{measure.title} needs {measure.needs}, which this estimator does not give. "
                "Score it by accuracy, or wrap it in CalibratedClassifierCV."
            )
        return measure(predictions) if measure.higher_is_better else -measure(predictions)


def scorers_for(scoring: Any, estimator: Any, classes: np.ndarray | None) -> dict[str, Any]:
    """Scorers by name; a single one is named "score"."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {"score": _scorer(scoring, estimator, classes)}
    if isinstance(scoring, list | tuple | set) and all(isinstance(name, str) for name in scoring):
        scoring = {name: name for name in scoring}
    if not (scoring and isinstance(scoring, Mapping)):
        raise ValueError(f"scoring must be a name, a scorer, or a list or dict, not {scoring!r}.")
    return {name: _scorer(each, estimator, classes) for name, each in scoring.items()}


def routed_scoring(scoring: Any, estimator: Any, classes: np.ndarray | None) -> Any:
    """`scoring` as scikit-learn's own search takes it, under metadata routing.

    A name cannot request metadata, so it gets `sample_weight`, as it does without routing.
    """
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: routed_scoring(each, estimator, classes) for name, each in scoring.items()}
    if not isinstance(scoring, str):
        return scoring
    if classes is None and scoring not in _their_names():  # Asked only for its request, before fit.
        return MeasureScorer(scoring, np.empty(0))
    scorer = _scorer(scoring, estimator, classes)
    if isinstance(scorer, MeasureScorer):
        return scorer
    with config_context(enable_metadata_routing=True):
        return scorer.set_score_request(sample_weight=True)


def needs_no_model(scorer: Any) -> bool:
    """Whether the scorer reads only predictions, so that a sweep can serve it."""
    return isinstance(scorer, MeasureScorer | type(get_scorer("accuracy")))


@dataclass(frozen=True, eq=False)
class Scoring:
    """The reducer of a search: it keeps a dict of scores."""

    scorers: dict[str, Any]
    y: Any
    labels: Labels | None
    weights: Floats | None

    @cached_property
    def _accuracy_alone(self) -> bool:
        only = self.scorers.get("score") if len(self.scorers) == 1 else None
        return isinstance(only, MeasureScorer) and only.name == "accuracy" and self.weights is None

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> dict[str, float]:
        assert self.labels is not None
        if self._accuracy_alone:  # Scoring by the general path would outlast a quick sweep.
            right = responses.top_class(scores) == self.labels.codes[rows]
            return {"score": np.count_nonzero(right) / len(rows)}
        predictions = responses.from_scores(scores, output, self.labels, rows)
        if self.weights is not None:
            predictions = replace(predictions, weights=self.weights[rows])
        return {
            name: scorer._of(predictions)
            if isinstance(scorer, MeasureScorer)
            else self._applied(scorer, Replay(predictions), None, rows)
            for name, scorer in self.scorers.items()
        }

    def of_model(self, model: Any, X: Any, rows: Ints) -> dict[str, float]:
        found = {name: self._applied(each, model, X, rows) for name, each in self.scorers.items()}
        return found["score"] if isinstance(found.get("score"), dict) else found

    def _applied(self, scorer: Any, model: Any, X: Any, rows: Ints) -> Any:
        given = () if self.y is None else (take_rows(self.y, rows),)
        if self.weights is None or not _takes_weights(scorer, model):
            return scorer(model, X, *given)
        return scorer(model, X, *given, sample_weight=self.weights[rows])


def _scorer(scoring: Any, estimator: Any, classes: np.ndarray | None) -> Any:
    """scikit-learn's names keep its meanings; ours serve where it has none or would fail."""
    by_accuracy = ClassifierMixin.score, Classifier.score
    if scoring is None and getattr(type(estimator), "score", None) in by_accuracy:
        scoring = "accuracy"
    if classes is None or not isinstance(scoring, str):
        return check_scoring(estimator, scoring)
    has_label_one = len(classes) == 2 and 1 in classes.tolist()
    if scoring in _SAME_AS_OURS or (scoring in _NEED_LABEL_ONE and not has_label_one):
        return MeasureScorer(canonical_name(scoring), classes)
    if scoring in _their_names():
        return get_scorer(scoring)
    try:
        name = canonical_name(scoring)
    except ValueError:
        hint = suggestion(scoring, [*NAMES, *sorted(_their_names())])
        raise ValueError(f"There is no scoring {scoring!r}. {hint}") from None
    if needs_order(name) and natural_order(classes) is None:
        raise ValueError(f"{scoring} needs ordered classes. Give the labels as numbers.")
    return MeasureScorer(measure_named(name, classes).name, classes)


@cache
def _their_names() -> frozenset[str]:
    return frozenset(get_scorer_names())


def _takes_weights(scorer: Any, model: Any) -> bool:
    if needs_no_model(scorer):
        return True
    defers_to_model = type(scorer).__module__.startswith("sklearn.")
    return "sample_weight" in signature(model.score if defers_to_model else scorer).parameters
