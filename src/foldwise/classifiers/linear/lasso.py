"""A smooth loss plus sum(lasso * |weights|) + sum(ridge * weights^2) / 2."""

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import Loss
from foldwise.classifiers.linear.newton import Solution
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

_STEPS_PER_ITERATION = 50  # So that `max_iter` buys about as much as it does of Newton's method.
_FEWEST_FREED, _ROUGH_STEPS = 500, 15
_TALL = 50  # With so many rows for each feature, the loss costs more than all the weights do.


def minimise_lasso(
    design: DesignMatrix, loss: Loss, lasso: Floats, ridge: Floats, tol: float, max_iter: int
) -> Solution:
    """Minimise by L-BFGS-B.

    Each weight is the difference of two non-negative parts. That makes the problem smooth with
    bounds, and a weight whose parts both rest on their bound is exactly 0. Of many weights, most
    stay 0, so each round frees only the others and those most in need of moving.
    """
    from scipy.optimize import Bounds, minimize  # Slow to import, and seldom needed.

    start = loss.at(np.zeros((len(loss.positives), len(design))))
    total = start.value.sum()
    curvatures = design.square_sums(start.curvatures) + ridge
    units = np.sqrt(total / np.where(curvatures > 1e-280, curvatures, 1.0)).ravel()
    flat_lasso, flat_ridge = (
        np.broadcast_to(each, curvatures.shape).ravel() for each in (lasso, ridge)
    )
    weights = np.zeros(len(units))

    def smooth_part() -> tuple[float, Floats]:
        checkpoint()
        here = loss.at(design.margins(weights.reshape(curvatures.shape)))
        return here.value.sum(), design.sums(here.slopes).ravel()

    def objective(parts: Floats, free: Ints) -> tuple[float, Floats]:
        above, below = parts.reshape(2, -1) * units[free]
        weights[free] = own = above - below
        (value, slopes), l1, l2 = smooth_part(), flat_lasso[free], flat_ridge[free]
        value += l1 @ (above + below) + 0.5 * l2 @ own**2
        gradient = slopes[free] + l2 * own
        return value / total, (
            np.array([l1 + gradient, l1 - gradient]) * units[free]
        ).ravel() / total

    most_steps, n_steps, is_final = _STEPS_PER_ITERATION * max_iter, 0, False
    while n_steps < most_steps:
        excess = (np.abs(smooth_part()[1]) - flat_lasso) * units / total
        wanting = np.flatnonzero((weights == 0) & (excess > tol / 100))
        if is_final and not len(wanting):
            break
        free = np.flatnonzero(weights)
        most_new = max(len(free), _FEWEST_FREED)
        is_final = len(wanting) <= most_new // 4
        free = np.append(free, wanting[np.argsort(-excess[wanting], kind="stable")[:most_new]])
        if len(weights) <= _FEWEST_FREED or len(design) >= _TALL * design.width:
            free, is_final = np.arange(len(weights)), True
        if not len(free):
            break
        left = most_steps - n_steps if is_final else min(most_steps - n_steps, _ROUGH_STEPS)
        result = minimize(
            objective,
            np.maximum(np.outer([1, -1], weights[free] / units[free]), 0).ravel(),
            args=(free,),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.inf),
            options={"maxiter": left, "maxfun": 4 * left, "gtol": tol / 100, "ftol": 1e-15},
        )
        weights[free] = np.subtract(*result.x.reshape(2, -1)) * units[free]
        n_steps += max(result.nit, 1)
        if is_final and (len(free) == len(weights) or not result.nit):
            break
    n_iter = max(1, -(-n_steps // _STEPS_PER_ITERATION))
    return Solution(weights.reshape(curvatures.shape), n_iter, n_steps < most_steps)
