"""Choosing a column's decimal mark, and whether its days or its months come first.

The user's option decides, then the training rows. New rows override those only with proof from the
same column that none of them contradicts, and a finding says so.
"""

import re
from collections.abc import Sequence

import numpy as np

from foldwise.data.table import Notation
from foldwise.runtime.arrays import Floats
from foldwise.schema import dates
from foldwise.schema.cells import RawColumn, UnclearValue
from foldwise.schema.numbers import Figures, figures

_SAID = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first (dmy)",
    "mdy": "the month first (mdy)",
}
_PAIR = re.compile(r"([1-9]|1[0-2]),([1-9]|1[0-2])")


class _Evidence:
    """Which cells fit only one of two conventions, and which mean something else by each."""

    def __init__(self, column: RawColumn, readings: dict[str, Floats]) -> None:
        (one, first), (other, second) = readings.items()
        fits_one, fits_other = ~np.isnan(first), ~np.isnan(second)
        self.column = column
        self.proofs = {one: fits_one & ~fits_other, other: fits_other & ~fits_one}
        self.unclear = fits_one & fits_other & (first != second)
        n_one, n_other = map(column.rows, self.proofs.values())
        self.leading = None if n_one == n_other == 0 else one if n_one >= n_other else other
        self.is_contested, self.is_tied = min(n_one, n_other) > 0, n_one == n_other
        n_proofs, n_unclear = max(n_one, n_other), column.rows(self.unclear)
        # So few rows may be slips, and should not change the meaning of so many.
        self.is_thin = n_unclear > (2 if n_proofs < 3 else 20) * n_proofs

    def chosen(self, expected: str | None, is_new: bool) -> str | None:
        """The convention that the column shows, or else the `expected` one."""
        found, column = self.leading, self.column
        if found in (None, expected) or (expected and (self.is_contested or self.is_thin)):
            return expected
        if self.is_tied and self.unclear.any():
            return None
        if expected or (self.unclear.any() and (is_new or self.is_thin)):
            against = f", where training had {_SAID[expected]}" if expected else ""
            flag = "--date-format" if found in dates.ORDERS else "--decimal"
            column.note(
                "changed_notation" if expected else "guessed_notation",
                f"is read with {_SAID[found]}{against}, because it holds "
                f"{column.first(self.proofs[found])}. If that is a slip, correct it"
                + column.context.remedy(f" or pass {flag}.", "."),
            )
        return found


def date_order(
    column: RawColumn, readings: Sequence[Floats], trained: Notation | None
) -> str | None:
    """Return "dmy" or "mdy", or None if no cell needs either."""
    if given := dates.order_of(column.context.options.date_format) or column.context.settled.get(
        column.name
    ):
        return given
    evidence = _Evidence(column, dict(zip(dates.ORDERS, readings, strict=True)))
    if evidence.leading is None and not evidence.unclear.any():
        return None
    expected = dates.order_of(trained.date_format) if trained else None
    order = evidence.chosen(expected, trained is not None)
    if order is None:
        raise UnclearValue(
            f"Column {column.name!r} holds {column.first(evidence.unclear)}, where the "
            "day or the month may come first. "
            + column.context.remedy(
                "Pass --date-format dmy or --date-format mdy.", "Write dates like 2024-01-31."
            )
        )
    column.context.settled[column.name] = order
    return order


def decimal_mark(column: RawColumn, found: Figures, trained: Notation | None) -> str | None:
    """Return "." or ",", or None if no cell needs either."""
    if given := column.context.options.decimal or column.context.settled.get(column.name):
        return given
    evidence = _Evidence(column, {".": found.by_point, ",": found.by_comma})
    unclear = [column.cells[at] for at in np.flatnonzero(evidence.unclear)]
    if evidence.leading is None and not unclear:
        return None
    written = "," if any("," in cell for cell in unclear) else "."
    expected = trained.decimal if trained else None
    if trained and unclear and (trained.whole if written == expected else not trained.grouped):
        # Training never used this mark, so it does not say what the mark means.
        expected = expected if evidence.is_contested else None
    is_plain = written == "." and column.context.usual_decimal != "," and evidence.leading == ","
    if expected is None and is_plain and evidence.is_thin:
        expected = "."
    mark = evidence.chosen(expected, trained is not None)
    if mark is None:
        mark = _suggested(evidence, written, trained)
    elif evidence.leading is None and mark != written == column.context.usual_decimal == ".":
        _note_guess(evidence, mark)
    column.context.settled[column.name] = mark
    return mark


def _suggested(evidence: _Evidence, written: str, trained: Notation | None) -> str:
    """The mark for a column such as 1.250, 2.125, which proves none."""
    column = evidence.column
    usual, before = column.context.usual_decimal, trained and trained.decimal
    proved = {_mark_proved_by(sample) for sample in column.context.neighbours()} - {None}
    beside = next(iter(proved)) if len(proved) == 1 else None
    if written == ".":
        has_commas = "," in (beside, before)
        mark = "," if has_commas and usual != "." else "."
        if "," in (*proved, before) and not mark == before == usual:
            _note_guess(evidence, mark)
        return mark
    guess = beside or (trained and ("," if usual == "," else before))
    if not guess:
        raise UnclearValue(
            f"Column {column.name!r} holds {column.first(evidence.unclear)}, where the "
            "mark may set off thousands or decimals. "
            + column.context.remedy(
                "Name the decimal mark: --decimal . or --decimal ,", "Write plain numbers."
            )
        )
    if trained:
        _note_guess(evidence, guess)
    return guess


def _note_guess(evidence: _Evidence, mark: str) -> None:
    column = evidence.column
    column.note(
        "guessed_notation",
        f"holds {column.first(evidence.unclear)}, where the mark "
        f"may set off thousands or decimals. It is read as in a table with {_SAID[mark]}; if that "
        "is wrong, " + column.context.remedy("pass --decimal.", "write plain numbers."),
    )


def _mark_proved_by(sample: Sequence[str]) -> str | None:
    """The mark that a column of nothing but numbers proves."""
    found = figures(sample)
    points, commas = ~np.isnan(found.by_point), ~np.isnan(found.by_comma)
    if points.all() == commas.all():
        return None
    if points.all():
        return "."
    pairs = [_PAIR.fullmatch(str(sample[at])) for at in np.flatnonzero(~points).tolist()]
    are_choices = all(pair and int(pair[1]) != int(pair[2]) for pair in pairs)  # Boxes 1 and 2.
    return None if are_choices and not any(str(cell).startswith("0") for cell in sample) else ","
