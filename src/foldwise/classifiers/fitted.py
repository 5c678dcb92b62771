"""A fitted estimator's state, and scoring rows by it. Nothing here imports scikit-learn."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from foldwise.classifiers.form import Form, Output, with_absent_classes
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import stored
from foldwise.runtime.threads import serial_blas, thread_count
from foldwise.schema.frames import as_table

FormType = TypeVar("FormType", bound=Form)


@stored("Fitted")
class Fitted(Generic[FormType]):
    """An estimator's whole fitted state, which is what its model file holds.

    The form knows only the `present` classes: those with a row of positive weight. `record` is
    None or a `@stored` record of training's by-products, such as the number of passes.
    """

    schema: Schema
    classes: np.ndarray
    present: Ints
    form: FormType
    record: Any


class FormScorer(Generic[FormType]):
    """The part of a classifier that scores rows."""

    _output: Output

    @property
    def _fitted(self) -> Fitted[FormType]:
        return vars(self)["fitted_"]

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.classes

    @property
    def _threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", 1))

    def _rows(self, X: Any) -> Table:
        """New rows, matched to the training columns and coded by the training levels."""
        schema = self._fitted.schema
        return as_table(X, schema, type(self).__name__).recoded(schema)

    def _scores(self, X: Any) -> Floats:
        fitted, table = self._fitted, self._rows(X)
        with serial_blas:
            return self._widened(fitted.form.scores(table, self._threads))

    def _widened(self, scores: Floats) -> Floats:
        fitted = self._fitted
        return with_absent_classes(scores, fitted.present, len(fitted.classes), self._output)


@dataclass(eq=False)
class StoredClassifier(FormScorer[Any]):
    """A classifier from a model file, with only what scoring needs."""

    fitted_: Fitted[Any]
    _output: Output
    n_jobs: int | None
