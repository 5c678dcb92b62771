"""Whether a measure on new rows keeps its promise, breaks it, or rests on too little to tell."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.inference.intervals import SHARED_TRAINING, Estimate
from foldwise.evaluation.metrics.measure_kinds import LabelMeasure, LossMeasure, Measure
from foldwise.evaluation.metrics.rates import Totals
from foldwise.model.predictor import Predictor
from foldwise.monitoring.promise import Promise
from foldwise.monitoring.tally import Tally
from foldwise.runtime.arrays import Floats
from foldwise.study.methods import BASELINE
from foldwise.validation.criteria import Criteria, difference, has_interval, titled

AS_PROMISED, WORSE, TOO_FEW = "as promised", "worse", "too few rows"
TRAINING_ROWS, UNUSABLE = "training rows", "not to be used"
FEWEST_ROWS = 30
FEWEST_OF_OTHER_CLASSES = 10  # Rows beside those of the commonest class.
_TOLERANCE = 0.05  # As a share of the promised distance from a perfect score.
_STRICTNESS = 1.15  # Widens a 95% interval to 97.5%, since a verdict can go by two measures.
_GROSS_FALL = 0.2  # As a share of the measure's range.
_SIMULATED_FILES = 400


@dataclass(frozen=True)
class CheckedMeasure:
    """A measure on new rows beside its promise. `verdict` is None if there is no promise.

    `expected` is what a kept promise gives on this many rows.
    """

    now: Estimate
    promised: Estimate | None = None
    verdict: str | None = None
    expected: float | None = None

    def to_dict(self) -> dict[str, Any]:
        promised = self.promised and {
            end: self.promised.to_dict()[end] for end in ("value", "low", "high")
        }
        judged = {"promised": promised, "expected": self.expected, "verdict": self.verdict}
        return titled(self.now) | judged


def checked_measures(
    criteria: Criteria, tally: Tally, promise: Promise | None
) -> dict[str, CheckedMeasure]:
    card, checked = criteria.scorecard(tally), {}
    n_others = tally.n_labelled - tally.class_rows.max()
    is_enough = tally.n_labelled >= FEWEST_ROWS and n_others >= FEWEST_OF_OTHER_CLASSES
    files = None if promise is None else _simulated_totals(promise.totals, tally.n_labelled)
    for name in criteria.names:
        measure, promised = criteria.measure(name), criteria.promised.get(name)
        now = replace(card.estimate(name), title=measure.title)
        if (
            promise is None
            or promised is None
            or not (name == "accuracy" or has_interval(promised))
        ):
            checked[name] = CheckedMeasure(now, promised)
            continue
        ours = widened(now, promise.design_effect**0.5)
        expected = promise.as_tested[name]
        expected = expected if has_interval(expected) else _with_luck(expected.value, promise)
        if isinstance(measure, LabelMeasure) and measure.is_average and files is not None:
            ours, expected = _on_few_rows(measure, ours, expected, promise.totals, files)
        verdict = _verdict(measure, ours, expected, _gross_fall(measure, promised, promise.costs))
        verdict = verdict if is_enough or verdict == WORSE else TOO_FEW
        checked[name] = CheckedMeasure(now, promised, verdict, expected.value)
    return checked


def objection(predictor: Predictor) -> str | None:
    """Why a model should not be used, whatever it scores now: by its study, or by its promise."""
    promise = predictor.origin.promise
    if promise is not None and promise.is_usable is not None:
        return None if promise.is_usable else f"Its study said: “{promise.advice}”"
    if all(member.method == BASELINE for member in predictor.members):
        return "It is the baseline, which ignores the columns."
    if promise is None:
        return None
    estimates, n_classes = promise.as_tested, len(predictor.classes)
    by_chance = {"roc_auc": 0.5, "matthews_corrcoef": 0.0, "balanced_accuracy": 1 / n_classes}
    leads = [estimates[name].low - value for name, value in by_chance.items() if name in estimates]
    if leads and np.fmax.reduce(leads) <= 0:
        return "On held-out rows it could not be shown to do better than ignoring the columns."
    return None


def _verdict(measure: Measure, now: Estimate, promised: Estimate, gross_fall: float) -> str:
    """Worse means by more than the luck of both sets of rows, and by enough to matter.

    As promised needs an interval that rules out a gross fall, or so narrow that more rows would
    add nothing.
    """
    if not has_interval(now):
        return TOO_FEW
    sign, change = measure.sign, difference(now, promised, _STRICTNESS)
    shortfall = promised.value if sign > 0 else 1 - promised.value
    if (
        min(sign * change.low, sign * change.high) > 0
        and sign * change.value > _TOLERANCE * shortfall
    ):
        return WORSE
    worst = max(sign * now.low, sign * now.high)
    is_sure = (
        worst - sign * promised.value < gross_fall or worst - sign * now.value < gross_fall / 4
    )
    return AS_PROMISED if is_sure else TOO_FEW


def _gross_fall(measure: Measure, promised: Estimate, costs: Floats | None) -> float:
    """A fifth of the measure's range. A loss has no useful range, and must at least double."""
    if not isinstance(measure, LossMeasure):
        return _GROSS_FALL * (measure.bounds[1] - measure.bounds[0])
    unit = 1.0
    if measure.name == "cost" and costs is not None and costs.any():
        unit = float(np.abs(costs[costs != 0]).min())
    return max(promised.value, _GROSS_FALL * unit)


def _with_luck(accuracy: float, promise: Promise) -> Estimate:
    """A promised accuracy that has no interval, with the luck of its held-out rows.

    Where classes have very few rows, the folds do worse than the final model, so it is a floor.
    """
    n_rows = promise.held_out.n_rows / (SHARED_TRAINING * promise.design_effect)
    half = 2 * math.sqrt((accuracy * (1 - accuracy) + 1 / n_rows) / n_rows)
    return Estimate(accuracy, accuracy - half, accuracy + half)


def widened(
    estimate: Estimate, factor: float, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Estimate:
    ends = np.array([estimate.low, estimate.high]) - estimate.value
    low, high = (estimate.value + factor * ends).clip(*bounds).tolist()
    return replace(estimate, low=low, high=high)


def _on_few_rows(
    measure: LabelMeasure, now: Estimate, promised: Estimate, held_out: Totals, files: Totals
) -> tuple[Estimate, Estimate]:
    """The promise moved to what such `files` give, and `now` with at least their spread.

    An average over classes is biased where a class has few rows: one that is only ever predicted
    counts as 0, and one that is absent does not count.
    """
    values = measure.formula(files)
    values = values[~np.isnan(values)]
    if not len(values):
        return now, promised
    mean, (lowest, highest) = float(values.mean()), np.quantile(values, [0.025, 0.975]).tolist()
    low, high = now.value - (highest - mean), now.value + (mean - lowest)
    bias = mean - float(measure.formula(held_out))
    moved = Estimate(promised.value + bias, promised.low + bias, promised.high + bias)
    return replace(now, low=min(now.low, low), high=max(now.high, high)), moved


def _simulated_totals(held_out: Totals, n_rows: int) -> Totals:
    """The totals of many files of `n_rows`, drawn from the held-out rows' hits and mistakes."""
    random = np.random.default_rng(0)
    outcomes = np.r_[held_out.hits, held_out.actual - held_out.hits].clip(0)
    drawn = random.multinomial(n_rows, outcomes / outcomes.sum(), _SIMULATED_FILES)
    hits, misses = np.split(drawn, 2, axis=1)
    wrongly = (held_out.called - held_out.hits).clip(1e-12)
    false_calls = random.multinomial(misses.sum(axis=1), wrongly / wrongly.sum())
    return Totals(*np.array([hits, hits + misses, hits + false_calls], dtype=np.float64))
