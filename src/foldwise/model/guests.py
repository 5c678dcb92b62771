"""A delivered model that holds estimators of other libraries. No model file can hold one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.form import Output
from foldwise.data.table import Table
from foldwise.data.user_rows import (
    TableWithSource,
    as_columns,
    mixed_rows,
    take_rows,
    with_empty_texts,
)
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding
from foldwise.schema.frames import as_table
from foldwise.schema.guest_rows import like_training


@dataclass(eq=False)
class Guest:
    """A fitted estimator of another library, with as much of our interface as a `Member` needs."""

    estimator: Any
    classes_: np.ndarray
    _output: Output
    n_jobs: int | None = None  # It goes by its own.

    def _scores(self, table: Table) -> Floats:
        if not isinstance(table, TableWithSource):
            raise ValueError("Your own estimator scores only rows in the form it was trained on.")
        return raw_scores(self.estimator, table.source, self.classes_)[0]


@dataclass(frozen=True, eq=False)
class GuestPredictor(Predictor):
    """A predictor with a `Guest`, for which it keeps new rows as the user gave them.

    `background` is some training cells in the form that they were given, from `without_rows`.
    `markers` are the `missing_markers` of all the rows.
    """

    background: Any = None
    markers: Mapping[Any, Any] | None = None

    @cached_property
    def column_names(self) -> list[str]:
        """All that a guest was trained on, and so needs. They may be more than `schema`'s."""
        return every_column(self.background).schema.names

    def rows(self, X: Any, findings: list[Finding] | None = None) -> TableWithSource:
        table = super().rows(as_columns(X), findings)
        source = like_training(X, self.background, self.markers or {})
        return TableWithSource(table.schema, table.cells, source)


def every_column(source: Any) -> Table:
    """Type all the columns of rows that are in a guest's form."""
    return as_table(as_columns(source), findings=[])


def without_rows(source: Any, texts: Ints) -> Any:
    """Sort each column on its own, which parts every row's cells, and empty those of `texts`."""
    picks = every_column(source).values.argsort(axis=0, kind="stable")
    return with_empty_texts(mixed_rows(source, take_rows(source, np.arange(1)), picks), texts)


def refuse_guests(predictor: Predictor, action: str) -> None:
    if isinstance(predictor, GuestPredictor):
        names = ", ".join(m.method for m in predictor.members if isinstance(m.estimator, Guest))
        raise ValueError(
            f"Cannot {action} this model: it holds {names}, from another library. Use "
            "study.storable_model, the best of Foldwise's own methods, or store this one with "
            "joblib.dump, which writes a pickle."
        )
