"""All that planning may know of a table: its size and shape, never its values or the clock."""

from typing import NamedTuple

import numpy as np

from foldwise.study.problem import Problem

_WIDEST_ONE_HOT = 64


class Shape(NamedTuple):
    """The size of a table.

    features : the number of columns once the categories are one-hot.
    density : the share of cells that are not zero.
    """

    rows: int
    columns: int
    features: int
    classes: int
    is_timed: bool = False
    density: float = 1.0

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        levels = problem.table.schema.level_counts
        features = int(np.where(levels > _WIDEST_ONE_HOT, 8, np.maximum(levels, 1)).sum())
        timed = problem.times is not None
        table, n_classes = problem.table, problem.labels.n_classes
        density = np.count_nonzero(table.values) / table.values.size
        return cls(len(table), len(levels), features, n_classes, timed, density)

    @property
    def n_outputs(self) -> int:
        """How many one-against-the-rest models there are."""
        return 1 if self.classes == 2 else self.classes

    def with_rows(self, rows: float) -> "Shape":
        return self._replace(rows=max(2, round(rows)))
