"""A smooth loss plus sum(lasso * |weights|) + sum(ridge * weights^2) / 2."""

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.losses import Loss
from foldwise.classifiers.linear.newton import Solution
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import checkpoint

_STEPS_PER_ITERATION = 50  # So that `max_iter` buys about as much as it does of Newton's method.


def minimise_lasso(
    design: DesignMatrix, loss: Loss, lasso: Floats, ridge: Floats, tol: float, max_iter: int
) -> Solution:
    """Minimise by L-BFGS-B.

    Each weight is the difference of two non-negative parts. That makes the problem smooth with
    bounds, and a weight whose parts both rest on their bound is exactly 0.
    """
    from scipy.optimize import Bounds, minimize  # Slow to import, and seldom needed.

    start = loss.at(np.zeros((len(loss.positives), len(design))))
    total = start.value.sum()
    curvatures = design.square_sums(start.curvatures) + ridge
    units = np.sqrt(total / np.where(curvatures > 1e-280, curvatures, 1.0))

    def objective(flat: Floats) -> tuple[float, Floats]:
        checkpoint()
        above, below = flat.reshape(2, *units.shape) * units
        weights = above - below
        here = loss.at(design.margins(weights))
        value = here.value.sum() + np.sum(lasso * (above + below) + 0.5 * ridge * weights**2)
        gradient = design.sums(here.slopes) + ridge * weights
        return value / total, (
            np.array([lasso + gradient, lasso - gradient]) * units / total
        ).ravel()

    most_steps = _STEPS_PER_ITERATION * max_iter
    result = minimize(
        objective,
        np.zeros(2 * units.size),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, np.inf),
        options={"maxiter": most_steps, "maxfun": 2 * most_steps, "gtol": tol / 100, "ftol": 1e-15},
    )
    above, below = result.x.reshape(2, *units.shape) * units
    n_iter = max(1, -(-result.nit // _STEPS_PER_ITERATION))
    return Solution(above - below, n_iter, result.status != 1)
