"""The small regression behind both calibration and blending.

Find weights w >= 0 and a bias b per class so that softmax(sum_m w[m] * terms[m] + b) has the
least log loss, under ridge penalties. Newton's method; each step's quadratic is solved by
coordinate descent, which keeps the weights non-negative.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.linear.newton import minimise
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel

_MOST_STEPS = 30
_NEGLIGIBLE = 1e-6
# With more, the biases' Hessian gives way to its diagonal bound: shorter steps, but far cheaper.
_MOST_COUPLED_CLASSES = 32


def fit_softmax(
    terms: Floats32,
    truth: Ints,
    row_weights: Floats,
    prior: Floats,
    ridge: float,
    bias_ridge: float | None = None,
) -> tuple[Floats, Floats]:
    """Return (weights, bias) for `terms` of shape (terms, rows, classes).

    The weights are drawn toward `prior`. Without a `bias_ridge`, the bias stays zero.
    """
    n_terms, _, n_classes = terms.shape
    n_biases = 0 if bias_ridge is None else n_classes
    centre = np.concatenate([prior, np.zeros(n_biases)])
    ridges = np.array([ridge] * n_terms + [bias_ridge] * n_biases, dtype=np.float64)
    # As if one more row had been wrong, so that perfect scores do not claim certainty.
    doubt = 1.0 / (float(row_weights.sum()) + 2.0)
    room = np.empty(len(centre)), np.empty((len(centre),) * 2), np.empty((2, n_terms + n_classes))
    loss = _LogLoss(terms, truth, row_weights, doubt, centre, ridges, *room)
    solution = minimise(loss, centre, 0.0, _MOST_STEPS).weights
    return solution[:n_terms], solution[n_terms:] if n_biases else np.zeros(n_classes)


class _LogLoss(NamedTuple):
    """The `Objective` of the weights and then the biases, with room for its derivatives."""

    terms: Floats32
    truth: Ints
    row_weights: Floats
    doubt: float
    centre: Floats
    ridges: Floats
    gradient: Floats
    hessian: Floats
    scratch: Floats

    def value_at(self, weights: Floats) -> np.float64:
        return np.float64(_evaluate(self, weights))

    def newton_step(self, weights: Floats, value: float) -> tuple[Floats, float] | None:
        step = np.zeros(len(weights))
        gain = _bounded_step(self.hessian, self.gradient, weights, len(self.terms), step)
        return None if gain < 1e-5 * (value + 1.0) else (step, gain)


@borrowing_kernel
def _evaluate(objective: _LogLoss, solution: Floats) -> float:
    """Fill the gradient and Hessian at `solution`, and return the penalised log loss."""
    terms, truth, row_weights, doubt, centre, ridges, gradient, hessian, scratch = objective
    n_terms, n_rows, n_classes = terms.shape
    has_bias = len(solution) > n_terms
    shares, means = scratch[0], scratch[1]
    loss = 0.0
    for i in range(len(solution)):
        gradient[i] = ridges[i] * (solution[i] - centre[i])
        loss += 0.5 * gradient[i] * (solution[i] - centre[i])
        for j in range(len(solution)):
            hessian[i, j] = ridges[i] if i == j else 0.0
    for row in range(n_rows):
        weight, top = row_weights[row], -np.inf
        for c in range(n_classes):
            logit = solution[n_terms + c] if has_bias else 0.0
            for m in range(n_terms):
                logit += solution[m] * terms[m, row, c]
            shares[c], top = logit, max(top, logit)
        total = 0.0
        for c in range(n_classes):
            target = 1.0 - doubt if c == truth[row] else doubt / (n_classes - 1)
            loss -= weight * target * (shares[c] - top)
            shares[c] = np.exp(shares[c] - top) if shares[c] > top - 18.0 else 0.0
            total += shares[c]
        loss += weight * np.log(total)
        for m in range(n_terms):
            means[m] = 0.0
        for c in range(n_classes):
            shares[c] /= total
            target = 1.0 - doubt if c == truth[row] else doubt / (n_classes - 1)
            for m in range(n_terms):
                means[m] += shares[c] * terms[m, row, c]
                gradient[m] += weight * (shares[c] - target) * terms[m, row, c]
            if has_bias:
                gradient[n_terms + c] += weight * (shares[c] - target)
        for c in range(n_classes):
            if shares[c] < _NEGLIGIBLE:
                continue
            for m in range(n_terms):
                pull = weight * shares[c] * (terms[m, row, c] - means[m])
                for k in range(n_terms):
                    hessian[m, k] += pull * (terms[k, row, c] - means[k])
                if has_bias:
                    hessian[m, n_terms + c] += pull
                    hessian[n_terms + c, m] += pull
            if has_bias:
                hessian[n_terms + c, n_terms + c] += weight * shares[c]
                for k in range(n_classes if n_classes <= _MOST_COUPLED_CLASSES else 0):
                    hessian[n_terms + c, n_terms + k] -= weight * shares[c] * shares[k]
    return loss


@borrowing_kernel
def _bounded_step(
    hessian: Floats, gradient: Floats, solution: Floats, n_bounded: int, step: Floats
) -> float:
    """Fill the zeroed `step` with the best under the quadratic model, and return its gain."""
    gain = 0.0
    for _ in range(500):
        gained = 0.0
        for i in range(len(step)):
            change = -gradient[i] / hessian[i, i]
            if i < n_bounded:
                change = max(change, -solution[i] - step[i])
            gained -= change * (gradient[i] + 0.5 * hessian[i, i] * change)
            step[i] += change
            for j in range(len(step)):
                gradient[j] += hessian[i, j] * change
        gain += gained
        if gained <= 1e-5 * gain:
            break
    return gain
