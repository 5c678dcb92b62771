"""Turning one in-memory column into numbers, level codes or days."""

from collections.abc import Collection
from datetime import date, time, timedelta
from numbers import Complex
from typing import Any

import numpy as np

from foldwise.data.notation.context import MISSING_MARKS, DistinctCells, NotationContext
from foldwise.data.notation.numbers import DAYS, HOURS, NUMBER_TYPES, PERCENT
from foldwise.data.notation.prediction import read_like
from foldwise.data.notation.training import learnt, may_be_figures
from foldwise.data.spelling import as_level
from foldwise.data.table import Column, Kind, Notation
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import DataWarning, warn

__all__ = [
    "MISSING_MARKS",
    "as_level",
    "column_like",
    "distinct_cells",
    "is_missing",
    "typed_column",
]

_PLAIN_TYPES = (str, date, time, timedelta, np.datetime64, *NUMBER_TYPES)
_MOST_DAYS = 1e7  # A larger number in a column of dates is one such as 20240131.


def typed_column(
    name: str, cells: np.ndarray, kind: Kind | None, context: NotationContext | None = None
) -> tuple[Column, Floats]:
    """Read training `cells` as `kind`, or as the kind they look like. Gaps are None or NaN."""
    context = context or NotationContext(lambda _kind, _column, message: warn(message, DataWarning))
    if cells.dtype.kind == "m":
        cells = _in_microseconds(cells) / np.timedelta64(1, "D")
        if kind != "categorical":
            return Column(name, notation=Notation(name, unit=DAYS)), cells
    if cells.dtype.kind in "biuf" and kind != "categorical":
        return Column(name, kind or "numeric"), cells.astype(np.float64, copy=False)
    if cells.dtype.kind == "M" and kind in (None, "date"):
        days = _days(cells)
        return Column(name, "date", has_time_of_day=bool((days % 1 > 0).any())), days

    column = distinct_cells(name, cells, context)
    if kind != "categorical":
        if all(_is_number(cell) for cell in column.cells):
            return Column(name, kind or "numeric"), column.spread(np.array(column.cells, float))
        is_read = kind is not None or may_be_figures(name, column.sample(), context)
        if is_read and (found := learnt(column, kind, context)):
            return found
    spelt = list(map(as_level, column.cells))
    typed = Column(name, "categorical", tuple(sorted({level for level in spelt if level.strip()})))
    codes = [typed.level_codes.get(level, np.nan) for level in spelt]
    return typed, column.spread(np.array(codes, dtype=np.float64))


def column_like(
    trained: Column, cells: np.ndarray | list[Any], context: NotationContext
) -> tuple[Column, Floats]:
    """Read new `cells` by a training column. They keep any levels that it lacks."""
    values = None
    if isinstance(cells, list):
        values = _of_plain_list(trained, cells, context)
    else:
        if cells.dtype.kind == "m":
            is_hours = trained.notation is not None and trained.notation.unit == HOURS
            cells = _in_microseconds(cells) / np.timedelta64(1, "h" if is_hours else "D")
        if cells.dtype.kind == "M" and trained.kind == "date":
            values = _days(cells)
        elif cells.dtype.kind in "biuf" and _takes_numbers(trained, cells):
            values = cells.astype(np.float64, copy=False)
    if values is None:
        trained, values = read_like(distinct_cells(trained.name, cells, context), trained, context)
    elif trained.kind == "numeric" and context.missing_numbers:
        values = np.where(np.isin(values, context.missing_numbers), np.nan, values)
    return trained, values


def distinct_cells(
    name: str, cells: np.ndarray | list[Any], context: NotationContext
) -> DistinctCells:
    if isinstance(cells, np.ndarray):
        cells = (cells.astype("datetime64[us]") if cells.dtype.kind == "M" else cells).tolist()
    objects: list[Any] = list(cells)
    try:
        code_of = dict.fromkeys(objects, -1)
        distinct = [cell for cell in code_of if not is_missing(cell)]
        if context.missing:
            distinct = [cell for cell in distinct if not context.is_marked_missing(cell)]
        plain = [cell if isinstance(cell, _PLAIN_TYPES) else _spelt(cell) for cell in distinct]
    except TypeError:
        row = next(row for row, cell in enumerate(objects) if not _is_value(cell))
        raise TypeError(
            f"Column {name!r} holds a {type(objects[row]).__name__} in {context.place(row)}, but "
            "each cell of the X argument must be a string, a number or a date. Convert the "
            "column, or leave it out."
        ) from None
    code_of.update((cell, code) for code, cell in enumerate(distinct))
    codes = np.fromiter(map(code_of.__getitem__, objects), np.int64, len(objects))
    return DistinctCells(name, plain, codes)


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return bool(cell == "" if isinstance(cell, str) else cell != cell)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, NUMBER_TYPES) and not isinstance(cell, np.timedelta64)


def _is_value(cell: Any) -> bool:
    """Whether a cell is one thing, with a spelling of its own."""
    if cell is None or isinstance(cell, (bytes, *_PLAIN_TYPES)):
        return True
    kind = type(cell)
    is_spelt = kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__
    return is_spelt and kind.__hash__ is not None and not isinstance(cell, Collection | Complex)


def _spelt(cell: Any) -> Any:
    """A Period, Interval, UUID or the like as a CSV file would hold it."""
    if not _is_value(cell):
        raise TypeError
    text = as_level(cell)
    return int(text) if type(cell).__name__ == "Period" and text.isdigit() else text


def _takes_numbers(trained: Column, numbers: np.ndarray | None = None) -> bool:
    """Whether a column's numbers need no more reading."""
    if trained.kind == "numeric":
        return trained.notation is None or trained.notation.unit != PERCENT
    if trained.kind == "date" and numbers is not None and trained.notation is None:
        return not (numbers > _MOST_DAYS).any()
    return False


def _of_plain_list(trained: Column, cells: list[Any], context: NotationContext) -> Floats | None:
    """The values of known levels or of plain numbers, which is what most requests hold."""
    try:
        if trained.kind == "categorical":
            code_of = trained.level_codes
            return np.array([np.nan if c is None else code_of[c] for c in cells], dtype=np.float64)
        if _takes_numbers(trained) and all(c is None or type(c) in (float, int) for c in cells):
            return np.array(cells, dtype=np.float64)
    except (KeyError, TypeError, OverflowError):
        pass
    return None


def _in_microseconds(cells: np.ndarray) -> np.ndarray:
    """Finer units would round to other floats than the same times do as text."""
    return cells.astype(f"{cells.dtype.kind}8[us]")


def _days(cells: np.ndarray) -> Floats:
    return (_in_microseconds(cells) - np.datetime64(0, "us")) / np.timedelta64(1, "D")
