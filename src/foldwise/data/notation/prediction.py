"""Reading new cells as the training column was read."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.data.notation import dates, marks
from foldwise.data.notation.context import (
    NA_CATEGORIES,
    DistinctCells,
    NotationContext,
    UnclearValue,
)
from foldwise.data.notation.numbers import DAYS, HOURS, NUMBER_TYPES, PERCENT, Figures, figures
from foldwise.data.notation.training import MOST_STRAYS_KEPT, currencies_message, serials_message
from foldwise.data.spelling import as_level, respellings
from foldwise.data.table import Column, Notation
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import listed

_TRUTHS = {"false": 0, "true": 1}
_VALUES_SHOWN = 5


def read_like(
    column: DistinctCells, trained: Column, context: NotationContext
) -> tuple[Column, Floats]:
    """Return the column, which keeps any levels that training lacked, and each row's value."""
    if trained.kind == "categorical":
        return _as_levels(column, trained, context)
    notation = trained.notation or Notation(trained.name)
    known = np.zeros(len(column.cells), dtype=bool)
    if notation.strays:
        words = set(notation.strays)
        known[:] = [str(cell).strip() in words for cell in column.cells]
    read = _as_dates if trained.kind == "date" else _as_numbers
    try:
        values = read(column, notation, known, context)
    except UnclearValue as error:
        raise ValueError(str(error)) from None
    strays = np.isnan(values) & column.filled
    if strays.any():
        # Where training had more words than are kept, any may have been among them.
        if (strays & ~known).any() and len(notation.strays) < MOST_STRAYS_KEPT:
            raise _refusal(column, trained, strays & ~known, context)
        message = (
            f"Column {column.name!r} holds words that are read as missing, as in training, "
            f"first {column.first(strays, context)}."
        )
        context.note("stray_values", column.name, message)
    return trained, column.spread(values)


def _as_numbers(
    column: DistinctCells, trained: Notation, known: Bools, context: NotationContext
) -> Floats:
    shares = trained.unit != PERCENT or bool(trained.shares)
    found = figures(column.cells, context.exact_numbers, shares)
    found.convert(trained.unit)
    found.discard(known)
    for unit in found.units.keys() - {trained.unit}:
        if trained.unit or unit not in (PERCENT, HOURS, DAYS):
            found.discard(found.units[unit])
    mark = marks.decimal_mark(column, found, trained, context)
    values = found.by_comma if mark == "," else found.by_point
    for at in np.flatnonzero(np.isnan(values) & ~known):
        values[at] = _TRUTHS.get(str(column.cells[at]).strip().lower(), np.nan)
    _note_changed_unit(column, found, values, trained, context)
    return values


def _note_changed_unit(
    column: DistinctCells,
    found: Figures,
    values: Floats,
    trained: Notation,
    context: NotationContext,
) -> None:
    def note(positions: Any, contrast: str) -> None:
        message = f"Column {column.name!r} holds {column.first(positions, context)}, {contrast}"
        context.note("changed_unit", column.name, message)

    if len(found.currencies) > 1 and not trained.currency:
        raise ValueError(currencies_message(column.name, found))
    others = [
        at for sign, ats in found.currencies.items() if sign != trained.currency for at in ats
    ]
    if others and trained.currency:
        note(others, f"where training had {trained.currency!r}. Amounts are not converted.")
    percents = found.units.get(PERCENT, [])
    if percents and not trained.unit and not trained.shares:
        note(percents, "where training had no percent signs. 5% is read as 0.05.")
    times = [*found.units.get(HOURS, ()), *found.units.get(DAYS, ())]
    times = [at for at in times if isinstance(column.cells[at], str)]
    if times and not trained.unit:
        note(times, "where training had plain numbers. Times are read as hours, durations as days.")
    if trained.unit == PERCENT:
        # A bare number is on the other scale if it is large for a share, or small for a percentage.
        odd = np.abs(values) > 1 if trained.shares else (np.abs(values) < 1) & (values != 0)
        odd[percents] = False
        if odd.any():
            read = "0.05" if trained.shares else "5"
            note(odd, f"where training had percent signs. To this model, 5% is {read}.")


def _as_dates(
    column: DistinctCells, trained: Notation, known: Bools, context: NotationContext
) -> Floats:
    pattern = context.date_format or trained.date_format
    cells = [as_level(cell) if isinstance(cell, NUMBER_TYPES) else cell for cell in column.cells]
    readings = dates.readings(cells, pattern)
    for days in readings:
        days[known] = np.nan
    values = readings[marks.date_order(column, readings, trained, context) == "mdy"]
    rest = np.flatnonzero(np.isnan(values) & column.filled & ~known)
    numbers = figures([cells[at] for at in rest]).by_point
    values[rest] = dates.from_serials(numbers)
    if trained.date_format != dates.SERIAL:
        if not context.is_file:  # In memory, a number is a count of days, as a table holds it.
            given = [isinstance(column.cells[at], NUMBER_TYPES) for at in rest]
            values[rest] = np.where(given, numbers, np.nan)
        elif not np.isnan(values[rest]).all():
            context.note("serial_dates", column.name, serials_message(column.name, context))
    return values


def _refusal(
    column: DistinctCells, trained: Column, strays: Bools, context: NotationContext
) -> ValueError:
    unit = trained.notation and trained.notation.unit
    holds = "dates" if trained.kind == "date" else "times" if unit == HOURS else "numbers"
    written = {
        "dmy": " with the day first (dmy)",
        "mdy": " with the month first (mdy)",
        ",": " with a decimal comma",
    }.get(context.settled.get(column.name, ""), "")
    written += f" in {unit}" if unit and unit != HOURS else ""
    return ValueError(
        f"Column {column.name!r} must hold {holds}{written}, but holds "
        f"{column.first(strays, context)}. Correct it, or "
        + context.remedy("name it with --missing if it marks a missing value.", "leave it empty.")
    )


def _as_levels(
    column: DistinctCells, trained: Column, context: NotationContext
) -> tuple[Column, Floats]:
    code_of = trained.level_codes
    levels: list[str | None] = [as_level(cell) for cell in column.cells]
    new = {
        at: level for at, level in enumerate(levels) if level not in code_of and level is not None
    }
    if new:
        meant, changed = _meanings(set(new.values()), trained), []
        for at, level in new.items():
            text, known = level.strip(), meant[level]
            if text not in code_of and text in ("", *NA_CATEGORIES, *context.missing):
                levels[at] = None
            elif known is not None:
                levels[at] = known
                is_plain = text == known.strip() or known.lower() in _TRUTHS
                if isinstance(column.cells[at], str) and not is_plain:
                    changed.append(at)
        if changed:
            _note_respelling(column, {new[at]: levels[at] for at in changed}, changed, context)
        if any(levels[at] is not None and levels[at] not in code_of for at in new):
            own = sorted({level for level in levels if level is not None})
            trained = replace(trained, levels=tuple(own))
            code_of = trained.level_codes
    codes = [np.nan if level is None else code_of[level] for level in levels]
    return trained, column.spread(np.array(codes, dtype=np.float64))


def _meanings(new: set[str], trained: Column) -> dict[str, str | None]:
    if not trained.levels:
        return dict.fromkeys(new)
    meant = respellings(new, trained.levels)
    if len(trained.levels) == 2:  # Programs write truth as 1 and 0, or as true and false.
        truths = {**_TRUTHS, "0": 0, "1": 1}
        by_truth = {truths.get(level.lower()): level for level in trained.levels}
        if by_truth.keys() == {0, 1}:
            for level in new:
                meant[level] = meant[level] or by_truth.get(truths.get(level.lower()))
    return meant


def _note_respelling(
    column: DistinctCells,
    meant: dict[str, str | None],
    positions: list[int],
    context: NotationContext,
) -> None:
    found = sorted(meant)
    context.note(
        "changed_spelling",
        column.name,
        f"Column {column.name!r} holds {listed(found, _VALUES_SHOWN)}, first "
        f"{column.first(positions, context)}, where training had "
        f"{listed(map(meant.get, found), _VALUES_SHOWN)}. They are read as the same.",
    )
