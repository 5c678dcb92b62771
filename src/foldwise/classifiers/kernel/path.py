"""The SVMs of one kernel at ascending values of C: their problem, and what its solution says."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.form import class_pairs, contests, pair_totals
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.gram import Gram
from foldwise.classifiers.kernel.models import Models
from foldwise.classifiers.kernel.smo import Duals, Stopping
from foldwise.classifiers.kernel.training import Training
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import listed

_LARGEST_BOUND = 1e15  # Stands in for infinity, beyond what single precision can use.
_THINNEST_MARGIN = 1e-9
_TOLERABLE_ROUNDING = 0.5  # As a share of the margin.


@dataclass(frozen=True, eq=False)
class CostPath:
    """Rows are sorted by class, with `counts` in each. `bounds` is (C, rows).

    `bounds` and the coefficients of `duals` are multiplied by the unit that divides `gram`.
    """

    gram: Gram
    counts: Ints
    bounds: Floats
    limits: Stopping
    duals: Duals

    def among(self, rows: Ints, points: Any, counts: Ints) -> "CostPath":
        """The unsolved problem of some classes' `rows`, whose `points` paths may share."""
        gram = Gram(points, self.gram.kernel, self.gram.unit)
        duals = Duals.unsolved(counts, len(self.bounds))
        return CostPath(gram, counts, self.bounds.take(rows, axis=1), self.limits, duals)

    def models(self) -> Models:
        sign = -1.0 if len(self.counts) == 2 else 1.0
        coefficients = self.duals.coefficients * (sign / self.gram.unit)
        return Models(self.gram, coefficients, sign * self.duals.intercepts)

    @cached_property
    def slacks(self) -> Floats:
        """1 - y f(x) for each rival and row at the last C; negative beyond the margin."""
        pairs, signs = (part.T.repeat(self.counts, 1) for part in contests(len(self.counts)))
        return signs * (self.duals.residuals[-1] - self.duals.intercepts[-1][pairs])

    def margin_widths(self) -> Floats:
        """2 / |w| for each pair at the last C, where |w|^2 is the sum of alpha y f(x)."""
        terms = np.abs(self.duals.coefficients[-1]) * (1 - self.slacks)
        by_class = np.add.reduceat(terms, np.cumsum(self.counts) - self.counts, axis=1)
        squared_lengths = pair_totals(by_class.T[:, :, None])[:, 0] / self.gram.unit
        return 2 / np.sqrt(squared_lengths.clip(min=np.finfo(float).tiny))

    @cached_property
    def failure(self) -> str | None:
        """How the solver ran out of steps or of precision, if it did."""
        if not self.duals.violations.max() <= self.limits.tolerance:
            return f"stopped after {self.duals.steps.max():,} steps"
        if self.gram.kernel.name == "rbf" and self.bounds[-1].sum() * 2**-24 <= _TOLERABLE_ROUNDING:
            return None
        diagonal = self.gram.diagonal()
        terms = np.linalg.norm(self.duals.coefficients[-1] * diagonal, axis=1)
        if terms.max() * 2**-24 > _TOLERABLE_ROUNDING:
            largest = diagonal.max() * self.gram.unit
            return f"ran out of precision, with kernel values up to {largest:.0e},"
        return None

    def refuse_inseparable(self, classes: np.ndarray) -> None:
        """Raise if the last C asks for a hard margin, and a row is on the wrong side."""
        if not self.limits.thinnest:
            return
        slacks = self.slacks
        rival, row = np.unravel_index(slacks.argmax(), slacks.shape)
        if not slacks[rival, row] < 0.999:
            own = np.searchsorted(np.cumsum(self.counts), row, side="right")
            pair = contests(len(classes))[0][own, rival]
            named = listed(classes[[side[pair] for side in class_pairs(len(classes))]])
            raise ValueError(
                f"C=inf asks for a hard margin, but classes {named} are not separable with this "
                "kernel, or only by a margin too thin to find. Use a finite C, such as 1."
            )


def unsolved_paths(
    training: Training,
    kernels: Sequence[Kernel],
    penalties: Sequence[Sequence[float]],
    limits: Stopping,
) -> list[CostPath]:
    counts, weights = training.counts, training.weights
    require_memory(
        32 * len(weights) * (len(counts) - 1) * sum(map(len, penalties)),
        f"An SVM for each pair of {len(counts):,} classes, on {len(weights):,} rows,",
        "Merge rare classes, use fewer rows or settings, or use LinearSVC.",
    )
    # An error in a kernel value is multiplied by a coefficient, which can reach its bound.
    heaviest = float(weights.max())
    largest_bound = max(float(ascending[-1]) for ascending in penalties) * heaviest
    allowed_error = 0.0 if limits.least_steps else limits.tolerance / max(largest_bound, 1.0)
    grams = training.grams(kernels, allowed_error)
    capped = [
        min(float(penalty) * gram.unit, _LARGEST_BOUND / heaviest)
        for gram, ascending in zip(grams, penalties, strict=True)
        for penalty in ascending
    ]
    bounds = np.maximum(np.array(capped)[:, None] * weights, sys.float_info.min)
    duals, paths, start = Duals.unsolved(counts, len(bounds)), [], 0
    for gram, ascending in zip(grams, penalties, strict=True):
        own, start = slice(start, start + len(ascending)), start + len(ascending)
        own_limits = limits._replace(thinnest=_THINNEST_MARGIN if ascending[-1] == np.inf else 0.0)
        own_duals = Duals._make(part[own] for part in duals)
        paths.append(CostPath(gram, counts, bounds[own], own_limits, own_duals))
    return paths
