"""Two-sided tests of whether two models differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtr, stdtr

from foldwise.data.weights import effective_size
from foldwise.evaluation.display import Tabular
from foldwise.evaluation.metrics.measure_kinds import Measure, RankMeasure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints

_ROUNDING = 1e-12
_LEVEL = 0.05


@dataclass(frozen=True, repr=False)
class TestResult(Tabular):
    """The outcome of a two-sided test.

    Attributes
    ----------
    statistic, p_value : float
        NaN where there is too little to test.
    difference : float
        The first model's measure less the second's.
    test : str
        The test's name.
    """

    __test__ = False  # Not for pytest to collect.

    statistic: float
    p_value: float
    difference: float
    test: str

    def _caption(self) -> str:
        if math.isnan(self.p_value):
            return "There is too little to test: fewer than two pairs have a defined measure."
        if self.p_value < _LEVEL:
            return "The two differ by more than chance explains, at the 5% level."
        return "These data cannot tell the two apart, at the 5% level."

    def _columns(self) -> dict[str, Any]:
        names = ("test", "difference", "statistic", "p_value")
        return {name: [getattr(self, name)] for name in names}


def corrected_t(differences: ArrayLike, test_to_train: float) -> TestResult:
    """Nadeau and Bengio's resampled t test, which allows for overlapping training sets.

    Parameters
    ----------
    differences : array-like
        One model's measure less the other's, on each split. NaN is left out.
    test_to_train : float
        Test rows over training rows in a split: 1 / (K - 1) for K folds.
    """
    rules.NON_NEGATIVE.check("test_to_train", test_to_train)
    return _mean_test("corrected resampled t", differences, test_to_train)


def paired_t(differences: ArrayLike) -> TestResult:
    """Student's paired t test. On splits of one table it raises too many false alarms."""
    return _mean_test("paired t", differences, 0.0)


def paired_z(differences: ArrayLike) -> TestResult:
    """The paired t statistic read against the normal distribution, for many differences."""
    return _mean_test("paired z", differences, 0.0, normal=True)


def mcnemar(first_right: ArrayLike, second_right: ArrayLike) -> TestResult:
    """McNemar's exact test, from whether each of two models got each test row right.

    The statistic is the smaller count of rows that only one model got right.
    """
    first, second = np.asarray(first_right), np.asarray(second_right)
    if first.shape != second.shape or not first.size or not np.isin([first, second], (0, 1)).all():
        raise ValueError(
            "mcnemar needs True or False for each test row, from each model. "
            "Pass first_predicted == y and second_predicted == y."
        )
    wins, losses = int((first > second).sum()), int((first < second).sum())
    fewer = min(wins, losses)
    p_value = 1.0 if wins == losses else min(1.0, 2 * float(bdtr(fewer, wins + losses, 0.5)))
    return TestResult(float(fewer), p_value, (wins - losses) / first.size, "McNemar")


def paired_rows_test(
    measure: Measure, first: Predictions, second: Predictions, groups: Ints | None = None
) -> TestResult:
    """Compare two fitted models on the same test rows; `groups` is indexed by row.

    This is McNemar's test for accuracy, DeLong's for AUC, and in general a t test on the
    differences of the rows' influences, summed within groups.
    """
    if measure.name == "accuracy" and groups is None and first.weights is None:
        return mcnemar(first.predicted == first.truth, second.predicted == second.truth)
    name, difference = "paired rows t", measure(first) - measure(second)
    rows = row_positions(first)
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    n_units = int(units.max()) + 1
    if math.isnan(difference) or n_units < 2:
        return _untestable(name, difference)
    influences = measure.unit_influences(first, units) - measure.unit_influences(second, units)
    if not varies(influences):
        evidence = np.bincount(units, measure.evidence(first))
        return _signs_tested(name, difference, effective_size(evidence))
    if measure.name == "roc_auc" and not measure.is_average and groups is None:
        sides = np.bincount(units, first.truth == cast(RankMeasure, measure).codes[0]) > 0
        sizes = np.bincount(sides)[sides.astype(np.int64)]
        variance = (influences**2 * sizes / np.maximum(sizes - 1, 1)).sum()
        return _tested("DeLong", difference, variance, ndtr)
    variance = (influences**2).sum() * n_units / (n_units - 1)
    return _tested(name, difference, variance, partial(stdtr, n_units - 1))


def varies(values: np.ndarray) -> bool:
    """Whether the values that are not NaN differ by more than rounding."""
    values = values[~np.isnan(values)]
    return len(values) > 1 and bool(np.ptp(values) > _ROUNDING)


def holm(p_values: ArrayLike) -> Floats:
    """Adjust p-values so that the chance of any false alarm stays at their level. NaN stays."""
    given = np.asarray(p_values, dtype=np.float64)
    if given.ndim != 1 or ((given < 0) | (given > 1)).any():
        raise ValueError("holm needs a flat list of p-values, each from 0 to 1.")
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    adjusted = given.copy()
    stepped = given[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted


def _mean_test(
    name: str, differences: ArrayLike, overlap: float, *, normal: bool = False
) -> TestResult:
    values = np.asarray(differences, dtype=np.float64).ravel()
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return _untestable(name, float(values[0]) if len(values) else math.nan)
    if not varies(values):
        return _signs_tested(name, float(values.mean()), len(values))
    variance = (1 / len(values) + overlap) * values.var(ddof=1)
    below = ndtr if normal else partial(stdtr, len(values) - 1)
    return _tested(name, float(values.mean()), variance, below)


def _untestable(name: str, difference: float) -> TestResult:
    unknown = (0.0, 1.0) if difference == 0 else (math.nan, math.nan)
    return TestResult(*unknown, difference, name)


def _signs_tested(name: str, difference: float, n_pairs: float) -> TestResult:
    """Equal differences give no variance to go by, only the chance that all share a sign."""
    if abs(difference) < _ROUNDING:
        return TestResult(0.0, 1.0, difference, name)
    return TestResult(difference * math.inf, 2.0 ** (1 - n_pairs), difference, name)


def _tested(
    name: str, difference: float, variance: float, below: Callable[[float], float]
) -> TestResult:
    if abs(difference) < _ROUNDING:
        return TestResult(0.0, 1.0, difference, name)
    statistic = difference / math.sqrt(variance)
    return TestResult(statistic, 2 * float(below(-abs(statistic))), difference, name)
