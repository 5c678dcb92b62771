"""Typing a training column: whether it holds numbers, dates or categories, and how written."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.spelling import as_level, is_missing
from foldwise.data.table import Column, Kind, Notation, Schema, Table
from foldwise.io.context import ReadContext
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import counted, listed
from foldwise.schema import conventions, dates
from foldwise.schema.cells import RawColumn, UnclearValue
from foldwise.schema.numbers import DAYS, HOURS, PERCENT, Figures, figure, figures, is_number

MOST_STRAYS_KEPT = 200

_DATE_NAME = re.compile(
    r"(?<![A-Za-z])(?i:date)(?![a-z])|[a-z]Date(?![a-z])|^(?i:day|datetime|timestamp|dob)$"
)
_DIGIT = re.compile(r"\d")
_FRACTION = re.compile(r"-?\d*\.\d+")
_WHOLE = re.compile(r"[-+]?\d+")
_DIGITS = re.compile(f"{_WHOLE.pattern}|{_FRACTION.pattern}")
_FEWEST_WITH_UNIT = 10
_MOST_CODES = 20
_MOST_STEPS = 30


@dataclass
class TypedColumn:
    """A training column's type, beside the `raw` cells and any `values` that were parsed from them.

    Native values and levels wait for `encoded`, which `read_table` never needs.
    """

    column: Column
    raw: RawColumn
    values: Floats | None = None

    def encoded(self) -> tuple[Column, Floats]:
        """The whole `Column`, and each row's number, day or level code."""
        column, raw = self.column, self.raw
        if column.kind == "categorical":
            spelt = list(map(as_level, raw.cells))
            column = replace(column, levels=tuple(sorted({s for s in spelt if s.strip()})))
            return column, raw.spread([column.level_codes.get(level, np.nan) for level in spelt])
        values = raw.finite(raw.native_values() if self.values is None else self.values)
        has_time = column.kind == "date" and bool((values % 1 > 0).any())
        return replace(column, has_time_of_day=has_time), values


def table_of(typed: Sequence[TypedColumn], named: bool = True) -> Table:
    columns, values = zip(*(each.encoded() for each in typed), strict=True)
    return Table(Schema(columns, named), np.ascontiguousarray(np.array(values).T))


def infer(raw: RawColumn, kind: Kind | None = None) -> TypedColumn:
    """Type a column as `kind`, or as the kind that most of its cells are."""
    name, context = raw.name, raw.context
    if kind == "categorical":
        return TypedColumn(Column(name, kind), raw)
    if kind == "date" and raw.native == "f":
        raw = replace(raw, source=[None if is_missing(n) else as_level(n) for n in raw.source])
    plain = raw.as_plain()
    if plain is not raw and plain.native == "f":  # Digits may yet be dates, or codes.
        is_plain = kind == "numeric" or not (kind or context.has_types or _may_be_dates(raw))
        raw = plain if is_plain else raw
    elif kind != "numeric":
        raw = plain
    if raw.native == "f":
        is_pointed = context.name and not context.has_types and raw.source.dtype.is_float()
        return TypedColumn(Column(name, notation=Notation(name, ".") if is_pointed else None), raw)
    if raw.native == "m":
        return TypedColumn(Column(name, notation=Notation(name, unit=DAYS)), raw)
    if raw.native == "M" and kind != "numeric":
        return TypedColumn(Column(name, "date"), raw)
    if not raw.is_text_series and kind != "date" and all(map(is_number, raw.cells)):
        return TypedColumn(Column(name), raw, raw.spread(np.array(raw.cells, float)))
    found = _as_figures(raw, kind) if kind or _may_be_figures(raw) else None
    return found or TypedColumn(Column(name, "categorical"), raw)


def plain_number_type(head: pl.Series, context: ReadContext) -> pl.DataType | None:
    """The type that a parser may give a column of text which starts so, if all of it fits."""
    raw = RawColumn(head.name, head, context)
    plain = raw.as_plain().source
    is_plain = plain.dtype.is_numeric() and plain.null_count() == head.null_count()
    return plain.dtype if is_plain and not _may_be_dates(raw) else None


def _may_be_dates(column: RawColumn) -> bool:
    """Whether a column's name, or a pattern that the user gave, lets digits alone be dates."""
    return "%" in (column.context.options.date_format or "") or bool(_DATE_NAME.search(column.name))


def _may_be_figures(column: RawColumn) -> bool:
    """A quick look at a column's filled cells, which spares plain text a full reading."""
    sample, is_said = column.sample, _may_be_dates(column)
    n_figures, n_left = 0, len(sample)
    for cell, count in Counter(sample).items():
        if 3 * n_figures >= len(sample) or 3 * (n_figures + n_left) < len(sample):
            break
        n_figures, n_left = n_figures + count * _may_be_figure(cell, is_said), n_left - count
    return 3 * n_figures >= len(sample)


def _may_be_figure(cell: Any, is_said_to_be_date: bool) -> bool:
    if not isinstance(cell, str):
        return True
    return _DIGIT.search(cell) is not None and (is_said_to_be_date or _reads_as_figure(cell))


@lru_cache(maxsize=2**12)  # The columns of a wide table share their levels.
def _reads_as_figure(cell: str) -> bool:
    return any(value == value for value in (*figure(cell)[:2], *dates.moment(cell)))


def _as_figures(column: RawColumn, kind: Kind | None) -> TypedColumn | None:
    """Read a column as `kind`, or as what most of its cells are. None means categories."""
    if kind is None and _are_codes(column):
        return None
    try:
        found = _as_dates(column, kind) if kind != "numeric" else None
        values, notation = found or _as_numbers(column, kind)
    except UnclearValue as error:
        if kind is not None or not column.context.has_types:
            raise ValueError(str(error)) from None
        column.context.note("mixed_values", column.name, f"{error} Until then it is read as text.")
        return None
    as_kind: Kind = "date" if found else "numeric"
    strays = np.isnan(values) & column.filled
    if strays.any():
        if not _accepts_strays(column, values, strays, as_kind, kind is not None):
            return None
        words = (str(column.cells[at]).strip() for at in np.flatnonzero(strays)[:MOST_STRAYS_KEPT])
        notation = replace(notation, strays=tuple(words))
    return TypedColumn(
        Column(column.name, as_kind, notation=notation), column, column.spread(values)
    )


def _as_dates(column: RawColumn, kind: Kind | None) -> tuple[Floats, Notation] | None:
    name, is_said = column.name, kind == "date" or _may_be_dates(column)
    if not (is_said or dates.looks_like_dates(column.sample)):
        return None
    if is_said and column.context.options.date_format is None and column.filled.any():
        days = dates.from_serials(figures(column.cells).by_point)
        if not np.isnan(days[column.filled]).any():
            note_serials(column)
            return days, Notation(name, date_format=dates.SERIAL)
    readings = dates.readings(column.cells, column.context.options.date_format)
    if kind is None and not _is_most(~np.isnan(np.fmax(*readings)), column):
        return None
    order = conventions.date_order(column, readings, None)
    return readings[order == "mdy"], Notation(
        name, date_format=column.context.options.date_format or order
    )


def note_serials(column: RawColumn) -> None:
    remedy = column.context.remedy("name its --kind or --date-format.", "convert them.")
    column.note(
        "serial_dates",
        "holds numbers such as 45322, which are read as a spreadsheet's dates. If they are not, "
        + remedy,
    )


def _as_numbers(column: RawColumn, kind: Kind | None) -> tuple[Floats, Notation]:
    name, found = column.name, figures(column.cells, column.is_exact)
    unit = _unit_of(column, found, kind)
    if kind is None and not _is_most(~np.isnan(np.fmax(found.by_point, found.by_comma)), column):
        return found.by_point, Notation(name)
    if len(found.currencies) > 1:
        raise UnclearValue(currencies_message(name, found))
    mark = conventions.decimal_mark(column, found, None)
    values = found.by_comma if mark == "," else found.by_point
    other = "." if mark == "," else ","
    read = (column.cells[at] for at in np.flatnonzero(~np.isnan(values)).tolist())
    grouped = any(isinstance(cell, str) and other in cell for cell in read)
    currency = next(iter(found.currencies), None)
    whole = grouped and not (values[np.isfinite(values)] % 1).any()
    return values, Notation(name, mark, unit, currency=currency, grouped=grouped, whole=whole)


def currencies_message(name: str, found: Figures) -> str:
    currencies = listed(sorted(found.currencies))
    return f"Column {name!r} mixes the currencies {currencies}. Convert it to one."


def _unit_of(column: RawColumn, found: Figures, kind: Kind | None) -> str | None:
    """The one unit that follows most of a column's numbers. RawBatch with another are discarded."""
    texts = (column.cells[at] for at in found.units.get(DAYS, ()))
    are_spans = any(not isinstance(text, str) or not text.endswith(("y", "s")) for text in texts)
    found.convert(DAYS if are_spans else None)
    unit = max(found.units, key=lambda unit: len(found.units[unit]), default=None)
    if unit is not None:
        n_with = len(found.units[unit])
        is_usual = 2 * n_with > column.filled.sum()
        if unit == HOURS or are_spans:
            is_sure = is_usual
        elif (
            unit == PERCENT
        ):  # A sheet holds 0.05 where 5% was typed, and text where it was pasted.
            is_sure = is_usual or bool(np.nanmax(np.abs(found.by_point), initial=0) <= 1)
        else:  # A few values such as "1 year" and "2 year" are categories.
            is_sure = len(found.units) == 1 and is_usual
            is_sure &= kind is not None or unit == DAYS or n_with >= _FEWEST_WITH_UNIT
        unit = unit if is_sure else None
    for other in found.units.keys() - {unit}:
        found.discard(found.units[other])
    return unit


def _accepts_strays(
    column: RawColumn, values: Floats, strays: Bools, kind: Kind, is_named: bool
) -> bool:
    """Whether the column is still read as `values`, its other cells being missing."""
    name, read, holds = column.name, ~np.isnan(values), "dates" if kind == "date" else "numbers"
    first = column.first(strays)
    if is_named and not column.context.name:
        example = "like 2024-01-31" if kind == "date" else "as a plain number"
        raise ValueError(
            f"Column {name!r} must hold {holds}, but holds {first}. Write it {example}."
        )
    if is_named and not read.any():
        raise ValueError(
            f"Column {name!r} holds no {holds}: it begins with {first}. Name another kind, or say "
            f"how they are written with {'--date-format' if kind == 'date' else '--decimal'}."
        )
    found = f"{counted(column.rows(strays), 'other value')}, first {first}"
    if is_named or _are_slips(column, values, strays):
        flag = f"--kind {shlex.quote(f'{name}=categorical')}"
        column.note(
            "stray_values",
            f"holds {holds} and {found}. Such values are read as missing. "
            + column.context.remedy(
                f"Correct them, name them with --missing, or pass {flag}.",
                "Correct them, or give the column a categorical type.",
            ),
        )
        return True
    if _is_most(read, column) and column.context.name:
        column.note(
            "mixed_values",
            f"holds mostly {holds} but also {found}, so it is read as text. "
            f"To keep only the {holds}, pass --kind {shlex.quote(f'{name}={kind}')}.",
        )
    return False


def _are_slips(column: RawColumn, values: Floats, strays: Bools) -> bool:
    """Whether the other cells among numbers are slips, unlike "3+" among 0, 1 and 2."""
    n_strays = column.rows(strays)
    share = n_strays / column.rows(column.filled)
    n_numbers = len(np.unique(values[~np.isnan(values)]))
    if column.context.has_types and n_numbers <= _MOST_STEPS:
        return False
    if n_strays == 1:
        return share <= 0.25
    if n_numbers <= 10:
        return share <= 0.01
    words = (str(column.cells[at]) for at in np.flatnonzero(strays))
    if n_numbers <= _MOST_STEPS and any(map(_DIGIT.search, words)):  # A scale that ends in >20.
        return share <= 0.05
    return bool(share <= 0.05 or (strays.sum() <= 3 and share < 0.5))


def _is_most(chosen: Bools, column: RawColumn) -> bool:
    return 2 * column.rows(chosen) > column.rows(column.filled)


def _are_codes(column: RawColumn) -> bool:
    """Whether digits name things: by their leading zeros, or by being kept as text."""
    cells = column.cells
    if not all(isinstance(cell, str) for cell in cells):
        return False
    if column.context.has_types:
        if not column.filled.any() or all(map(_WHOLE.fullmatch, cells)):
            return True
        filled = (cells[at] for at in np.flatnonzero(column.filled))
        if len(cells) <= _MOST_CODES and all(map(_DIGITS.fullmatch, filled)):
            return True
    padded = np.array([cell[:1] == "0" and len(cell) > 1 and cell.isdigit() for cell in cells])
    if (
        not padded.any()
        or any(map(_FRACTION.fullmatch, cells))
        or "%" in (column.context.options.date_format or "")
    ):
        return False
    # One 05 among ages is 5.
    are_long = all(len(cells[at]) >= 4 for at in np.flatnonzero(column.filled))
    return 20 * column.rows(padded) >= column.rows(column.filled) or are_long
