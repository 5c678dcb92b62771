"""Deciding what each column of text holds, and reading it so."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import polars as pl

from foldwise.data.cells import MISSING_MARKS, as_level
from foldwise.data.files import dates, numbers
from foldwise.data.files.cells import Cells, Job, spelt_out, trimmed, with_one_form, without_marks
from foldwise.data.files.options import Notation
from foldwise.data.table import Kind
from foldwise.runtime.messages import counted, listed

NA_LABELS = ("NA", "?")
_NA_CATEGORIES = (*NA_LABELS, "N/A", "#N/A", "NULL", "NaN")
_NA_NUMBERS = (*MISSING_MARKS, "--", "\u2013", "\u2014", "n.a.", "<na>", "nat", "\\n")
_DATE_NAME = re.compile(r"(?<![A-Za-z])(?i:date)(?![a-z])|[a-z]Date(?![a-z])")
_SAMPLE_ROWS = 2_000
_MOST_STRAYS_KEPT = 200


class Typer:
    """Types the columns of one batch. `notations` gathers how they are written.

    Notations in `settled` come from earlier batches of this file, and are binding. Those in
    `job.like` come from the training file, and decide only what this one leaves open.
    """

    def __init__(self, cells: Cells, job: Job, settled: Mapping[str, Notation]) -> None:
        self.notations = dict(settled)
        self._cells, self._job, self._options = cells, job, job.options
        self._proved: dict[str, tuple[str | None, str | None]] = {}
        self._trained = {found.column: found for found in job.like.notations} if job.like else {}

    def typed(self, name: str, kind: Kind | None) -> pl.Series:
        """The column as `kind`, or as the kind that most of its cells are."""
        column = self._cells.frame[name]
        if column.dtype != pl.String:
            column = _in_table_type(column)
        elif kind == "numeric" or (kind is None and not self._is_said_to_be_dates(name)):
            column = column if self._may_have_commas else self._plain.get(name, column)
        column = without_marks(column, self._options.missing)
        if kind == "date" and column.dtype.is_numeric():
            column = column.cast(pl.String).str.strip_suffix(".0")
        if column.dtype != pl.String:
            column = _as_levels(column) if kind == "categorical" else column
        elif not (kind == "categorical" == self._cells.kinds.get(name)):
            column = self._from_text(column, kind)
        if column.dtype.is_float() and column.is_infinite().any():
            raise ValueError(
                f"Column {name!r} holds infinity: {self._first(name, column.is_infinite())}. "
                "Replace it with a finite number, or leave it empty."
            )
        return column

    def _from_text(self, text: pl.Series, kind: Kind | None) -> pl.Series:
        if kind in ("numeric", "date") or (kind is None and self._may_be_figures(text)):
            figures = self._figures(text, kind)
            if figures is not None:
                return figures
            self.notations.pop(text.name, None)
        return with_one_form(without_marks(text, () if self._options.keep_na else _NA_CATEGORIES))

    def _figures(self, text: pl.Series, kind: Kind | None) -> pl.Series | None:
        """The column as dates or numbers, or None if it is neither."""
        if not _are_plain_numbers(text):
            text = text.to_frame("text").select(trimmed(pl.first())).to_series().alias(text.name)
            text = text.set(text.str.to_lowercase().is_in(_NA_NUMBERS).fill_null(False), None)
        values = None
        if kind == "date" or (
            kind is None
            and (self._is_said_to_be_dates(text.name) or dates.looks_like_dates(_sample(text)))
        ):
            values = self._dates(text)
        if values is None or (kind is None and not _is_mostly(values, text)):
            if kind is None and _are_codes(text):
                return None
            values = self._numbers(text)
        strays = values.is_null() & text.is_not_null()
        if strays.any() and not self._accepts_strays(text, values, strays, kind):
            return None
        return _narrowed(values.alias(text.name), text)

    def _is_said_to_be_dates(self, name: str) -> bool:
        return "%" in (self._options.date_format or "") or _DATE_NAME.search(name) is not None

    def _may_be_figures(self, text: pl.Series) -> bool:
        sample = _sample(text)
        sample = sample.filter(~sample.str.to_lowercase().is_in(_NA_NUMBERS))
        if not len(sample):
            return bool(text.str.contains(r"\d").any())
        return 3 * sample.str.contains(r"\d").sum() >= len(sample)

    def _numbers(self, text: pl.Series) -> pl.Series:
        name = text.name
        trained = self._trained.get(name, Notation(name))
        if self.notations.get(name, Notation(name)).decimal is None:
            unit, mark = self._evidence(text)
            unit = trained.unit if self._job.like else unit
            file_mark = min(self._file_marks) if len(self._file_marks) == 1 else None
            decimal = self._options.decimal or mark or file_mark or trained.decimal
            self.notations[name] = Notation(name, decimal, unit)
        notation = self.notations[name]
        values = numbers.as_numbers(text, notation.decimal, notation.unit)
        if values.null_count() > text.null_count() and self._job.like:
            truths = text.str.to_lowercase().replace_strict(
                {"false": 0.0, "true": 1.0}, default=None
            )
            values = values.fill_null(truths)
        if _is_mostly(values, text):
            self._refuse_unclear_numbers(text, notation)
        return values

    @cached_property
    def _plain(self) -> dict[str, pl.Series]:
        return numbers.plain_columns(self._cells.frame, _NA_CATEGORIES)

    @cached_property
    def _may_have_commas(self) -> bool:
        """Whether a plain 1.234 may have a thousands point."""
        known = (*self._trained.values(), *self.notations.values())
        if self._options.decimal is not None:
            return self._options.decimal == ","
        return any(found.decimal == "," for found in known) or any(
            _sample(text).str.contains(r"^\W{0,2}[\d.' ]*,\d+\D{0,7}$").any()
            for text in self._cells.frame
            if text.dtype == pl.String and text.name not in self._plain
        )

    @cached_property
    def _file_marks(self) -> set[str]:
        """The decimal marks that the columns prove."""
        if not self._may_have_commas:
            return set()
        texts = (text for text in self._cells.frame if text.dtype == pl.String)
        return {mark for text in texts if (mark := self._evidence(text)[1])}

    def _evidence(self, text: pl.Series) -> tuple[str | None, str | None]:
        """The unit and decimal mark that a column proves."""
        if text.name not in self._proved:
            sample = _sample(text).unique()
            unit = numbers.unit_of(sample)
            self._proved[text.name] = unit, numbers.decimal_mark_of(sample, unit)
        return self._proved[text.name]

    def _refuse_unclear_numbers(self, text: pl.Series, notation: Notation) -> None:
        name = text.name
        file_has_commas = "," in self._file_marks
        if _are_plain_numbers(text) and not file_has_commas:
            return
        if len(currencies := numbers.currencies_of(text)) > 1:
            raise ValueError(
                f"Column {name!r} mixes the currencies {listed(currencies)}. Convert it to one."
            )
        if notation.decimal is None:
            unclear = numbers.ambiguous(text, notation.unit)
            if unclear.any() and (file_has_commas or text.filter(unclear).str.contains(",").any()):
                raise ValueError(
                    f"Column {name!r} holds {self._first(name, unclear)}, where the mark may set "
                    "off thousands or decimals. Name the decimal mark: --decimal . or --decimal ,"
                )

    def _dates(self, text: pl.Series) -> pl.Series:
        name = text.name
        if self._options.date_format is None and (serial := dates.from_serials(text)) is not None:
            message = (
                f"Column {name!r} holds numbers such as 45322, which are read as a spreadsheet's "
                "dates. If they are not, name its --kind or --date-format."
            )
            self._job.note("serial_dates", name, message)
            return serial
        given = self._options.date_format or self.notations.get(name, Notation(name)).date_format
        values = dates.as_dates(text, given)
        if given is None and values.null_count() > text.null_count():
            readings = {order: dates.as_dates(text, order) for order in ("dmy", "mdy")}
            by_day, by_month = readings.values()
            differ = by_day.ne_missing(by_month)
            if by_day.null_count() != by_month.null_count():
                given = min(readings, key=lambda order: readings[order].null_count())
            elif differ.any():
                given = self._trained.get(name, Notation(name)).date_format
                if given not in readings:
                    raise ValueError(
                        f"Column {name!r} holds {self._first(name, differ)}, where the day or the "
                        "month may come first. Pass --date-format dmy or --date-format mdy."
                    )
            values = readings[given or "dmy"]
        if self._options.date_format is None and name in self._trained and given is None:
            given = self._trained[name].date_format
            values = values.fill_null(dates.as_dates(text, given)) if given else values
            given = None
        if _is_mostly(values, text):
            self.notations[name] = Notation(name, date_format=given)
        return values

    def _accepts_strays(
        self, text: pl.Series, values: pl.Series, strays: pl.Series, kind: Kind | None
    ) -> bool:
        """Whether the column is still read as `values`, its other cells being missing."""
        name, job = text.name, self._job
        holds, as_kind = ("dates", "date") if values.dtype.is_temporal() else ("numbers", "numeric")
        words = text.filter(strays).unique(maintain_order=True)
        if job.like:
            known = self._trained.get(name, Notation(name)).strays
            new = strays & ~text.is_in(known)
            if new.any():
                raise ValueError(
                    f"Column {name!r} must hold {holds}, but holds {self._first(name, new)}. "
                    "Correct it, or name it with --missing if it marks a missing value."
                )
            message = (
                f"Column {name!r} holds words that are read as missing, as in training: <lines>."
            )
            job.note_lines("stray_values", name, message, self._cells.lines.filter(strays))
            return True

        if kind is not None and not values.count():
            raise ValueError(
                f"Column {name!r} holds no {holds}: it begins with {self._first(name, strays)}. "
                f"Name another kind, or say how they are written with "
                f"{'--date-format' if kind == 'date' else '--decimal'}."
            )
        found = f"{counted(int(strays.sum()), 'other value')}, first {self._first(name, strays)}"
        if kind is not None or _are_slips(values, int(strays.sum()), len(words)):
            job.note(
                "stray_values",
                name,
                f"Column {name!r} holds {holds} and {found}. Such values are read as missing. "
                "Correct them, name them with --missing, or pass "
                f"--kind {shlex.quote(f'{name}=categorical')}.",
            )
            notation = self.notations.get(name, Notation(name))
            self.notations[name] = replace(notation, strays=tuple(words[:_MOST_STRAYS_KEPT]))
            return True
        if _is_mostly(values, text):
            job.note(
                "mixed_values",
                name,
                f"Column {name!r} holds mostly {holds} but also {found}, so it is read as text. "
                f"To keep only the {holds}, pass --kind {shlex.quote(f'{name}={as_kind}')}.",
            )
        return False

    def _first(self, name: str, chosen: pl.Series) -> str:
        return self._job.first(self._cells, name, chosen)


def _are_slips(values: pl.Series, n_strays: int, n_words: int) -> bool:
    """Whether the other cells among numbers are slips, unlike "3+" among 0, 1 and 2."""
    share = n_strays / (values.count() + n_strays)
    if n_strays == 1:
        return share <= 0.25
    if values.n_unique() <= 10:
        return share <= 0.01
    return share <= 0.05 or (n_words <= 3 and share < 0.5)


def _is_mostly(values: pl.Series, text: pl.Series) -> bool:
    return 2 * values.count() > text.count()


def _are_plain_numbers(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() == text.null_count()


def _are_codes(text: pl.Series) -> bool:
    """Whether leading zeros belong to the values, so that 01 is not 1. One 05 among ages is 5."""
    n_padded = text.str.contains(numbers.ZERO_PADDED).sum()
    if not n_padded or text.str.contains(r"^\d*\.\d+$").any():
        return False
    return 20 * n_padded >= text.count() or (text.str.len_bytes() >= 4).all()


def _sample(text: pl.Series) -> pl.Series:
    filled = text.drop_nulls()
    step = len(filled) // _SAMPLE_ROWS + 1
    return filled if step == 1 else filled.gather_every(step)


def _narrowed(values: pl.Series, text: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that no digit is lost, and times at midnight as dates."""
    if values.dtype.is_temporal():
        days = values.cast(pl.Date)
        return days if (days.cast(values.dtype) == values).all() else values
    whole = text.cast(pl.Int64, strict=False)
    return (
        whole if whole.null_count() == values.null_count() < len(values) else values.fill_nan(None)
    )


def _in_table_type(column: pl.Series) -> pl.Series:
    """A Parquet column in a type that a table can hold."""
    dtype = column.dtype
    if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
        return column.cast(pl.Float64)
    if dtype == pl.Time:
        return column.cast(pl.Int64) / 3.6e12  # Hours since midnight.
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        return column
    return spelt_out(column)


def _as_levels(column: pl.Series) -> pl.Series:
    distinct = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls().unique()
    levels = pl.Series([as_level(cell) for cell in distinct], dtype=pl.String)
    return column.replace_strict(distinct, levels, default=None, return_dtype=pl.String)
