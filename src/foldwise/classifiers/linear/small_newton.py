"""Newton steps from the whole Hessian, for tables so small that each Python call counts.

A step is one kernel, one matrix product and one factorisation. For many classes the product is
G = Z'Z, where a row of Z holds the features times each class's probability. The Hessian's block
for two classes is that of -G, and as probabilities add up to 1, each row of blocks adds up to 0.

Without this, logistic regression and the linear SVM take twice as long on iris, and its whole study
a fifth longer.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import LEAST_EXPONENT, Loss, SquaredHinge
from foldwise.classifiers.linear.newton import (
    Solution,
    minimise,
    objective_floor,
    padded,
    solve_in_place,
)
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import checkpoint

_MOST_PRODUCTS = 12_000_000  # In a step. Beyond this, conjugate gradients and sparsity pay.


class _FullRows(NamedTuple):
    """Training rows with every feature written out, and each one's class and weight."""

    features: Floats
    codes: Ints
    weights: Floats


def is_small(design: DesignMatrix, loss: Loss) -> bool:
    size = design.width * (len(loss.positives) if loss.coupled else 1)
    return (len(design) + size) * (size + 40) ** 2 <= _MOST_PRODUCTS


class SmallNewton:
    """An `Objective` that keeps its weights, to start the next penalty warm."""

    def __init__(self, design: DesignMatrix, loss: Loss) -> None:
        self._rows, self._loss = _FullRows(design.in_full(), loss.codes, loss.weights), loss
        n_coupled = len(loss.positives) if loss.coupled else 1
        self._weights = np.zeros((len(loss.positives) // n_coupled, n_coupled, design.width))
        self._gradient = np.empty((n_coupled, design.width))
        self._roots = np.empty((len(design), self._gradient.size))
        self._results = np.empty(n_coupled), self._gradient, self._roots
        self._hessian = np.empty((self._gradient.size,) * 2)
        self._blocks = self._hessian.reshape(self._gradient.shape * 2)
        self._own_blocks = np.einsum("kikj->kij", self._blocks)  # A view, as is the diagonal.
        self._diagonal = np.einsum("kiki->ki", self._blocks)

    def solve(self, ridge: Floats, tol: float, max_iter: int) -> Solution:
        """Take separate problems in turn."""
        self._ridge, floor, parts = ridge, objective_floor(self._loss, ridge), []
        for number, weights in enumerate(self._weights):
            self._positive = self._loss.positives[number]
            parts.append(minimise(self, weights, tol, max_iter, floor))
            weights[:] = parts[-1].weights
        return Solution.joined(parts)

    def value_at(self, weights: Floats) -> np.float64:
        is_hinge = isinstance(self._loss, SquaredHinge)
        value, self._n_curved = _evaluate(
            self._rows, self._positive, is_hinge, self._ridge, weights, self._results
        )
        return np.float64(value)

    def newton_step(self, weights: Floats, value: float) -> tuple[Floats, np.floating]:
        checkpoint()
        roots = self._roots[: self._n_curved]
        np.dot(roots.T, roots, out=self._hessian)
        if self._loss.coupled:
            self._own_blocks[:] = 0.0
            others = self._blocks.sum(axis=2)
            self._hessian *= -1.0
            self._own_blocks[:] = others
        self._diagonal[:] = padded(self._diagonal + self._ridge)
        step = -self._gradient
        factor = np.linalg.cholesky(self._hessian).astype(np.float64, copy=False)
        solve_in_place(factor[None], step.reshape(1, -1))
        if self._loss.coupled:  # A shift of all classes alike changes no probability.
            step -= step.sum(axis=0) / len(step)
        return step, -np.vdot(self._gradient, step)


@borrowing_vector_kernel
def _evaluate(
    rows: _FullRows,
    positive: int,
    is_hinge: bool,
    ridge: Floats,
    weights: Floats,
    results: tuple[Floats, Floats, Floats],
) -> tuple[float, int]:
    """Fill `gradient` and the first rows of Z, `roots`. Return the objective and their count."""
    features, codes, row_weights = rows
    (n_outputs, width), (margins, gradient, roots) = weights.shape, results
    objective, n_curved = 0.0, 0
    for output in range(n_outputs):
        for col in range(width):
            gradient[output, col] = ridge[col] * weights[output, col]
            objective += 0.5 * gradient[output, col] * weights[output, col]
    for row in range(len(features)):
        weight, top, total, margin = row_weights[row], -math.inf, 0.0, 0.0
        for output in range(n_outputs):
            margin = 0.0
            for col in range(width):
                margin += weights[output, col] * features[row, col]
            margins[output], top = margin, margin if margin > top else top
        sign, slope, root = 1.0 if codes[row] == positive else -1.0, 0.0, math.sqrt(weight)
        if is_hinge:
            slack = 1.0 - sign * margin
            if slack <= 0:
                continue
            objective += weight * slack * slack
            slope, root = -2.0 * sign * slack, root * math.sqrt(2.0)
        elif n_outputs == 1:
            odds = math.exp(-abs(margin) if -abs(margin) > LEAST_EXPONENT else LEAST_EXPONENT)
            is_wrong = sign * margin < 0
            objective += weight * (math.log1p(odds) + is_wrong * abs(margin))
            slope = -sign * (1.0 if is_wrong else odds) / (1.0 + odds)
            root *= math.sqrt(odds) / (1.0 + odds)
        else:
            shortfall = top - margins[codes[row]]
            for output in range(n_outputs):
                below = margins[output] - top
                margins[output] = math.exp(below if below > LEAST_EXPONENT else LEAST_EXPONENT)
                total += margins[output]
            objective += weight * (math.log(total) + shortfall)
        for output in range(n_outputs):
            share = 1.0
            if n_outputs > 1:
                share = margins[output] / total
                slope = share - (output == codes[row])
            for col in range(width):
                gradient[output, col] += weight * slope * features[row, col]
                roots[n_curved, np.uint64(output * width + col)] = root * share * features[row, col]
        n_curved += 1
    return objective, n_curved
