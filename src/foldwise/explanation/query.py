"""What each form is asked, and the pieces that their answers share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.data.row_numbers import RowNumbers
from foldwise.data.table import Table
from foldwise.explanation.result import Term
from foldwise.explanation.wording import cell_words
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import serial_blas

if TYPE_CHECKING:
    from foldwise.classifiers.base import Classifier

_MOST_DIFFERENCES = 8

ScoreTerms = tuple[str, list[Term]]
"""What some terms are, in words, and the terms, which add up to a raw score."""


@dataclass(frozen=True, eq=False)
class Query:
    """Why does `estimator` score the class `chosen` as it does, for the one row in `given`?

    Classes are counted among those that the form knows.
    """

    estimator: "Classifier[Any]"
    given: Table
    chosen: int
    row_numbers: RowNumbers | None = None

    def training_row(self, position: int) -> str:
        """Name a training row as its file does, or else by counting from 1."""
        if self.row_numbers is None:
            return f"training row {position + 1}"
        return f"training {self.row_numbers.unit} {self.row_numbers.at(position)}"

    @cached_property
    def row(self) -> Table:
        """The row as the form sees it."""
        dense = Table(self.given.schema, self.given.values)
        return dense.recoded(self.estimator._fitted.schema)

    @property
    def cells(self) -> Floats:
        return self.row.values[0]

    @property
    def classes(self) -> np.ndarray:
        return self.estimator.classes_[self.estimator._fitted.present]

    @cached_property
    def scores(self) -> Floats:
        with serial_blas:
            return self.estimator._fitted.form.scores(self.row, 1)[0]

    @cached_property
    def rival(self) -> int | None:
        """A logit or a margin means something only beside another, so take the best of the rest."""
        if self.estimator._output == "probability":
            return None
        others = np.delete(np.arange(len(self.scores)), self.chosen)
        return int(others[self.scores[others].argmax()])

    def net(self, by_class: Floats) -> Any:
        """From an amount for each class, on the first axis, to what it adds to the score."""
        return by_class[self.chosen] - (0 if self.rival is None else by_class[self.rival])

    def value(self, column: int) -> str:
        cell = self.given.values[0, column]
        words = cell_words(self.given.schema.columns[column], cell)
        is_unseen = np.isnan(self.cells[column]) and not np.isnan(cell)
        return f"{words} (unseen, so taken as missing)" if is_unseen else words

    def by_column(self, amounts: Floats, remarks: dict[int, str] | None = None) -> list[Term]:
        remarks = remarks or {}
        return largest_first(
            Term(name, self.value(column) + remarks.get(column, ""), float(amount))
            for column, (name, amount) in enumerate(
                zip(self.row.schema.names, amounts, strict=True)
            )
        )

    def differences(self, cells: Floats) -> str:
        """Another row's values, where they are not this row's."""
        columns = self.row.schema.columns
        theirs = [cell_words(column, cell) for column, cell in zip(columns, cells, strict=True)]
        differing = [
            f"{column.name} {words}"
            for column, words, ours in zip(columns, theirs, self.cells, strict=True)
            if words != cell_words(column, ours)
        ]
        more = len(differing) - _MOST_DIFFERENCES
        listing = ", ".join(differing[:_MOST_DIFFERENCES])
        if more > 0:
            listing += f" and {more:,} more"
        return f"has {listing}" if differing else "the same values"


def largest_first(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: -abs(term.contribution))
