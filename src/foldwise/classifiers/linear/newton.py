"""Newton's method for a smooth loss plus sum(ridge * weights^2) / 2.

Steps come from preconditioned conjugate gradients. The preconditioner is the Hessian's diagonal
until the iterations spent would have paid for factorising each output's Hessian; those factors
then serve until they have paid for new ones. So narrow tables get exact Newton steps, wide ones
seldom form a matrix, and no table costs much over twice what the better choice would.

A tall table starts from the solution for a sample of its rows, and threads share its parts.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import Derivatives, Loss
from foldwise.runtime.arrays import Floats
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import Workers, blocks

MOST_FACTOR_CELLS = 2**23

_MOST_HALVINGS = 50
_MOST_CG_STEPS = 250
_LEAST_ROUGH_CELLS = 2**18
_LEAST_ROUGH_COLUMNS = 100
_LEAST_PART_CELLS, _MOST_PARTS = 2**20, 32
_SAMPLED_SHARE, _LEAST_SAMPLED_ROWS = 1 / 16, 2000
_SAMPLED_ROWS_PER_FEATURE = 40  # For each output.
_SUFFICIENT_DECREASE = 0.01
_TINY = 1e-300


class Solution(NamedTuple):
    """The weights that a solver reached, and how it ended."""

    weights: Floats
    n_iter: int
    converged: bool

    @classmethod
    def joined(cls, parts: Sequence["Solution"]) -> "Solution":
        """The solutions of separate problems as one."""
        weights, counts, converged = zip(*parts, strict=True)
        return cls(np.concatenate(weights), max(counts), all(converged))


class Objective(Protocol):
    """A positive convex function of the weights, or a column of them, each of its own row."""

    def value_at(self, weights: Floats) -> Any:
        """Return the value, as NumPy holds it, and keep the derivatives there."""

    def newton_step(self, weights: Floats, value: Any) -> tuple[Floats, Any] | None:
        """The step from where `value_at` was last asked, and the decrease that its slope promises.

        None says that the minimum is already near enough.
        """


def minimise(
    objective: Objective, weights: Floats, tol: float, max_iter: int, floor: float = 0.0
) -> Solution:
    """Take Newton steps, each halved until it brings a fair part of what it promised.

    The last is the first to promise under `tol` / 10 of the value plus `floor`.
    """
    value = objective.value_at(weights)
    for iteration in range(1, max_iter + 1):
        if (found := objective.newton_step(weights, value)) is None:
            return Solution(weights, iteration, True)
        (step, promised), before = found, value
        is_last = promised <= 0.1 * tol * (before + floor)
        for _ in range(_MOST_HALVINGS):
            trial = weights + step
            value = objective.value_at(trial)
            is_enough = value <= before * (1 + 1e-13) - _SUFFICIENT_DECREASE * promised
            if all(is_enough.flat):
                break
            factors = np.where(is_enough, 1.0, 0.5)
            step, promised = step * factors, promised * factors
        else:
            return Solution(weights, iteration, True)
        weights = trial
        if all((is_last | (value >= before)).flat):
            return Solution(weights, iteration, True)
    return Solution(weights, max_iter, False)


class _Part(NamedTuple):
    """Some rows, and their loss near the weights last evaluated."""

    design: DesignMatrix
    loss: Loss
    here: Derivatives


class NewtonCG:
    """An `Objective` that keeps its weights and preconditioner, to start the next penalty warm."""

    def __init__(
        self, design: DesignMatrix, loss: Loss, workers: Workers, start: Floats | None = None
    ) -> None:
        self._design, self._loss, self._workers, self._weights = design, loss, workers, start
        n_parts = min(design.size // max(_LEAST_PART_CELLS, 16 * design.width), _MOST_PARTS)
        spans = blocks(len(design), -(-len(design) // max(n_parts - n_parts % 2, 1)))
        self._rows = [(design.take(rows), loss.take(rows)) for rows in spans]
        self._evaluated: Floats | None = None
        self._factors: Floats | None = None
        self._steps_since_factors = 0

    def solve(self, ridge: Floats, tol: float, max_iter: int) -> Solution:
        self._ridge, self._floor = ridge, objective_floor(self._loss, ridge)
        start = self._start(max_iter) if self._weights is None else self._weights
        solution = minimise(self, start, tol, max_iter, self._floor)
        self._weights = solution.weights
        return solution

    def value_at(self, weights: Floats) -> Floats:
        def evaluate(rows: tuple[DesignMatrix, Loss]) -> _Part:
            return _Part(*rows, rows[1].at(rows[0].margins(weights)))

        if weights is not self._evaluated:
            self._evaluated, self._parts = weights, self._workers.map(evaluate, self._rows)
        penalty = 0.5 * self._loss.dot(weights, self._ridge * weights)
        return sum((part.here.value for part in self._parts), penalty)

    def newton_step(self, weights: Floats, value: Floats) -> tuple[Floats, Floats]:
        gradient = self._total(lambda part: part.design.sums(part.here.slopes), self._parts)
        descent = -gradient - self._ridge * weights
        step = self._step(descent, self._ridge, value + self._floor)
        return step, self._loss.dot(descent, step)

    def _start(self, max_iter: int) -> Floats:
        """The solution for a sample, if that is large and beats zeros on all the rows."""
        design, loss = self._design, self._loss
        zeros, n = np.zeros((len(loss.positives), design.width)), int(len(design) * _SAMPLED_SHARE)
        if n < max(_LEAST_SAMPLED_ROWS, _SAMPLED_ROWS_PER_FEATURE * zeros.size):
            return zeros
        rows = np.sort(np.random.default_rng(0).integers(len(design), size=n))
        sample = NewtonCG(design.gathered(rows), loss.take(rows), self._workers)
        start = sample.solve(self._ridge * _SAMPLED_SHARE, 0.1, max_iter).weights
        of_one_row = loss.take(slice(1)).at(np.zeros((len(zeros), 1))).value
        at_zeros = of_one_row * loss.weights.sum() / loss.weights[0]
        return start if (self.value_at(start) < at_zeros).all() else zeros

    def _total(self, term: Callable[[_Part], Floats], parts: list[_Part]) -> Any:
        """Add up in order, a few terms at a time, as they may be whole Hessians."""
        total: Any = 0.0
        at_once = max(self._workers.n_threads, MOST_FACTOR_CELLS // self._design.width**2 // 8)
        for some in blocks(len(parts), at_once):
            total = sum(self._workers.map(term, parts[some]), total)
        return total

    def _step(self, descent: Floats, ridge: Floats, objective: Floats) -> Floats:
        """Solve Hessian @ step = descent, more closely as the minimum nears."""
        loss, parts = self._loss, self._parts
        price, diagonal = self._price_of_factors(), None
        if self._steps_since_factors + 2 >= price:
            hessians = self._total(lambda part: part.design.grams(part.here.curvatures), parts)
            self._factors, self._steps_since_factors = _factorised(hessians, ridge), 0
            if not loss.coupled:
                return self._preconditioned(descent, None)
        if self._factors is None:
            squares = self._total(lambda part: part.design.square_sums(part.here.curvatures), parts)
            diagonal = padded(squares + ridge)
        if self._may_be_rough(ridge):
            parts = [part._replace(design=part.design.rough) for part in parts]
        if not loss.coupled:
            parts = list(map(_curved_rows, parts))

        step, residual = np.zeros_like(descent), descent.copy()
        direction = self._preconditioned(residual, diagonal)
        size = loss.dot(residual, direction)
        small_enough = size * np.minimum(0.02, np.sqrt(np.abs(size) / objective))
        for _ in range(int(min(_MOST_CG_STEPS, max(price, 25)))):
            self._steps_since_factors += 1
            bent = self._total(partial(_bent, direction), parts) + ridge * direction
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

        The gradient stays exact, so the minimum does not move. Wide tables gain up to a quarter.
        """
        design = self._design
        if design.dense.shape[1] < _LEAST_ROUGH_COLUMNS or design.dense.size < _LEAST_ROUGH_CELLS:
            return False
        curvature = self._loss.weights @ design.dense_norms / design.width
        return bool(1e-8 * curvature < ridge.max() < 1e12)

    def _price_of_factors(self) -> float:
        """What factorising costs in conjugate-gradient steps, from rough nanoseconds for each."""
        design, n_outputs, width = self._design, len(self._loss.positives), self._design.width
        if n_outputs * width**2 > MOST_FACTOR_CELLS:
            return math.inf
        n_dense, n_sparse = design.dense.shape[1], len(design.values) / len(design)
        row = 10 + n_dense * (1 + n_dense / 40) + n_sparse * (n_sparse + n_dense) / 2
        n_curved = sum(np.count_nonzero(part.here.curvatures) for part in self._parts)
        factors = n_curved * row + n_outputs * (15_000 + width**2 * (5 + width / 100))
        reading = design.dense.size * (0.4 + n_outputs / 10)
        solving = n_outputs * width**2 / 2
        if n_outputs == 1 and not n_sparse and self._may_be_rough(self._ridge):  # It reads once.
            reading = min(reading, 0.1 * design.dense.size + 100 * len(design))
            solving = 0 if self._factors is None else solving
        reading += 2 * n_outputs * (len(design.values) + len(design))
        step = 40_000 + reading * min(1, n_curved / len(design)) + solving
        return round(factors / step)


def objective_floor(loss: Loss, ridge: Floats) -> float:
    """With no penalty, separable rows drive the objective to 0 and it has no minimum."""
    return _TINY if ridge.any() else 1e-3 * float(loss.weights.sum())


def _bent(direction: Floats, part: _Part) -> Floats:
    """The product of the part's Hessian with `direction`."""
    design, loss, here = part
    if not loss.coupled:
        return design.bent(direction, here.curvatures)
    return design.sums(loss.slope_changes(here, design.margins(direction)))


def _curved_rows(part: _Part) -> _Part:
    """Rows beyond a hinge add nothing to the Hessian, and near the minimum most are.

    Leaving them out gains a quarter on wide one-hot tables.
    """
    design, loss, here = part
    rows = np.flatnonzero(here.curvatures.any(axis=0))
    if 2 * len(rows) > len(design):
        return part
    curved = Derivatives(here.value, here.slopes[:, rows], here.curvatures.take(rows, axis=1))
    return _Part(design.gathered(rows), loss, curved)


def _factorised(hessians: Floats, ridge: Floats) -> Floats:
    diagonals = hessians.reshape(len(hessians), -1)[:, :: len(ridge) + 1]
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
