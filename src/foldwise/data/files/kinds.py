"""Typing a file's columns, by the rule in `data.notation`."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from foldwise.data.cells import column_like
from foldwise.data.files.cells import Cells, Job, spelt_out, with_one_form, without_marks
from foldwise.data.files.numbers import AMBIGUOUS, plain_columns
from foldwise.data.ingest import series_cells
from foldwise.data.notation.context import (
    NA_CATEGORIES,
    SAMPLE_ROWS,
    DistinctCells,
    NotationContext,
    is_missing_figure,
)
from foldwise.data.notation.numbers import HOURS, PERCENT
from foldwise.data.notation.prediction import read_like
from foldwise.data.notation.training import is_said_to_be_dates, learnt, may_be_figures
from foldwise.data.spelling import as_level
from foldwise.data.table import Column, Kind, Notation
from foldwise.runtime.arrays import Floats

_STORED = "\0"  # Marks a number that a sheet stored. No trimmed cell begins so.


class Typer:
    """Types the columns of one batch. Only those in `numeric` may hold numbers, and be read so.

    notations : how each training column's numbers or dates are written.
    """

    def __init__(
        self, cells: Cells, job: Job, numeric: Collection[str], settled: dict[str, str]
    ) -> None:
        self.notations: dict[str, Notation] = {}
        self._cells, self._job, self._numeric = cells, job, numeric
        self._context = NotationContext(
            job.note_once,
            job.options.decimal,
            job.options.date_format,
            job.options.missing,
            job.usual_decimal,
            job.exact_numbers,
            has_types=cells.typed,
            is_file=True,
            # Not a method: a cycle through `self` would keep every batch until a collection.
            neighbours=cache(partial(_text_samples, cells, numeric)),
            place=lambda row: f"{job.unit} {cells.lines[row]}",
            settled=settled,
        )

    def typed(self, name: str, kind: Kind | None) -> pl.Series:
        """A training column as `kind`, or as the kind that most of its cells are."""
        column = self._cells.frame[name]
        if column.dtype == pl.Time:
            self.notations[name] = Notation(name, unit=HOURS)
            column = column.cast(pl.Int64) / 3.6e12
        column = _in_table_type(column)
        may_be_dates = kind == "date" or (not kind and is_said_to_be_dates(name, self._context))
        is_chosen_text = self._cells.typed and kind is None
        if name in self._plain and not (may_be_dates or is_chosen_text):
            column = self._plain[name]
            if column.dtype.is_float():
                self.notations[name] = Notation(name, decimal=".")
        column = without_marks(column, self._job.options.missing)
        if kind == "date" and column.dtype.is_numeric():
            column = column.cast(pl.String).str.strip_suffix(".0")
        if column.dtype == pl.String:
            column = self._from_text(column, kind)
        elif kind == "categorical":
            column = _as_levels(column)
        if column.dtype.is_float() and not math.isfinite(column.sum()):
            self._refuse_infinity(name, column.is_infinite())
        return column

    def like(self, trained: Column) -> tuple[Column, Floats]:
        """A column of new rows as `trained` was read, with any levels that it lacks."""
        name, context = trained.name, self._context
        column = _in_table_type(self._cells.frame[name])
        notation = trained.notation or Notation(name)
        has_commas = "," in (notation.decimal, context.settled.get(name))
        if name in self._plain and not has_commas and notation.unit != PERCENT:
            column = self._plain[name]
            if column.dtype.is_float():
                context.settled[name] = "."
        if trained.kind != "categorical":
            column = without_marks(column, context.missing)
        if column.dtype == pl.String or (trained.kind == "date" and column.dtype.is_numeric()):
            distinct, context = self._distinct(column)
            trained, values = read_like(distinct, trained, context)
        elif column.dtype.is_numeric():
            trained, values = column_like(trained, column.to_numpy(), context)
        else:
            cells = series_cells(nw.from_native(column, series_only=True))
            trained, values = column_like(trained, cells, context)
        self._refuse_infinity(name, pl.Series(np.isinf(values)))
        return trained, values

    def _from_text(self, text: pl.Series, kind: Kind | None) -> pl.Series:
        name, context = text.name, self._context
        found = None
        if kind != "categorical" and (kind or may_be_figures(name, _sample(text), context)):
            distinct, context = self._distinct(text)
            found = learnt(distinct, kind, context)
        if found:
            column, values = found
            self.notations[name] = column.notation or Notation(name)
            return _as_dates(name, values) if column.kind == "date" else _as_numbers(values, text)
        if self._cells.typed or self._cells.kinds.get(name) == "categorical":
            return text  # The format has its own way to say that a cell is missing.
        return with_one_form(
            without_marks(text, () if self._job.options.keep_na else NA_CATEGORIES)
        )

    def _distinct(self, column: pl.Series) -> tuple[DistinctCells, NotationContext]:
        if (stored := self._stored.get(column.name)) is None:
            return _distinct(column), self._context
        found = _distinct((_STORED + column).zip_with(stored, column).alias(column.name))
        cells = [float(cell[1:]) if cell[0] == _STORED else cell for cell in found.cells]
        as_text = replace(self._context, exact_numbers=False, usual_decimal=None)
        return replace(found, cells=cells), as_text

    @cached_property
    def _stored(self) -> dict[str, pl.Series]:
        """For a sheet's columns that hold 1.250 as text, which of their cells are numbers."""
        if self._cells.native is None:
            return {}
        return {
            text.name: native & text.cast(pl.Float64, strict=False).is_not_null()
            for text, native in zip(self._cells.frame, self._cells.native, strict=True)
            if text.name in self._numeric and text.filter(~native).str.contains(AMBIGUOUS).any()
        }

    @cached_property
    def _plain(self) -> dict[str, pl.Series]:
        context = self._context
        if context.decimal == "," and not context.exact_numbers:
            return {}
        names = set(self._numeric) - set(self._stored)
        frame = pl.DataFrame([column for column in self._cells.frame if column.name in names])
        return plain_columns(frame, NA_CATEGORIES, context.exact_numbers or context.decimal == ".")

    def _refuse_infinity(self, name: str, is_infinite: pl.Series) -> None:
        if is_infinite.any():
            raise ValueError(
                f"Column {name!r} holds infinity: {self._job.first(self._cells, name, is_infinite)}"
                ". Replace it with a finite number, or leave it empty."
            )


def _text_samples(cells: Cells, numeric: Collection[str]) -> list[list[str]]:
    texts = (column for column in cells.frame if column.dtype == pl.String)
    return [[*{*_sample(text)}] for text in texts if text.name in numeric]


def _distinct(column: pl.Series) -> DistinctCells:
    column = column.fill_nan(None) if column.dtype.is_float() else column
    distinct = column.drop_nulls().unique(maintain_order=True)
    positions = pl.int_range(len(distinct), eager=True)
    codes = column.replace_strict(distinct, positions, default=-1, return_dtype=pl.Int64)
    return DistinctCells(column.name, distinct.to_list(), codes.fill_null(-1).to_numpy())


def _sample(text: pl.Series) -> list[Any]:
    filled = text.drop_nulls() if text.has_nulls() else text
    step = len(filled) // SAMPLE_ROWS + 1
    cells = filled.to_list()[::step] if step < 10 else filled.gather_every(step).to_list()
    marks = set(filter(is_missing_figure, set(cells)))
    return [cell for cell in cells if cell not in marks] if marks else cells


def _as_dates(name: str, days: Floats) -> pl.Series:
    whole = pl.Series(name, np.floor(days), nan_to_null=True).cast(pl.Int64)
    if not (days % 1 > 0).any():
        return whole.cast(pl.Date)
    micros = pl.Series(np.round(days % 1 * 86_400e6), nan_to_null=True).cast(pl.Int64)
    return (whole * 86_400_000_000 + micros).cast(pl.Datetime("us"))


def _as_numbers(values: Floats, text: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that no digit is lost."""
    numbers, whole = (
        pl.Series(text.name, values, nan_to_null=True),
        text.cast(pl.Int64, strict=False),
    )
    return whole if whole.null_count() == numbers.null_count() < len(text) else numbers


def _in_table_type(column: pl.Series) -> pl.Series:
    """A column of a format with types, in a type that a table can hold."""
    dtype = column.dtype
    if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
        return column.cast(pl.Float64)
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.String):
        return column
    return spelt_out(column)


def _as_levels(column: pl.Series) -> pl.Series:
    distinct = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls().unique()
    levels = pl.Series([as_level(cell) for cell in distinct], dtype=pl.String)
    return column.replace_strict(distinct, levels, default=None, return_dtype=pl.String)
