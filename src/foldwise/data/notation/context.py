"""A column's distinct cells, and what is known of the table that they came from."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import shortened

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
NA_LABELS = ("NA", "?")
NA_CATEGORIES = (*NA_LABELS, "N/A", "#N/A", "NULL", "NaN")
SAMPLE_ROWS = 300

_NA_FIGURES = MISSING_MARKS | {"--", "\u2013", "\u2014", "n.a.", "<na>", "nat", "\\n"}


class UnclearValue(ValueError):
    """A column has several readings, and nothing chooses among them."""


@dataclass
class NotationContext:
    """What the user said, and the format suggests, about a table's cells.

    usual_decimal : the mark that goes with the file's separator.
    exact_numbers : whether a plain 1.250 was a number in its file, and so has a decimal point.
    has_types : whether the table could hold numbers, so that digits kept as text were a choice.
    neighbours : gives a sample of each column in use that may hold numbers.
    place : names a row, given its position.
    note : takes a finding's kind, column and message.
    settled : the decimal mark or date order that earlier rows of each column were read by.
    """

    note: Callable[[str, str, str], None]
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()
    usual_decimal: str | None = None
    exact_numbers: bool = False
    has_types: bool = True
    is_file: bool = False
    neighbours: Callable[[], Iterable[Sequence[str]]] = tuple
    place: Callable[[int], str] = lambda row: f"row {row + 1:,}"
    settled: dict[str, str] = field(default_factory=dict)

    @cached_property
    def missing_numbers(self) -> list[float]:
        """A mark such as -999 also means -999.0."""
        return [float(mark) for mark in self.missing if re.fullmatch(r"[-+]?\d+\.?\d*", mark)]

    def is_marked_missing(self, cell: Any) -> bool:
        if not isinstance(cell, str):
            return cell in self.missing_numbers
        return cell.strip() in self.missing

    def remedy(self, for_file: str, for_frame: str) -> str:
        return for_file if self.is_file else for_frame


@dataclass(frozen=True, eq=False)
class DistinctCells:
    """A column as its distinct `cells`, and each row's position among them; -1 for a gap."""

    name: str
    cells: list[Any]
    codes: Ints

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]

    @cached_property
    def filled(self) -> Bools:
        """Which cells are not a mark for a missing number or date."""
        return np.array([not is_missing_figure(cell) for cell in self.cells], dtype=bool)

    def rows(self, chosen: Bools) -> int:
        return int(self.counts[chosen].sum())

    def spread(self, values: Floats) -> Floats:
        """From a value for each distinct cell, one for each row."""
        return np.append(values, np.nan)[self.codes]

    def sample(self) -> list[Any]:
        rows = self.codes[np.append(self.filled, False)[self.codes]]
        return [self.cells[code] for code in rows[:: len(rows) // SAMPLE_ROWS + 1].tolist()]

    def first(self, chosen: Bools | list[int], context: NotationContext) -> str:
        """Quote the first chosen cell, and say where it is."""
        marked = np.zeros(len(self.cells) + 1, dtype=bool)
        marked[:-1][chosen] = True
        row = int(marked[self.codes].argmax())
        return f"{shortened(str(self.cells[self.codes[row]]))!r} in {context.place(row)}"


def sample_of_text(cells: Any) -> list[str]:
    """Some of the filled text cells of a list or array."""
    sample = cells[:: len(cells) // SAMPLE_ROWS + 1]
    return [cell for cell in sample if isinstance(cell, str) and not is_missing_figure(cell)]


def is_missing_figure(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _NA_FIGURES
