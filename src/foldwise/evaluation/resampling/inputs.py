"""The user's rows, cut for any estimator: typed once for ours, and as given for others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from foldwise.classifiers.base import Classifier
from foldwise.data.ingest import as_table
from foldwise.data.labels import as_labels, require_two_classes
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.table import Table
from foldwise.evaluation.resampling.folds import group_codes, time_values
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.runtime.arrays import Ints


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
    estimator: Any, X: Any, y: Any, groups: Any, time: Any
) -> tuple[EstimatorInput, RowMetadata]:
    """Check the arguments of a function that evaluates a classifier."""
    warn_of_index_mismatch(X, y=y, groups=groups, time=time)
    X = rows_for(estimator, X)
    rows = rows_of(y, count_rows(X), groups, time)
    require_two_classes(rows.labels)
    return EstimatorInput(
        X, rows.labels.classes[rows.labels.codes], rows, is_pairwise(estimator)
    ), rows


def rows_for(estimator: Any, X: Any) -> Any:
    """`X` in the form in which this classifier's rows are cut."""
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise ValueError(
            f"{estimator!r} is not a scikit-learn estimator. Pass one such as foldwise.SVC()."
        )
    if get_tags(estimator).estimator_type and not is_classifier(estimator):
        raise ValueError(f"{type(estimator).__name__} is not a classifier. Pass one that is.")
    return as_table(X) if is_swept(estimator) else indexable_rows(X, is_pairwise(estimator))


def is_pairwise(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def rows_of(y: Any, n_rows: int, groups: Any, time: Any, sample_weight: Any = None) -> RowMetadata:
    labels = as_labels(y, n_rows, sample_weight)
    return RowMetadata(labels, group_codes(groups, n_rows), time_values(time, n_rows))


def is_swept(estimator: Any) -> bool:
    """Whether a sweep's scores say all that the fitted estimator would."""
    return (
        isinstance(estimator, Classifier)
        and type(estimator).__module__.startswith("foldwise.")  # A subclass may predict otherwise.
        and not (estimator._output == "margin" and hasattr(estimator, "predict_proba"))
        and not isinstance(getattr(estimator, "random_state", None), np.random.RandomState)
        and not is_pairwise(estimator)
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


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if sparse.issparse(X) else len(X)


def take_rows(X: Any, rows: Ints) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # Ours, pandas' and Arrow's.
        return X.take(rows)
    return X[rows]


def _is_per_row(value: Any, n_rows: int) -> bool:
    is_array = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
    return is_array and count_rows(value) == n_rows
