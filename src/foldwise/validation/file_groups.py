"""The groups of a file's rows, batch by batch."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.data.bands import Bands, split_edges
from foldwise.data.files.cells import Cells, Job, spelt_out, with_one_form
from foldwise.data.files.dataset import typed_features
from foldwise.data.files.kinds import Typer
from foldwise.data.files.names import find_column
from foldwise.data.ingest import as_table
from foldwise.data.table import Column, Schema
from foldwise.runtime.arrays import Floats

_MOST_SAMPLED = 100_000  # Of each batch.


class FileGrouping:
    """One column to go by, read as the model's `schema` reads it, or else as `first` looks.

    `survey` are the batches to choose bands from. It is read only if that is needed.
    """

    def __init__(
        self, wanted: str, schema: Schema, job: Job, first: Cells, survey: Iterable[Cells]
    ) -> None:
        name, edges = split_edges(wanted, first.frame.columns)
        self.name = find_column(name, first.frame.columns, job.name)
        self._job, self._settled = replace(job, _noted={}), dict[str, str]()
        known = {column.name: column for column in schema.columns}
        self._column = known.get(self.name) or self._inferred(first, is_needed=edges is not None)
        numbers = np.zeros(0)
        if edges is None and self._column.kind != "categorical":
            step = 1 + len(first) // _MOST_SAMPLED
            numbers = np.concatenate([self._numbers(cells)[::step].copy() for cells in survey])
        self._bands = Bands.of(self._column, numbers, edges)

    def groups(self, cells: Cells) -> pl.Series:
        if self._bands is not None:
            return self._bands.names_of(self._numbers(cells))
        column = cells.frame[self.name]
        if column.dtype.is_float():
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        is_plain = not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration)
        return with_one_form(column.cast(pl.String) if is_plain else spelt_out(column))

    def _inferred(self, cells: Cells, is_needed: bool) -> Column:
        others = set(cells.frame.columns) - {self.name}
        try:
            frame, notations = typed_features(cells, None, self._job, others)
        except ValueError:  # Such as dates that read either way, which still serve as names.
            if is_needed:
                raise
            return Column(self.name, "categorical")
        if frame[self.name].dtype == pl.String:
            return Column(self.name, "categorical")
        return replace(as_table(frame).schema.columns[0], notation=notations.get(self.name))

    def _numbers(self, cells: Cells) -> Floats:
        numeric = {self.name} if self._column.kind == "numeric" else set()
        return Typer(cells, self._job, numeric, self._settled).like(self._column)[1]
