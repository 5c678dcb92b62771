"""A 95% interval for any measure, from each row's influence on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from foldwise.data.weights import effective_size
from foldwise.evaluation.display import Tabular, json_number
from foldwise.evaluation.metrics.measure_kinds import LossMeasure, Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.runtime.arrays import Ints

if TYPE_CHECKING:
    from foldwise.evaluation.metrics.scorers import ScorerMeasure

SHARED_TRAINING = 4 / 3
"""Variance is widened by this, since rows scored by overlapping fits are not independent."""
_TAIL = 0.025
_UNMET_MISTAKES = 1.5
"""A variance is believed only down to what this many of the weightiest mistakes would give."""


@dataclass(frozen=True, repr=False)
class Estimate(Tabular):
    """A measure's value with a 95% interval.

    Attributes
    ----------
    value, low, high : float
        NaN where the measure is undefined. `low` and `high` alone are NaN where no interval holds.
    approximate : bool
        Always False, since an interval that does not hold is not given.
    reason : str or None
        Why the value or the interval is lacking.
    title : str
        The measure in plain words, with the positive class where there is one.
    spread : float
        The standard deviation between splits, where known. It is not a standard error.

    Notes
    -----
    The rows' influences on the measure, summed within groups, give a variance V. A share t, such as
    accuracy, F1, ROC AUC or a rescaled MCC, gets Clopper and Pearson's interval on t (1 - t) / V
    rows. Where V rests on too few mistakes to be believed, it is on the rows or groups that bear on
    the measure. A mean loss or cost gets gamma quantiles that allow for one more row with the worst
    loss. A scorer's V comes from a jackknife over 50 blocks of rows or groups. After resampling,
    the interval also allows for how the model fitted on all rows differs from those tested.
    """

    value: float
    low: float
    high: float
    approximate: bool = False
    reason: str | None = None
    title: str = ""
    spread: float = math.nan

    def to_dict(self) -> dict[str, Any]:
        """Return plain values fit for JSON, with None for NaN."""
        numbers = {name: json_number(getattr(self, name)) for name in ("value", "low", "high")}
        return numbers | {"approximate": self.approximate, "reason": self.reason}

    def __repr__(self) -> str:
        if math.isnan(self.value):
            return f"{self.title} undefined: {self.reason}".lstrip()
        if math.isnan(self.low):
            return f"{self.title} {self.value:.3f} (no interval: {self.reason})".lstrip()
        digits = 4 if self.high - self.low < 0.01 else 3
        value, low, high = (f"{x:.{digits}f}" for x in (self.value, self.low, self.high))
        return f"{self.title} {value} (95% interval {low} to {high})".lstrip()

    def _caption(self) -> str:
        return "Estimate with a 95% interval"

    def _columns(self) -> dict[str, Any]:
        return estimate_columns([self])

    def _notes(self) -> list[str]:
        return estimate_notes([self])


def estimate_columns(estimates: Sequence[Estimate]) -> dict[str, Any]:
    names = ["value", "low", "high", "spread"]
    if all(math.isnan(each.spread) for each in estimates):
        names.remove("spread")
    columns = {name: [getattr(each, name) for each in estimates] for name in names}
    return {"measure": [each.title for each in estimates]} | columns


def estimate_notes(estimates: Sequence[Estimate]) -> list[str]:
    undefined = [repr(each) for each in estimates if each.reason and math.isnan(each.value)]
    lacking = [each.reason for each in estimates if each.reason and not math.isnan(each.value)]
    return undefined + [f"No interval holds, since {reason}." for reason in dict.fromkeys(lacking)]


class Uncertainty(NamedTuple):
    """A value's variance, and what bounds it where the rows show too few mistakes.

    units : the independent rows or groups that bear on the measure, by Kish's formula.
    heaviest : the largest share that one row has in the measure.
    worst : the largest loss to allow for, if the measure is a mean loss.
    """

    variance: float
    units: float
    heaviest: float = 0.0
    worst: float = 0.0

    def unmet_share(self, mistaken: float) -> float:
        """The share in the measure to allow a mistake that was not met, given the share that were.

        That is a row, or as much as a whole group while the mistakes amount to few groups.
        """
        return max(self.heaviest, 1 / (self.units * max(mistaken * self.units, 1)))

    def widened(self, factor: float) -> "Uncertainty":
        return Uncertainty(self.variance * factor, self.units / factor, self.heaviest, self.worst)


def estimate(
    measure: Measure,
    repeats: Sequence[Predictions],
    groups: Ints | None = None,
    *,
    is_one_model: bool = False,
) -> Estimate:
    """Average `measure` over repeats, each the pooled held-out predictions of one repeat.

    This is about the models that were tested. For one refitted on all rows, see `Forecast`.
    `groups` is indexed by row. Repeats in which the measure is undefined are left out.
    """
    values = np.array([measure(repeat) for repeat in repeats])
    defined = [repeat for repeat, each in zip(repeats, values, strict=True) if each == each]
    if not defined:
        return undefined(measure, measure.why_undefined(repeats[0]))
    error = uncertainty(measure, defined, groups).widened(1 if is_one_model else SHARED_TRAINING)
    return with_interval(measure, float(np.nanmean(values)), error, defined[0])


def undefined(measure: Measure, reason: str | None) -> Estimate:
    reason = reason or measure.undefined
    return Estimate(math.nan, math.nan, math.nan, reason=reason, title=measure.title)


def uncertainty(
    measure: Measure, repeats: Sequence[Predictions], groups: Ints | None = None
) -> Uncertainty:
    """Sum influences within independent units: groups, or else rows.

    Repeats reuse the same rows, so a unit's influences in them are taken to move together:
    repeating steadies the value, but only units not tested before narrow the interval.
    """
    units = [row_positions(r) if groups is None else groups[row_positions(r)] for r in repeats]
    n_units = 1 + max(int(unit.max()) for unit in units)
    squares, appearances, evidence = np.zeros((3, n_units))
    heaviest = 0.0
    for repeat, unit in zip(repeats, units, strict=True):
        squares += measure.unit_influences(repeat, unit, n_units) ** 2
        appearances += np.bincount(unit, minlength=n_units) > 0
        of_rows = measure.evidence(repeat)
        evidence += np.bincount(unit, of_rows, n_units)
        heaviest = max(heaviest, float(of_rows.max() / (of_rows.sum() or 1)))
    variance = (squares * appearances).sum() / len(repeats) ** 2
    size = float(effective_size(evidence))
    if groups is not None:  # Korn and Graubard's allowance for a variance from few groups.
        freedom = max(size - 1, 1)
        variance *= (1 + 1 / freedom) * student_factor(freedom)
    worst = 0.0
    if isinstance(measure, LossMeasure):
        met = max(measure.losses(repeat).max() for repeat in repeats)
        worst = worst_loss(measure, met, max(map(measure.worst_possible, repeats)), size)
    return Uncertainty(float(variance), size, heaviest, float(worst))


def student_factor(freedom: float) -> float:
    """What to multiply a variance by, to get Student's interval from the normal one."""
    return float(stdtrit(freedom, _TAIL) / ndtri(_TAIL)) ** 2


def worst_loss(measure: Measure, met: float, possible: float, n_units: float) -> float:
    """The loss to allow for, given the largest that was met and the largest that could be."""
    if math.isfinite(measure.bounds[1]):
        return possible
    # A mistake too rare to have been met would have been given a chance of about 1 in `n_units`.
    return min(max(math.log1p(n_units), met), possible)


def with_interval(
    measure: Measure, value: float, error: Uncertainty, example: Predictions | None = None
) -> Estimate:
    """A scorer needs an `example` of the predictions, since nothing else tells its scale."""
    floor, ceiling = measure.bounds
    if floor == -math.inf:  # Only a scorer has none.
        assert example is not None
        low, high = _scorer_interval(cast("ScorerMeasure", measure), value, error, example)
    elif isinstance(measure, LossMeasure):
        low, high = _gamma_interval(value, error)
    else:
        span = ceiling - floor
        share = min(max((value - floor) / span, 0.0), 1.0)
        size = _binomial_size(share, error.variance / span**2, error, measure.trials_per_row)
        low, high = (floor + span * end for end in _binomial_interval(share, size))
        low = max(low - measure.flattery * math.sqrt(error.variance), floor)
    low, high = min(float(low), value), max(min(float(high), ceiling), value)
    return Estimate(value, low, high, title=measure.title)


def _scorer_interval(
    measure: "ScorerMeasure", value: float, error: Uncertainty, example: Predictions
) -> tuple[float, float]:
    """Student's interval, with room below for a mistake of a kind that these rows lack."""
    step, best = measure.one_more_mistake(example), measure.perfect_value(example)
    half = stdtrit(np.clip(error.units - 1, 1, 49), 1 - _TAIL) * math.sqrt(error.variance + step**2)
    return value - half - step, min(value + half, best if best >= value else math.inf)


def _binomial_size(share: float, variance: float, error: Uncertainty, trials: int) -> float:
    """As many rows as would give a proportion this variance, as far as that can be believed."""
    spread, units = share * (1 - share), error.units * trials
    if spread < 1e-12:
        return error.units
    if spread < units * variance:
        return spread / variance
    least = _UNMET_MISTAKES * (error.unmet_share(min(share, 1 - share)) / trials) ** 2
    return max(units, spread / max(variance, least))


def _binomial_interval(share: float, size: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    hits, misses = share * size, (1 - share) * size
    return (
        betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0,
        betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0,
    )


def _gamma_interval(mean: float, error: Uncertainty) -> tuple[float, float]:
    """Gamma quantiles that allow for one more row with the worst loss, after Fay and Feuer.

    Losses are skewed: a sample that happens to lack the rare large ones looks both good and sure.
    """
    share = min(error.unmet_share(mean / (error.worst or 1)), 1 / error.units)
    one_more = max(error.worst - mean, 0.0) * share
    variance = error.variance + one_more**2

    def quantile(centre: float, level: float) -> float:
        if not variance:
            return centre
        shape = centre**2 / variance
        return gammaincinv(shape, level) * variance / centre if shape > 1e-9 else 0.0

    return quantile(mean, _TAIL), quantile(mean + one_more, 1 - _TAIL)
