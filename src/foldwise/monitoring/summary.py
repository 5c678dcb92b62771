"""What a model keeps of its training columns, to test for drift and to explain without them."""

from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.data.coarse import coarse_quantiles, coarse_range
from foldwise.data.table import Schema, Table
from foldwise.monitoring.counts import ColumnCounts, with_text_lengths
from foldwise.monitoring.sketch import training_sketch
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, retired, stored

N_QUANTILES = 32
N_LOWER_CUTS = 10
FAR, OUTSIDE, CUTS = 0, 1, slice(2, None)
"""Places on the last axis of `ColumnSummary.limits`."""

_CUT_SHARES = np.r_[1:11, 10:20] / 20
_FAR_WIDTHS = 0.5  # Of the training range, beyond either of its ends.
_ROUNDING = 2.0**-22  # The share of its size by which float32 may move a number.

retired("Distribution")


def _with_distribution(fields: dict[str, Any]) -> dict[str, Any]:
    """The counts were once a record of their own."""
    counts = fields.pop("distribution", None) or {}
    counts.pop("n_missing", None)
    return fields | counts


@stored("Profile", migrate=_with_distribution)
class ColumnSummary:
    """Each training column on its own. Of a text, the numbers are about its length.

    The range and quantiles are `coarse`, though older files have exact ones.

    low, high, spread, missing : the range, the width of the middle 80%, and the missing share.
        Some older model files have no more, and their `n_rows` is 0.
    cuts : (columns, 20), the quantiles from 5% to 50% and from 50% to 95%.
    beyond : the rows below each of the first ten cuts, and above each of the rest. Facing outward,
        the cuts tell apart the values of a column that is nearly constant.
    level_rows : the rows of each level, column after column.
    design_effects : how many rows of each column are worth one independent row.
    quantiles : (32, columns), evenly spaced values that stand for a column in an explanation.
        Levels and missing values appear in proportion, and texts are missing.
    sketch, single_share, repeat_share : those of `training_sketch`.
    n_unfamiliar : for each text column, the rows whose words the others mostly lack.
    """

    low: Floats
    high: Floats
    spread: Floats
    missing: Floats
    n_rows: int = 0
    cuts: Floats = field(default_factory=lambda: np.zeros(0))
    beyond: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    level_rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    design_effects: Floats = field(default_factory=lambda: np.zeros(0))
    quantiles: Floats | None = None
    sketch: Ints | None = None
    single_share: float = 0.0
    repeat_share: float = 0.0
    n_unfamiliar: Ints | None = None

    @classmethod
    def of(cls, table: Table, groups: Ints | None = None) -> "ColumnSummary":
        schema, cells = table.schema.without_texts(), with_text_lengths(table)
        cuts, effects = np.empty((len(schema), len(_CUT_SHARES))), np.ones(len(schema))
        low, high, missing = np.empty((3, len(schema)))
        quantiles, ranks = np.full((N_QUANTILES, len(schema)), np.nan), quantile_ranks(len(table))
        for at, column in enumerate(cells.T):
            present = np.sort(column[~np.isnan(column)])
            missing[at], (low[at], high[at]) = 1 - len(present) / len(table), coarse_range(present)
            filled = ranks[ranks < len(present)]
            values = coarse_quantiles(present, np.r_[_CUT_SHARES, filled / max(len(present), 1)])
            cuts[at], values = np.split(values, [len(_CUT_SHARES)])
            if not schema.is_text[at]:  # Levels' quantiles tell no more than their counts do.
                quantiles[: len(filled), at] = present[filled] if schema.categorical[at] else values
            if groups is not None:
                rank = np.where(np.isnan(column), N_LOWER_CUTS, np.searchsorted(cuts[at], column))
                effects[at] = max(design_effect(v, groups) for v in (rank, np.isnan(column)))
        with np.errstate(over="ignore"):
            spread = cuts[:, -2] - cuts[:, 1]
        summary = cls(low, high, spread, missing, len(table), cuts, design_effects=effects)
        counts = ColumnCounts(schema, summary.limits, is_thorough=True)
        counts.add(table)
        sketch, single_share, repeat_share = training_sketch(table)
        return replace(
            summary,
            beyond=rows_beyond_cuts(counts, schema),
            level_rows=counts.level_rows,
            quantiles=quantiles,
            sketch=sketch,
            single_share=single_share,
            repeat_share=repeat_share,
        )

    @cached_property
    def n_missing(self) -> Ints:
        return np.round(self.missing * self.n_rows).astype(np.int64)

    @cached_property
    def far_limits(self) -> Floats:
        """(columns, 2, 1): where values start to be far outside the range, at `FAR`."""
        low, high = self.low, self.high
        with np.errstate(over="ignore", invalid="ignore"):
            margin = np.where(high > low, _FAR_WIDTHS * (high - low), _ROUNDING * np.abs(high))
            return np.column_stack([low - margin, high + margin])[..., None]

    @cached_property
    def limits(self) -> Floats:
        """`far_limits`, the range and the cuts, moved outward so that a rounded value stays a tie.

        Large numbers can differ by less than float32 keeps, so the move is also a small part of the
        column's spread.
        """
        ends = np.column_stack([self.low, self.high])[..., None]
        exact = np.concatenate([ends, self.cuts.reshape(-1, 2, N_LOWER_CUTS)], axis=2)
        with np.errstate(over="ignore", invalid="ignore"):
            spread = (self.cuts[:, -1] - self.cuts[:, 0])[:, None, None]
            slack = np.minimum(_ROUNDING * np.abs(exact), np.where(spread > 0, spread / 100, 0.25))
            return np.concatenate([self.far_limits, exact + slack * [[-1], [1]]], axis=2)

    def check(self, schema: Schema) -> None:
        shape = (len(schema),)
        require(
            all(each.shape == shape for each in (self.low, self.high, self.spread, self.missing)),
            "its training ranges do not match its columns",
        )
        counts = (self.n_missing, self.beyond, self.level_rows)
        require(
            not self.n_rows
            or (
                self.design_effects.shape == shape
                and self.cuts.shape == self.beyond.shape == (len(schema), len(_CUT_SHARES))
                and self.level_rows.shape == (schema.level_counts.sum(),)
                and all(((each >= 0) & (each <= self.n_rows)).all() for each in counts)
                and (self.design_effects >= 1).all()
                and (self.sketch is None or (self.sketch.ndim == 1 and len(self.sketch) > 1))
                and (self.n_unfamiliar is None or self.n_unfamiliar.shape == shape)
            ),
            "its summary of the training rows does not match its columns",
        )
        if (values := self.quantiles) is not None:
            require(
                values.dtype == np.float64
                and values.shape[1:] == shape
                and len(values)
                and not np.isinf(values).any()
                and not (
                    schema.categorical & ((values < 0) | (values >= schema.level_counts))
                ).any(),
                "its quantiles do not match its columns",
            )


def rows_beyond_cuts(counts: ColumnCounts, schema: Schema) -> Ints:
    """Thorough `counts` in the form of `ColumnSummary.beyond`. Levels have no order, so 0."""
    has_levels = schema.categorical & ~schema.is_text
    return np.where(has_levels[:, None], 0, counts.beyond[..., CUTS].reshape(len(schema), -1))


def quantile_ranks(n_rows: int) -> Ints:
    return (2 * np.arange(N_QUANTILES) + 1) * n_rows // (2 * N_QUANTILES)


def design_effect(values: np.ndarray, groups: Ints) -> float:
    """The variance of a mean over these groups, against that over as many independent rows."""
    centred = values - values.mean()
    squares = np.square(centred).sum()
    return max(1.0, np.square(np.bincount(groups, centred)).sum() / squares) if squares else 1.0
