"""Newton's method with the whole Hessian, for tables so small that each Python call counts.

A step is one kernel, one matrix product and one factorisation. For many classes the product is
G = Z'Z, where a row of Z holds the features times each class's probability. The Hessian's block
for two classes is that of -G, and as probabilities add up to 1, each row of blocks adds up to 0.
"""

import math
from functools import partial

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import LEAST_EXPONENT, Loss, SquaredHinge
from foldwise.classifiers.linear.newton import (
    MOST_HALVINGS,
    has_settled,
    is_enough,
    objective_floor,
    padded,
    solve_in_place,
)
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import checkpoint

_MOST_PRODUCTS = 12_000_000  # In a step. Beyond this, conjugate gradients and sparsity pay.


def is_small(design: DesignMatrix, loss: Loss) -> bool:
    size = design.width * (len(loss.positives) if loss.coupled else 1)
    return (len(design) + size) * (size + 40) ** 2 <= _MOST_PRODUCTS


class SmallNewton:
    """Holds its `weights` between calls, to start the next penalty warm."""

    def __init__(self, design: DesignMatrix, loss: Loss) -> None:
        self.weights = np.zeros((len(loss.positives), design.width))
        self._features, self._loss = design.in_full(), loss
        self._n_coupled = n_coupled = len(loss.positives) if loss.coupled else 1
        self._gradient = np.empty((n_coupled, design.width))
        self._margins = np.empty(n_coupled)
        self._roots = np.empty((len(design), self._gradient.size))
        self._hessian = np.empty((self._gradient.size,) * 2)
        self._blocks = self._hessian.reshape(self._gradient.shape * 2)
        self._own_blocks = np.einsum("kikj->kij", self._blocks)  # A view, as is the diagonal.
        self._diagonal = np.einsum("kiki->ki", self._blocks)

    def minimise(self, ridge: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        """As `Newton.minimise`, taking separate problems in turn."""
        floor, firsts = (
            objective_floor(self._loss, ridge),
            range(0, len(self.weights), self._n_coupled),
        )
        counts, settled = zip(
            *(self._minimise(f, ridge, floor, tol, max_iter) for f in firsts), strict=True
        )
        return max(counts), all(settled)

    def _minimise(
        self, first: int, ridge: Floats, floor: float, tol: float, max_iter: int
    ) -> tuple[int, bool]:
        loss, weights = self._loss, self.weights[first : first + self._n_coupled]
        rows = self._features, loss.codes, loss.weights, loss.positives[first]
        results = self._margins, self._gradient, self._roots
        expand = partial(_expand, *rows, isinstance(loss, SquaredHinge), ridge, results)
        objective, n_curved = expand(weights)
        for iteration in range(1, max_iter + 1):
            checkpoint()
            rise = self._solved(self._roots[:n_curved], ridge)
            promised, before = float(np.vdot(self._gradient, rise)), objective
            for halvings in range(MOST_HALVINGS):
                length = 0.5**halvings
                trial = weights - length * rise
                reached, n_curved = expand(trial)
                if is_enough(reached, before, length * promised):
                    weights[:], objective = trial, reached
                    break
            if has_settled(objective, before, promised, tol, floor):
                return iteration, True
        return max_iter, False

    def _solved(self, roots: Floats, ridge: Floats) -> Floats:
        """The Hessian's inverse times the gradient."""
        np.dot(roots.T, roots, out=self._hessian)
        if self._loss.coupled:
            self._own_blocks[:] = 0.0
            others = self._blocks.sum(axis=2)
            self._hessian *= -1.0
            self._own_blocks[:] = others
        self._diagonal[:] = padded(self._diagonal + ridge)
        solved = self._gradient.copy()
        factor = np.linalg.cholesky(self._hessian).astype(np.float64, copy=False)
        solve_in_place(factor[None], solved.reshape(1, -1))
        if self._loss.coupled:  # A shift of all classes alike changes no probability.
            solved -= solved.sum(axis=0) / len(solved)
        return solved


@borrowing_vector_kernel
def _expand(
    features: Floats,
    codes: Ints,
    row_weights: Floats,
    positive: int,
    is_hinge: bool,
    ridge: Floats,
    results: tuple[Floats, Floats, Floats],
    weights: Floats,
) -> tuple[float, int]:
    """Fill `gradient` and the first rows of Z, `roots`. Return the objective and their count."""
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
