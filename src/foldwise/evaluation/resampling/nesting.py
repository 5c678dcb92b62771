"""Carrying groups and time into whatever cross-validation an estimator runs inside itself."""

from typing import Any

from foldwise.evaluation.resampling.protocols import RowMetadata, splits_from


class NestsItself:
    """Marks an estimator whose `fit` takes `groups` and `time`, and honours them at every level."""

    estimator: Any
    scheduler: Any
    set_params: Any


def constrain(estimator: Any, rows: RowMetadata, X: Any) -> dict[str, Any]:
    """Prepare an unfitted `estimator` for a fit on these rows; return extra arguments for `fit`."""
    if not rows.is_constrained:
        return {}
    arguments, parameters = {}, estimator.get_params()
    if isinstance(estimator, NestsItself):
        arguments = {"groups": rows.groups, "time": rows.times}
        if not rows.gap:
            return arguments
        if "gap" in parameters:
            estimator.set_params(gap=rows.gap)
    for name, cv in parameters.items():
        *path, last = name.split("__")
        if last == "cv" and not isinstance(cv, str):
            parts = [estimator, *(parameters["__".join(path[: n + 1])] for n in range(len(path)))]
            for outer in parts[:-1]:
                _require_same_rows(outer, parts[-1])
            splits = splits_from(cv, rows, X)
            estimator.set_params(**{name: [(split.train, split.test) for split in splits]})
    return arguments


def _require_same_rows(outer: Any, inner: Any) -> None:
    from sklearn import compose, ensemble, multiclass, pipeline  # Slow, and seldom needed.

    passing_rows_on = (
        pipeline.Pipeline,
        pipeline.FeatureUnion,
        compose.ColumnTransformer,
        ensemble.VotingClassifier,
        multiclass.OneVsRestClassifier,
    )
    if not isinstance(outer, passing_rows_on):
        raise ValueError(
            f"{type(inner).__name__} draws folds from rows that {type(outer).__name__} picks, so "
            "they cannot be made to respect groups, time or repeated rows. Make "
            "foldwise.GridSearchCV the outermost estimator, or remove one of the two."
        )
