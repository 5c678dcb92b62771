"""Showing a typed value as its user writes it, by a pattern learnt from the training cells."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from foldwise.data.table import Column, Notation
from foldwise.schema import dates
from foldwise.schema.dates import EPOCH
from foldwise.schema.languages import WORD
from foldwise.schema.numbers import DAYS, HOURS, PERCENT

_NUMBER = re.compile(
    r"[-+(<>=\u2264\u2265\u2212\s]*(?P<before>[^-\d.,]*)-?"
    r"(?P<whole>\d+(?:(?P<thousands>[.,'\u2019\s])\d{2,3})*?)(?:[.,](?P<places>\d+))?"
    r"(?P<after>[^-+)\d.,]*)\W?"
)
_NUMBER_PATTERN = re.compile(
    r"(?P<before>.*?)(?:#(?P<thousands>.)##)?0(?P<places>\.0*)?(?P<after>.*)"
)
_DATE_TOKEN = re.compile(rf"\d+|{WORD}\.?|.", re.DOTALL)
_DATE_FIELDS = (
    *("yyyy", "dd", "MM", "d", "M", "yy", "HH", "mm", "ss", "H", "hh", "h", "a", "Q", "ww"),
    *("MMM", "MMMM", "LLL", "LLLL", "EEE", "EEEE", "yyyyMMdd"),
)
_CELLS_TRIED = 20
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_897  # The years 1 to 9999.


def spell(column: Column, value: float, digits: int = 15) -> str:
    """A table's cell in its column's notation, such as 17:33, 5% or 1.234,50 €; empty if missing.

    A number keeps at most `digits` significant ones. `apply` reads the text back as the value.
    """
    notation = column.notation or Notation(column.name)
    if math.isnan(value):
        return ""
    if column.kind == "categorical":
        return column.levels[int(value)]
    if label := next((word for word, code in notation.labels if code == value), None):
        return label
    if column.kind == "date" and _FIRST_DAY <= value < _LAST_DAY - 1e-6:
        return _as_date(value, notation, column.has_time_of_day)
    if notation.unit in (HOURS, DAYS) and math.isfinite(value):
        return _as_time(value, notation)
    return _as_number(100 * value if notation.unit == PERCENT else value, notation, digits)


def is_plain(column: Column) -> bool:
    """Whether its numbers or dates are written as a program writes them."""
    notation = column.notation or Notation(column.name)
    if column.kind == "date":
        return (notation.pattern or "yyyy-MM-dd").startswith("yyyy-MM-dd")
    return not (notation.unit or notation.currency or notation.grouped or notation.decimal == ",")


def sheet_format(column: Column) -> str:
    """The format with which a spreadsheet shows this column's numbers as they were written."""
    notation = column.notation or Notation(column.name)
    form = _NUMBER_PATTERN.fullmatch(notation.pattern or "")
    if form is None or is_plain(column):
        return "General"
    before, after = (
        "".join(sign if sign == "%" else f"\\{sign}" for sign in form[side])
        for side in ("before", "after")
    )
    places = (form["places"] or ".0#########").rstrip(".")
    return f"{before}{'#,##' if form['thousands'] else ''}0{places}{after}"


def number_pattern(cells: Sequence[str], decimal: str | None, unit: str | None) -> str | None:
    """How most cells are written, as a spreadsheet's format such as "$#,##0.00"."""
    if unit in (HOURS, DAYS):
        has_halves = any(cell.rstrip(".")[-1:] in "mM" for cell in cells) and unit == HOURS
        hours = "hh" if any(re.match(r"0\d", cell) for cell in cells) else "h"
        seconds = ":ss" if all(cell.count(":") == 2 for cell in cells) else ""
        return f"{hours}:mm{seconds}{' a' if has_halves else ''}"
    shapes: Counter[tuple[str, str]] = Counter()
    separators, places = Counter[str](), set()
    for cell in cells:
        whole, _, fraction = cell.partition(decimal or ".")
        if found := _NUMBER.fullmatch(cell):
            shapes[found["before"], found["after"]] += 1
            separators.update(re.findall(r"(?<=\d)\D(?=\d)", whole))
            places.add(len(re.split(r"\D", fraction)[0]))
    if not shapes:
        return None
    before, after = shapes.most_common(1)[0][0]
    grouping = f"#{separators.most_common(1)[0][0]}##" if separators else ""
    fixed = "." + "0" * places.pop() if len(places) == 1 else ""
    return f"{before}{grouping}0{fixed}{after}"


def date_pattern(cells: Sequence[str], days: Sequence[float], language: str) -> str | None:
    """The pattern, in Unicode's letters, that writes most of these days as their cells do."""
    rows = [
        (_DATE_TOKEN.findall(cell), EPOCH + timedelta(seconds=round(day * 86_400)))
        for cell, day in zip(cells, days, strict=True)
        if _FIRST_DAY <= day < _LAST_DAY - 1
    ]
    usual = Counter(len(tokens) for tokens, _ in rows).most_common(1)
    rows = [row for row in rows if len(row[0]) == usual[0][0]]
    rows = rows[:: len(rows) // _CELLS_TRIED + 1]
    joined = "|".join(_DATE_FIELDS)
    fields = [_formatted(moment, joined, language).casefold().split("|") for _, moment in rows]
    pattern, unused = "", dict(enumerate(_DATE_FIELDS))
    for tokens in zip(*(tokens for tokens, _ in rows), strict=True):
        pairs = list(zip(tokens, fields, strict=True))
        fitting = (at for at in unused if all(t.casefold() == row[at] for t, row in pairs))
        if (at := next(fitting, None)) is not None:
            pattern += unused.pop(at)
        elif len({*tokens}) == 1 and not tokens[0].isdigit():
            pattern += f"'{tokens[0]}'" if tokens[0][0].isalpha() else tokens[0].replace("'", "''")
        elif "mm" in pattern:  # A fraction or a zone, which the clock does not need.
            return re.sub(r"(?<=mm|ss| a)(?:\W|'\w+')*$", "", pattern)
        else:
            return None
    return pattern or None


def _as_date(days: float, notation: Notation, has_time_of_day: bool) -> str:
    """By the pattern, unless that would show another moment; and then as ISO does."""
    moment = EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    if notation.pattern:
        text = _formatted(moment, notation.pattern, notation.language)
        if any(abs(found - days) < 1e-8 for found in dates.moment(text, notation)[:2]):
            return text
    return str(moment if has_time_of_day or days % 1 else moment.date())


def _formatted(moment: datetime, pattern: str, language: str) -> str:
    from babel.dates import format_datetime

    return format_datetime(moment, pattern, locale=language)


def _as_time(value: float, notation: Notation) -> str:
    sign, pattern = "-" if value < 0 else "", notation.pattern or "hh:mm"
    minutes, seconds = divmod(
        round(abs(value) * (3600 if notation.unit == HOURS else 86_400), 3), 60
    )
    hours, minutes = divmod(int(minutes), 60)
    rest = f":{minutes:02}"
    if seconds or "ss" in pattern or notation.unit == DAYS:
        rest += f":{seconds:06.3f}".rstrip("0").rstrip(".")
    if notation.unit == DAYS and not sign:
        days, hours = divmod(hours, 24)
        return f"{days} days {hours:02}{rest}".removesuffix(" 00:00:00")
    if pattern.endswith("a") and 0 <= value < 24:
        hours, rest = (hours - 1) % 12 + 1, f"{rest} {'AM' if hours < 12 else 'PM'}"
    return f"{sign}{hours:0{pattern.count('h')}}{rest}"


def _as_number(value: float, notation: Notation, digits: int) -> str:
    sign = "%" if notation.unit and "%" in notation.unit else f" {notation.unit or ''}".rstrip()
    form = _NUMBER_PATTERN.fullmatch(notation.pattern or f"{notation.currency or ''}0{sign}")
    size = abs(value)
    if size % 1 and size > 1e-30 and float(np.float32(size)) == size:
        size = float(str(np.float32(size)))  # Without the digits that widening added.
    text = f"{size:.0f}" if 10**digits <= size < 1e15 else f"{size:.{digits}g}"
    whole, _, fraction = text.partition(".")
    if form is None:
        return f"{value:g}"
    if whole.isdigit() and "e" not in fraction:
        whole = f"{int(whole):,}".replace(",", form["thousands"] or "")
        fraction = fraction.ljust(len(form["places"] or "") - 1, "0")
    number = f"{whole}{notation.decimal or '.'}{fraction}" if fraction else whole
    return f"{'-' if value < 0 else ''}{form['before']}{number}{form['after']}"
