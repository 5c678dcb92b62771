"""Measures, selection rate and calibration for each group of rows, and the groups' disparities."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from foldwise.evaluation.display import json_number
from foldwise.evaluation.inference.intervals import Estimate, estimate
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.evaluation.metrics.ranking import ranked
from foldwise.evaluation.metrics.scorecard import Scorecard
from foldwise.model.batch import Scored
from foldwise.monitoring.tally import Tally
from foldwise.runtime.arrays import Ints
from foldwise.schema.grouping import MOST_GROUPS, refuse_many_groups
from foldwise.validation.calibration import CalibrationCheck
from foldwise.validation.criteria import Criteria, difference, titled
from foldwise.validation.verdicts import FEWEST_ROWS

if TYPE_CHECKING:
    from foldwise.study.results.outcome import Outcome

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
class Disparity:
    """The highest group's value of a measure less the lowest's.

    `apart` are two groups that chance cannot explain, which small groups at the ends could hide.
    """

    measure: str
    highest: Group
    lowest: Group
    size: Estimate
    apart: tuple[Group, Group] | None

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
        if metric.startswith("recall_at") and "recall" in groups[0].measures:
            metric = "recall"  # The rows reviewed are the top of all, not of each group.
        if isinstance(dtype, pl.Enum):
            order = [*dtype.categories, None]
            return cls(column, metric, sorted(groups, key=lambda group: order.index(group.value)))
        return cls(column, metric, sorted(groups, key=lambda group: (-group.n_rows, group.name)))

    def disparities(self) -> dict[str, Disparity]:
        disparities = {}
        for name in dict.fromkeys(name for group in self.groups for name in group.measures):
            found = {group: group.measures[name] for group in self.groups if group.counts_for(name)}
            if len(found) > 1:
                # Any pair might have been picked, so the interval covers all pairs at once.
                widening = float(ndtri(0.025 / math.comb(len(found), 2)) / ndtri(0.025))
                lowest, *_, highest = sorted(found, key=lambda group: found[group].value)
                surest = (
                    max(found, key=lambda g: found[g].low),
                    min(found, key=lambda g: found[g].high),
                )
                pairs = (highest, lowest), surest
                sizes = {(a, b): difference(found[a], found[b], widening) for a, b in pairs}
                apart = next((pair for pair in pairs if sizes[pair].low > 0), None)
                disparities[name] = Disparity(name, highest, lowest, sizes[highest, lowest], apart)
        return disparities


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
    disparities = [
        {
            "column": each.column,
            "measure": name,
            "highest": disparity.highest.value,
            "lowest": disparity.lowest.value,
            "difference": disparity.size.value,
            "low": json_number(disparity.size.low),
            "high": json_number(disparity.size.high),
            "ratio": json_number(disparity.ratio),
        }
        for each in breakdowns
        for name, disparity in each.disparities().items()
    ]
    found = {"groups": groups, "gaps": disparities}
    return found if breakdowns else dict.fromkeys(found)


class GroupTally:
    """A tally for each value of one column, in bounded memory."""

    def __init__(self, column: str, criteria: Criteria) -> None:
        self._column, self._criteria = column, criteria
        self._most = min(MOST_GROUPS, _MOST_COUNTS // len(criteria.classes) ** 2)
        self._tallies: dict[str | None, Tally] = {}
        self._dtype: pl.DataType = pl.String()

    def add(self, scored: Scored) -> None:
        values = scored.batch.beside[self._column]
        self._dtype = values.dtype
        for value, rows in _rows_by_value(values):
            if value not in self._tallies:
                refuse_many_groups(self._column, [*self._tallies, value], self._most)
                self._tallies[value] = self._criteria.new_tally(_ROOM)
            self._tallies[value].add(
                scored.truth[rows], scored.codes[rows], scored.scores.take(rows, axis=0)
            )

    def breakdown(self, metric: str) -> Breakdown:
        criteria, groups = self._criteria, []
        names = criteria.names if any(tally.n_labelled for tally in self._tallies.values()) else []
        for value, tally in self._tallies.items():
            card, ranking = criteria.scorecard(tally), tally.ranking(criteria.positive)
            measures = self._selection_rate(tally) | {name: card.estimate(name) for name in names}
            check = ranking and CalibrationCheck.of(ranking, criteria.options["positive"])
            groups.append(Group(value, int(tally.called.sum()), tally.n_labelled, measures, check))
        return Breakdown.of(self._column, metric, groups, self._dtype)

    def _selection_rate(self, tally: Tally) -> dict[str, Estimate]:
        """It is the accuracy that the answers would have if every row were positive."""
        positive, classes = self._criteria.positive, self._criteria.classes
        if positive is None:
            return {}
        counts = np.outer(np.arange(len(classes)) == positive, tally.called)
        found = Scorecard(Contingency(classes, counts), None, {}).estimate("accuracy")
        return {SELECTION_RATE: replace(found, title="selection rate")}


def held_out_breakdowns(outcome: "Outcome") -> list[Breakdown]:
    """A study's held-out predictions by group, with its weights, its clusters and its metric."""
    if not outcome.problem.by:
        return []
    criteria, metric = Criteria.of(outcome.predictor), outcome.objective.measure
    measures = {metric.name: metric} | {name: criteria.measure(name) for name in criteria.names}
    held_out, clusters = outcome.held_out[0], outcome.problem.groups

    def group(value: str | None, rows: Predictions) -> Group:
        found = {}
        if criteria.positive is not None:
            all_positive = replace(rows, truth=np.full(len(rows), criteria.positive))
            rate = estimate(criteria.measure("accuracy"), [all_positive], clusters)
            found[SELECTION_RATE] = replace(rate, title="selection rate")
        found |= {name: estimate(measure, [rows], clusters) for name, measure in measures.items()}
        return Group(value, len(rows), len(rows), found, _calibration(rows, criteria))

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


def _calibration(rows: Predictions, criteria: Criteria) -> CalibrationCheck | None:
    probabilities, weights = np.asarray(rows.probabilities), row_weights(rows)
    if not weights.any():
        return None
    weights = weights * weights.sum() / np.square(weights).sum()  # They sum to the effective rows.
    about = probabilities.argmax(axis=1) if criteria.positive is None else criteria.positive
    chances, met = probabilities[np.arange(len(rows)), about], rows.truth == about
    ranking, _ = ranked(chances, met * weights, ~met * weights)
    return CalibrationCheck.of(ranking, criteria.options["positive"])


def _rows_by_value(values: pl.Series) -> Iterator[tuple[str | None, Ints]]:
    frame = values.to_frame("value").with_row_index("row")
    found = frame.group_by("value", maintain_order=True).agg("row")
    for value, rows in zip(found["value"], found["row"], strict=True):
        yield value, rows.to_numpy()
