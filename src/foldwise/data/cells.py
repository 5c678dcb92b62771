"""Turning one in-memory column into numbers, level codes or days."""

from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from foldwise.data.table import Column, Kind
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import shortened

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}
_NUMBER_TYPES = (Real, Decimal, np.bool_)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_A_DAY = 86_400


def typed_column(name: str, cells: np.ndarray, kind: Kind | None) -> tuple[Column, Floats]:
    """Read `cells` as `kind`, or as the kind they look like. Missing cells are None or NaN."""
    if cells.dtype.kind in "biuf" and kind != "categorical":
        return Column(name, kind or "numeric"), cells.astype(np.float64, copy=False)
    if cells.dtype.kind == "M":
        if kind in (None, "date"):
            return Column(name, "date"), (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        cells = cells.astype("datetime64[us]")
    if cells.dtype.kind == "m":
        return typed_column(name, cells / np.timedelta64(1, "D"), kind)

    objects = cells.tolist()
    try:
        distinct = [cell for cell in set(objects) if not is_missing(cell)]
    except TypeError:
        odd = next(cell for cell in objects if cell.__hash__ is None or isinstance(cell, tuple))
        raise _not_a_value(name, odd) from None
    for cell in distinct:
        if not isinstance(cell, (str, bytes, date, *_NUMBER_TYPES)):
            raise _not_a_value(name, cell)

    kind = kind or _kind_of(distinct)
    value_of: dict[Any, float]
    if kind == "categorical":
        levels = tuple(sorted({as_level(cell) for cell in distinct}))
        code_of = {level: code for code, level in enumerate(levels)}
        column, value_of = Column(name, kind, levels), {c: code_of[as_level(c)] for c in distinct}
    else:
        read = _as_days if kind == "date" else _as_number
        column, value_of = Column(name, kind), {cell: read(name, cell) for cell in distinct}
    return column, np.fromiter((value_of.get(c, np.nan) for c in objects), float, len(objects))


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return bool(cell == "" if isinstance(cell, str) else cell != cell)


def as_level(cell: Any) -> str:
    """Spell a category. 2 and 2.0 are one level, since a missing cell turns integers to floats."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _kind_of(distinct: list[Any]) -> Kind:
    if all(isinstance(cell, _NUMBER_TYPES) for cell in distinct):
        return "numeric"
    return "date" if all(isinstance(cell, date) for cell in distinct) else "categorical"


def _as_number(name: str, cell: Any) -> float:
    if isinstance(cell, str):
        text = cell.strip().casefold()
        if text in MISSING_MARKS:
            return np.nan
        cell = _TRUTH_VALUES.get(text, cell)
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"Column {name!r} must hold numbers, but holds {shortened(str(cell))!r}. "
            "Write it as a plain number, or leave it empty."
        ) from None


def _as_days(name: str, cell: Any) -> float:
    if isinstance(cell, _NUMBER_TYPES):
        return float(cell)
    text = str(cell).strip()
    if text.casefold() in MISSING_MARKS:
        return np.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"Column {name!r} must hold dates, but holds {shortened(text)!r}. "
            "Write it like 2024-01-31, or leave it empty."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / _SECONDS_A_DAY


def _not_a_value(name: str, cell: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} holds a {type(cell).__name__}, but each cell of the X argument must be "
        "a string, a number or a date. Convert the column, or leave it out."
    )
