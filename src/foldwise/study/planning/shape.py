"""All that planning may know of a table: its size and shape, never its values or the clock."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from foldwise.data.table import Table
from foldwise.features.options import TickedOptions
from foldwise.features.recipe import MANY_LEVELS
from foldwise.features.vocabulary import Vocabulary
from foldwise.study.problem import Problem

_WIDEST_ONE_HOT = 64
_SAMPLED_TEXTS = 2_000


class Kinds(NamedTuple):
    """How many columns there are of each kind that others can be derived from.

    wide : the categories with many levels.
    options : how many ticked options all the columns that list them hold.
    vocabulary, terms : how many different terms the texts hold, in all and in an average row.
    """

    numbers: int = 0
    categories: int = 0
    wide: int = 0
    dates: int = 0
    texts: int = 0
    vocabulary: int = 0
    terms: float = 0.0
    options: int = 0

    @classmethod
    def of(cls, table: Table) -> "Kinds":
        schema = table.schema
        kinds = Counter(column.kind for column in schema.columns if not column.is_text)
        wide = np.count_nonzero((schema.level_counts >= MANY_LEVELS) & ~schema.is_text)
        lists = {at for at, column in enumerate(schema.columns) if column.separator}
        n_options = sum(len(TickedOptions.learn(table, at).options) for at in lists)
        texts = [
            Vocabulary.learn(table, at)
            for at in np.flatnonzero(schema.is_text).tolist()
            if at not in lists
        ]
        some = table.take(slice(None, None, 1 + len(table) // _SAMPLED_TEXTS))
        terms = sum(text.matrix(some).nnz for text in texts) / len(some)
        counts = kinds["numeric"], kinds["categorical"], int(wide), kinds["date"]
        return cls(*counts, len(texts), sum(map(len, texts)), terms, n_options)


class Shape(NamedTuple):
    """The size of a table.

    features : the number of columns once the categories are one-hot.
    density : the share of cells that are not zero.
    offered : if the columns are a panel that each fit chooses, how many it chooses from.
    minority : how many rows, or else groups, are outside the largest class.
    """

    rows: int
    columns: int
    features: int
    classes: int
    is_timed: bool = False
    density: float = 1.0
    kinds: Kinds = Kinds()
    offered: int = 0
    minority: int = 0

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        table, n_classes = problem.table, problem.labels.n_classes
        levels = table.schema.level_counts * ~table.schema.is_text
        features = int(np.where(levels > _WIDEST_ONE_HOT, 8, np.maximum(levels, 1)).sum())
        timed = problem.times is not None
        density = np.count_nonzero(table.values) / table.values.size
        kinds = table.prepared("kinds", lambda: Kinds.of(table))
        codes, groups = problem.labels.codes, problem.groups
        is_minor = (codes != problem.labels.counts.argmax()) & (problem.labels.weights > 0)
        minority = int(is_minor.sum()) if groups is None else len(np.unique(groups[is_minor]))
        shape = cls(
            len(table), len(levels), features, n_classes, timed, density, kinds, 0, minority
        )
        if problem.max_columns is None:
            return shape
        return shape.with_columns(problem.max_columns)._replace(offered=len(levels))

    @property
    def n_outputs(self) -> int:
        """How many one-against-the-rest models there are."""
        return 1 if self.classes == 2 else self.classes

    def with_columns(self, n: int) -> "Shape":
        """The likely shape of `n` of the columns."""
        numbers, categories, wide, dates, texts = (min(count, n) for count in self.kinds[:5])
        kinds = Kinds(numbers, categories, wide, dates, texts, *self.kinds[5:])
        return self._replace(columns=n, features=self.features * n // self.columns, kinds=kinds)

    def with_rows(self, rows: float) -> "Shape":
        return self._replace(rows=max(2, round(rows)))
