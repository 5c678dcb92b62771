"""Carrying Shapley values from raw scores to logits, which are not linear in them.

The scores move in a straight line from their base to the row's, and each column's part of the
move is multiplied by the mean slope on the way: the Aumann-Shapley rule. The parts then add up to
the change in the logits. With two classes, all of a row's columns are scaled by one factor.
"""

from collections.abc import Callable

import numpy as np

from foldwise.classifiers.form import Output
from foldwise.model.calibration import PROBABILITY_FLOOR, WIDEST_GAP, Calibration
from foldwise.runtime.arrays import Floats

_LEAST_PROBABILITY = 1e-12  # Keeps an uncalibrated zero's logarithm modest.
_LEAST_STEP = 1e-7


def as_logits(
    base: Floats, values: Floats, output: Output, calibration: Calibration | None
) -> tuple[Floats, Floats]:
    """Restate `base` (classes) and `values` (rows, columns, classes) of a method's scores."""
    if output == "probability":
        floor = _LEAST_PROBABILITY if calibration is None else PROBABILITY_FLOOR
        starts, ends = base + floor, np.maximum(base + _totals(values), 0) + floor
        base, values = np.log(starts), values * _mean_slopes(np.log, starts, ends, 0.0)[:, None]
    return (base, values) if calibration is None else _calibrated(base, values, calibration)


def _calibrated(base: Floats, values: Floats, calibration: Calibration) -> tuple[Floats, Floats]:
    """A logit depends on its class's gap to the leader, so cut the line where the lead changes."""

    def logits(gaps: Floats) -> Floats:
        return calibration.logits(np.clip(gaps, 0, WIDEST_GAP))

    moves, result = _totals(values), np.zeros_like(values)
    rows = np.arange(len(values))
    leaders, since = np.full(len(rows), base.argmax()), np.zeros((len(rows), 1))
    while len(rows):  # Each new leader climbs faster than the last, so this ends.
        gaps, growth = base[leaders, None] - base, moves[rows, leaders, None] - moves[rows]
        with np.errstate(over="ignore"):
            caught = np.divide(gaps, -growth, out=np.full_like(gaps, np.inf), where=growth < 0)
        until = np.clip(caught.min(axis=1, keepdims=True), since, 1)
        slopes = _mean_slopes(
            logits, gaps + since * growth, gaps + until * growth, calibration.unit
        )
        widenings = values[rows, :, leaders][:, :, None] - values[rows]
        result[rows] += ((until - since) * slopes)[:, None] * widenings
        going = until[:, 0] < 1
        rows, leaders, since = rows[going], caught.argmin(axis=1)[going], until[going]
    return logits(base.max() - base), result


def _totals(values: Floats) -> Floats:
    """The sum over columns. With few classes, `sum` takes many times as long."""
    return np.ones(values.shape[1]) @ values


def _mean_slopes(
    function: Callable[[Floats], Floats], starts: Floats, ends: Floats, unit: float
) -> Floats:
    low = np.maximum(np.minimum(starts, ends), 0)
    high = np.maximum(np.maximum(starts, ends), low + _LEAST_STEP * (low + unit))
    return (function(high) - function(low)) / (high - low)
