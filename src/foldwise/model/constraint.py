"""A rule held to the user's own limit: rows that can be reviewed, or a least precision or recall.

A capacity is met by a quantile of the probabilities. A minimum is met by the threshold whose lower
confidence bound reaches it, since one that only just reached it on these rows would miss it on half
of all others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.curves import swept
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.evaluation.metrics.ranking import Ranking, ranked, ranking_of
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed

_STANDARD_ERRORS = 2.0
_ROUNDING = 1e-9


def metric_for(rule: Decision) -> str:
    """What is left to make the most of, once the constraint is met."""
    if rule.constraint == "capacity":
        return f"recall_at_{percent(rule.level)}"
    return "recall" if rule.constraint == "min_precision" else "precision"


def meeting(
    rule: Decision, held_out: Predictions, groups: Ints | None, times: Floats | None
) -> Decision:
    """`rule` with the threshold that meets its constraint on these rows, or else comes nearest."""
    chances, weights = np.asarray(held_out.probabilities)[:, rule.positive], row_weights(held_out)
    is_positive = held_out.truth == rule.positive
    if rule.minimum_of is None:
        return flagging(rule, ranking_of(chances, is_positive, weights), rule.level)
    ranking, places = ranked(chances, is_positive * weights, ~is_positive * weights)
    thresholds, hits, alarms = (each[1:] for each in swept(ranking))
    rows = row_positions(held_out)
    squares = weights**2 * np.bincount(rows)[rows]  # A row that repeats is still one row.
    if rule.minimum_of == "precision":
        bounds = _lower_bounds(hits, hits + alarms, np.bincount(places, squares).cumsum())
    else:
        bounds = _lower_bounds(hits, hits[-1], squares[is_positive].sum())

    def within(margin: float) -> Decision:
        least = (bounds - margin).clip(0)
        met = np.flatnonzero(least >= rule.level)
        if rule.minimum_of == "recall":  # The fewest rows, rather than the most that are positive.
            met = met[:1]
        at = met[hits[met].argmax()] if len(met) else bounds.argmax()
        return replace(rule, threshold=float(thresholds[at].clip(0, 1)), reached=float(least[at]))

    found = within(0.0)
    if groups is None and times is None:
        return found
    # Rows of one group or period are alike, so allow what the measure's own interval adds.
    answers = replace(held_out, predicted=found.codes(np.asarray(held_out.probabilities)))
    measure = measure_named(
        rule.minimum_of, answers.classes, positive=answers.classes[rule.positive]
    )
    low = Forecast(HeldOut.of([answers]), groups, times, is_tuned=True).estimate(measure).low
    return within(float(np.fmax(found.reached - low, 0)))


def flagging(rule: Decision, ranking: Ranking, share: float) -> Decision:
    """`rule` with the threshold that flags this share of the rows.

    Where rows tie it flags more for a least recall, and otherwise fewer, but never none.
    """
    thresholds, hits, alarms = (each[1:] for each in swept(ranking))
    flagged = (hits + alarms) / (hits[-1] + alarms[-1])
    at = max(flagged.searchsorted(share + _ROUNDING) - 1, 0)
    if rule.minimum_of == "recall":
        at = flagged.searchsorted(share - _ROUNDING)
    reached = rule.reached if rule.minimum_of else float(flagged[at])
    return replace(rule, threshold=float(thresholds[at].clip(0, 1)), reached=reached)


def _lower_bounds(hits: Floats, totals: Any, squares: Any) -> Floats:
    """Wilson's, for weighted shares, on as many rows as Kish's formula says they are worth."""
    tiny = np.finfo(float).tiny
    size, z = totals**2 / np.maximum(squares, tiny), _STANDARD_ERRORS
    share = (hits / np.maximum(totals, tiny)).clip(0, 1)
    half = z * np.sqrt(size * share * (1 - share) + z**2 / 4)
    return (size * share + z**2 / 2 - half) / (size + z**2)


@dataclass(frozen=True, eq=False)
class ConstraintCheck:
    """How a rule does on some rows, in the terms of its constraint.

    For a capacity, `recall` is within that share of the rows, and `precision` is the threshold's.
    """

    rule: Decision
    positive: str
    recall: Estimate
    precision: Estimate

    @classmethod
    def of(
        cls, rule: Decision, positive: Any, estimate: Callable[[str], Estimate]
    ) -> "ConstraintCheck | None":
        """`estimate` gives a measure of the class `positive` by its name."""
        if rule.constraint is None:
            return None
        recall = estimate("recall" if rule.minimum_of else metric_for(rule))
        return cls(rule, listed([positive]), recall, estimate("precision"))

    @property
    def record(self) -> str:
        """A clause, to follow a colon."""
        caught = f"catches {_of_100(self.recall, f'{self.positive} rows')}"
        if self.rule.minimum_of is None:
            return f"reviewing {percent(self.rule.level)} of rows {caught}"
        return f"it {caught}, and is right about {_of_100(self.precision, 'rows that it flags')}"

    @property
    def is_met(self) -> bool | None:
        """Whether the minimum is reached. None without one, or if luck could explain a miss."""
        found: Estimate | None = vars(self).get(self.rule.minimum_of or "")
        if found is None or math.isnan(found.value):
            return None
        if found.value >= self.rule.level:
            return True
        return False if found.high < self.rule.level else None

    def __str__(self) -> str:
        sentence, rule = f"On these rows, {self.record}.", self.rule
        if rule.minimum_of is None:
            return sentence
        state = {True: "is met", False: "is missed", None: "is not reached, but luck could explain"}
        promised = "" if not rule.shortfall else " Its study could not promise that."
        minimum = f"The minimum {rule.minimum_of} of {percent(rule.level)}"
        return f"{sentence} {minimum} {state[self.is_met]}.{promised}"

    def to_dict(self) -> dict[str, Any]:
        measures = {"recall": self.recall.to_dict(), "precision": self.precision.to_dict()}
        return {self.rule.constraint or "": self.rule.level, "met": self.is_met, **measures}


def unmet(rule: Decision) -> str:
    """What to say of a rule with a `shortfall`."""
    return (
        f"A {rule.minimum_of} of {percent(rule.level)} cannot be met with confidence. The best "
        f"that can is {math.floor(100 * rule.reached)}%, and the threshold is set for that."
    )


def percent(share: float) -> str:
    return np.format_float_positional(100 * share, 10, trim="-") + "%"


def _of_100(share: Estimate, rows: str) -> str:
    if math.isnan(share.value):
        return f"none, since {share.reason}"
    span = "" if math.isnan(share.low) else f" ({100 * share.low:.0f} to {100 * share.high:.0f})"
    return f"{100 * share.value:.0f} of 100 {rows}{span}"
