"""Sampled Shapley values of another library's estimator, which reads the user's own rows."""

from functools import partial
from typing import Any

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.data.user_rows import TableWithSource, mixed_rows, take_rows
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.explanation.shapley.sampling import SampledShapley
from foldwise.model.guests import GuestMember, GuestPredictor
from foldwise.runtime.arrays import Floats


class GuestShapley:
    """Samples over tables whose cells say which row to copy: a background row, or the one after."""

    def __init__(self, member: GuestMember, predictor: GuestPredictor, seed: int) -> None:
        self._member, self._background = member, predictor.background
        self.output = raw_scores(member.estimator, self._background, member.classes)[1]
        cells = predictor.every_column(self._background).values
        schema = Schema((Column("row"),) * cells.shape[1], named=False)
        picks = Table(schema, cells.argsort(axis=0, kind="stable").astype(np.float64))
        self._own = Table(schema, np.full((1, len(schema)), float(len(picks))))
        any_row = take_rows(self._background, np.arange(1))
        self._sampler = SampledShapley(partial(self._scores, any_row), picks, seed)
        self.base = self._sampler.base

    def values(self, table: Table, n_threads: int) -> Floats:
        assert isinstance(table, TableWithSource)
        rows = (take_rows(table.source, np.array([at])) for at in range(len(table)))
        return np.array([self._sampler.of_row(self._own, partial(self._scores, r)) for r in rows])

    def _scores(self, row: Any, picks: Table) -> Floats:
        rows = mixed_rows(self._background, row, picks.values.astype(np.int64))
        return raw_scores(self._member.estimator, rows, self._member.classes)[0]
