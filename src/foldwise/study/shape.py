"""All that planning may know of a table: its size and shape, never its values or the clock."""

from typing import NamedTuple

import numpy as np

from foldwise.study.problem import Problem

_WIDEST_ONE_HOT = 64


class Shape(NamedTuple):
    """`features` counts the columns once the categories are one-hot."""

    rows: int
    columns: int
    features: int
    classes: int
    is_timed: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        levels = problem.table.schema.level_counts
        features = int(np.where(levels > _WIDEST_ONE_HOT, 8, np.maximum(levels, 1)).sum())
        timed = problem.times is not None
        return cls(len(problem.table), len(levels), features, problem.labels.n_classes, timed)

    @property
    def scorers(self) -> int:
        """How many one-against-the-rest models there are."""
        return 1 if self.classes == 2 else self.classes

    def with_rows(self, rows: float) -> "Shape":
        return self._replace(rows=max(2, round(rows)))
