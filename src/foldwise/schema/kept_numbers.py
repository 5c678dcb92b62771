"""Reading the columns that a scored file copies, so that its numbers can be stored as numbers."""

from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.data.table import Column, Notation, Schema
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.io.writers import with_numbers
from foldwise.runtime.arrays import Floats
from foldwise.schema.apply import apply_column
from foldwise.schema.cells import RawColumn, is_missing_figure
from foldwise.schema.infer import infer
from foldwise.schema.notation import sheet_format
from foldwise.schema.numbers import PERCENT

# A leading zero or plus, more digits than a sheet shows, or a limit: a number would lose them.
_MORE_THAN_A_NUMBER = r"^0\d|^\+|^\d{12,}$|[<>\u2264\u2265]"


class KeptNumbers:
    """Reads a column as the model's `schema` does, or else as its first filled cells look."""

    def __init__(self, schema: Schema) -> None:
        self._columns = {column.name: column for column in schema.columns}
        self._settled: dict[str, str] = {}

    def paired(self, batch: RawBatch, name: str, context: ReadContext) -> pl.Series:
        """A column of text `with_numbers`, or else the column as the file typed it."""
        text = batch.frame[name]
        is_typed = context.has_types and batch.native is None and not context.exact_numbers
        if text.dtype != pl.String or is_typed:
            return text
        numbers = np.full(len(text), np.nan)
        if text.count():
            numbers = self._numbers(batch, name, replace(context.silent(), settled=self._settled))
        column = self._columns.get(name, Column(name))
        return with_numbers(
            text, numbers, sheet_format(column) if column.kind == "numeric" else None
        )

    def _numbers(self, batch: RawBatch, name: str, context: ReadContext) -> Floats:
        """Where numbers would lose anything, the column is text from then on."""
        text, raw = batch.frame[name], RawColumn.of(batch, name, context)
        try:
            if name not in self._columns:
                self._columns[name] = infer(raw).column
            column = self._columns[name]
            notation = column.notation or Notation(name)
            if column.kind == "numeric" and notation.unit in (None, PERCENT):
                numbers = apply_column(column, raw)[1]
                unread = text.filter(np.isnan(numbers)).drop_nulls().unique()
                if not (
                    text.str.contains(_MORE_THAN_A_NUMBER).any()
                    or (not notation.currency and text.str.contains(r"\p{Sc}").any())
                    or any(finding.kind == "changed_unit" for finding in context.findings)
                    or not all(map(is_missing_figure, unread))
                ):
                    return numbers
        except ValueError:  # A column that the model does not read may hold anything.
            pass
        self._columns[name] = Column(name, "categorical")
        return np.full(len(text), np.nan)
