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

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.curves import swept
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.evaluation.metrics.ranking import class_ranking, ranked
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed

_STANDARD_ERRORS = 2.0
_FEW_PERIODS = 1.6  # Widens their variance, which so few tell poorly.
_CUTS_TRIED, _MOST_BLOCKS = 300, 500
_ROUNDING, _TINY = 1e-9, 1e-100


def metric_for(rule: Decision) -> str:
    """What is left to make the most of, once the constraint is met."""
    if rule.constraint == "capacity":
        return f"recall_at_{percent(rule.level)}"
    return "recall" if rule.constraint == "min_precision" else "precision"


def meeting(rule: Decision, held_out: Predictions, groups: Ints | None, is_timed: bool) -> Decision:
    """`rule` with the threshold that meets its constraint on these rows, or else comes nearest."""
    share = rule.level
    if rule.minimum_of:
        comparable = _levelled(held_out, rule.positive) if is_timed else held_out
        share, reached = _share_for_minimum(rule, comparable, groups, is_timed)
        rule = replace(rule, reached=reached)
    return flagging(rule, held_out, share)


def flagging(rule: Decision, rows: Predictions, share: float) -> Decision:
    """`rule` with the threshold that flags this share of the rows.

    Where rows tie it flags more for a least recall, and otherwise fewer, but never none.
    """
    thresholds, hits, alarms = (each[1:] for each in swept(class_ranking(rows, rule.positive)))
    flagged = (hits + alarms) / max(hits[-1] + alarms[-1], _TINY)
    at = max(int(flagged.searchsorted(share + _ROUNDING)) - 1, 0)
    if rule.minimum_of == "recall":
        at = min(int(flagged.searchsorted(share - _ROUNDING)), len(flagged) - 1)
    return replace(rule, threshold=float(thresholds[at].clip(0, 1)), flagged=float(flagged[at]))


def codes_by_period(rule: Decision, held_out: Predictions) -> Ints:
    """The answers where each period's or fold's model flags the rule's share of its rows.

    Those models differ too much in scale to share a threshold, and the final one gets its own.
    """
    codes = np.empty(len(held_out), dtype=np.int64)
    for rows in _periods(held_out):
        period = held_out.take(rows)
        codes[rows] = flagging(rule, period, rule.share).codes(np.asarray(period.probabilities))
    return codes


def _periods(held_out: Predictions) -> list[Any]:
    folds = held_out.folds
    return [slice(None)] if folds is None else [folds == fold for fold in np.unique(folds)]


def _levelled(held_out: Predictions, code: int) -> Predictions:
    """With each row's place in its period, from 0 to 1, for its probability of one class."""
    levels = np.array(held_out.probabilities)
    for rows in _periods(held_out):
        weights = row_weights(held_out)[rows]
        (_, sizes, _), places = ranked(levels[rows, code], weights, weights)
        levels[rows, code] = 1 - (sizes.cumsum() / max(sizes.sum(), _TINY))[places]
    return replace(held_out, probabilities=levels)


def _share_for_minimum(
    rule: Decision, held_out: Predictions, groups: Ints | None, is_timed: bool
) -> tuple[float, float]:
    """The share of the likeliest rows to flag, and what can then be promised of the measure."""
    chances, weights = np.asarray(held_out.probabilities)[:, rule.positive], row_weights(held_out)
    is_positive, rows = held_out.truth == rule.positive, row_positions(held_out)
    # Only a cut that is just below a positive row can be the best.
    cuts = np.unique(chances[is_positive] if is_positive.any() else chances)[::-1]
    kept = [space(1, len(cuts), _CUTS_TRIED) for space in (np.linspace, np.geomspace)]
    cuts = cuts[np.unique(np.round(kept)).astype(np.int64) - 1]
    first_cut, is_precision = (-cuts).searchsorted(-chances), rule.minimum_of == "precision"

    def sums(amounts: Floats, units: Any = 0) -> Floats:
        """By unit and cut, of the rows flagged. A last cut flags all."""
        shape = np.max(units) + 1, len(cuts) + 1
        cells = np.bincount(units * shape[1] + first_cut, amounts, shape[0] * shape[1])
        return cells.reshape(shape).cumsum(axis=1)

    def trials(amounts: Floats, units: Any = 0) -> Floats:
        """The same, of the rows that the measure is a share of."""
        return sums(amounts, units) if is_precision else sums(amounts * is_positive, units)[:, -1:]

    hits, totals = sums(weights * is_positive)[0], trials(weights)[0] + _TINY
    shares = (hits / totals).clip(0, 1)
    spread, repeats = shares * (1 - shares), np.bincount(rows)[rows]

    def between(units: Ints) -> tuple[Floats, int]:
        """The shares' variance were each unit one observation, and how many units there are."""
        misfits = sums(weights * is_positive, units) - shares * trials(weights, units)
        count = int(np.count_nonzero(np.bincount(units)))
        return ((misfits / totals) ** 2).sum(axis=0) * count / max(count - 1, 1), count

    # The rows that each share is worth, by Kish's formula. A row that repeats is still one row.
    sizes = totals**2 / (trials(weights**2 * repeats)[0] + _TINY)
    if groups is not None:
        blocks = groups[rows] % _MOST_BLOCKS
        fewest = totals**2 / ((trials(weights, blocks) ** 2).sum(axis=0) + _TINY)
        sizes = np.minimum(sizes, np.maximum(spread / (between(blocks)[0] + _TINY), fewest))
    if is_timed and held_out.folds is not None:
        # What comes next is one more period, and does not average their differences out.
        variance, count = between(held_out.folds)
        excess = (variance / (spread + _TINY) - 1 / (sizes + _TINY)).clip(0)
        sizes = sizes / (1 + _FEW_PERIODS * (count + 1) * excess * sizes)
    bounds = _lower_bounds(shares, sizes)[:-1]
    met = np.flatnonzero(bounds >= rule.level)
    at = bounds.argmax() if not len(met) else met[-1] if is_precision else met[0]
    flagged = sums(weights)[0]
    return float(flagged[at] / (flagged[-1] + _TINY)), float(bounds[at].clip(0, 1))


def _lower_bounds(shares: Floats, sizes: Floats) -> Floats:
    """Wilson's."""
    z = _STANDARD_ERRORS
    half = z * np.sqrt(sizes * shares * (1 - shares) + z**2 / 4)
    return (sizes * shares + z**2 / 2 - half) / (sizes + z**2)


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
        state = {True: "is met", False: "is missed", None: "is missed by no more than luck"}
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
        return f"an unknown share of {rows}"
    span = "" if math.isnan(share.low) else f" ({100 * share.low:.0f} to {100 * share.high:.0f})"
    return f"{100 * share.value:.0f} of 100 {rows}{span}"
