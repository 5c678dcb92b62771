"""Measures, selection rate and calibration for each group of rows, and the gaps between groups."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from foldwise.evaluation.display import json_number
from foldwise.evaluation.inference.intervals import Estimate, estimate
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.evaluation.metrics.ranking import ranked
from foldwise.runtime.arrays import Floats, Ints
from foldwise.schema.grouping import MOST_GROUPS, refuse_many_groups
from foldwise.study.results.outcome import Outcome
from foldwise.validation.calibration import CalibrationCheck
from foldwise.validation.measures import Yardstick, difference, titled
from foldwise.validation.tally import AnswerTally
from foldwise.validation.verdicts import FEWEST_ROWS

SELECTION_RATE = "selection_rate"
_ROOM = 1 / 8
_MOST_COUNTS = 20_000_000  # Groups by classes by classes.


@dataclass(frozen=True, eq=False)
class Group:
    """The rows that share one value of a column; None is a missing value."""

    value: str | None
    n_rows: int
    n_labelled: int
    measures: dict[str, Estimate]
    calibration: CalibrationCheck | None

    @property
    def name(self) -> str:
        return "(missing)" if self.value is None else self.value

    @property
    def is_small(self) -> bool:
        return (self.n_labelled or self.n_rows) < FEWEST_ROWS

    def counts_for(self, measure: str) -> bool:
        n_rows = self.n_rows if measure == SELECTION_RATE else self.n_labelled
        return n_rows >= FEWEST_ROWS and not math.isnan(self.measures[measure].value)


@dataclass(frozen=True, eq=False)
class Gap:
    """The highest group's value of a measure less the lowest's."""

    measure: str
    highest: Group
    lowest: Group
    size: Estimate

    @property
    def is_clear(self) -> bool:
        return self.size.low > 0

    @property
    def ratio(self) -> float:
        low, high = (group.measures[self.measure].value for group in (self.lowest, self.highest))
        return low / high if high > 0 and low >= 0 else math.nan


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One column's groups, from the largest unless they are bands. `metric` matters most."""

    column: str
    metric: str
    groups: list[Group]

    @classmethod
    def of(cls, column: str, metric: str, groups: list[Group], dtype: pl.DataType) -> "Breakdown":
        """`dtype` is that of the groups' names: for bands, an Enum in their order."""
        if isinstance(dtype, pl.Enum):
            order = [*dtype.categories, None]
            return cls(column, metric, sorted(groups, key=lambda group: order.index(group.value)))
        return cls(column, metric, sorted(groups, key=lambda group: (-group.n_rows, group.name)))

    def gaps(self) -> dict[str, Gap]:
        gaps = {}
        for name in dict.fromkeys(name for group in self.groups for name in group.measures):
            ranking = [group for group in self.groups if group.counts_for(name)]
            ranking.sort(key=lambda group: group.measures[name].value)
            if len(ranking) > 1:
                # Any pair might have been the extremes, so the interval covers all pairs at once.
                widening = ndtri(0.025 / math.comb(len(ranking), 2)) / ndtri(0.025)
                ends = ranking[-1], ranking[0]
                size = difference(ends[0].measures[name], ends[1].measures[name], float(widening))
                gaps[name] = Gap(name, *ends, size)
        return gaps


def breakdowns_as_dict(breakdowns: list[Breakdown]) -> dict[str, Any]:
    groups = [
        {
            "column": each.column,
            "value": group.value,
            "rows": group.n_rows,
            "labelled_rows": group.n_labelled,
            "small": group.is_small,
            "measures": {name: titled(found) for name, found in group.measures.items()},
            "calibration": group.calibration and group.calibration.to_dict(),
        }
        for each in breakdowns
        for group in each.groups
    ]
    gaps = [
        {
            "column": each.column,
            "measure": name,
            "highest": gap.highest.value,
            "lowest": gap.lowest.value,
            "difference": gap.size.value,
            "low": json_number(gap.size.low),
            "high": json_number(gap.size.high),
            "ratio": json_number(gap.ratio),
        }
        for each in breakdowns
        for name, gap in each.gaps().items()
    ]
    return {"groups": groups if breakdowns else None, "gaps": gaps if breakdowns else None}


class GroupTally:
    """A tally for each value of one column, in bounded memory."""

    def __init__(self, column: str, yardstick: Yardstick) -> None:
        self._column, self._yardstick = column, yardstick
        self._most = min(MOST_GROUPS, _MOST_COUNTS // len(yardstick.classes) ** 2)
        self._tallies: dict[str | None, AnswerTally] = {}
        self._dtype: pl.DataType = pl.String()

    def add(self, values: pl.Series, truth: Ints, codes: Ints, numbers: Floats) -> None:
        self._dtype = values.dtype
        for value, rows in _rows_by_value(values):
            if value not in self._tallies:
                refuse_many_groups(self._column, [*self._tallies, value], self._most)
                self._tallies[value] = AnswerTally(self._yardstick, _ROOM)
            self._tallies[value].add(truth[rows], codes[rows], numbers.take(rows, axis=0))

    def breakdown(self, metric: str) -> Breakdown:
        is_labelled, groups = any(tally.n_labelled for tally in self._tallies.values()), []
        for value, tally in self._tallies.items():
            rate, card = tally.selection_rate(), tally.scorecard()
            measures = {} if rate is None else {SELECTION_RATE: rate}
            for name in self._yardstick.names if is_labelled else ():
                measures[name] = card.estimate(name)
            n_rows = int(tally.called.sum())
            groups.append(Group(value, n_rows, tally.n_labelled, measures, tally.calibration()))
        return Breakdown.of(self._column, metric, groups, self._dtype)


def held_out_breakdowns(outcome: Outcome) -> list[Breakdown]:
    """A study's held-out predictions by group, with its weights, its clusters and its metric."""
    if not outcome.problem.by:
        return []
    yardstick, metric = Yardstick.of(outcome.predictor), outcome.objective.measure
    measures = {metric.name: metric} | {name: yardstick.measure(name) for name in yardstick.names}
    held_out, clusters = outcome.held_out[0], outcome.problem.groups

    def group(value: str | None, rows: Predictions) -> Group:
        found = {}
        if yardstick.positive is not None:
            all_positive = replace(rows, truth=np.full(len(rows), yardstick.positive))
            rate = estimate(yardstick.measure("accuracy"), [all_positive], clusters)
            found[SELECTION_RATE] = replace(rate, title="selection rate")
        found |= {name: estimate(measure, [rows], clusters) for name, measure in measures.items()}
        return Group(value, len(rows), len(rows), found, _calibration(rows, yardstick))

    return [
        Breakdown.of(
            column,
            metric.name,
            [
                group(value, held_out.take(rows))
                for value, rows in _rows_by_value(values.gather(row_positions(held_out)))
            ],
            values.dtype,
        )
        for column, values in outcome.problem.by.items()
    ]


def _calibration(rows: Predictions, yardstick: Yardstick) -> CalibrationCheck | None:
    probabilities, weights = np.asarray(rows.probabilities), row_weights(rows)
    if not weights.any():
        return None
    weights = weights * weights.sum() / np.square(weights).sum()  # They sum to the effective rows.
    about = probabilities.argmax(axis=1) if yardstick.positive is None else yardstick.positive
    chances, met = probabilities[np.arange(len(rows)), about], rows.truth == about
    ranking, _ = ranked(chances, met * weights, ~met * weights)
    return CalibrationCheck.of(ranking, yardstick.options["positive"])


def _rows_by_value(values: pl.Series) -> Iterator[tuple[str | None, Ints]]:
    frame = values.to_frame("value").with_row_index("row")
    found = frame.group_by("value", maintain_order=True).agg("row")
    for value, rows in zip(found["value"], found["row"], strict=True):
        yield value, rows.to_numpy()
