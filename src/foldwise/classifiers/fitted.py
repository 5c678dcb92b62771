"""A fitted estimator's state, and scoring rows by it. Nothing here imports scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from foldwise.classifiers.form import Form, Output, with_absent_classes
from foldwise.data.table import Schema, Table, rows_of
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import stored
from foldwise.runtime.threads import blocks, serial_blas, thread_count, thread_map
from foldwise.schema.frames import as_table, is_plain_matrix

FormType = TypeVar("FormType", bound=Form)

_CELLS_PER_BLOCK, _FEWEST_BLOCKS = 2**20, 4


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

    def _rows(self, X: Any, keeps_float32: bool = False) -> Table:
        """New rows, matched to the training columns and coded by the training levels."""
        schema = self._fitted.schema
        return as_table(X, schema, type(self).__name__, keeps_float32=keeps_float32).recoded(schema)

    def _scores(self, X: Any, finish: Callable[[Floats], Any] = np.asarray) -> Any:
        """Each row's scores, or what `finish` makes of them row by row.

        A large batch is checked, converted, scored and finished by blocks, which stay in the cache.
        """
        form, n_threads = self._fitted.form, self._threads
        takes_float32 = getattr(form, "takes_float32", False)

        def score(rows: Any, n_threads: int = 1) -> Any:
            table = rows if isinstance(rows, Table) else self._rows(rows, takes_float32)
            return finish(self._widened(form.scores(table, n_threads)))

        if not is_plain_matrix(X) or self._fitted.schema.has_categories:
            X = self._rows(X, takes_float32)
        cells = X.cells if isinstance(X, Table) else X
        n_rows = cells.shape[0]
        size = 1 + _CELLS_PER_BLOCK // (cells.size // max(n_rows, 1) + 2 * len(self.classes_))
        with serial_blas:
            if n_rows < _FEWEST_BLOCKS * size or not getattr(form, "scores_by_block", False):
                return score(X, n_threads)
            take = X.take if isinstance(X, Table) else partial(rows_of, X)
            first, *others = blocks(n_rows, size)
            try:
                start = score(take(first), n_threads)  # A form prepares itself on first use.
                results = np.empty((n_rows, *start.shape[1:]), start.dtype)
                results[first] = start
                thread_map(lambda b: np.copyto(results[b], score(take(b))), others, n_threads)
            except ValueError:
                self._rows(X)  # To name a bad cell's row in the whole, not in its block.
                raise
        return results

    def _widened(self, scores: Floats) -> Floats:
        fitted = self._fitted
        return with_absent_classes(scores, fitted.present, len(fitted.classes), self._output)


@dataclass(eq=False)
class StoredClassifier(FormScorer[Any]):
    """A classifier from a model file, with only what scoring needs."""

    fitted_: Fitted[Any]
    _output: Output
    n_jobs: int | None
