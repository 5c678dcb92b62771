"""Choosing a column's decimal mark, and whether its days or its months come first.

The user's option decides. Without one, training goes by what the column proves. New rows are read
as in training, unless they come as a table whose own column overwhelmingly proves otherwise.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from foldwise.data.table import Notation
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Message, Setting
from foldwise.schema import dates
from foldwise.schema.cells import RawColumn, UnclearValue
from foldwise.schema.numbers import Figures, figures

SAID = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first (dmy)",
    "mdy": "the month first (mdy)",
}
OTHER = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}


def setting(*conventions: str) -> Setting:
    """The setting that chooses one of these decimal marks, or of these orders of a date."""
    return Setting("date_format" if conventions[0] in dates.ORDERS else "decimal", conventions)


_MANY = 5
_DATE_QUESTION = (
    "the day or the month may come first",
    Message("Choose with ", setting("dmy", "mdy"), "."),
    "Write dates like 2024-01-31.",
)
_DECIMAL_QUESTION = (
    "the mark may set off thousands or decimals",
    Message("Use ", setting(".", ","), " to say which."),
    "Write plain numbers.",
)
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
        n_for, n_against = max(n_one, n_other), min(n_one, n_other)
        n_unclear = column.rows(self.unclear)
        is_tied = n_for == n_against and (n_unclear or not n_for)
        self.leading = None if is_tied else one if n_one >= n_other else other
        # So few rows may be slips, and should not change the meaning of so many.
        self.is_thin = n_unclear > (2 if n_for < 3 else 20) * n_for
        self.is_overwhelming = n_for >= _MANY and not n_against and not self.is_thin

    def for_new_rows(self, trained: str | None) -> str | None:
        """The convention of training, or the one that overrules it."""
        column, found = self.column, self.leading
        if found is None or found == trained or column.context.rows_stand_alone:
            return trained
        if trained is None:  # Then a few proofs will do, if they decide no other cell.
            return found if self.is_overwhelming or not self.unclear.any() else None
        if self.is_overwhelming:
            proof = f"where training had {SAID[trained]}, since it holds {self.proof()}"
            column.note("changed_notation", f"is read with {SAID[found]}, {proof} and the like.")
        return found if self.is_overwhelming else trained

    def for_training(self) -> str | None:
        if self.leading and self.is_thin:
            other = Message(" or use ", setting(OTHER[self.leading]), " instead.")
            self.column.note(
                "guessed_notation",
                f"is read with {SAID[self.leading]}, because it holds {self.proof()}. If that is "
                "a slip, correct it",
                self.column.context.remedy(other, "."),
            )
        return self.leading

    def proof(self) -> str:
        return self.column.first(self.proofs[self.leading or ""])

    def question(self) -> UnclearValue:
        column = self.column
        doubt, *remedies = _DATE_QUESTION if "dmy" in self.proofs else _DECIMAL_QUESTION
        found = f"Column {column.name!r} holds {column.first(self.unclear)}, where {doubt}. "
        return UnclearValue(Message(found, column.context.remedy(*remedies)))


def date_order(
    column: RawColumn, found: dates.DateReadings, trained: Notation | None
) -> str | None:
    """Return "dmy" or "mdy", or None if no cell needs either."""
    context = column.context
    if given := dates.order_of(context.options.date_format) or context.settled.get(column.name):
        return given
    evidence = _Evidence(column, {"dmy": found.by_day, "mdy": found.by_month})
    order = (
        evidence.for_new_rows(dates.order_of(trained.date_format))
        if trained
        else evidence.for_training()
    )
    if order is None and evidence.unclear.any():
        raise evidence.question()
    if order and (evidence.leading or evidence.unclear.any()):
        context.settled[column.name] = order
    return order


def decimal_mark(column: RawColumn, found: Figures, trained: Notation | None) -> str | None:
    """Return "." or ",", or None if no cell needs either."""
    context = column.context
    if given := context.options.decimal or context.settled.get(column.name):
        return given
    evidence = _Evidence(column, {".": found.by_point, ",": found.by_comma})
    unclear = [column.cells[at] for at in np.flatnonzero(evidence.unclear)]
    written = "," if any("," in cell for cell in unclear) else "."
    if context.rows_stand_alone and trained and (trained.decimal or written == "."):
        return trained.decimal or "."
    if not (evidence.leading or unclear):
        return None
    if trained and evidence.leading:
        mark = evidence.for_new_rows(trained.decimal) or _unproved(
            evidence, found, written, trained
        )
    elif evidence.is_thin and written == "." and context.usual_decimal != "," and evidence.leading:
        mark = "."  # As programs write it. A comma or two are slips.
    else:
        mark = evidence.for_training() or _unproved(evidence, found, written, trained)
    context.settled[column.name] = mark
    return mark


def _unproved(evidence: _Evidence, found: Figures, written: str, trained: Notation | None) -> str:
    """The decimal mark for a column such as 1.250, 2.125, which is `written` with one mark."""
    column, context = evidence.column, evidence.column.context
    usual, if_thousands, is_alone = context.usual_decimal, OTHER[written], context.rows_stand_alone
    # Three places after every mark, but none after 777, are what thousands give.
    is_bare = (found.by_point == found.by_comma) & (np.abs(found.by_point) >= 100)
    looks_grouped = not is_alone and usual != written and column.rows(is_bare) > 1
    if trained:
        before = trained.decimal
        is_as_before = not trained.whole if written == before else trained.grouped
        if before and is_as_before:
            return before
        if looks_grouped:
            return if_thousands
        if (before or written == ".") and usual in (None, before or "."):
            return before or "."
        raise evidence.question()
    beside = (
        context.decimal_beside() if context.decimal_beside and not written == usual == "." else None
    )
    if beside == "." or (written == "." and not (looks_grouped or "," in (beside, usual))):
        return "."
    if written == ".":
        remedy = context.remedy(
            Message("use ", setting("."), " to say so."), "write plain numbers."
        )
        first = column.first(evidence.unclear)
        column.note(
            "guessed_notation",
            f"holds {first}, which is read as thousands. If the mark is a decimal point, ",
            remedy,
        )
        return ","
    if beside or looks_grouped:
        return beside or "."
    raise evidence.question()


def decimal_proved_by(columns: Iterable[Sequence[str]]) -> str | None:
    """The one decimal mark that some columns of nothing but numbers prove, if there is one."""
    marks = set()
    for cells in columns:
        found = figures(cells)
        points, commas = ~np.isnan(found.by_point), ~np.isnan(found.by_comma)
        pairs = [_PAIR.fullmatch(cells[at]) for at in np.flatnonzero(~points).tolist()]
        are_choices = all(pair and pair[1] != pair[2] for pair in pairs)  # Boxes 1 and 2.
        if points.all() and not commas.all():
            marks.add(".")
        elif commas.all() and pairs and (not are_choices or any(c[0] == "0" for c in cells)):
            marks.add(",")
    return marks.pop() if len(marks) == 1 else None
