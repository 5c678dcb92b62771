"""From each candidate's held-out predictions to estimates, tests and a ranking."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.intervals import Estimate, estimate
from foldwise.evaluation.measures import Measure, measure_named
from foldwise.evaluation.predictions import Predictions
from foldwise.evaluation.significance import corrected_t, holm, paired_rows_test
from foldwise.runtime.arrays import Ints
from foldwise.study.design import Design
from foldwise.study.selection import simplest_best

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
        Against the winner, adjusted by Holm's method. NaN where there is too little to test.
    """

    name: str
    params: dict[str, Any]
    estimate: Estimate
    p_value: float

    @property
    def is_worse(self) -> bool:
        """Whether the test can tell this method from the winner."""
        return self.p_value < LEVEL


@dataclass(frozen=True)
class Judge:
    """Judges candidates, each given as its predictions for the design's trials, in order."""

    design: Design
    measure: Measure
    groups: Ints | None

    def by_repeat(self, trials: Sequence[Predictions]) -> list[Predictions]:
        folds = self.design.scheme.folds
        return [Predictions.joined(trials[i : i + folds]) for i in range(0, len(trials), folds)]

    def estimate(self, trials: Sequence[Predictions]) -> Estimate:
        return estimate(self.measure, self.by_repeat(trials), self.groups)

    def p_value(self, first: Sequence[Predictions], second: Sequence[Predictions]) -> float:
        differences = np.array(
            [self.measure(a) - self.measure(b) for a, b in zip(first, second, strict=True)]
        )
        if np.count_nonzero(~np.isnan(differences)) < 2:
            pooled = self.by_repeat(first)[0], self.by_repeat(second)[0]
            return paired_rows_test(self.measure, *pooled, self.groups).p_value
        splits = [self.design.fits[t.outer.fit].split for t in self.design.trials if t.outer]
        test_to_train = sum(len(s.test) for s in splits) / sum(len(s.train) for s in splits)
        return corrected_t(differences, test_to_train).p_value

    def ranking(
        self, trials: Mapping[str, Sequence[Predictions]], params: Mapping[str, dict[str, Any]]
    ) -> list[MethodResult]:
        """Rank the candidates in `params`, which come simplest first."""
        estimates = {name: self.estimate(trials[name]) for name in params}
        sign = -1 if self.measure.higher_is_better else 1
        losses = {name: sign * each.value for name, each in estimates.items()}
        order = []
        while losses:
            order.append(simplest_best(losses))
            del losses[order[-1]]
        raw = [self.p_value(trials[order[0]], trials[name]) for name in order[1:]]
        p_values = [1.0, *(holm(raw).tolist() if raw else [])]
        return [
            MethodResult(name, params[name], estimates[name], p_value)
            for name, p_value in zip(order, p_values, strict=True)
        ]

    def beats(
        self, trials: Sequence[Predictions], baseline: Sequence[Predictions]
    ) -> tuple[bool, float]:
        """Whether `trials` are measurably better than the baseline's, and the p-value."""
        judge = self
        if all(math.isnan(self.measure(trial)) for trial in baseline):
            # One constant answer has no MCC or precision, but skill shows in any fair measure.
            judge = replace(self, measure=measure_named("balanced_accuracy", baseline[0].classes))
        gain = judge.estimate(trials).value - judge.estimate(baseline).value
        p_value = judge.p_value(trials, baseline)
        is_better = gain > 0 if judge.measure.higher_is_better else gain < 0
        return bool(is_better and p_value < LEVEL), p_value
