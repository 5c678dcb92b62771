"""Dual coordinate ascent for a smooth loss on sparse rows (Shalev-Shwartz and Zhang, 2013).

The passes that it needs grow with C times a row's sum of squares, but not with the number of rows
or the spread of the words' frequencies, which are what slow Newton's method on text.

A constant feature would couple every row to all the others. So the intercept takes only a small
`share` of each step, and is corrected after each pass, as in the method of multipliers. That also
serves an intercept with no penalty.
"""

import math
from collections.abc import Iterator

import numpy as np

from foldwise.classifiers.linear import dual_passes
from foldwise.classifiers.linear.design import DesignMatrix, zero_lanes
from foldwise.classifiers.linear.losses import Loss, SquaredHinge
from foldwise.classifiers.linear.newton import MOST_FACTOR_CELLS
from foldwise.classifiers.linear.passes import shuffle
from foldwise.runtime.arrays import Floats
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.threads import checkpoint

_PASSES_PER_ITERATION = 10  # So that `max_iter` buys about as much as it does of Newton's method.
_FINEST_TOL = 1e-5  # Of what float32 can reach.
_LARGEST_COST = 1e8
_MOST_STIFFNESS = 10_000
_PATIENCE = 40  # Passes in which the error must fall to a third, for one output.
_LONGEST_REST = 10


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
        self._weights = zero_lanes(design.width, np.float32, n_lanes)
        self._duals = zero_lanes(len(design), np.float32, n_lanes)
        self._intercept_state = np.zeros(n_lanes), np.zeros(n_lanes)
        self._order, self._n_shuffles = np.arange(len(design)), 0
        self._norms = np.empty(len(design))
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
        values = design.rough.lane_values
        rows = dual_passes.SparseRows(
            design.starts, design.indices, values, loss.codes, costs, norms
        )
        # A light class pins its intercept loosely, so the correction needs a larger share.
        share = 0.05 * float(norms.mean()) + 4 / np.bincount(loss.codes, costs).min()
        pull = ridge[0] / strength / max(design.constant**2, 1e-100)
        share = share / (1 + share * pull) if design.constant else 0.0

        enough = max(tol, _FINEST_TOL)
        if isinstance(loss, SquaredHinge):
            passes = self._hinge_passes(rows, share, pull, enough)
        else:
            passes = self._log_passes(rows, share, pull)
        patience = _PATIENCE * min(len(loss.positives), 8)  # Lanes make more of them cheap.
        n_passes, check_at, before, least = 0.0, 0.0, math.inf, math.inf
        for work, error in passes:
            n_passes, least = n_passes + work, min(least, error)
            if error <= enough or n_passes >= _PASSES_PER_ITERATION * max_iter:
                break
            if n_passes >= check_at:
                if not 3 * least < before:
                    break
                check_at, before = check_at + patience, least
        n_iter = min(max_iter, math.ceil(n_passes / _PASSES_PER_ITERATION))
        return n_iter, error <= tol

    def _log_passes(
        self, rows: dual_passes.SparseRows, share: float, pull: float
    ) -> Iterator[tuple[float, float]]:
        """After each pass, yield the work done and the `tol` that is met.

        The duality gap must fall to tol^1.5 / 10 of the objective, about where Newton would end.
        """
        weights, n_outputs = self._weights, len(self._loss.positives)
        scratch = np.empty((2, weights.shape[1]), np.float32)
        while True:
            state = rows, self._shuffled(), np.float32(share), weights, self._duals
            if n_outputs == 1:
                gap, value = dual_passes.binary_pass(*state, scratch[0], 1, True)
            else:
                gap, value = dual_passes.softmax_pass(*state, scratch, n_outputs)
            excess = dual_passes.correct_intercepts(weights, *self._intercept_state, share, pull)
            objective = value + 0.5 * float(np.vdot(weights[1:], weights[1:]))
            gap += share * excess**2
            yield 1.0, (10 * gap / (objective + 1e-30)) ** (2 / 3)

    def _hinge_passes(
        self, rows: dual_passes.SparseRows, share: float, pull: float, tol: float
    ) -> Iterator[tuple[float, float]]:
        """After each pass over all rows, yield the work done and the spread of the dual's slopes.

        In between, rows far beyond the hinge rest until the others' slopes have fallen tenfold.
        """
        weights, positives, n_rows = self._weights, self._loss.positives, len(self._order)
        clearances = np.zeros(n_rows, np.float32)
        is_awake, work, goal = None, 0.0, 0.0
        while True:
            order = self._shuffled()
            order = order if is_awake is None else order.compress(is_awake.take(order))
            state = rows, order, np.float32(share), weights, self._duals, clearances
            if len(positives) == 1:
                slope, _ = dual_passes.binary_pass(*state, positives[0], False)
            else:
                slope = dual_passes.hinges_pass(*state, positives[0], len(positives))
            excess = dual_passes.correct_intercepts(weights, *self._intercept_state, share, pull)
            slope = max(slope, share * excess)
            work += len(order) / n_rows + 0.05
            if is_awake is None:
                yield work, 2 * slope
                work, goal = 0.0, max(0.1 * slope, tol / 2)
            is_awake = clearances <= slope if slope > goal and work < _LONGEST_REST else None

    def _shuffled(self) -> np.ndarray:
        checkpoint()
        self._n_shuffles += 1
        shuffle(self._order, 0, self._n_shuffles)
        return self._order
