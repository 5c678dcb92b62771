"""A column of ticked options, as a yes or no for each option."""

from collections import Counter

import numpy as np

from foldwise.data.options import MOST_OPTIONS, options_in
from foldwise.data.table import Column, Schema, Table
from foldwise.features.tokens import text_rows
from foldwise.runtime.arrays import Floats
from foldwise.runtime.stored import require, stored

_FEWEST_ROWS = 2


@stored("TickedOptions")
class TickedOptions:
    """For each of `options`, 1 where the cell of `column` lists it, else 0, or NaN if empty."""

    column: int
    options: tuple[str, ...]

    @classmethod
    def learn(cls, table: Table, column: int) -> "TickedOptions":
        """Keep the commonest options. One row's own teach nothing."""
        counts: Counter[str] = Counter()
        lists = _lists(table.schema.columns[column])
        for options, n_rows in zip(lists, np.bincount(text_rows(table, column)), strict=False):
            counts.update(dict.fromkeys(options, int(n_rows)))
        ranked = sorted(counts, key=lambda option: (-counts[option], option))[:MOST_OPTIONS]
        return cls(column, tuple(sorted(each for each in ranked if counts[each] >= _FEWEST_ROWS)))

    def values(self, table: Table) -> Floats:
        lists = _lists(table.schema.columns[self.column])
        ticks = np.full((len(lists) + 1, len(self.options)), np.nan)
        for level, listed in enumerate(lists):
            ticks[level] = [option in listed for option in self.options]
        return ticks[text_rows(table, self.column)]

    def columns(self, schema: Schema) -> list[Column]:
        return [Column(f"{schema.names[self.column]} has {option}") for option in self.options]

    def sources(self) -> list[tuple[int, ...]]:
        return [(self.column,)] * len(self.options)

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            0 <= self.column < len(schema) and schema.columns[self.column].separator,
            "its options do not match their column",
        )


def _lists(column: Column) -> list[list[str]]:
    assert column.separator
    return [options_in(level, column.separator) for level in column.levels]
