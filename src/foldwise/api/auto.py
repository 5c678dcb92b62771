"""The whole study as a scikit-learn estimator."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from foldwise.api.compare import compare
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.screening import TextChoice
from foldwise.evaluation.resampling.nesting import NestsItself
from foldwise.runtime.arrays import Bools, Floats


class _RowArguments(TypedDict, total=False):
    """What `AutoClassifier.fit` takes for each row."""

    sample_weight: Any
    groups: Any
    time: Any


@with_parameters
class AutoClassifier(NestsItself, ClassifierMixin, BaseEstimator):
    """A classifier whose `fit` runs `compare` and keeps the winner.

    The parameters are those of `compare`.

    Attributes
    ----------
    study_ : Study
        The ranking, the estimate and the report.
    best_estimator_ : Model
        The winner, refitted and calibrated. `foldwise.save` writes it.
    classes_, order_ : ndarray
        As for `Model`.

    Examples
    --------
    >>> X, y = [[value] for value in range(40)], ["low"] * 20 + ["high"] * 20
    >>> AutoClassifier(methods=["tree"], use=["x0"]).fit(X, y).predict([[3], [35]]).tolist()
    ['low', 'high']
    """

    __metadata_request__fit = dict.fromkeys(_RowArguments.__annotations__)

    methods: Sequence[Any] | None = None
    _: KW_ONLY
    metric: str | Callable[..., float] | None = None
    budget: float | None = None
    folds: Any = None
    gap: Any = None
    settings: Mapping[str, Any] | None = None
    costs: Any = None
    positive: Any = None
    threshold: float | str | None = None
    capacity: float | str | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    class_weights: Mapping[Any, float] | None = None
    monotone: Mapping[Any, int] | None = None
    prefer: Literal["best", "simple"] = "best"
    keep_rows: bool = False
    max_columns: int | None = None
    order: Sequence[Any] | None = None
    use: Collection[str] = ()
    text: TextChoice = None
    n_jobs: int | None = None
    random_state: int | None = 0

    def fit(self, X: Any, y: Any, **params: Unpack[_RowArguments]) -> Self:
        """Run a study on these rows.

        As with `GridSearchCV`, `params` go to the cross-validation inside: `sample_weight`,
        `groups` and `time`. A weight of 3 is not three copies of a row, which folds would part.
        """
        if unknown := params.keys() - _RowArguments.__annotations__.keys():
            raise TypeError(f"fit takes sample_weight, groups and time, not {min(unknown)}.")
        self.study_ = compare(X, y, progress=False, **self.get_params(deep=False), **params)
        self.best_estimator_ = self.study_.model
        problem = self.study_._outcome.problem
        self.n_features_in_ = problem.origin.width
        self.__dict__.pop("feature_names_in_", None)
        if problem.table.schema.named and hasattr(X, "columns"):
            self.feature_names_in_ = np.array([*map(str, X.columns)], dtype=object)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def order_(self) -> np.ndarray | None:
        return self.best_estimator_.order_

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        return self._model_for(X).predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's calibrated probability, in the order of `classes_`."""
        return self._model_for(X).predict_proba(X)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Bools:
        """Return which of `classes_` are in each row's set; see `Model.predict_set`."""
        return self._model_for(X).predict_set(X, coverage)

    def _model_for(self, X: Any) -> Any:
        check_is_fitted(self)
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.n_features_in_ and not hasattr(X, "columns"):
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.best_estimator_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.non_deterministic = self.budget is not None
        return tags
