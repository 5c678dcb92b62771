"""From the scores of models fitted on some rows to an interval for the one fitted on all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from foldwise.evaluation.inference import intervals
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.inference.intervals import Estimate, Uncertainty
from foldwise.evaluation.metrics.measure_kinds import Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.runtime.arrays import Floats, Ints

_PERIODS = 5
_FEWEST_ROWS_PER_CLASS, _FEWEST_IF_TUNED = 10, 6
_NEGLIGIBLE_LOAN = 1e-3


@dataclass(frozen=True, eq=False)
class Forecast:
    """Held-out predictions, as evidence of what a model fitted on all the rows will score.

    tested : the predictions for rows that had no part in any choice. They give the value.
    groups, times : indexed by row.
    as_delivered : the folds' scores under the final model's own settings, calibration and rule.
    on_fewer : answers of the models of `tested`, had they been trained on one fold fewer.
    is_tuned : whether each fold chose its own settings or method.

    `tested` is free of the flattery of choosing, but its models may be of another method than the
    final one, or draw their line elsewhere. `as_delivered` has the opposite faults, so the interval
    spans the intervals of both. After tuning they lie far enough apart that the span also covers
    the dependence between overlapping fits.
    """

    tested: HeldOut
    groups: Ints | None = None
    times: Floats | None = None
    as_delivered: HeldOut | None = None
    on_fewer: HeldOut | None = None
    is_tuned: bool = False

    def estimate(self, measure: Measure, value: float | None = None) -> Estimate:
        """`value` replaces the mean over repeats, for a protocol with a rule of its own."""
        value = self.tested.mean(measure) if value is None else value
        if np.isnan(value):
            return intervals.undefined(measure, measure.why_undefined(self.tested.repeats[0]))
        example = self.tested.repeats[0]
        n_classes, n_rows = len(example.classes), _table_rows(self.tested.predictions)
        fewest = _FEWEST_IF_TUNED if self.is_tuned else _FEWEST_ROWS_PER_CLASS
        if n_classes > 2 and n_rows < fewest * n_classes:
            # Each row of such a class teaches so much that the final model is far better.
            reason = f"there are fewer than {fewest} rows of a class, on average"
            return Estimate(value, np.nan, np.nan, reason=reason, title=measure.title)
        error = self._uncertainty(measure, self.tested)
        centres = [(value, error)]
        if (grown := self._grown(measure, value)) != value:
            centres.append((grown, error))
        if self.as_delivered and not np.isnan(own := self.as_delivered.mean(measure)):
            centres.append((own, self._uncertainty(measure, self.as_delivered)))
        found = [intervals.with_interval(measure, *centre, example) for centre in centres]
        return replace(found[0], low=min(e.low for e in found), high=max(e.high for e in found))

    def weighted(self, weights: Floats | None) -> "Forecast":
        """With other weights, indexed by row, or with none."""

        def changed(held_out: HeldOut) -> HeldOut:
            own = None if weights is None else weights[row_positions(held_out.predictions)]
            return replace(held_out, predictions=replace(held_out.predictions, weights=own))

        return self._with_each(changed)

    def sampled(self, most: int) -> "Forecast":
        """With one repeat and about `most` of its rows, to save time."""
        parts = filter(None, (self.tested, self.as_delivered, self.on_fewer))
        n_rows = max(_table_rows(each.predictions) for each in parts)
        is_kept = np.random.default_rng(0).random(n_rows) < most / len(self.tested.repeats[0])
        return self._with_each(lambda held_out: held_out.first_repeat(is_kept))

    def _with_each(self, change: Callable[[HeldOut], HeldOut]) -> "Forecast":
        return replace(
            self,
            tested=change(self.tested),
            as_delivered=self.as_delivered and change(self.as_delivered),
            on_fewer=self.on_fewer and change(self.on_fewer),
        )

    def _uncertainty(self, measure: Measure, held_out: HeldOut) -> Uncertainty:
        """The rows' luck, and whatever the folds or periods differ by beyond that."""
        pairs = zip(held_out.repeats, held_out.fold_sizes, strict=True)
        defined = list(compress(pairs, ~np.isnan(held_out.values(measure))))
        error = intervals.uncertainty(measure, [repeat for repeat, _ in defined], self.groups)
        variances, counts = zip(*(self._between(measure, *pair) for pair in defined), strict=True)
        between = float(np.mean(variances))
        excess = max(between - error.variance, 0.0)
        if not self.is_tuned:
            error = error.widened(intervals.SHARED_TRAINING)
        if self.times is None or not excess or (self.as_delivered and held_out is self.tested):
            return error._replace(variance=max(error.variance, between))
        # What comes next is one more period, and does not average their differences out. Those
        # are told from few periods, the more so as they outweigh the rows' luck (Satterthwaite).
        freedom = max(counts[0] - 1, 2) * (between / excess) ** 2  # With 1, t spans everything.
        few = intervals.student_factor(freedom)
        return error._replace(variance=error.variance + few * (counts[0] + 1) * excess)

    def _between(self, measure: Measure, repeat: Predictions, sizes: Ints) -> tuple[float, int]:
        """The value's variance were each fold or period one observation, and how many there are."""
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        # Fewer periods would tell too little, and many short ones would resemble their neighbours.
        if self.times is not None and len(sizes) not in (_PERIODS, _PERIODS + 1):
            times = self.times[row_positions(repeat)]
            cuts = np.quantile(times, np.arange(1, _PERIODS) / _PERIODS)
            blocks = cuts.searchsorted(times)
        count = int(np.count_nonzero(np.bincount(blocks)))
        if count < 2:
            return 0.0, count
        squares = (measure.unit_influences(repeat, blocks) ** 2).sum()
        return float(squares * count / (count - 1)), count

    def _grown(self, measure: Measure, value: float) -> float:
        """The value, with what the final model may gain from having every row."""
        gains, first = [0.0], self.tested.repeats[0]
        if self.on_fewer:  # As much again as the last fold of training rows gave.
            step = self.on_fewer.mean(measure) - self.tested.values(measure)[0]
            gains.append(measure.sign * step)
        if measure.is_average or len(first.classes) > 2:
            gains.append(_lost_by_lending(measure, first))
        return float(np.clip(value - measure.sign * np.nanmax(gains), *measure.bounds))


def _table_rows(predictions: Predictions) -> int:
    """About how many rows the table has, of which these may be a sample."""
    return int(row_positions(predictions).max()) + 1


def _lost_by_lending(measure: Measure, predictions: Predictions) -> float:
    """What small classes lose by lending a row to the test, if skill grows in step with rows."""
    shares = np.bincount(predictions.truth) / len(predictions)
    others = shares[predictions.truth] * _table_rows(predictions) - 1
    evidence = measure.evidence(predictions)
    loan = (evidence / np.maximum(others, 1)).sum() / (evidence.sum() or 1)
    if loan < _NEGLIGIBLE_LOAN:
        return 0.0
    shape = len(predictions), len(predictions.classes)
    blind = replace(
        predictions,
        predicted=np.zeros_like(predictions.truth),
        scores=None,
        probabilities=np.full(shape, 1 / shape[1]),
    )
    return float(loan * measure.sign * (measure(blind) - measure(predictions)))
