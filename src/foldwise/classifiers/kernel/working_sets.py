"""Solves two classes too large for their Gram matrix, by solving a part of the rows at a time."""

import numpy as np

from foldwise.classifiers.kernel import smo
from foldwise.classifiers.kernel.gram import Buffers
from foldwise.classifiers.kernel.in_memory import solve_whole
from foldwise.classifiers.kernel.path import CostPath
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.simd import PANEL
from foldwise.runtime.threads import Workers, checkpoint

_LEAST_ROWS = 512
_SPARE_ROWS = 64
_LOOSENESS = 0.05  # A part need only be solved to this share of the whole problem's violation.


class WorkingSets:
    """Solves a problem too large for its Gram matrix, a subset of the rows at a time.

    Each round solves the chosen rows, then carries their changes to the others' residuals.
    """

    def __init__(self, path: CostPath, most_rows: int, buffers: Buffers, workers: Workers) -> None:
        self._path, self._workers = path, workers
        self._most_rows = min(most_rows, len(path.gram))
        self._buffers = buffers
        # Pages cost nothing until touched, and growing by steps would touch new ones each time.
        if path.gram.is_single:
            buffers.get("values", self._most_rows * (self._most_rows + PANEL))
        if not path.gram.points.quick_by_row:
            buffers.get("products", self._most_rows**2)
        self._random = np.random.default_rng(0)
        self._state = np.zeros((4, len(path.gram)))  # a, r, low and high.

    def solve(self) -> None:
        duals, bounds, state = self._path.duals, self._path.bounds, self._state
        is_first = duals.residuals[0, 0] > 0
        state[1] = duals.residuals[0, 0]
        for c, bound in enumerate(bounds):
            state[2], state[3] = np.where(is_first, 0.0, -bound), np.where(is_first, bound, 0.0)
            if c:
                smo.warm_start(
                    state.reshape(-1), len(bound), len(bound), bound[0] / bounds[c - 1, 0]
                )
            duals.violations[c], duals.intercepts[c], duals.steps[c] = self._rounds(
                c == len(bounds) - 1
            )
            duals.coefficients[c, 0], duals.residuals[c, 0] = state[:2]

    def _rounds(self, last: bool) -> tuple[float, float, int]:
        """Return the violation, the intercept and the steps taken."""
        (a, residual, low, high), limits = self._state, self._path.limits
        steps, stalled = 0, False
        while True:
            checkpoint()
            rising = np.where(a < high, residual, -np.inf)
            falling = np.where(a > low, residual, np.inf)
            top, bottom = float(rising.max()), float(falling.min())
            ended = not top - bottom >= limits.tolerance or steps >= limits.most_steps or stalled
            if ended or (last and limits.thinnest and self._too_thin()):
                return max(top - bottom, 0.0), (top + bottom) / 2, steps
            chosen = self._choose(rising, falling)
            part_limits = limits._replace(
                tolerance=max(0.5 * limits.tolerance, _LOOSENESS * (top - bottom)),
                least_steps=0,
                most_steps=min(limits.most_steps - steps, 100 * len(chosen)),
                thinnest=0.0,
            )
            solved, taken = self._solve_part(chosen, part_limits)
            changes = solved - a[chosen]
            moved = np.flatnonzero(changes)
            a[chosen] = solved
            self._path.gram.add_rows(
                chosen[moved], -changes[None, moved], residual[None], self._workers
            )
            steps, stalled = steps + taken, not len(moved)

    def _choose(self, rising: Floats, falling: Floats) -> Ints:
        """The free rows, which settle only together, and those most in need of rising or falling.

        Where too many need to, luck has a say: the worst are mislabelled rows, which tell little
        of where the boundary lies.
        """
        a, residual = self._state[:2]
        free, extremes = np.flatnonzero(rising == falling), [rising.argmax(), falling.argmin()]
        intercept = residual[free if len(free) else extremes].mean()
        # Every round pays again for the free rows, so it takes on more new ones as they grow.
        size = min(_LEAST_ROWS + (3 * len(free) + int(np.count_nonzero(a))) // 2, self._most_rows)
        if 4 * len(free) > 3 * size:
            free = self._random.choice(free, size // 2, replace=False)
        chosen = [free, np.array(extremes)]
        for need in (rising - intercept, intercept - falling):
            need[free] = -np.inf
            wanting = np.flatnonzero(need > 0)
            need[wanting] *= self._random.random(len(wanting)) ** 4
            count = min((size - len(free) - 2) // 2, len(wanting) + _SPARE_ROWS + len(free) // 4)
            chosen.append(np.argpartition(-need, count)[:count])
        return np.unique(np.concatenate(chosen))

    def _solve_part(self, chosen: Ints, limits: smo.Stopping) -> tuple[Floats, int]:
        """Return the chosen rows' new coefficients, and the steps taken."""
        a, residual, low, high = self._state.take(chosen, axis=1)
        n_first = np.count_nonzero(high)
        counts = np.array([n_first, len(chosen) - n_first])
        duals = smo.Duals.unsolved(counts, 1)
        duals.coefficients[0, 0], duals.residuals[0, 0] = a, residual
        part = CostPath(self._path.gram.among(chosen), counts, (high - low)[None], limits, duals)
        solve_whole([part], self._buffers, self._workers, 1)
        return duals.coefficients[0, 0], int(duals.steps[0, 0])

    def _too_thin(self) -> bool:
        """The test that `smo` makes of a whole problem."""
        a, residual = self._state[:2]
        total, size = np.abs(a).sum(), np.abs(a * self._path.gram.diagonal()).sum()
        return bool(
            total and 4 * (total - a @ residual) <= self._path.limits.thinnest * total * size
        )
