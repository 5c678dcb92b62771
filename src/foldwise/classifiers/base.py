"""What all our estimators share: checking input, fitting to a form, and predicting from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from foldwise.classifiers.fitted import Fitted, FormScorer, FormType
from foldwise.classifiers.form import top_class
from foldwise.data.labels import (
    Labels,
    accuracy,
    as_labels,
    distinct_labels,
    matching_codes,
    require_two_weighted_classes,
)
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.messages import suggestion
from foldwise.runtime.rules import as_seed
from foldwise.runtime.threads import checkpoint, serial_blas
from foldwise.schema.frames import as_table

Setting = Mapping[str, Any]

_COMMON_RULES = {
    "class_weight": rules.CLASS_WEIGHT,
    "n_jobs": rules.JOBS,
    "random_state": rules.SEED,
    "scale": rules.FLAG,
}


class Classifier(ClassifierMixin, BaseEstimator, FormScorer[FormType]):
    """A method declares its rules and output, and implements `_learn`.

    Its fitted attributes are properties that read `_fitted`.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {}
    _swept: ClassVar[frozenset[str]] = frozenset()
    """Parameters whose values `_sweep_fold` serves from shared work."""
    _takes_float32: ClassVar[bool] = False
    """Whether `_learn` reads `table.cells` in either precision, which spares a copy."""

    def _learn(self, table: Table, labels: Labels) -> tuple[FormType, Any]:
        """Return the form and the record.

        Every row has positive weight, class weights included. Every level and every class
        occurs, and there are at least two classes.
        """
        raise NotImplementedError

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        """Yield, in order, the scores on `test` that a separate fit of each setting would give.

        Settings hold only `_swept` parameters. `train` and `labels` are as for `_learn`.
        """
        for setting in settings:
            checkpoint()
            form, _ = self._with(setting)._learn(train, labels)
            yield form.scores(test, self._threads)

    def _leave_one_out(self, table: Table, labels: Labels) -> Floats | None:
        """Each row's scores from a fit on all the others, or None without an exact short cut.

        Only offered unit weights and classes of two rows or more.
        """
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` and labels `y`. A row of weight 3 counts as three rows."""
        self._check_parameters()
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        table = as_table(X, keeps_float32=self._takes_float32)
        given = as_labels(y, len(table), sample_weight)
        table, labels, present = self._training_set(table, given)
        require_two_weighted_classes(given, labels)
        with serial_blas:
            form, record = self._learn(table, labels)
        self.fitted_ = Fitted(table.schema, given.classes, present, form, record)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, as it was given to `fit`."""
        return self._fitted.classes.take(self._scores(X, top_class))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that `predict` gets right. The label 1 matches the class "1"."""
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        answers, codes = distinct_labels(self.predict(X))  # A subclass may predict otherwise.
        predicted = matching_codes(answers, self.classes_)[codes]
        return accuracy(self.classes_, predicted, y, sample_weight)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.schema)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._fitted.schema.named:
            raise AttributeError("feature_names_in_ needs a fit on named columns.")
        return np.array(self._fitted.schema.names, dtype=object)

    @property
    def _fitted(self) -> Fitted[FormType]:
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    def _seed(self) -> int:
        """One number from which to derive all of a fit's randomness."""
        return as_seed(getattr(self, "random_state", None))

    def _training_set(self, table: Table, labels: Labels) -> tuple[Table, Labels, Ints]:
        labels = labels.reweighted(getattr(self, "class_weight", None))
        if not labels.weights.all():
            kept = np.flatnonzero(labels.weights)
            table, labels = table.take(kept), labels.take(kept)
        return table.for_training(), *labels.without_absent_classes()

    def _with(self, setting: Setting) -> Self:
        """An unfitted copy with other parameters; far quicker than `clone`."""
        names = _defaults(self.__class__.__init__).keys()
        for name in setting.keys() - names:
            hint = suggestion(name, sorted(names))
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}. {hint}")
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **setting)
        changed.__dict__.pop("fitted_", None)
        return changed

    def _check_parameters(self) -> None:
        for name, default in _defaults(self.__class__.__init__).items():
            value = getattr(self, name)
            if value is not default and (rule := self._rules.get(name) or _COMMON_RULES.get(name)):
                rule.check(f"{type(self).__name__}'s {name}", value)

    def _check_loaded(self) -> None:
        """Raise ValueError unless state read from a file is safe. Extend it to check a record."""
        self._fitted.form.check(self._fitted.schema, len(self._fitted.present))

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class ProbabilityMixin:
    """For a Classifier whose scores are probabilities or logits."""

    def predict_proba(self: Any, X: Any) -> Floats:
        """Return each class's probability, in the order of `classes_`."""
        return self._scores(X) if self._output == "probability" else self._scores(X, softmax)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class StagedMixin(ProbabilityMixin):
    """For a Classifier that grows in rounds, and whose `_staged_scores` yields their logits."""

    def staged_predict(self: Any, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        return (self.classes_[scores.argmax(axis=1)] for scores in self._staged_scores(X))

    def staged_predict_proba(self: Any, X: Any) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return map(softmax, self._staged_scores(X))


class MarginMixin:
    """For a Classifier whose scores are margins or logits."""

    def decision_function(self: Any, X: Any) -> Floats:
        """Return a score per class; for two classes, one score that favours the second."""
        return self._scores(X, as_decision)


def as_decision(scores: Floats) -> Floats:
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


@cache
def _defaults(initialiser: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = signature(initialiser).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}
