"""Exact Shapley values of forms whose scores are sums over the columns."""

from typing import Any

import numpy as np
from scipy import sparse

from foldwise.classifiers.bayes.form import LARGEST_TERM, Bayes, log_density
from foldwise.classifiers.form import ClassShares, two_sided
from foldwise.classifiers.linear.form import Linear
from foldwise.data.fences import tamed
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints


class LinearShapley:
    """An absent column's features take their means over the training rows.

    `players` numbers the columns from 0; those with one number are present or absent together.
    """

    def __init__(self, form: Linear, schema: Schema, players: Ints) -> None:
        weights = two_sided(form.weights[0]) if len(form.weights) == 1 else form.weights.T
        self._encoding, self._weights = form.encoding, weights[1:].copy()
        self._players, self._n_players = players[form.encoding.sources], int(players.max()) + 1
        means = _assumed_means(form) if form.means is None else form.means
        self._expected = self._margins(sparse.csr_array(means[None]))[0]
        self.base = weights[0] + self._expected.sum(axis=0)

    def values(self, table: Table, n_threads: int) -> Floats:
        return self._margins(self._encoding.csr(table)) - self._expected

    def _margins(self, features: Any) -> Floats:
        margins = _products_by_player(features, self._weights, self._players, self._n_players)
        return np.nan_to_num(margins).clip(-LARGEST_TERM, LARGEST_TERM)


class BayesShapley:
    """An absent column gives no evidence, which is how naive Bayes treats a missing value.

    `players` is as for `LinearShapley`.
    """

    def __init__(self, form: Bayes, schema: Schema, players: Ints) -> None:
        self._form, self._players, self._n_players = form, players, int(players.max()) + 1
        self.base = form.log_priors

    def values(self, table: Table, n_threads: int) -> Floats:
        form, players, table = self._form, self._players, tamed(table, self._form.fences)
        counts = sparse.csr_array(table.cells[:, form.counted])
        counts.data = np.nan_to_num(counts.data).clip(-LARGEST_TERM, LARGEST_TERM)
        values = _products_by_player(
            counts, form.log_rates.T, players[form.counted], self._n_players
        )
        for place, column in enumerate(form.gaussian):
            values[:, players[column]] += log_density(
                table.values[:, [column]], form.means[:, place], form.deviations[:, place]
            )
        for column in np.flatnonzero(table.schema.categorical):
            known = ~np.isnan(codes := table.values[:, column])
            levels = form.level_starts[column] + codes[known].astype(np.int64)
            values[known, players[column]] += form.log_likelihoods.T[levels]
        return values


class BaselineShapley:
    """No column adds anything."""

    def __init__(self, form: ClassShares, schema: Schema, players: Ints) -> None:
        self.base, self._n_players = form.shares, int(players.max()) + 1

    def values(self, table: Table, n_threads: int) -> Floats:
        return np.zeros((len(table), self._n_players, len(self.base)))


def _products_by_player(features: Any, weights: Floats, players: Ints, n_players: int) -> Floats:
    """Sparse `features @ weights`, with each player's part apart: (rows, players, classes)."""
    entries, (n_rows, n_features) = features.tocoo(), features.shape
    places = entries.row.astype(np.int64) * n_players + players[entries.col]
    apart = sparse.csr_array(
        (entries.data, (places, entries.col)), shape=(n_rows * n_players, n_features)
    )
    return (apart @ weights).reshape(n_rows, n_players, weights.shape[1])


def _assumed_means(form: Linear) -> Floats:
    """Where none were kept: numbers as missing ones are filled, and levels equally common."""
    encoding = form.encoding
    n_levels = encoding.level_counts[encoding.sources]
    means = (n_levels > 0) / np.maximum(n_levels, 1)
    means[: len(encoding.numeric)] = (encoding.fill - encoding.centre) / encoding.spread
    return means
