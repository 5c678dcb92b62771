"""Sampled Shapley values of another library's estimator, which reads the user's own rows."""

from functools import partial
from typing import Any

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.data.user_rows import TableWithSource, mixed_rows, take_rows
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.explanation.shapley.sampling import SampledShapley, Walks
from foldwise.model.guests import Guest, every_column
from foldwise.runtime.arrays import Floats


class GuestShapley(SampledShapley):
    """Samples over tables whose cells say which row to copy: a background row, or the one after."""

    def __init__(self, guest: Guest, background: Any, seed: int, most_steps: int) -> None:
        self._guest, self._background = guest, background
        n_rows, n_columns = every_column(background).values.shape
        schema = Schema((Column("row"),) * n_columns, named=False)
        picks = Table(schema, np.tile(np.arange(float(n_rows))[:, None], n_columns))
        self._own = Table(schema, np.full((1, len(schema)), float(len(picks))))
        any_row = take_rows(self._background, np.arange(1))
        super().__init__(partial(self._scores, any_row), picks, seed, most_steps)

    def walks(self, row: Table) -> Walks:
        assert isinstance(row, TableWithSource)
        return Walks(self, self._own, partial(self._scores, row.source))

    def _scores(self, row: Any, picks: Table) -> Floats:
        rows = mixed_rows(self._background, row, picks.values.astype(np.int64))
        return raw_scores(self._guest.estimator, rows, self._guest.classes_)[0]
