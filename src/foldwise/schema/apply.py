"""Reading new cells as the training columns were read."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.spelling import as_level, matching, respellings
from foldwise.data.table import Column, Notation, Schema, Table, side_by_side
from foldwise.io.context import ReadContext
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import Message, Setting, listed, suggestion
from foldwise.schema import conventions, dates
from foldwise.schema.cells import NA_CATEGORIES, RawColumn
from foldwise.schema.infer import currencies_message, note_serials, reads_as_figure
from foldwise.schema.kinds import are_few, scale_labels
from foldwise.schema.numbers import DAYS, HOURS, NUMBER_TYPES, PERCENT, POINTS, Figures, figures

_TRUTHS = {"false": 0, "true": 1}
_VALUES_SHOWN = 5

_enum = lru_cache(maxsize=256)(pl.Enum)  # Making one takes longer than using it.


def apply(schema: Schema, columns: Sequence[RawColumn]) -> Table:
    """Read a raw column for each of the schema's. They keep any levels that training lacked."""
    typed, values = zip(*map(apply_column, schema.columns, columns), strict=True)
    cells = side_by_side(values)
    return Table(schema if typed == schema.columns else Schema(typed, schema.named), cells)


def apply_column(trained: Column, column: RawColumn) -> tuple[Column, Floats]:
    if trained.kind == "categorical":
        return _as_levels(column, trained)
    values = _plain_values(column, trained)
    return trained, column.finite(_parsed(column, trained) if values is None else values)


def matched_names(
    names: list[str], needed: Sequence[str], known: Collection[str], lack: str, owner: str
) -> list[str]:
    """The `names`, with each of the `needed` in place of one that is spelt nearly so.

    A name that is `known` from training stands for no other. `lack` opens the message of refusal.
    """
    present, known = set(names), set(known)
    if not (absent := [name for name in needed if name not in present]):
        return names
    spare = [name for name in names if name not in known]
    renaming = {matching(name, spare): name for name in absent}
    if absent := [name for name in absent if renaming.get(matching(name, spare) or "") != name]:
        hint = suggestion(absent[0], spare) if spare else ""
        noun, them = ("column", "it") if len(absent) == 1 else ("columns", "them")
        is_near = hint.endswith("?")
        remedy = f"{hint} Rename {them}." if is_near else f"Add {them}, empty where unknown."
        raise ValueError(f"{lack} {noun} {listed(absent)}, which {owner} needs. {remedy}")
    return [renaming.get(name, name) for name in names]


def numbered_names(labels: Sequence[str], like: Schema) -> list[str] | None:
    """The made-up names for labels 0, 1, ..., if `like` is of a frame that had those."""
    if not like.columns[0].is_numbered:
        return None
    names = [f"x{label}" if label.isdigit() else label for label in labels]
    return names if set(like.names) <= set(names) else None


def takes_plain_cells(trained: Column, context: ReadContext) -> bool:
    """Whether text such as 1.5 is surely that number in this column."""
    notation = trained.notation or Notation(trained.name)
    has_commas = "," in (notation.decimal, context.settled.get(trained.name))
    return trained.kind == "numeric" and not has_commas and notation.unit not in (PERCENT, POINTS)


def _plain_values(column: RawColumn, trained: Column) -> Floats | None:
    """Each row's value, if the cells are of a type that needs no parsing."""
    context, unit = column.context, trained.notation and trained.notation.unit
    is_series = isinstance(column.source, pl.Series)
    if is_series and (trained.kind == "date" or takes_plain_cells(trained, context)):
        plain = column.as_plain()
        if plain is not column and plain.source.dtype.is_float():
            context.settled[column.name] = "."
        column = plain
    if trained.kind == "date":
        return column.native_values(in_utc=trained.in_utc) if column.native == "M" else None
    if unit in (PERCENT, POINTS):
        return None
    if isinstance(cells := column.source, list) and all(  # As most requests are.
        cell is None or type(cell) is float or (type(cell) is int and abs(cell) < 1e300)
        for cell in cells
    ):
        column = RawColumn(column.name, np.array(cells, dtype=np.float64), context)
    is_native = column.native in ("f", "m")
    return column.native_values("h" if unit == HOURS else "D") if is_native else None


def _parsed(column: RawColumn, trained: Column) -> Floats:
    notation = trained.notation or Notation(trained.name)
    known = np.zeros(len(column.cells), dtype=bool)
    if notation.strays:
        words = set(notation.strays)
        known[:] = [str(cell).strip() in words for cell in column.cells]
    if trained.kind == "date":
        values = _as_dates(column, notation, known, trained.in_utc)
    else:
        values = _as_numbers(column, notation, known)
    if (strays := np.isnan(values) & column.filled).any():
        _refuse_unlike_training(column, trained, strays & ~known)
        column.note(
            "stray_values",
            f"holds other values than {_holds(trained)}, first {column.first(strays)}. They are "
            "read as missing.",
        )
    return column.spread(values)


def _refuse_unlike_training(column: RawColumn, trained: Column, unread: Bools) -> None:
    """Words are missing where training had some, or where a table has as few as it might have had.

    A number or date in another notation is no such word, unless training had those too.
    """
    before = trained.notation.strays if trained.notation else ()
    is_figure = np.zeros_like(unread)
    is_figure[unread] = [_is_figure(column.cells[at]) for at in np.flatnonzero(unread)]
    n_above = (
        0 if column.lines is None else min(column.lines[0] - 2, 1000)
    )  # For a short last batch.
    are_slips = are_few(column.rows(unread), column.rows(column.filled) + n_above)
    is_alone = column.context.rows_stand_alone
    if is_figure.any() and not (any(map(_is_figure, before)) and (is_alone or are_slips)):
        raise _refusal(column, trained, is_figure)
    if unread.any() and not before and (is_alone or not are_slips):
        raise _refusal(column, trained, unread)


def _refusal(column: RawColumn, trained: Column, refused: Bools) -> ValueError:
    context, notation = column.context, trained.notation or Notation(trained.name)
    usual = notation.decimal or dates.order_of(notation.date_format)
    usual = context.settled.get(column.name, usual)
    written = f" with {conventions.SAID[usual]}" if usual not in (None, ".") else ""
    written += f" in {notation.unit}" if notation.unit and notation.unit != HOURS else ""
    remedy = context.remedy(
        Message("name it with ", Setting("missing"), " if it marks a missing value."),
        "leave it empty.",
    )
    if usual and context.name and _is_figure(column.cells[refused.argmax()]):
        other = conventions.OTHER[usual]
        remedy = Message(
            "use ", conventions.setting(other), f" if the file has {conventions.SAID[other]}."
        )
    needed = f"Column {column.name!r} must hold {_holds(trained)}{written}, but holds "
    return ValueError(Message(needed, column.first(refused), ". Correct it, or ", remedy))


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or reads_as_figure(cell)


def _holds(trained: Column) -> str:
    is_time = trained.notation and trained.notation.unit == HOURS
    return "dates" if trained.kind == "date" else "times" if is_time else "numbers"


def _as_numbers(column: RawColumn, trained: Notation, known: Bools) -> Floats:
    labels = scale_labels(column) | dict(trained.labels)
    cells = [labels.get(cell, cell) for cell in column.cells] if labels else column.cells
    found = figures(cells, column.is_exact)
    found.convert(trained.unit)
    found.discard(known)
    for unit in found.units.keys() - {trained.unit}:
        if trained.unit or unit not in (PERCENT, HOURS, DAYS):
            found.discard(found.units[unit])
    mark = conventions.decimal_mark(column, found, trained)
    values = found.by_comma if mark == "," else found.by_point
    for at in np.flatnonzero(np.isnan(values) & ~known):
        values[at] = _TRUTHS.get(str(column.cells[at]).strip().lower(), np.nan)
    _note_changed_unit(column, found, values, trained)
    return values


def _note_changed_unit(
    column: RawColumn, found: Figures, values: Floats, trained: Notation
) -> None:
    def note(positions: Any, contrast: str) -> None:
        column.note("changed_unit", f"holds {column.first(positions)}, {contrast}")

    if len(found.currencies) > 1 and not trained.currency:
        raise ValueError(currencies_message(column.name, found))
    others = [
        at for sign, ats in found.currencies.items() if sign != trained.currency for at in ats
    ]
    if others and trained.currency:
        note(others, f"where training had {trained.currency!r}. Amounts are not converted.")
    percents = found.units.get(PERCENT) or found.units.get(POINTS, [])
    if percents and not trained.unit:
        note(percents, "where training had no percent signs. 5% is read as 0.05.")
    times = [*found.units.get(HOURS, ()), *found.units.get(DAYS, ())]
    times = [at for at in times if isinstance(column.cells[at], str)]
    if times and not trained.unit:
        note(times, "where training had plain numbers. Times are read as hours, durations as days.")
    if trained.unit in (PERCENT, POINTS):
        are_shares = trained.unit == PERCENT
        # A bare number is on the other scale if it is large for a share, or small for a percentage.
        odd = np.abs(values) > 1 if are_shares else (np.abs(values) < 1) & (values != 0)
        odd[percents] = False
        if odd.any():
            read = "0.05" if are_shares else "5"
            note(odd, f"where training had percent signs. To this model, 5% is {read}.")


def _as_dates(column: RawColumn, trained: Notation, known: Bools, in_utc: bool) -> Floats:
    given, is_serial = column.context.options.date_format, trained.date_format == dates.SERIAL
    cells = [as_level(cell) if isinstance(cell, NUMBER_TYPES) else cell for cell in column.cells]
    found = dates.moments(cells, replace(trained, date_format=given or trained.date_format))
    found.by_day[known] = found.by_month[known] = np.nan
    values = found.in_order(conventions.date_order(column, found, trained))
    if in_utc:
        values -= np.nan_to_num(found.offsets)
    # Elsewhere a number might count days, seconds or milliseconds.
    if is_serial or column.context.name:
        rest = np.flatnonzero(np.isnan(values) & column.filled & ~known)
        values[rest] = dates.from_serials(figures([cells[at] for at in rest]).by_point)
        if not (is_serial or np.isnan(values[rest]).all()):
            note_serials(column)
    return values


def _as_levels(column: RawColumn, trained: Column) -> tuple[Column, Floats]:
    code_of, marks = trained.level_codes, column.context.options.missing
    cells, has_no_marks = column.source, code_of.keys().isdisjoint(marks)
    if isinstance(cells, list) and has_no_marks:  # Most requests hold only known levels.
        with suppress(KeyError, TypeError):
            return trained, np.array([np.nan if c is None else code_of[c] for c in cells], float)
    elif column.is_text_series and code_of and has_no_marks:
        known = cells.cast(_enum(trained.levels), strict=False)  # So do most batches of a file.
        if known.null_count() == cells.null_count():
            return trained, known.to_physical().cast(pl.Float64).to_numpy()
    levels: list[str | None] = [as_level(cell) for cell in column.cells]
    new = {
        at: level for at, level in enumerate(levels) if level not in code_of and level is not None
    }
    if new:
        meant, changed = meanings(set(new.values()), trained), []
        for at, level in new.items():
            text, known = level.strip(), meant[level]
            if text not in code_of and text in ("", *NA_CATEGORIES, *marks):
                levels[at] = None
            elif known is not None:
                levels[at] = known
                is_plain = text == known.strip() or known.lower() in _TRUTHS
                if isinstance(column.cells[at], str) and not is_plain:
                    changed.append(at)
        if changed:
            _note_respelling(column, {new[at]: levels[at] for at in changed}, changed)
        if any(levels[at] is not None and levels[at] not in code_of for at in new):
            own = sorted({level for level in levels if level is not None})
            trained = replace(trained, levels=tuple(own))
            code_of = trained.level_codes
    codes = [np.nan if level is None else code_of[level] for level in levels]
    return trained, column.spread(np.array(codes, dtype=np.float64))


def meanings(new: set[str], trained: Column) -> dict[str, str | None]:
    """For each of `new`, the level that it is another spelling of, or None."""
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


def _note_respelling(column: RawColumn, meant: dict[str, str | None], positions: list[int]) -> None:
    found = sorted(meant)
    column.note(
        "changed_spelling",
        f"holds {listed(found, _VALUES_SHOWN)}, first "
        f"{column.first(positions)}, where training had "
        f"{listed(map(meant.get, found), _VALUES_SHOWN)}. They are read as the same.",
    )
