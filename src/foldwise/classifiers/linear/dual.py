"""Dual coordinate ascent for a smooth loss on sparse rows (Shalev-Shwartz and Zhang, 2013).

The passes that it needs grow with C times a row's sum of squares, but not with the number of rows
or the spread of the words' frequencies, which slow Newton's method 3 to 18 times on text.

A constant feature would couple every row to all the others. So the intercept takes only a small
`share` of each step, and is corrected after each pass, as in the method of multipliers. That also
serves an intercept with no penalty.
"""

import math

import numpy as np

from foldwise.classifiers.linear import dual_passes
from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import Loss, SquaredHinge
from foldwise.classifiers.linear.newton import MOST_FACTOR_CELLS
from foldwise.classifiers.linear.passes import shuffle
from foldwise.runtime.arrays import Floats
from foldwise.runtime.jit.simd import LANES, aligned
from foldwise.runtime.threads import checkpoint

_PASSES_PER_ITERATION = 10  # So that `max_iter` buys about as much as it does of Newton's method.
_FINEST_TOL = 1e-5  # Of what float32 can reach.
_LARGEST_COST = 1e8
_MOST_STIFFNESS = 10_000
_PATIENCE = 40  # Passes in which the error must fall to a third, for one output.
_STRIDE = np.float32(1.2)  # Going past each minimum saves a sixth of the passes.


def suits_dual_ascent(design: DesignMatrix, n_outputs: int) -> bool:
    """Whether the rows are sparse, and too wide for a cheap factorisation of the Hessian."""
    is_wide = n_outputs * design.width**2 > min(2 * design.size, MOST_FACTOR_CELLS)
    return is_wide and not design.dense.size


class DualAscent:
    """Holds its solution between calls, to start the next penalty warm."""

    def __init__(self, design: DesignMatrix, loss: Loss) -> None:
        self._design, self._loss = design, loss
        n_outputs = len(loss.positives)
        n_lanes = 1 if n_outputs == 1 else -(-n_outputs // LANES) * LANES
        self._weights = aligned((design.width, n_lanes), make=np.zeros)
        self._duals = aligned((len(design), n_lanes), make=np.zeros)
        self._intercept_state = np.zeros(n_lanes), np.zeros(n_lanes)
        self._order, self._n_shuffles = np.arange(len(design)), 0
        self._values, self._norms = design.values.astype(np.float32), np.empty(len(design))
        dual_passes.fill_norms(design.starts, design.values, self._norms)

    @property
    def weights(self) -> Floats:
        weights = np.array(self._weights[:, : len(self._loss.positives)].T, np.float64, order="C")
        weights[:, 0] /= self._design.constant or 1.0
        return weights

    def minimise(self, ridge: Floats, tol: float, max_iter: int) -> tuple[int, bool]:
        """Return the iterations used and whether `tol` was met. It gives up if progress is slow.

        `ridge` is the same for every feature but the constant.
        """
        design, loss, strength = self._design, self._loss, ridge[-1]
        if not (
            loss.weights.max() / _LARGEST_COST < strength < loss.weights.min() * _LARGEST_COST
            and loss.weights @ self._norms < _MOST_STIFFNESS * strength * len(design)
            and self._norms.max() < _LARGEST_COST
        ):
            return 0, False
        costs, norms = (loss.weights / strength).astype(np.float32), self._norms.astype(np.float32)
        rows = dual_passes.SparseRows(
            design.starts, design.indices, self._values, loss.codes, costs, norms
        )
        # A light class pins its intercept loosely, so the correction needs a larger share.
        share = 0.05 * float(norms.mean()) + 4 / np.bincount(loss.codes, costs).min()
        pull = ridge[0] / strength / max(design.constant**2, 1e-100)
        share = share / (1 + share * pull) if design.constant else 0.0

        state = dual_passes.Ascent(self._weights, self._duals, np.float32(share), _STRIDE)
        enough = max(tol, _FINEST_TOL)
        patience = _PATIENCE * min(len(loss.positives), 8)  # Lanes make more of them cheap.
        check_at, before, least = 0, math.inf, math.inf
        for n_passes in range(1, _PASSES_PER_ITERATION * max_iter + 1):
            error = self._pass(rows, state, pull)
            least = min(least, error)
            if error <= enough:
                break
            if n_passes >= check_at:
                if not 3 * least < before:
                    break
                check_at, before = check_at + patience, least
        return math.ceil(n_passes / _PASSES_PER_ITERATION), error <= tol

    def _pass(self, rows: dual_passes.SparseRows, state: dual_passes.Ascent, pull: float) -> float:
        """Visit every row, and return the `tol` that is met.

        For the hinge that is the spread of the dual's slopes. For the log loss, the duality gap
        must fall to tol^1.5 / 10 of the objective, about where Newton would end.
        """
        checkpoint()
        self._n_shuffles += 1
        shuffle(self._order, 0, self._n_shuffles)
        weights, positives, share = state.weights, self._loss.positives, float(state.share)
        given, is_hinge = (rows, self._order, state), isinstance(self._loss, SquaredHinge)
        if len(positives) == 1:
            error, value = dual_passes.binary_pass(*given, positives[0], not is_hinge)
        elif is_hinge:
            error = dual_passes.hinges_pass(*given, positives[0], len(positives))
        else:
            scratch = np.empty((2, weights.shape[1]), np.float32)
            error, value = dual_passes.softmax_pass(*given, scratch, len(positives))
        excess = dual_passes.correct_intercepts(weights, *self._intercept_state, share, pull)
        if is_hinge:
            return 2 * max(error, share * excess)
        objective = value + 0.5 * float(np.vdot(weights[1:], weights[1:]))
        return (10 * (error + share * excess**2) / (objective + 1e-30)) ** (2 / 3)
