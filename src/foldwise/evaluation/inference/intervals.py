"""A 95% interval for any measure, from each row's influence on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv, stdtrit

from foldwise.data.weights import effective_size
from foldwise.evaluation.display import Tabular, json_number
from foldwise.evaluation.metrics.measure_kinds import LossMeasure, Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.runtime.arrays import Ints

_TAIL = 0.025
_SHARED_TRAINING = 1.5
"""Variance is widened by this, since rows scored by overlapping fits are not independent."""
_SOUND = frozenset({"accuracy", "matthews_corrcoef"})
"""Measures whose intervals keep their coverage throughout benchmarks/simulation.py."""
_SOUND_FOR_TWO_CLASSES = frozenset({"balanced_accuracy", "roc_auc", "log_loss", "brier_score_loss"})


@dataclass(frozen=True, repr=False)
class Estimate(Tabular):
    """A measure's value with a 95% interval.

    Attributes
    ----------
    value, low, high : float
        NaN where the measure is undefined.
    approximate : bool
        Whether the interval may cover the truth clearly less often than 95 times in 100.
    reason : str or None
        Why the value is undefined.
    title : str
        The measure in plain words, with the positive class where there is one.
    spread : float
        The standard deviation between splits, where known. It is not a standard error.

    Notes
    -----
    The rows' influences on the measure, summed within groups, give a variance V. After resampling,
    V is multiplied by 1.5, since overlapping fits make the rows' errors dependent. A share t, such
    as accuracy, F1, ROC AUC or a rescaled MCC, gets Clopper and Pearson's interval on t (1 - t) / V
    rows, or on the rows or groups that bear on the measure if those are fewer. A mean loss or cost
    gets gamma quantiles that allow for one more row with the worst loss. A scorer's interval comes
    from a jackknife over 50 blocks of rows or groups.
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
        digits = 4 if self.high - self.low < 0.01 else 3
        value, low, high = (f"{x:.{digits}f}" for x in (self.value, self.low, self.high))
        kind = "approximate 95% interval" if self.approximate else "95% interval"
        return f"{self.title} {value} ({kind} {low} to {high})".lstrip()

    def _caption(self) -> str:
        return "Estimate with a 95% interval"

    def _columns(self) -> dict[str, Any]:
        return estimate_columns([self])

    def _notes(self) -> list[str]:
        return estimate_notes([self])


def estimate_columns(estimates: Sequence[Estimate]) -> dict[str, Any]:
    names = ["value", "low", "high", "spread", "approximate"]
    if all(math.isnan(each.spread) for each in estimates):
        names.remove("spread")
    columns = {name: [getattr(each, name) for each in estimates] for name in names}
    return {"measure": [each.title for each in estimates]} | columns


def estimate_notes(estimates: Sequence[Estimate]) -> list[str]:
    return [repr(each) for each in estimates if each.reason]


class Uncertainty(NamedTuple):
    """A value's variance, the most independent rows it can be worth, and the worst loss met."""

    variance: float
    cap: float
    worst: float = 0.0


def estimate(
    measure: Measure,
    repeats: Sequence[Predictions],
    groups: Ints | None = None,
    *,
    value: float | None = None,
    is_one_model: bool = False,
) -> Estimate:
    """Average `measure` over repeats, each the pooled held-out predictions of one repeat.

    `groups` is indexed by row. Repeats in which the measure is undefined are left out.
    `value` replaces the average, for a protocol with a rule of its own.
    """
    values = np.array([measure(repeat) for repeat in repeats])
    defined = [repeat for repeat, each in zip(repeats, values, strict=True) if each == each]
    if not defined or value != value:
        return undefined(measure, measure.why_undefined(repeats[0]) or measure.undefined)
    variance, cap, worst = uncertainty(measure, defined, groups)
    widening = 1.0 if is_one_model else _SHARED_TRAINING
    value = float(np.nanmean(values) if value is None else value)
    if isinstance(measure, ScorerMeasure):
        return _scorer_estimate(measure, value, variance * widening, cap, defined[0])
    widened = Uncertainty(variance * widening, cap / widening, worst)
    return with_interval(measure, value, widened, len(repeats[0].classes))


def _scorer_estimate(
    measure: ScorerMeasure, value: float, variance: float, n_units: float, example: Predictions
) -> Estimate:
    """Student's interval, with room below for a mistake of a kind that these rows lack."""
    step, best = measure.one_more_mistake(example), measure.perfect_value(example)
    half = stdtrit(np.clip(n_units - 1, 1, 49), 1 - _TAIL) * math.sqrt(variance + step**2)
    high = min(value + half, best if best >= value else math.inf)
    return Estimate(value, float(value - half - step), float(high), True, title=measure.title)


def undefined(measure: Measure, reason: str | None) -> Estimate:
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
    for repeat, unit in zip(repeats, units, strict=True):
        squares += measure.unit_influences(repeat, unit, n_units) ** 2
        appearances += np.bincount(unit, minlength=n_units) > 0
        evidence += np.bincount(unit, measure.evidence(repeat), n_units)
    variance = (squares * appearances).sum() / len(repeats) ** 2
    cap = effective_size(evidence)
    worst = 0.0
    if isinstance(measure, LossMeasure):
        worst = max(measure.losses(repeat).max() for repeat in repeats)
    return Uncertainty(float(variance), float(cap), float(worst))


def with_interval(measure: Measure, value: float, error: Uncertainty, n_classes: int) -> Estimate:
    floor, ceiling = measure.bounds
    if isinstance(measure, LossMeasure):
        # A mistake too rare to have been met would have been given a chance of about 1 in `cap`.
        worst = max(math.log1p(error.cap), error.worst) if math.isinf(ceiling) else ceiling
        low, high = _gamma_interval(value, error._replace(worst=worst))
    else:
        span = ceiling - floor
        ends = _binomial_interval((value - floor) / span, error.variance / span**2, error.cap)
        low, high = (floor + span * end for end in ends)
    low, high = min(float(low), value), max(min(float(high), ceiling), value)
    is_sound = measure.name in _SOUND or (n_classes <= 2 and measure.name in _SOUND_FOR_TWO_CLASSES)
    return Estimate(value, low, high, not is_sound, title=measure.title)


def _binomial_interval(share: float, variance: float, cap: float) -> tuple[float, float]:
    """Clopper and Pearson's, on as many rows as would give a proportion this variance."""
    share = min(max(share, 0.0), 1.0)
    spread = share * (1 - share)
    size = spread / variance if 1e-12 < spread < cap * variance else cap
    hits, misses = share * size, (1 - share) * size
    return (
        betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0,
        betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0,
    )


def _gamma_interval(mean: float, error: Uncertainty) -> tuple[float, float]:
    """Gamma quantiles that allow for one more row with the worst loss, after Fay and Feuer.

    Losses are skewed: a sample that happens to lack the rare large ones looks both good and sure.
    """
    one_more = error.worst / error.cap
    variance = error.variance + one_more**2

    def quantile(centre: float, level: float) -> float:
        shape = centre**2 / variance
        return gammaincinv(shape, level) * variance / centre if shape > 1e-9 else 0.0

    return quantile(mean, _TAIL), quantile(mean + one_more, 1 - _TAIL)
