"""The small regression behind both calibration and blending.

Find weights w >= 0 and a bias b per class so that softmax(sum_m w[m] * terms[m] + b) has the
least log loss, under ridge penalties. Newton's method; each step's quadratic is solved by
coordinate descent, which keeps the weights non-negative.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.kernel.loops import exponentiate
from foldwise.classifiers.linear.newton import minimise
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel

_MOST_STEPS = 30
_ROWS_PER_BLOCK = 128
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
    n_terms, n_rows, n_classes = terms.shape
    n_biases = 0 if bias_ridge is None else n_classes
    centre = np.concatenate([prior, np.zeros(n_biases)])
    ridges = np.array([ridge] * n_terms + [bias_ridge] * n_biases, dtype=np.float64)
    # As if one more row had been wrong, so that perfect scores do not claim certainty.
    doubt = 1.0 / (float(row_weights.sum()) + 2.0)
    targets = np.full((n_classes, n_rows), doubt / (n_classes - 1))
    targets[truth, np.arange(n_rows)] = 1 - doubt
    targets *= row_weights
    terms = np.ascontiguousarray(terms.transpose(0, 2, 1))
    observed = np.append(np.einsum("mcr,cr->m", terms, targets), targets.sum(axis=1)[:n_biases])
    scratch = np.zeros((n_terms + n_classes + 2, _ROWS_PER_BLOCK))
    room = np.empty(len(centre)), np.empty((len(centre),) * 2), scratch
    loss = _LogLoss(terms, row_weights, observed, centre, ridges, *room)
    solution = minimise(loss, centre, 0.0, _MOST_STEPS).weights
    return solution[:n_terms], solution[n_terms:] if n_biases else np.zeros(n_classes)


class _LogLoss(NamedTuple):
    """The `Objective` of the weights and then the biases, with room for its derivatives.

    terms : (terms, classes, rows), so that loops over rows vectorise.
    observed : the weighted total, under the true classes, of what each unknown multiplies.
    scratch : for a block of rows, each term's mean, each class's share, and two spare lines.
    """

    terms: Floats32
    row_weights: Floats
    observed: Floats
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


@borrowing_vector_kernel
def _evaluate(objective: _LogLoss, solution: Floats) -> float:
    """Fill the gradient and Hessian at `solution`, and return the penalised log loss.

    They are the totals of each row's means and covariances, under its predicted shares.
    """
    terms, row_weights, observed, centre, ridges, gradient, hessian, scratch = objective
    n_terms, n_classes, n_rows = terms.shape
    n, loss, ones, weighted = len(solution), 0.0, scratch[-2], scratch[-1]
    for i in range(n):
        gradient[i] = ridges[i] * (solution[i] - centre[i]) - observed[i]
        loss += 0.5 * ridges[i] * (solution[i] - centre[i]) ** 2 - solution[i] * observed[i]
        for j in range(n):
            hessian[i, j] = ridges[i] if i == j else 0.0
    for start in range(0, n_rows, _ROWS_PER_BLOCK):
        weights = row_weights[start : start + _ROWS_PER_BLOCK]
        size = len(weights)
        loss += _set_shares(terms, start, weights, solution, scratch)
        ones.fill(1.0)
        for m in range(n_terms):
            means = scratch[m]
            for r in range(size):
                means[r] = 0.0
            for c in range(n_classes):
                shares, cells = scratch[n_terms + c], terms[m, c, start:]
                for r in range(size):
                    means[r] += shares[r] * cells[r]
                    weighted[r] = shares[r] * cells[r] * weights[r]
                for k in range(m + 1):
                    hessian[m, k] += _dot(weighted, terms[k, c, start:], size)
                if n > n_terms:
                    hessian[n_terms + c, m] += _dot(weighted, ones, size)
        for i in range(n):  # A bias's mean is its class's share, which follows the terms' means.
            for r in range(size):
                weighted[r] = scratch[i, r] * weights[r]
            total = _dot(scratch[i], weights, size)
            gradient[i] += total
            hessian[i, i] += total if i >= n_terms else 0.0
            for j in range(i + 1 if n_classes <= _MOST_COUPLED_CLASSES else min(i + 1, n_terms)):
                hessian[i, j] -= _dot(weighted, scratch[j], size)
    for i in range(n):
        for j in range(i):
            hessian[j, i] = hessian[i, j]
    return loss


@borrowing_vector_kernel
def _set_shares(
    terms: Floats32, start: int, weights: Floats, solution: Floats, scratch: Floats
) -> float:
    """Put a block's shares in `scratch`, and return the weighted sum of its log normalisers."""
    n_terms, n_classes, _ = terms.shape
    size, tops, totals = len(weights), scratch[-2], scratch[-1]
    for c in range(n_classes):
        logits, bias = (
            scratch[n_terms + c],
            solution[n_terms + c] if len(solution) > n_terms else 0.0,
        )
        for r in range(size):
            logits[r] = bias
        for m in range(n_terms):
            cells, weight = terms[m, c, start:], solution[m]
            for r in range(size):
                logits[r] += weight * cells[r]
        for r in range(size):
            tops[r] = logits[r] if c == 0 or logits[r] > tops[r] else tops[r]
            totals[r] = 0.0
    for c in range(n_classes):
        shares = scratch[n_terms + c, :size]
        for r in range(size):
            shares[r] -= tops[r]
        exponentiate(shares, 1.0)
        for r in range(size):
            totals[r] += shares[r]
    for r in range(size):
        tops[r] += np.log(totals[r])
        totals[r] = 1 / totals[r]
    for c in range(n_classes):
        for r in range(size):
            scratch[n_terms + c, r] *= totals[r]
    return _dot(tops, weights, size)


@borrowing_vector_kernel
def _dot(first: Floats, second: Floats | Floats32, size: int) -> float:
    total = 0.0
    for r in range(size):
        total += first[r] * second[r]
    return total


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
