"""The user's rows, cut for any estimator: typed once for ours, and as given for others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from foldwise.classifiers.base import Classifier
from foldwise.data.labels import as_labels, require_two_classes
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.table import Table
from foldwise.data.user_rows import count_rows, take_rows
from foldwise.data.weights import relative_weights
from foldwise.evaluation.resampling.folds import group_codes, time_values
from foldwise.evaluation.resampling.nesting import NestsItself
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import DataWarning, warn
from foldwise.schema.frames import as_table


@dataclass(frozen=True, eq=False)
class EstimatorInput:
    """The rows, labels and fit arguments that an estimator is given.

    `X` is a Table where the estimator is swept. `rows` is None where `y` holds no classes.
    """

    X: Any
    y: Any
    rows: RowMetadata | None
    pairwise: bool = False
    fit_arguments: Mapping[str, Any] = field(default_factory=dict)

    def features(self, rows: Ints, train: Ints) -> Any:
        """A precomputed kernel keeps only the columns of the training rows."""
        taken = take_rows(self.X, rows)
        return taken[:, train] if self.pairwise else taken

    def arguments_for(self, rows: Ints) -> dict[str, Any]:
        n_rows = count_rows(self.X)
        return {
            name: take_rows(value, rows) if _is_per_row(value, n_rows) else value
            for name, value in self.fit_arguments.items()
        }


def labelled_input(
    estimator: Any, X: Any, y: Any, groups: Any, time: Any, sample_weight: Any = None
) -> tuple[EstimatorInput, RowMetadata]:
    """Check the arguments of a function that evaluates a classifier."""
    warn_of_index_mismatch(X, y=y, groups=groups, time=time)
    X = rows_for(estimator, X)
    rows = rows_of(y, count_rows(X), groups, time, relative_weights(sample_weight, count_rows(X)))
    require_two_classes(rows.labels)
    data = input_for(estimator, X, rows)
    if rows.weights is not None and not data.fit_arguments:
        message = f"{type(estimator).__name__} takes no weights, so only its scores are weighted."
        warn(message, DataWarning, stacklevel=3)
    return data, rows


def input_for(estimator: Any, X: Any, rows: RowMetadata) -> EstimatorInput:
    """`X` with the labels as the user gave them, and the weights if the estimator takes any."""
    arguments = {}
    if rows.weights is not None and (name := weight_parameter(estimator)):
        arguments[name] = rows.weights
    y = rows.labels.classes[rows.labels.codes]
    return EstimatorInput(X, y, rows, is_pairwise(estimator), arguments)


def weight_parameter(estimator: Any) -> str | None:
    """The name under which `fit` takes row weights. A pipeline gives them to its last step."""
    inner = None
    if hasattr(estimator, "steps"):
        step, last = estimator.steps[-1]
        inner = weight_parameter(last)
        inner = inner and f"{step}__{inner}"
    elif has_fit_parameter(estimator, "sample_weight") or (
        isinstance(estimator, NestsItself) and not hasattr(estimator, "estimator")
    ):
        return "sample_weight"
    elif hasattr(estimator, "estimator"):  # A search passes its arguments on.
        inner = weight_parameter(estimator.estimator)
    return "sample_weight" if inner and get_config()["enable_metadata_routing"] else inner


def rows_for(estimator: Any, X: Any) -> Any:
    """`X` in the form in which this classifier's rows are cut."""
    require_classifier(estimator)
    return as_table(X) if is_swept(estimator) else indexable_rows(X, is_pairwise(estimator))


def require_classifier(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise ValueError(
            f"{estimator!r} is not a scikit-learn estimator. Pass one such as foldwise.SVC()."
        )
    if get_tags(estimator).estimator_type and not is_classifier(estimator):
        raise ValueError(f"{type(estimator).__name__} is not a classifier. Pass one that is.")


def is_pairwise(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def rows_of(y: Any, n_rows: int, groups: Any, time: Any, sample_weight: Any = None) -> RowMetadata:
    labels = as_labels(y, n_rows, sample_weight)
    return RowMetadata(labels, group_codes(groups, n_rows), time_values(time, n_rows))


def is_ours(estimator: Any) -> bool:
    """Whether it is one of our classifiers of tables. A user's subclass may predict otherwise."""
    return (
        isinstance(estimator, Classifier)
        and type(estimator).__module__.startswith("foldwise.")
        and not is_pairwise(estimator)
    )


def is_swept(estimator: Any) -> bool:
    """Whether a sweep's scores say all that the fitted estimator would."""
    return (
        is_ours(estimator)
        and not (estimator._output == "margin" and hasattr(estimator, "predict_proba"))
        and not isinstance(getattr(estimator, "random_state", None), np.random.RandomState)
    )


def indexable_rows(X: Any, pairwise: bool = False) -> Any:
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        return as_table(X)  # Which explains the mistake.
    if sparse.issparse(X):
        X = X.tocsr()
    elif pairwise or not (isinstance(X, Table) or hasattr(X, "__getitem__")):
        X = np.asarray(X)
    if pairwise and (X.ndim != 2 or X.shape[0] != X.shape[1]):
        raise ValueError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    return X


def _is_per_row(value: Any, n_rows: int) -> bool:
    is_array = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
    return is_array and count_rows(value) == n_rows
