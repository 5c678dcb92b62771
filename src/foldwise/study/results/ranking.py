"""From each candidate's held-out predictions to estimates, tests and a ranking."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut, held_out_test
from foldwise.evaluation.inference.intervals import Estimate, uncertainty
from foldwise.evaluation.inference.significance import holm
from foldwise.evaluation.metrics.measures import Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.evaluation.resampling.design import ResamplingDesign
from foldwise.runtime.arrays import Ints
from foldwise.study.methods import BASELINE
from foldwise.study.tuning.selection import simplest_best

LEVEL = 0.05


@dataclass(frozen=True)
class MethodResult:
    """One row of a study's ranking.

    Attributes
    ----------
    name : str
    params : dict
        The settings that tuning on all rows chose; for a blend, its members and their weights.
    estimate : Estimate
        The metric on unseen rows, tuning included.
    p_value : float
        Against the winner, or under `prefer="simple"` what would have won, adjusted by Holm's
        method. NaN where there is too little to test. For the baseline it is the test of the whole
        procedure, which the verdict quotes.
    is_worse : bool
        Whether that test shows this method to be the worse of the two.
    """

    name: str
    params: dict[str, Any]
    estimate: Estimate
    p_value: float
    is_worse: bool = False


@dataclass(frozen=True)
class Ranker:
    """Ranks and tests candidates, each given as its predictions for the outer folds."""

    design: ResamplingDesign
    measure: Measure
    groups: Ints | None

    def held_out(self, parts: Sequence[Predictions]) -> HeldOut:
        splits = [self.design.fits[t.test.fit].split for t in self.design.outer_folds if t.test]
        test_to_train = sum(len(s.test) for s in splits) / sum(len(s.train) for s in splits)
        return HeldOut.of(parts, test_to_train)

    def ranking(
        self,
        forecasts: Mapping[str, Forecast],
        params: Mapping[str, dict[str, Any]],
        contenders: Collection[str],
        reference: str,
        baseline_p_value: float,
    ) -> list[MethodResult]:
        """Rank the candidates in `params`, and test each against the `reference`.

        They come simplest first. Those that are not `contenders` go last.
        """
        estimates = {name: forecasts[name].estimate(self.measure) for name in params}
        held_out = {name: forecast.tested for name, forecast in forecasts.items()}
        losses = {n: self.measure.sign * estimates[n].value for n in params if n in contenders}
        order = []
        while losses:
            order.append(simplest_best(losses))
            del losses[order[-1]]
        order += [name for name in params if name not in contenders]
        rivals = [name for name in order if name not in (reference, BASELINE)]
        best = held_out[reference]
        raw = [held_out_test(self.measure, best, held_out[n], self.groups).p_value for n in rivals]
        p_values = dict(zip(rivals, holm(raw).tolist(), strict=True))
        p_values |= {BASELINE: baseline_p_value, reference: 1.0}
        behind = {*order[order.index(reference) :], BASELINE}
        worse = {name for name in behind if p_values[name] < LEVEL}
        return [MethodResult(n, params[n], estimates[n], p_values[n], n in worse) for n in order]

    def baseline_p_value(self, procedure: HeldOut, baseline: HeldOut) -> float:
        """How likely such a gain over the baseline is by chance; 1 where there is no gain."""
        gain = self.measure.sign * (baseline.mean(self.measure) - procedure.mean(self.measure))
        if self.measure.name == "roc_auc" and not self.measure.is_average:
            return self._p_value_of_ranking(procedure, gain) if gain > 0 else 1.0
        predictions = baseline.predictions
        if self.measure.name.startswith("average_precision"):
            # In a small fold, a random order has a higher average precision than a tie has.
            scores = np.random.default_rng(0).random((len(predictions), len(predictions.classes)))
            baseline = replace(baseline, predictions=replace(predictions, scores=scores))
        test = held_out_test(self.measure, procedure, baseline, self.groups)
        p_value = test.p_value if gain > 0 > self.measure.sign * test.difference else 1.0
        if gain > 0 and self.measure.name in ("accuracy", "log_loss"):
            return float(np.fmin(p_value, self._p_value_of_rows(procedure, baseline, gain)))
        return p_value

    def _p_value_of_rows(self, procedure: HeldOut, baseline: HeldOut, gain: float) -> float:
        """Five folds tell their own spread so poorly that they can miss a plain gain."""
        first, second = procedure.pooled, baseline.pooled
        rows = row_positions(first)
        _, units = np.unique(
            rows if self.groups is None else self.groups[rows], return_inverse=True
        )
        ours, theirs = (self.measure.unit_influences(each, units) for each in (first, second))
        variance = float(((ours - theirs) ** 2).sum())
        return _p_value_of_gain(gain, variance, len(ours)) if variance else 1.0

    def _p_value_of_ranking(self, procedure: HeldOut, gain: float) -> float:
        """From the rows, since a few folds' areas are too noisy to show a rare class's signal."""
        defined = [each for each in procedure.repeats if not np.isnan(self.measure(each))]
        error = uncertainty(self.measure, defined, self.groups)
        of_random_order = error.heaviest / 12
        return _p_value_of_gain(gain, max(error.variance, of_random_order), error.units)


def _p_value_of_gain(gain: float, variance: float, n_units: float) -> float:
    """The variance is from independent rows or groups, and is doubled as the fits share them."""
    return float(2 * stdtr(max(n_units - 1, 1), -gain / np.sqrt(2 * variance)))
