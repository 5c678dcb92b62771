"""Newton's method for a smooth loss plus sum(ridge * weights^2) / 2.

Steps come from preconditioned conjugate gradients. The preconditioner is the Hessian's diagonal
until the iterations spent would have paid for factorising each output's Hessian; those factors
then serve until they have paid for new ones. So narrow tables get exact Newton steps, wide ones
seldom form a matrix, and no table costs much over twice what the better choice would.
"""

import math
from typing import Any

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import Derivatives, Loss
from foldwise.runtime.arrays import Floats
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import checkpoint

MOST_FACTOR_CELLS = 2**23
MOST_HALVINGS = 50

_MOST_CG_STEPS = 250
_LEAST_ROUGH_CELLS = 2**18
_LEAST_ROUGH_COLUMNS = 100
_LEAST_SAMPLE = 500
_SAMPLE_PER_COLUMN = 8
_SUFFICIENT_DECREASE = 0.01
_TINY = 1e-300


class Newton:
    """Holds its `weights` and preconditioner between calls, to start the next penalty warm."""

    def __init__(self, design: DesignMatrix, loss: Loss, start: Floats | None = None) -> None:
        self.weights = np.zeros((len(loss.positives), design.width)) if start is None else start
        self._design, self._loss = design, loss
        self._margins = design.margins(self.weights)
        self._here = loss.at(self._margins)
        self._factors: Floats | None = None
        self._steps_since_factors = 0
        # Coupled outputs' factors are only a preconditioner, so a sample of the rows will do.
        self._samples = loss.coupled and not len(design.values)
        self._sample_size = _LEAST_SAMPLE + _SAMPLE_PER_COLUMN * design.width

    def minimise(self, ridge: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        """Return the steps taken, and whether the last promised under tol / 10 of the objective."""
        loss = self._loss
        floor = objective_floor(loss, ridge)
        objective = self._here.value + 0.5 * loss.dot(self.weights, ridge * self.weights)
        for iteration in range(1, max_iter + 1):
            checkpoint()
            descent = -self._design.sums(self._here.slopes) - ridge * self.weights
            step = self._step(descent, ridge, objective + floor)
            promised = loss.dot(descent, step)
            before, objective = objective, self._advance(step, ridge, objective, promised)
            if has_settled(objective, before, promised, tol, floor).all():
                return iteration, True
        return max_iter, False

    def _advance(self, step: Floats, ridge: Floats, objective: Floats, promised: Floats) -> Floats:
        """Halve each problem's step until it brings enough; return the new objective."""
        changes, lengths = self._design.margins(step), np.ones_like(objective)
        for _ in range(MOST_HALVINGS):
            checkpoint()
            weights, margins = self.weights + lengths * step, self._margins + lengths * changes
            there = self._loss.at(margins)
            reached = there.value + 0.5 * self._loss.dot(weights, ridge * weights)
            enough = is_enough(reached, objective, lengths * promised)
            if enough.all():
                self.weights, self._margins, self._here = weights, margins, there
                return reached
            lengths[~enough] /= 2
        return objective

    def _step(self, descent: Floats, ridge: Floats, objective: Floats) -> Floats:
        """Solve Hessian @ step = descent, more closely as the minimum nears."""
        design, loss, here = self._design, self._loss, self._here
        price, diagonal = self._price_of_factors(here), None
        if self._steps_since_factors + 2 >= price:
            amounts = self._sampled(here.curvatures) if self._samples else here.curvatures
            self._factors, self._steps_since_factors = _factorised(design, amounts, ridge), 0
            if not loss.coupled:
                return self._preconditioned(descent, None)
        if self._factors is None:
            diagonal = padded(design.square_sums(here.curvatures) + ridge)
        if self._may_be_rough(ridge):
            design = design.rough
        if not loss.coupled:
            design, here = _curved_rows(design, here)

        step, residual = np.zeros_like(descent), descent.copy()
        direction = self._preconditioned(residual, diagonal)
        size = loss.dot(residual, direction)
        small_enough = size * np.minimum(0.02, np.sqrt(np.abs(size) / objective))
        for _ in range(int(min(_MOST_CG_STEPS, max(price, 25)))):
            checkpoint()
            self._steps_since_factors += 1
            bent = design.sums(loss.slope_changes(here, design.margins(direction)))
            bent += ridge * direction
            length = size / np.maximum(loss.dot(direction, bent), 1e-12 * np.abs(size) + _TINY)
            step += length * direction
            residual -= length * bent
            smoothed = self._preconditioned(residual, diagonal)
            previous, size = size, loss.dot(residual, smoothed)
            if (size <= small_enough).all():
                break
            direction = smoothed + size / (previous + _TINY) * direction
        return step

    def _preconditioned(self, residual: Floats, diagonal: Floats | None) -> Floats:
        if diagonal is None:
            assert self._factors is not None
            result = residual.copy()
            solve_in_place(self._factors, result)
        else:
            result = residual / diagonal
        if self._loss.coupled:  # A shift of all classes alike changes no probability.
            result -= result.sum(axis=0) / len(result)
        return result

    def _may_be_rough(self, ridge: Floats) -> bool:
        """Whether float32 pays for the Hessian's products, and the penalty outweighs its rounding.

        The gradient stays exact, so the minimum does not move.
        """
        design = self._design
        is_wide = design.dense.shape[1] >= _LEAST_ROUGH_COLUMNS
        is_long = len(design.values) >= _LEAST_ROUGH_CELLS and design.is_long_for(len(self.weights))
        if not (is_long or (is_wide and design.dense.size >= _LEAST_ROUGH_CELLS)):
            return False
        of_sparse = self._loss.weights.max() * (design.values @ design.values) if is_long else 0.0
        curvature = (self._loss.weights @ design.dense_norms + of_sparse) / design.width
        return bool(1e-8 * curvature < ridge.max() < 1e12)

    def _sampled(self, curvatures: Floats) -> Floats:
        """Keep rows in proportion to their part in each Hessian, scaled to stand for all."""
        parts = curvatures * self._design.dense_norms
        chances = np.minimum(1.0, self._sample_size * parts / (parts.sum(axis=1)[:, None] + _TINY))
        kept = np.diff(np.floor(chances.cumsum(axis=1)), prepend=0.0) > 0
        return np.divide(curvatures, chances, out=np.zeros_like(chances), where=kept)

    def _price_of_factors(self, here: Derivatives) -> float:
        """What factorising costs in conjugate-gradient steps, from rough nanoseconds for each."""
        design, (n_outputs, width) = self._design, self.weights.shape
        if n_outputs * width**2 > MOST_FACTOR_CELLS:
            return math.inf
        n_dense, n_sparse = design.dense.shape[1], len(design.values) / len(design)
        row = 10 + n_dense * (1 + n_dense / 40) + n_sparse * (n_sparse + n_dense) / 2
        n_curved = np.count_nonzero(here.curvatures)
        factors = n_curved * row
        if self._samples:
            factors = min(factors, n_outputs * self._sample_size * row) + 8 * n_curved
        factors += n_outputs * (15_000 + width**2 * (5 + width / 100))
        reading = design.dense.size * (0.4 + n_outputs / 10)
        reading += 2 * n_outputs * (len(design.values) + len(design))
        step = 40_000 + reading * min(1, n_curved / len(design)) + n_outputs * width**2 / 2
        return round(factors / step)


def objective_floor(loss: Loss, ridge: Floats) -> float:
    """With no penalty, separable rows drive the objective to 0 and it has no minimum."""
    return _TINY if ridge.any() else 1e-3 * float(loss.weights.sum())


def is_enough(reached: Any, before: Any, promised: Any) -> Any:
    """Whether a step brought a fair part of the decrease that its slope promised."""
    return reached <= before * (1 + 1e-13) - _SUFFICIENT_DECREASE * promised


def has_settled(reached: Any, before: Any, promised: Any, tol: float, floor: float) -> Any:
    return (promised <= 0.1 * tol * (before + floor)) | (reached >= before)


def _curved_rows(design: DesignMatrix, here: Derivatives) -> tuple[DesignMatrix, Derivatives]:
    """Rows beyond a hinge add nothing to the Hessian, and near the minimum most are."""
    rows = np.flatnonzero(here.curvatures.any(axis=0))
    if 2 * len(rows) > len(design):
        return design, here
    return design.gathered(rows), Derivatives(
        here.value, here.slopes[:, rows], here.curvatures.take(rows, axis=1)
    )


def _factorised(design: DesignMatrix, curvatures: Floats, ridge: Floats) -> Floats:
    hessians = design.grams(curvatures)
    diagonals = hessians.reshape(len(hessians), -1)[:, :: design.width + 1]
    diagonals[:] = padded(diagonals + ridge)
    return np.linalg.cholesky(hessians).astype(np.float64, copy=False)


def padded(diagonals: Floats) -> Floats:
    """Keep a Hessian positive definite despite rounding, and features that are always 0."""
    return np.where(diagonals > 1e-280, diagonals * (1 + 1e-11), 1.0)


@borrowing_vector_kernel
def solve_in_place(factors: Floats, vectors: Floats) -> None:
    """Replace each vector v by the x with L L' x = v, for its lower triangular factor L."""
    width = vectors.shape[1]
    for output in range(len(vectors)):
        for row in range(width):
            total = vectors[output, row]
            for col in range(row):
                total -= factors[output, row, col] * vectors[output, col]
            vectors[output, row] = total / factors[output, row, row]
        for row in range(width - 1, -1, -1):
            solved = vectors[output, row] / factors[output, row, row]
            vectors[output, row] = solved
            for col in range(row):
                vectors[output, col] -= factors[output, row, col] * solved
