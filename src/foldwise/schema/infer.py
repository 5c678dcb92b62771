"""Typing a training column: whether it holds numbers, dates or categories, and how written."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.data.spelling import as_level, is_missing
from foldwise.data.table import Column, Kind, Notation, Schema, Table, side_by_side
from foldwise.io.context import ReadContext
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import Message, Setting, counted, listed, message_of
from foldwise.schema import conventions, dates
from foldwise.schema.cells import SAMPLE_ROWS, RawColumn, UnclearValue
from foldwise.schema.kinds import (
    are_bands,
    are_codes,
    are_few,
    are_long_codes,
    are_slips,
    scale_labels,
)
from foldwise.schema.notation import date_pattern, number_pattern
from foldwise.schema.numbers import DAYS, HOURS, PERCENT, Figures, figure, figures, is_number

_MOST_STRAYS_KEPT = 200

_DATE_NAME = re.compile(
    r"(?<![A-Za-z])(?i:date)(?![a-z])|[a-z]Date(?![a-z])|^(?i:day|datetime|timestamp|dob)$"
)
_DIGIT = re.compile(r"\d")
_TRUTHS = {"False": 0, "True": 1}
_FEWEST_WITH_UNIT = 10


class _Parsed(NamedTuple):
    """The value of each distinct cell, how they are written, and any offsets from UTC."""

    values: Floats
    notation: Notation
    offsets: Floats | None = None


@dataclass
class TypedColumn:
    """A training column's type, beside the `raw` cells and any `values` that were parsed from them.

    Native values and levels wait for `encoded`, which `read_table` never needs.

    offsets : how far each parsed date's clock is ahead of UTC, if any has a zone.
    """

    column: Column
    raw: RawColumn
    values: Floats | None = None
    offsets: Floats | None = None

    def encoded(self) -> tuple[Column, Floats]:
        """The whole `Column`, and each row's number, day or level code."""
        column, raw = self.column, self.raw
        if column.kind == "categorical":
            spelt = list(map(as_level, raw.cells))
            column = replace(column, levels=tuple(sorted({s for s in spelt if s.strip()})))
            return column, raw.spread([column.level_codes.get(level, np.nan) for level in spelt])
        values = raw.finite(raw.native_values() if self.values is None else self.values)
        has_time = column.kind == "date" and bool((values % 1 > 0).any())
        return replace(column, has_time_of_day=True) if has_time else column, values


def table_of(typed: Sequence[TypedColumn], named: bool = True) -> Table:
    columns, values = zip(*(each.encoded() for each in typed), strict=True)
    return Table(Schema(columns, named), side_by_side(values))


def infer(raw: RawColumn, kind: Kind | None = None) -> TypedColumn:
    """Type a column as `kind`, or as the kind that most of its cells are."""
    name, context = raw.name, raw.context
    if kind == "categorical":
        return TypedColumn(Column(name, kind), raw)
    if kind == "date" and raw.native == "f":
        raw = replace(raw, source=[None if is_missing(n) else as_level(n) for n in raw.source])
    plain = raw.as_plain()
    if kind is None and are_long_codes(plain):
        return TypedColumn(Column(name, "categorical"), raw)
    if plain is not raw and plain.native == "f":  # Digits may yet be dates, or codes.
        is_plain = kind == "numeric" or not (kind or context.has_types or _may_count_days(plain))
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
    if not raw.is_text_series and kind != "date":
        # A truth value is spelt out among the distinct cells, to keep it apart from 1.
        numbers = [_TRUTHS.get(cell, cell) for cell in raw.cells]
        words = (cell for cell in raw.source if isinstance(cell, str))
        if all(map(is_number, numbers)) and not any(word in _TRUTHS for word in words):
            return TypedColumn(Column(name), raw, raw.spread(np.array(numbers, float)))
    kind = kind or ("numeric" if scale_labels(raw) else None)
    found = _as_figures(raw, kind) if kind or _may_be_figures(raw) else None
    return found or TypedColumn(Column(name, "categorical"), raw)


def plain_number_types(head: pl.DataFrame, context: ReadContext) -> dict[str, pl.DataType]:
    """The columns that a parser may give as numbers if they go on like these rows of text."""
    as_whole, as_any = (head.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    types: dict[str, pl.DataType] = {}
    for text, whole, numbers in zip(head, as_whole, as_any, strict=True):
        if numbers.null_count() == text.null_count() < len(text):
            raw = RawColumn(text.name, numbers, context)
            is_whole = whole.null_count() == text.null_count()
            cells = [] if is_whole else [cell for cell in text[:100].to_list() if cell]
            if (is_whole or raw.shows_decimal_point(cells)) and not _may_count_days(raw):
                types[text.name] = (whole if is_whole else numbers).dtype
    return types


def _may_count_days(numbers: RawColumn) -> bool:
    is_given = bool(numbers.context.options.date_format)
    return _may_be_dates(numbers) and (is_given or (numbers.source.max() or 0) > 25_000)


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
    return _DIGIT.search(cell) is not None and (is_said_to_be_date or reads_as_figure(cell))


@lru_cache(maxsize=2**12)  # The columns of a wide table share their levels.
def reads_as_figure(cell: str) -> bool:
    return any(value == value for value in (*figure(cell)[:2], *dates.moment(cell)[:2]))


def _as_figures(column: RawColumn, kind: Kind | None) -> TypedColumn | None:
    """Read a column as `kind`, or as what most of its cells are. None means categories."""
    if kind is None and are_codes(column):
        return None
    try:
        dated = _as_dates(column, kind) if kind != "numeric" else None
        found = dated or _as_numbers(column, kind)
    except UnclearValue as error:
        if kind is not None or not column.context.has_types:
            raise ValueError(message_of(error)) from None
        message = Message(message_of(error), " Until then it is read as text.")
        column.context.note("mixed_values", column.name, message)
        return None
    if found is None:
        return None
    values, notation, offsets = found
    as_kind: Kind = "date" if dated else "numeric"
    strays = np.isnan(values) & column.filled
    if strays.any():
        if not _accepts_strays(column, values, strays, as_kind, kind is not None):
            return None
        words = (str(column.cells[at]).strip() for at in np.flatnonzero(strays)[:_MOST_STRAYS_KEPT])
        notation = replace(notation, strays=tuple(words))
    typed = Column(column.name, as_kind, notation=notation)
    offsets = None if offsets is None or np.isnan(offsets).all() else column.spread(offsets)
    return TypedColumn(typed, column, column.spread(values), offsets)


def _as_dates(column: RawColumn, kind: Kind | None) -> _Parsed | None:
    name, is_said = column.name, kind == "date" or _may_be_dates(column)
    if not (is_said or dates.looks_like_dates(column.sample)):
        return None
    given = column.context.options.date_format
    if is_said and given is None and column.filled.any():
        days = dates.from_serials(figures(column.cells).by_point)
        if are_few(column.rows(np.isnan(days) & column.filled), column.rows(column.filled)):
            note_serials(column)
            return _Parsed(days, Notation(name, date_format=dates.SERIAL))
    notation = Notation(name, date_format=given, language=dates.language_of(column.sample))
    found = dates.moments(column.cells, notation)
    if kind is None and not _is_most(~np.isnan(np.fmax(found.by_day, found.by_month)), column):
        return None
    if (is_short := ~np.isnan(found.short_years)).any():
        notation = replace(notation, first_year=dates.first_year_for(found.short_years[is_short]))
        found = dates.moments(column.cells, notation)
    order = conventions.date_order(column, found, None)
    days = found.in_order(order)
    if (is_ahead := is_short & (days > dates.moment(date.today()).by_day + 366)).any():
        first = column.first(is_ahead)
        column.note(
            "guessed_notation",
            f"holds {first}, which is read as a year to come. If it is past, write the century.",
        )
    pattern = date_pattern(*_examples(column, days), notation.language)
    return _Parsed(
        days, replace(notation, date_format=given or order, pattern=pattern), found.offsets
    )


def _examples(column: RawColumn, values: Floats) -> tuple[list[str], list[float]]:
    """Some cells of text from all over the column that were read, and their values."""
    read = np.flatnonzero(~np.isnan(values))
    chosen = read[:: len(read) // SAMPLE_ROWS + 1].tolist()
    chosen = [at for at in chosen if isinstance(column.cells[at], str)]
    return [column.cells[at].strip() for at in chosen], values[chosen].tolist()


def note_serials(column: RawColumn) -> None:
    remedy = Message("use ", Setting("kinds", ("numeric",), column.name), ".")
    column.note(
        "serial_dates",
        "holds numbers such as 45322, which are read as a spreadsheet's dates. If they are not, ",
        column.context.remedy(remedy, "convert them."),
    )


def _as_numbers(column: RawColumn, kind: Kind | None) -> _Parsed | None:
    name, labels = column.name, scale_labels(column) or dict(column.value_labels or {})
    labels = labels if kind else {}
    found = figures([labels.get(cell, cell) for cell in column.cells], column.is_exact)
    unit = _unit_of(column, found, kind)
    either = np.fmax(found.by_point, found.by_comma)
    if kind is None and (
        not _is_most(~np.isnan(either), column) or are_bands(column, found, either)
    ):
        return None
    currency = max(found.currencies, key=lambda c: column.rows(found.currencies[c]), default=None)
    others = [at for sign, ats in found.currencies.items() if sign != currency for at in ats]
    if not are_few(column.rows(others), column.rows(column.filled)):
        raise UnclearValue(currencies_message(name, found))
    found.discard(others)
    mark = conventions.decimal_mark(column, found, None)
    values = found.by_comma if mark == "," else found.by_point
    if found.limits:
        first = column.first(found.limits)
        column.note("limits", f"holds limits such as {first}. Each is read as its number.")
    if steps := [f"{word} = {as_level(labels[word])}" for word in column.cells if word in labels]:
        column.note("labelled_scale", f"is read as numbers, with {listed(steps)}.")
    read = (column.cells[at] for at in np.flatnonzero(~np.isnan(values)).tolist())
    grouped = any(isinstance(c, str) and conventions.OTHER[mark or "."] in c for c in read)
    whole = grouped and not (values[np.isfinite(values)] % 1).any()
    pattern = number_pattern(_examples(column, values)[0], mark, unit)
    notation = Notation(name, mark, unit, currency=currency, grouped=grouped, whole=whole)
    return _Parsed(values, replace(notation, labels=tuple(labels.items()), pattern=pattern))


def currencies_message(name: str, found: Figures) -> str:
    currencies = listed(sorted(found.currencies))
    return f"Column {name!r} mixes the currencies {currencies}. Convert it to one."


def _unit_of(column: RawColumn, found: Figures, kind: Kind | None) -> str | None:
    """The one unit that follows most of a column's numbers. Cells with another are discarded."""
    texts = (column.cells[at] for at in found.units.get(DAYS, ()))
    are_spans = any(not isinstance(text, str) or not text.endswith(("y", "s")) for text in texts)
    found.convert(DAYS if are_spans else None)
    unit = max(found.units, key=lambda unit: len(found.units[unit]), default=None)
    if unit is not None:
        n_with = len(found.units[unit])
        is_usual = 2 * n_with > column.filled.sum()
        if unit == HOURS or are_spans:
            is_sure = is_usual
        elif unit == PERCENT:
            # A sheet holds 0.05 where 5% was typed, and text where it was pasted.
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
        found = f"Column {name!r} holds no {holds}: it begins with {first}. Name another kind, "
        notation = Setting("date_format" if kind == "date" else "decimal")
        raise ValueError(Message(found, "or say how they are written with ", notation, "."))
    found = f"{counted(column.rows(strays), 'other value')}, first {first}"
    if is_named or are_slips(column, values, strays):
        as_categories = Setting("kinds", ("categorical",), name)
        column.note(
            "stray_values",
            f"holds {holds} and {found}. Such values are read as missing. Correct them, ",
            column.context.remedy(
                Message("name them with ", Setting("missing"), ", or use ", as_categories, "."),
                "or give the column a categorical type.",
            ),
        )
        return True
    if _is_most(read, column) and column.context.name:
        column.note(
            "mixed_values",
            f"holds mostly {holds} but also {found}, so it is read as text. "
            f"To keep only the {holds}, use ",
            Setting("kinds", (kind,), name),
            ".",
        )
    return False


def _is_most(chosen: Bools, column: RawColumn) -> bool:
    return 2 * column.rows(chosen) > column.rows(column.filled)
