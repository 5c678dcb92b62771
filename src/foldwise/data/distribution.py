"""How columns are distributed, as a few counts that any number of batches can add to."""

import numpy as np

from foldwise.data.sketch import training_sketch
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import blocks

N_LOWER_CUTS = 10
_CUT_SHARES = np.r_[1:11, 10:20] / 20
_CELLS_PER_BLOCK = 2**22
ROUNDING = 2.0**-22
"""The share of its size by which a number may move on its way through float32."""


@stored("Distribution")
class Distribution:
    """Counts that describe each column of the training rows. No row can be rebuilt from them.

    cuts : (columns, 20), the quantiles from 5% to 50% and from 50% to 95%; of a text, its length's.
    beyond : the rows below each of the first ten cuts, and above each of the rest. Facing outward,
        the cuts tell apart the values of a column that is nearly constant.
    level_rows : the rows of each level, column after column.
    design_effects : how many rows of each column are worth one independent row.
    sketch, single_share, repeat_share : those of `training_sketch`.
    n_unfamiliar : for each text column, the rows whose words the others mostly lack.
    """

    n_rows: int
    n_missing: Ints
    cuts: Floats
    beyond: Ints
    level_rows: Ints
    design_effects: Floats
    sketch: Ints | None = None
    single_share: float = 0.0
    repeat_share: float = 0.0
    n_unfamiliar: Ints | None = None

    @classmethod
    def of(cls, table: Table, groups: Ints | None = None) -> "Distribution":
        schema = table.schema.without_texts()
        counts = ColumnCounts(schema, None)
        counts.add(table)
        effects = np.ones(len(schema))
        if groups is not None:
            for at, column in enumerate(_numbers(table, slice(None))):
                cuts = counts.cuts[at]
                rank = np.where(np.isnan(column), N_LOWER_CUTS, np.searchsorted(cuts, column))
                effects[at] = max(design_effect(v, groups) for v in (rank, np.isnan(column)))
        counted = counts.n_missing, counts.cuts, counts.beyond, counts.level_rows
        return cls(len(table), *counted, effects, *training_sketch(table))

    def check(self, schema: Schema) -> None:
        counts = (self.n_missing, self.beyond, self.level_rows)
        require(
            self.n_missing.shape == self.design_effects.shape == (len(schema),)
            and self.cuts.shape == self.beyond.shape == (len(schema), len(_CUT_SHARES))
            and self.level_rows.shape == (schema.level_counts.sum(),)
            and all(((each >= 0) & (each <= self.n_rows)).all() for each in counts)
            and (self.design_effects >= 1).all()
            and (self.sketch is None or (self.sketch.ndim == 1 and len(self.sketch) > 1))
            and (self.n_unfamiliar is None or self.n_unfamiliar.shape == (len(schema),)),
            "its summary of the training rows does not match its columns",
        )


class ColumnCounts:
    """A `Distribution`'s counts for other rows, and how many hold a level that `schema` lacks.

    Without `cuts`, it takes them from the first rows that it is given. With the training `ranges`,
    each column's lowest and highest, it counts the numbers outside them.
    """

    def __init__(self, schema: Schema, cuts: Floats | None, ranges: Floats | None = None) -> None:
        self._schema, self._has_cuts = schema, cuts is not None
        self.ranges = np.tile([-np.inf, np.inf], (len(schema), 1)) if ranges is None else ranges
        self._starts = np.r_[0, np.cumsum(schema.level_counts)]
        self.cuts = np.zeros((len(schema), len(_CUT_SHARES))) if cuts is None else cuts
        self.n_rows = 0
        self.n_missing, self.n_unseen, self.n_outside = np.zeros((3, len(schema)), dtype=np.int64)
        self.beyond = np.zeros(self.cuts.shape, dtype=np.int64)
        self.level_rows = np.zeros(self._starts[-1], dtype=np.int64)

    def levels_of(self, position: int) -> slice:
        """Where a column's levels are in `level_rows`."""
        return slice(self._starts[position], self._starts[position + 1])

    def add(self, table: Table) -> None:
        """`table` may have levels of its own."""
        if not len(table):
            return
        self.n_rows += len(table)
        for columns in blocks(len(self._schema), 1 + _CELLS_PER_BLOCK // len(table)):
            in_order = _numbers(table, columns)
            in_order.sort(axis=1)  # Gaps sort last.
            n_missing = np.isnan(in_order).sum(axis=1)
            self.n_missing[columns] += n_missing
            if not self._has_cuts:
                ranks = np.outer(len(table) - n_missing, _CUT_SHARES).astype(np.int64)
                self.cuts[columns] = np.take_along_axis(in_order, ranks, axis=1)
            limits = _loosened(self.cuts[columns], self.ranges[columns])
            for at, column in enumerate(in_order):
                present = column[: len(table) - n_missing[at]]
                self._add_column(columns.start + at, present, limits[at], table)
        self._has_cuts = True

    def _add_column(self, at: int, present: Floats, limits: Floats, table: Table) -> None:
        trained, own = self._schema.columns[at], table.schema.columns[at]
        if trained.kind != "categorical" or trained.is_text:
            below = present.searchsorted(limits[: N_LOWER_CUTS + 1])
            above = len(present) - present.searchsorted(limits[N_LOWER_CUTS + 1 :], "right")
            self.beyond[at, :N_LOWER_CUTS] += below[1:]
            self.beyond[at, N_LOWER_CUTS:] += above[:-1]
            self.n_outside[at] += below[0] + above[-1]
            return
        rows = np.bincount(present.astype(np.int64), minlength=len(own.levels))
        codes = np.array([trained.level_codes.get(level, -1) for level in own.levels], np.int64)
        np.add.at(self.level_rows[self.levels_of(at)], codes[codes >= 0], rows[codes >= 0])
        self.n_unseen[at] += rows[codes < 0].sum()


def _loosened(cuts: Floats, ranges: Floats) -> Floats:
    """The cuts between their range's ends, moved outward so that a rounded value stays a tie.

    Large numbers can differ by less than float32 keeps, so the move is also a small part of the
    column's spread.
    """
    limits = np.hstack([ranges[:, :1], cuts, ranges[:, 1:]])
    with np.errstate(over="ignore", invalid="ignore"):
        spread = cuts[:, -1:] - cuts[:, :1]
        slack = np.minimum(ROUNDING * np.abs(limits), np.where(spread > 0, spread / 100, 0.25))
        return limits + slack * np.repeat([-1, 1], N_LOWER_CUTS + 1)


def _numbers(table: Table, columns: slice) -> Floats:
    """A copy of these columns, one to a row, with each text's length in its place."""
    numbers = table.values[:, columns].T.copy()
    for at in np.flatnonzero(table.schema.is_text[columns]):
        lengths = np.array([*map(len, table.schema.columns[columns][at].levels), np.nan])
        numbers[at] = lengths[np.nan_to_num(numbers[at], nan=-1).astype(np.int64)]
    return numbers


def design_effect(values: np.ndarray, groups: Ints) -> float:
    """The variance of a mean over these groups, against that over as many independent rows."""
    centred = values - values.mean()
    squares = np.square(centred).sum()
    return max(1.0, np.square(np.bincount(groups, centred)).sum() / squares) if squares else 1.0
