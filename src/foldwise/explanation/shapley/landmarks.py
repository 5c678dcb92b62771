"""Shapley values of a sum of RBF kernels, without sampling.

A kernel value is a product with one factor for each column: a if the column is known, and its mean
b over the background if not. Column j's Shapley value in that product is (a_j - b_j) times the
integral, for t from 0 to 1, of the product of the others' b + t (a - b). The integrand is a
polynomial, so Gauss-Legendre quadrature is exact with a node for every two columns.
"""

import numpy as np

from foldwise.classifiers.kernel.landmarks import Landmarks, as_scores
from foldwise.data.table import Table
from foldwise.explanation.shapley.trees import gauss_legendre
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import kernel
from foldwise.runtime.threads import blocks, thread_map

_MOST_NODES = 16  # More columns than 32 each move the product little, so it stays smooth.
_FACTORS_PER_BLOCK = 2**17


class LandmarkShapley:
    """An absent column takes its values in `background`, independently of the other columns.

    `players` is as for `LinearShapley`.
    """

    def __init__(self, form: Landmarks, background: Table, players: Ints) -> None:
        self._form, self._by_feature = form, form.points.T.copy()
        self._players = players[form.encoding.sources[form.features]]
        self._shape = int(players.max()) + 1, len(form.points)
        rows = form.coordinates(background)
        self._absent = np.zeros(self._shape)
        for some in self._blocks(len(rows)):
            self._absent += self._factors(rows[some]).sum(axis=0) / len(rows)
        self._coefficients = as_scores(form.coefficients)
        self.base = self._absent.prod(axis=0) @ self._coefficients
        self.base += as_scores(form.intercepts[None])[0]
        self._quadrature = gauss_legendre(min((self._shape[0] + 1) // 2, _MOST_NODES))

    def values(self, table: Table, n_threads: int) -> Floats:
        rows = self._form.coordinates(table)

        def of_block(block: slice) -> Floats:
            factors = self._factors(rows[block])
            totals = (factors.prod(axis=1) - self._absent.prod(axis=0)) @ self._coefficients
            _share_products(factors, self._absent, *self._quadrature)
            values = factors @ self._coefficients
            # What too few nodes leave over, for a row far out in many columns, is shared by size.
            sizes = np.abs(values) + np.finfo(float).tiny
            shares = sizes / sizes.sum(axis=1, keepdims=True)
            return values + (totals - values.sum(axis=1))[:, None] * shares

        return np.concatenate(thread_map(of_block, self._blocks(max(len(rows), 1)), n_threads))

    def _blocks(self, n_rows: int) -> list[slice]:
        return blocks(n_rows, 1 + _FACTORS_PER_BLOCK // self._absent.size)

    def _factors(self, rows: Floats) -> Floats:
        """(rows, players, landmarks)."""
        squares = np.zeros((len(rows), *self._shape))
        _add_squares(rows, self._by_feature, self._players, squares)
        squares *= -self._form.gamma
        return np.exp(np.maximum(squares, -60.0, out=squares), out=squares)


@kernel
def _add_squares(rows: Floats, by_feature: Floats, players: Ints, squares: Floats) -> None:
    for row in range(len(rows)):
        for feature in range(len(players)):
            cell, points = rows[row, feature], by_feature[feature]
            totals = squares[row, players[feature]]
            for p in range(len(points)):
                totals[p] += (cell - points[p]) ** 2


@kernel
def _share_products(factors: Floats, absent: Floats, nodes: Floats, weights: Floats) -> None:
    """Replace each of the (rows, players, landmarks) factors with its Shapley value."""
    n_players, n_points = absent.shape
    product, shares = np.empty(n_points), np.empty((n_players, n_points))
    for row in range(len(factors)):
        shares.fill(0.0)
        for node in range(len(nodes)):
            t = nodes[node]
            product.fill(weights[node])
            for j in range(n_players):
                known, mean = factors[row, j], absent[j]
                for p in range(n_points):
                    product[p] *= (1 - t) * mean[p] + t * known[p]
            for j in range(n_players):
                known, mean, share = factors[row, j], absent[j], shares[j]
                for p in range(n_points):
                    share[p] += product[p] / ((1 - t) * mean[p] + t * known[p])
        for j in range(n_players):
            for p in range(n_points):
                factors[row, j, p] = (factors[row, j, p] - absent[j, p]) * shares[j, p]
