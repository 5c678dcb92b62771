"""Wild cells, such as 9999999 among incomes, which would ruin a column's mean and spread.

A column's *core* is the middle three fifths of its cells, not counting those equal to its median,
so that a sparse column is judged by its filled cells. Beyond the core, cells are *wild* from the
first empty stretch that is several times as wide as the way there from the core's far end. A
heavy tail thins out by degrees, so it seldom has such a stretch.
"""

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.stored import require, stored

_TAIL_SHARE = 0.2
_REACH = 3.0  # How many times as wide.
_SAMPLED_ROWS = 500


@stored("Fences")
class Fences:
    """For each column, a number under `low` is read as `below`, and one over `high` as `above`.

    Where training met wild cells on that side they are read as missing, so that a model learns
    what they mean. Where it met none, they are read as the furthest value that it did meet.
    """

    low: Floats
    high: Floats
    below: Floats
    above: Floats

    @classmethod
    def learn(cls, table: Table, weights: Floats) -> "Fences | None":
        """None for a sparse table. Categories and constant columns have theirs at infinity."""
        if table.is_sparse:
            return None
        values = table.values
        least, most = table.ends
        lowest, highest = least.copy(), most.copy()  # Of the cells that are not wild.
        varies = (least < most) & ~table.schema.categorical
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = np.full((2, len(least)), np.nan)
            for at in _suspects(values, weights, least, most, varies):
                [start], [stop] = _cores(values[None, :, at], weights)
                highest[at], high[at] = _upper_end(values[:, at], start, stop)
                lowest[at], low[at] = np.negative(_upper_end(-values[:, at], -stop, -start))
            reach = _REACH * (highest - lowest)
            low = np.where(least < lowest, low, lowest - reach)
            high = np.where(most > highest, high, highest + reach)
        return cls(
            np.where(varies, low, -np.inf),
            np.where(varies, high, np.inf),
            np.where(least < lowest, np.nan, lowest),
            np.where(most > highest, np.nan, highest),
        )

    def are_wild(self, values: Floats) -> Bools:
        return (values < self.low) | (values > self.high)

    def check(self, schema: Schema) -> None:
        require(
            all(a.shape == (len(schema),) for a in (self.low, self.high, self.below, self.above))
            and not np.isinf([self.below, self.above]).any()
            and np.isinf([self.low, self.high])[:, schema.categorical].all()
            and (self.low <= self.high).all(),
            "the fences do not match the columns",
        )


def fences_of(table: Table, weights: Floats) -> Fences | None:
    """Learn fences, shared among the methods that train on the same unweighted rows."""
    if (weights != 1).any():
        return Fences.learn(table, weights)
    return table.prepared("fences", lambda: Fences.learn(table, weights))


def tamed(table: Table, fences: Fences | None) -> Table:
    """The table with its wild cells replaced: the same object, if it has none."""
    if fences is None or not len(table) or not fences.are_wild(np.array(table.ends)).any():
        return table
    wild = fences.are_wild(table.values)
    stand_ins = np.where(table.values < fences.low, fences.below, fences.above)
    return Table(table.schema, np.where(wild, stand_ins, table.values))


def _suspects(values: Floats, weights: Floats, least: Floats, most: Floats, varies: Bools) -> Ints:
    """The columns that may hold wild cells, judging by a sample's cores with room for error."""
    sample, reach = slice(None, None, 1 + len(values) // _SAMPLED_ROWS), 0.7 * _REACH
    start, stop = _cores(values[sample].T, weights[sample])
    is_compact = np.maximum(most - stop, start - least) <= reach * (stop - start)
    columns = np.flatnonzero(varies & ~is_compact)
    ordered = np.sort(values.T[columns], axis=1)
    before, after = ordered[:, :-1], ordered[:, 1:]
    ways = np.fmax(before, stop[columns, None]) - np.fmin(after, start[columns, None])
    return columns[(after - before > reach * ways).any(axis=1)]


def _cores(columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Where the core of each of (columns, rows) starts and stops."""
    if np.ptp(weights):
        order = columns.argsort(axis=1)
        ordered, weights = np.take_along_axis(columns, order, axis=1), weights[order]
    else:
        ordered, weights = np.sort(columns, axis=1), np.ones(1)

    def quantiles(is_counted: Bools, *shares: float) -> list[Floats]:
        totals, lines = np.cumsum(weights * is_counted, axis=1), np.arange(len(ordered))
        return [ordered[lines, (totals >= s * totals[:, -1:]).argmax(axis=1)] for s in shares]

    is_known = ~np.isnan(ordered)
    [median] = quantiles(is_known, 0.5)
    start, stop = quantiles(is_known & (ordered != median[:, None]), _TAIL_SHARE, 1 - _TAIL_SHARE)
    return np.minimum(start, median), np.maximum(stop, median)


def _upper_end(cells: Floats, start: float, stop: float) -> tuple[float, float]:
    """The highest cell that is not wild, and a fence within the empty stretch after it."""
    tail = np.sort(cells[cells >= stop])
    fences = tail + _REACH * (tail - start)
    last = np.append(tail[1:] > fences[:-1], True).argmax()
    return tail[last], fences[last]
