"""Unpenalised logistic regression that knows which coefficients the rows cannot determine.

Rows are *separated* if some direction of the coefficients makes them ever likelier and changes no
other row. The likelihood then has no maximum, but its limit is the fit to the other rows, and the
coefficients that those determine keep their estimates and standard errors.
"""

from typing import NamedTuple

import numpy as np
import scipy  # Which loads its slow `optimize` on first use.
from scipy import linalg, sparse
from scipy.special import expit

from foldwise.classifiers.linear.logistic import LogisticRegression
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import quiet_warnings

_NEGLIGIBLE = 1e-7  # Beside a column of ordinary size.
_CERTAIN = 10.0  # A margin in logits that every separated row has passed once the fit ends.


class LogisticFit(NamedTuple):
    """Coefficients with their standard errors, and the rows that are `separated`.

    A coefficient is infinite if it does the separating, and NaN if that leaves it undetermined.
    """

    coefficients: Floats
    errors: Floats
    separated: Bools


def dependent_columns(design: Floats) -> dict[int, list[int]]:
    """Each column that is a linear combination of earlier ones, and which those are."""
    columns = _triangle(design)
    basis, kept, found = np.empty((len(columns), 0)), [], {}
    for number, column in enumerate(columns.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)  # Once more, for what rounding left.
        if linalg.norm(rest) > _NEGLIGIBLE * linalg.norm(column):
            basis = np.column_stack([basis, rest / linalg.norm(rest)])
            kept.append(number)
        else:
            amounts = linalg.solve_triangular(basis.T @ columns[:, kept], basis.T @ column)
            found[number] = [kept[at] for at in np.flatnonzero(np.abs(amounts) > _NEGLIGIBLE)]
    return found


def fit_logistic(design: Floats, events: Bools, weights: Floats) -> LogisticFit:
    """`design` has full rank, columns of about unit size, and a first column of ones."""
    signed = design * np.where(events, 1.0, -1.0)[:, None]
    coefficients, errors = _maximised(design, events, weights)
    separated = signed @ coefficients > _CERTAIN
    if separated.any():
        free = _spaces(design[~separated])[1]
        separated[separated] = _separable(signed[separated] @ free)
    if not separated.any():
        return LogisticFit(coefficients, errors, separated)
    rest, free = ~separated, _spaces(design[~separated])[1]
    if rest.any():
        coefficients, errors = _maximised(design[rest], events[rest], weights[rest])
    undetermined = linalg.norm(free, axis=1) > _NEGLIGIBLE
    coefficients[undetermined] = errors[undetermined] = np.nan
    direction = _sparsest_direction(signed[separated], free)
    diverges = np.abs(direction) > _NEGLIGIBLE
    coefficients[diverges] = np.copysign(np.inf, direction[diverges])
    return LogisticFit(coefficients, errors, separated)


def _triangle(matrix: Floats) -> Floats:
    """Columns with the same inner products, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _spaces(rows: Floats) -> tuple[Floats, Floats]:
    """Bases of the coefficients that `rows` see, scaled to whiten them, and of the others."""
    if not len(rows):
        return np.empty((rows.shape[1], 0)), np.eye(rows.shape[1])
    _, sizes, directions = linalg.svd(_triangle(rows))
    rank = np.count_nonzero(sizes > 1e-11 * sizes[0])
    return directions[:rank].T / sizes[:rank], directions[rank:].T


def _maximised(design: Floats, events: Bools, weights: Floats) -> tuple[Floats, Floats]:
    basis = _spaces(design)[0]
    whitened = design @ basis
    model = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-14, max_iter=300)
    with quiet_warnings():  # Separated rows never converge.
        fitted = model.fit(whitened, events, weights / weights.mean()).coef_[0]
    margins = whitened @ fitted
    curvatures = weights * expit(margins) * expit(-margins)
    root = _triangle(whitened * np.sqrt(curvatures)[:, None])
    return basis @ fitted, linalg.norm(basis @ linalg.pinv(root, rtol=0), axis=1)


def _separable(rows: Floats) -> Bools:
    """The most rows that one direction can give a positive product, while none is negative."""
    n_rows, n_free = rows.shape
    if not n_free:
        return np.zeros(n_rows, np.bool_)
    found = scipy.optimize.linprog(
        np.r_[np.zeros(n_free), -np.ones(n_rows)],
        sparse.hstack([sparse.csr_array(-rows), sparse.eye_array(n_rows)]),
        np.zeros(n_rows),
        bounds=[(None, None)] * n_free + [(0, 1)] * n_rows,
    )
    return _solution(found)[n_free:] > 0.5


def _sparsest_direction(rows: Floats, free: Floats) -> Floats:
    """The mix of `free` directions that separates `rows` with the least sum of absolute slopes."""
    slopes = free[1:]
    each = -sparse.eye_array(len(slopes))
    found = scipy.optimize.linprog(
        np.r_[np.zeros(free.shape[1]), np.ones(len(slopes))],
        sparse.block_array([[-rows @ free, None], [slopes, each], [-slopes, each]]),
        np.r_[-np.ones(len(rows)), np.zeros(2 * len(slopes))],
        bounds=(None, None),
    )
    return free @ _solution(found)[: free.shape[1]]


def _solution(found: "scipy.optimize.OptimizeResult") -> Floats:
    if not found.success:
        raise ValueError(
            "The columns all but separate the classes, so odds ratios cannot be estimated. Use "
            "fewer columns, or merge rare categories."
        )
    return found.x
