"""Coordinate descent on the dual of the hinge loss (Hsieh and others, 2008).

With signs y and weights w = sum(dual * y * x), minimise |w|^2 / 2 - sum(dual) over
0 <= dual <= C * row weight. Each coordinate has a closed-form minimum.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.linear.design import DesignArrays, DesignMatrix
from foldwise.classifiers.linear.newton import Solution
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import checkpoint

_PRODUCTS_PER_CALL = 5 * 10**7


class _Descent(NamedTuple):
    """A descent under way. The active rows are the first of `order`.

    `shrinking` holds their count and the last pass's worst violation, and `random` a generator.
    """

    duals: Floats
    weights: Floats
    order: Ints
    shrinking: Floats
    random: np.ndarray


class DualDescent:
    """One class against the rest. Holds its solution between calls, to start the next C warm."""

    def __init__(self, design: DesignMatrix, signs: Floats, seed: int) -> None:
        self._design, self._signs = design, signs
        self._duals = np.zeros(len(design))
        self._random = np.array([seed], dtype=np.uint64)

    def solve(self, limits: Floats, tol: float, max_iter: int) -> Solution:
        """Go on until all slopes are within `tol`. An iteration is a whole pass's worth of rows."""
        design, n_rows = self._design, len(self._design)
        np.minimum(self._duals, limits, out=self._duals)
        weights = design.sums((self._duals * self._signs)[None])
        shrinking = np.array([n_rows, np.inf])
        state = _Descent(self._duals, weights[0], np.arange(n_rows), shrinking, self._random)
        visits_per_call = 1 + _PRODUCTS_PER_CALL * n_rows // (design.size + 30 * n_rows)
        visits, converged = 0, False
        while visits < max_iter * n_rows and not converged:
            checkpoint()
            most = min(visits_per_call, max_iter * n_rows - visits)
            visited, converged = _descend(design.arrays, self._signs, limits, state, tol, most)
            visits += visited
        return Solution(weights, min(max_iter, -(-visits // n_rows)), converged)


@borrowing_vector_kernel
def _descend(
    design: DesignArrays, signs: Floats, limits: Floats, state: _Descent, tol: float, most: int
) -> tuple[int, bool]:
    """Pass over the active rows until `most` visits have been made.

    A row pressed against its bound harder than the last pass's worst violation is set aside.
    All return once the rest have settled, or their violations have fallen tenfold.
    """
    constant, dense, starts, indices, values = design
    duals, weights, order, shrinking, random = state
    n_active, slack, visits = int(shrinking[0]), shrinking[1], 0
    recheck = tol
    while visits < most:
        worst, place, whole = 0.0, 0, n_active == len(order)
        visits += n_active + 1
        while place < n_active:
            random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1)
            pick = place + (np.int64(random[0] >> np.uint64(33)) * (n_active - place) >> 31)
            row = order[pick]
            order[pick] = order[place]
            order[place] = row
            margin, norm = weights[0] * constant, constant * constant
            for col in range(dense.shape[1]):
                margin += weights[1 + col] * dense[row, col]
                norm += dense[row, col] * dense[row, col]
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                margin += weights[indices[entry]] * values[entry]
                norm += values[entry] * values[entry]
            slope, dual = signs[row] * margin - 1, duals[row]
            pressed = (dual == 0 and slope >= 0) or (dual == limits[row] and slope <= 0)
            if pressed and abs(slope) > slack:
                n_active -= 1
                order[place] = order[n_active]
                order[n_active] = row
                continue
            place += 1
            if not pressed:
                worst = max(worst, abs(slope))
                duals[row] = min(max(dual - slope / norm, 0.0), limits[row])
                change = (duals[row] - dual) * signs[row]
                weights[0] += change * constant
                for col in range(dense.shape[1]):
                    weights[1 + col] += change * dense[row, col]
                for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    weights[indices[entry]] += change * values[entry]
        slack = worst
        if whole:
            if worst <= tol:
                return visits, True
            recheck = max(tol, 0.1 * worst)
        elif worst <= recheck:
            n_active = len(order)
    shrinking[0], shrinking[1] = n_active, slack
    return visits, False
