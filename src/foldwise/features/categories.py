"""Target statistics and counts, for categories of many levels and for pairs of categories."""

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.features.training import TrainingRows
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import all_within, require, stored

MOST_CLASSES = 8
_SMOOTHING = 5.0  # In rows that follow the prior.


@stored("LevelStatistics")
class LevelStatistics:
    """What the training rows say of each level of a column, or each pair of levels of two.

    A level's line in `statistics` holds, for each of `classes`, how far the class's smoothed share
    lies above its prior; and last, the logarithm of one more than the level's count. `keys` are
    the sorted levels, as `level_keys` numbers them. A missing or unseen one gets 0: the prior.
    """

    source: tuple[int, ...]
    classes: Ints
    keys: Ints
    statistics: Floats

    @classmethod
    def learn(cls, rows: TrainingRows, source: tuple[int, ...]) -> tuple["LevelStatistics", Floats]:
        """Also return the training rows' values, each from rows other than its own fold's."""
        classes = rows.scored_classes(MOST_CLASSES)
        keys, levels = np.unique(level_keys(rows.table, source), return_inverse=True)
        values = np.zeros((len(rows), len(classes) + 1))
        for split in rows.splits:
            if len(split.train):
                statistics = _statistics(rows, split.train, levels, len(keys), classes)
                values[split.test] = statistics[levels[split.test]]
        if rows.groups is None and rows.times is None:  # Counts read no label, so all others serve.
            values[:, -1] = np.log1p(np.bincount(levels, rows.weights)[levels] - rows.weights)
        values[keys[levels] < 0] = 0.0
        statistics = _statistics(rows, slice(None), levels, len(keys), classes)
        return cls(source, classes, keys[keys >= 0], statistics[keys >= 0]), values

    def values(self, table: Table) -> Floats:
        keys, values = level_keys(table, self.source), np.zeros((len(table), len(self.classes) + 1))
        if len(self.keys):
            places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            known = self.keys[places] == keys
            values[known] = self.statistics[places[known]]
        return values

    def columns(self, schema: Schema) -> list[Column]:
        name = " and ".join(schema.names[position] for position in self.source)
        shares = [Column(f"share of class {code + 1} by {name}") for code in self.classes]
        return [*shares, Column(f"count by {name}")]

    def sources(self) -> list[tuple[int, ...]]:
        return [self.source] * (len(self.classes) + 1)

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            len(self.source) in (1, 2)
            and all(0 <= at < len(schema) and schema.categorical[at] for at in self.source)
            and self.classes.ndim == self.keys.ndim == 1
            and all_within(self.classes, 0, n_classes)
            and (np.diff(self.keys, prepend=-1) > 0).all()
            and self.statistics.shape == (len(self.keys), len(self.classes) + 1)
            and np.isfinite(self.statistics).all(),
            "the statistics of a category do not match its levels",
        )


def level_keys(table: Table, source: tuple[int, ...]) -> Ints:
    """Each row's level codes as the digits of one number, or -1 where one is missing."""
    keys = np.zeros(len(table))
    for position in source:
        keys = keys * table.schema.level_counts[position] + table.values[:, position]
    return np.nan_to_num(keys, nan=-1).astype(np.int64)


def _statistics(
    rows: TrainingRows, train: Ints | slice, levels: Ints, n_levels: int, classes: Ints
) -> Floats:
    levels, weights, codes = levels[train], rows.weights[train], rows.labels.codes[train]
    totals, statistics = np.bincount(levels, weights, n_levels), []
    for code in classes:
        hits = np.bincount(levels, weights * (codes == code), n_levels)
        statistics.append((hits - totals * hits.sum() / totals.sum()) / (totals + _SMOOTHING))
    # Counts are scaled up to all the rows, so that those of a fold compare with the final ones.
    return np.column_stack([*statistics, np.log1p(totals * len(rows) / totals.sum())])
