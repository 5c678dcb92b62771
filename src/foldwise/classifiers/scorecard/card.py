"""A fitted scorecard: each column's lines, with their counts and whole points."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.classifiers.additive.shapes import Binning, ShapeFunction, as_trees
from foldwise.classifiers.trees.form import Trees
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import all_within, require, stored


def log_ratios(counts: Floats, totals: Floats | None = None) -> Floats:
    """For (lines, 2) counts: ln(a line's share of the first total / its share of the second).

    A line that lacks either kind gets half a row of the rarer, and the other in proportion.
    """
    totals = counts.sum(axis=0) if totals is None else totals
    prior = np.where(counts.min(axis=1, keepdims=True) > 0, 0.0, 0.5 / totals.min())
    first, second = np.log(counts / totals + prior).T
    return first - second


def divergence(counts: Floats) -> float:
    """The information value of non-events and events, or the PSI of old and new rows."""
    first, second = (counts / counts.sum(axis=0)).T
    return float((first - second) @ log_ratios(counts))


@stored("Characteristic")
class Characteristic:
    """One column of a scorecard.

    lines : the line of the card for each bin of `binning`. A few bins may share one.
    rows, counts : each line's training rows, and the weight of its non-events and its events.
    points : each line's. They are all 0 if the column is left out.
    wording : the reason to give for points lost here, if the lender has words for it.
    """

    binning: Binning
    lines: Ints
    rows: Ints
    counts: Floats
    points: Ints
    wording: str | None = None

    def lines_of(self, table: Table) -> Ints:
        return self.lines[self.binning.bins(table.values[:, self.binning.column])]


@stored("Card")
class Card:
    """A row scores `base_points` and one line of each characteristic.

    That total is `offset + factor * ln(odds against the class whose code is event)`. `tenths` are
    the inner edges of the training rows' points, less the base, and `tenth_rows` those between.
    """

    characteristics: tuple[Characteristic, ...]
    base_points: int
    event: int
    offset: float
    factor: float
    tenths: Floats | None = None
    tenth_rows: Ints | None = None

    @property
    def used(self) -> list[Characteristic]:
        """Those that give points, by falling information value."""
        used = (each for each in self.characteristics if each.points.any())
        return sorted(used, key=lambda each: -divergence(each.counts))

    def total(self, probabilities: Floats) -> Ints:
        """The points that gave these (rows, 2) probabilities."""
        logits = np.log(probabilities)
        against = logits[:, 1 - self.event] - logits[:, self.event]
        return np.rint(self.offset + self.factor * against).astype(np.int64)

    def tallies(self, table: Table, weights: Floats | None = None) -> list[np.ndarray]:
        """The rows, or their weight, in each tenth of the points and on each column's lines."""
        totals, found = np.zeros(len(table)), []
        for each in self.used:
            totals += each.points[lines := each.lines_of(table)]
            found.append(np.bincount(lines, weights, len(each.points)))
        edges = np.empty(0) if self.tenths is None else self.tenths
        return [np.bincount(edges.searchsorted(totals), weights, len(edges) + 1), *found]

    def psi(
        self, schema: Schema, now: list[Any], before: list[Any] | None = None
    ) -> dict[str, float]:
        """Between two `tallies`, of the total and by column. By default, from training's rows."""
        before = before or [self.tenth_rows, *(each.rows for each in self.used)]
        names = ["(total)", *(schema.names[each.binning.column] for each in self.used)]
        parts = zip(names, before, now, strict=True)
        return {name: divergence(np.c_[old, new]) for name, old, new in parts if old is not None}

    def form(self, schema: Schema) -> Trees:
        """Its votes are whole points, so that equal totals give the very same probability."""
        sign, shapes = -1.0 if self.event else 1.0, []  # Scores favour the second class.
        for each in self.used or self.characteristics[:1]:
            weights = each.counts.sum(axis=1) / np.bincount(each.lines)
            votes = sign * each.points[each.lines, None].astype(np.float64)
            shapes.append(ShapeFunction((each.binning,), votes, weights[each.lines]))
        intercept = np.array([sign * (self.base_points - self.offset) / self.factor])
        return replace(as_trees(shapes, schema, intercept), divisor=self.factor)

    def check(self, schema: Schema) -> None:
        require(self.event in (0, 1) and 0 < self.factor < math.inf, "its scale is out of range")
        n_tenths = (0 if self.tenths is None else self.tenths.size) + 1
        require(
            self.tenth_rows is None or self.tenth_rows.shape == (n_tenths,), "its tenths differ"
        )
        for each in self.characteristics:
            each.binning.check(schema)
            require(
                each.lines.shape == (each.binning.size,)
                and all_within(each.lines, 0, len(each.points))
                and each.counts.shape == (*each.rows.shape, 2) == (*each.points.shape, 2),
                "a scorecard's lines do not match its bins",
            )
