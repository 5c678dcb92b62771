"""A table as complete numeric features, for methods that measure distances or fit weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.data.encoding_loops import LARGEST_SCALED, add_moments, fill_features
from foldwise.data.fences import Fences, fences_of, tamed
from foldwise.data.table import Schema, Table, down_columns, rows_of
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.stored import all_within, require, stored

_MOST_DENSE_LEVELS = 64


@dataclass(frozen=True, eq=False)
class Features:
    """Encoded rows. The one-hot features of many-levelled columns are left implicit.

    `matrix` is (rows, n_dense): a C-ordered array, or canonical CSR. `codes` is (rows, wide
    columns): the level whose feature is 1, or -1 where all that column's features are 0.
    """

    matrix: Any
    codes: Ints32

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def take(self, rows: Ints | slice) -> "Features":
        return Features(rows_of(self.matrix, rows), self.codes[rows])


@stored("Encoding")
class Encoding:
    """How columns become features, learnt from training rows alone.

    Features come in this order: each `numeric` column as (value, or `fill` if missing, less
    `centre`) / `spread`; a 0/1 flag for each numeric column `flagged` as incomplete; one 0/1
    feature per level of each `narrow` column; the same for each `wide` column. A missing or
    unseen category sets none of its column's features. Any `fences` replace wild cells first.
    """

    numeric: Ints
    fill: Floats
    centre: Floats
    spread: Floats
    flagged: Ints
    narrow: Ints
    wide: Ints
    level_counts: Ints
    fences: Fences | None = None

    @classmethod
    def learn(cls, table: Table, weights: Floats, scale: bool) -> "Encoding":
        """Missing numbers are filled with the mean. A sparse table is scaled but never centred."""
        fences = fences_of(table, weights) if scale else None
        schema, table = table.schema, tamed(table, fences)
        numeric = np.flatnonzero(~schema.categorical)
        fill, centre, spread = np.zeros(len(numeric)), np.zeros(len(numeric)), np.ones(len(numeric))
        flagged = numeric[:0]
        if scale or table.has_missing:
            moments = _sparse_moments if table.is_sparse else _dense_moments
            means, deviations, is_incomplete = moments(table, weights)
            fill, deviation = means[numeric], deviations[numeric]
            flagged = numeric[is_incomplete[numeric]]
            if scale:
                centre = centre if table.is_sparse else fill
                spread = np.where(deviation > 1e-14 * np.abs(fill), deviation, 1.0)
        is_wide = schema.level_counts > _MOST_DENSE_LEVELS
        narrow, wide = np.flatnonzero(schema.categorical & ~is_wide), np.flatnonzero(is_wide)
        return cls(
            numeric, fill, centre, spread, flagged, narrow, wide, schema.level_counts, fences
        )

    @cached_property
    def n_dense(self) -> int:
        return len(self.numeric) + len(self.flagged) + int(self.level_counts[self.narrow].sum())

    @cached_property
    def n_features(self) -> int:
        return self.n_dense + int(self.level_counts[self.wide].sum())

    @cached_property
    def sources(self) -> Ints:
        """The column that each feature comes from."""
        categorical = np.concatenate([self.narrow, self.wide])
        one_hot = np.repeat(categorical, self.level_counts[categorical])
        return np.concatenate([self.numeric, self.flagged, one_hot])

    def feature_names(self, schema: Schema) -> list[str]:
        categorical = [schema.columns[i] for i in (*self.narrow, *self.wide)]
        return [
            *(schema.names[i] for i in self.numeric),
            *(f"{schema.names[i]} is missing" for i in self.flagged),
            *(f"{column.name} = {level}" for column in categorical for level in column.levels),
        ]

    def features(self, table: Table, as_csr: bool = False) -> Features:
        """Only a table of numbers can be `as_csr`. The result may be the table's very cells."""
        if as_csr:
            return Features(self.csr(table), np.empty((len(table), 0), np.int32))
        table = tamed(table, self.fences)
        if not (table.is_sparse or table.has_missing or self._adds_features or self._rescales):
            return Features(table.cells, np.empty((len(table), 0), np.int32))
        cells = table.values if table.is_sparse else np.ascontiguousarray(table.cells)
        matrix = np.zeros((len(table), self.n_dense))
        codes = np.empty((len(table), len(self.wide)), np.int32)
        roles = self.numeric, self.flagged, self.narrow, self.wide, self.level_counts
        statistics = self.fill, self.centre, self.spread
        fill_features(cells, roles, statistics, self._rescales, matrix, codes)
        return Features(matrix, codes)

    def csr(self, table: Table) -> Any:
        """Encode every feature in a sparse matrix; a sparse table is not densified."""
        table = tamed(table, self.fences)
        if table.is_sparse and not self.centre.any():
            return self._csr_of_sparse(table)
        coded = replace(self, narrow=self.narrow[:0], wide=np.append(self.narrow, self.wide))
        return sparse.csr_array(coded.written_out(coded.features(table)))

    def written_out(self, features: Features) -> Any:
        """Every feature: sparse, if any column is wide."""
        levels = self.level_counts[self.wide]
        if not len(levels):
            return features.matrix
        rows, columns = np.nonzero(features.codes >= 0)
        ones = (np.cumsum(levels) - levels)[columns] + features.codes[rows, columns]
        shape = len(features.codes), levels.sum()
        one_hot = sparse.csr_array((np.ones(len(rows)), (rows, ones)), shape=shape)
        return sparse.hstack([sparse.csr_array(features.matrix), one_hot], format="csr")

    def check(self, schema: Schema) -> None:
        roles = (self.numeric, self.flagged, self.narrow, self.wide)
        require(
            all(role.ndim == 1 and all_within(role, 0, len(schema)) for role in roles)
            and np.array_equal(self.numeric, np.flatnonzero(~schema.categorical))
            and not schema.categorical[self.flagged].any()
            and sorted([*self.narrow, *self.wide]) == np.flatnonzero(schema.categorical).tolist()
            and np.array_equal(self.level_counts, schema.level_counts),
            "the encoding does not match the columns",
        )
        statistics = (self.fill, self.centre, self.spread)
        require(
            all(s.shape == self.numeric.shape and np.isfinite(s).all() for s in statistics)
            and (self.spread > 0).all(),
            "the encoding's statistics are out of range",
        )
        if self.fences is not None:
            self.fences.check(schema)

    @cached_property
    def _adds_features(self) -> bool:
        return bool(len(self.flagged) or len(self.numeric) < len(self.level_counts))

    @cached_property
    def _rescales(self) -> bool:
        return bool(self.centre.any() or (self.spread != 1).any())

    def _csr_of_sparse(self, table: Table) -> Any:
        cells, data = table.cells, table.cells.data
        if table.has_missing:
            data = np.where(np.isnan(data), self.fill.take(cells.indices), data)
        if self._rescales:
            spreads = self.spread.take(cells.indices)
            with np.errstate(over="ignore"):
                data = np.divide(data, spreads, out=spreads)
            data.clip(-LARGEST_SCALED, LARGEST_SCALED, out=data)
        numbers = cells if data is cells.data else with_data(cells, data)
        if not len(self.flagged):
            return numbers
        flags = with_data(cells, np.isnan(cells.data).astype(np.float64))[:, self.flagged]
        return sparse.hstack([numbers, flags], format="csr")


def encoding_of(table: Table, weights: Floats, scale: bool) -> Encoding:
    """Learn an encoding, shared among the methods that train on the same unweighted rows."""
    if (weights != 1).any():
        return Encoding.learn(table, weights, scale)
    return table.prepared(("encoding", scale), lambda: Encoding.learn(table, weights, scale))


def stored_numbers(matrix: Any) -> Floats:
    """The cells that an array or a sparse matrix holds, in a row."""
    return matrix.data if sparse.issparse(matrix) else matrix.ravel()


def with_data(cells: Any, data: Floats) -> Any:
    """A CSR matrix with other values in the same places."""
    return sparse.csr_array((data, cells.indices, cells.indptr), shape=cells.shape)


def _dense_moments(table: Table, weights: Floats) -> tuple[Floats, Floats, Any]:
    """Weighted mean and standard deviation of each column, and whether any is missing."""
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    units = np.ldexp(1.0, np.frexp(np.nan_to_num(np.abs(table.ends)).max(axis=0))[1] - 1)
    mean = np.zeros(len(units))
    for _ in range(2):  # The second time, nothing cancels.
        sums = np.zeros((3, len(units)))
        add_moments(np.ascontiguousarray(table.values), weights, units, mean, sums)
        shift, squares = sums[1:] / np.maximum(sums[0], np.finfo(float).tiny)
        mean = mean + shift
    is_incomplete = np.isnan(down_columns(np.minimum, table.values))
    return mean * units, np.sqrt(np.maximum(squares - shift**2, 0)) * units, is_incomplete


def _sparse_moments(table: Table, weights: Floats) -> tuple[Floats, Floats, Any]:
    cells, missing = table.cells, np.isnan(table.cells.data)
    data = np.where(missing, 0.0, cells.data)
    missing_weight = weights @ with_data(cells, missing.astype(np.float64))
    total = np.maximum(weights.sum() - missing_weight, np.finfo(float).tiny)
    mean = weights @ with_data(cells, data) / total
    variance = np.maximum(weights @ with_data(cells, data**2) / total - mean**2, 0.0)
    return mean, np.sqrt(variance), missing_weight > 0
