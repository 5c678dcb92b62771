"""The groups of a file's rows, batch by batch."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.data.table import Column, Schema
from foldwise.io.batch import RawBatch, spelt_out
from foldwise.io.context import ReadContext
from foldwise.io.names import find_column
from foldwise.runtime.arrays import Floats
from foldwise.schema.apply import apply_column
from foldwise.schema.bands import Bands, split_edges
from foldwise.schema.cells import RawColumn, with_one_form
from foldwise.schema.dataset import typed_features

_MOST_SAMPLED = 100_000  # Of each batch.


class FileGrouping:
    """One column to go by, read as the model's `schema` reads it, or else as `first` looks.

    `survey` are the batches to choose bands from. It is read only if that is needed.
    """

    def __init__(
        self,
        wanted: str,
        schema: Schema,
        context: ReadContext,
        first: RawBatch,
        survey: Iterable[RawBatch],
    ) -> None:
        name, edges = split_edges(wanted, first.frame.columns)
        self.name = find_column(name, first.frame.columns, context.name)
        self._context = replace(context.silent(), settled={})
        known = {column.name: column for column in schema.columns}
        self._column = known.get(self.name) or self._inferred(first, is_needed=edges is not None)
        numbers = np.zeros(0)
        if edges is None and self._column.kind != "categorical":
            step = 1 + len(first) // _MOST_SAMPLED
            numbers = np.concatenate([self._numbers(cells)[::step].copy() for cells in survey])
        self._bands = Bands.of(self._column, numbers, edges)

    def groups(self, cells: RawBatch) -> pl.Series:
        if self._bands is not None:
            return self._bands.names_of(self._numbers(cells))
        column = cells.frame[self.name]
        if column.dtype.is_float():
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return with_one_form(spelt_out(column))

    def _inferred(self, cells: RawBatch, is_needed: bool) -> Column:
        others = set(cells.frame.columns) - {self.name}
        try:
            return typed_features(cells, None, self._context, others)[0].encoded()[0]
        except ValueError:  # Such as dates that read either way, which still serve as names.
            if is_needed:
                raise
            return Column(self.name, "categorical")

    def _numbers(self, cells: RawBatch) -> Floats:
        return apply_column(self._column, RawColumn.of(cells, self.name, self._context))[1]
