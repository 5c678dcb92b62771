"""The rows that derived columns are learnt from, and the folds that keep a row's label from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints

_FOLDS = 5
_PERIODS = 8


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A table with its labels, and its rows' groups and times if it has any."""

    table: Table
    labels: Labels
    groups: Ints | None = None
    times: Floats | None = None
    seed: int = 0
    gap: float = 0.0

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Ints) -> "TrainingRows":
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        table, labels = self.table.take(rows), self.labels.take(rows)
        return replace(self, table=table, labels=labels, groups=groups, times=times)

    @cached_property
    def weights(self) -> Floats:
        """With a mean of 1, so that smoothing and penalties do not depend on their unit."""
        return self.labels.weights / self.labels.weights.mean()

    def scored_classes(self, most: int) -> Ints:
        """The classes that get a column: the second of two, or else the `most` heaviest."""
        if self.labels.n_classes == 2:
            return np.array([1])
        return np.sort(np.argsort(-self.labels.class_totals, kind="stable")[:most])

    @cached_property
    def splits(self) -> list[Split]:
        """Every row is in one test part, whose training part lacks its group and precedes it.

        It does so by more than `gap`, and may be empty. The folds are not stratified, since a row's
        own label would then decide which rows it learns from.
        """
        groups = np.arange(len(self)) if self.groups is None else self.groups
        distinct, groups = np.unique(groups, return_inverse=True)
        if self.times is None:
            folds = np.random.default_rng(self.seed).permutation(len(distinct))[groups] % _FOLDS
        else:
            folds = np.searchsorted(np.sort(self.times), self.times) * _PERIODS // len(self)
        splits = []
        for fold in np.unique(folds):
            test = folds == fold
            others = ~test if self.times is None else self.times < self.times[test].min() - self.gap
            is_tested = np.bincount(groups[test], minlength=len(distinct)) > 0
            splits.append(Split(np.flatnonzero(others & ~is_tested[groups]), np.flatnonzero(test)))
        return splits
