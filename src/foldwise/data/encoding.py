"""A table as complete numeric features, for methods that measure distances or fit weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.data.fences import Fences, fences_of, tamed
from foldwise.data.table import Schema, Table, rows_of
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
            fill, deviation, is_incomplete = moments(_columns(table, numeric), weights)
            flagged = numeric[is_incomplete]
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
        values, dense = table.values, self._numbers(table)
        if self.n_dense > len(self.numeric):
            numbers, dense = dense, np.zeros((len(table), self.n_dense))
            start = len(self.numeric) + len(self.flagged)
            dense[:, : len(self.numeric)] = numbers
            dense[:, len(self.numeric) : start] = np.isnan(values[:, self.flagged])
            counts = self.level_counts[self.narrow]
            places = values.take(self.narrow, axis=1) + (start + np.cumsum(counts) - counts)
            places += np.arange(0, dense.size, self.n_dense)[:, None]
            dense.put(places[places >= 0].astype(np.int64), 1.0)  # NaN is not >= 0.
        codes = np.fmax(values.take(self.wide, axis=1), -1).astype(np.int32)  # Missing is -1.
        return Features(dense, codes)

    def csr(self, table: Table) -> Any:
        """Encode every feature in a sparse matrix; a sparse table is not densified."""
        table = tamed(table, self.fences)
        if table.is_sparse and not self.centre.any():
            is_ready = not (table.has_missing or self._rescales or len(self.flagged))
            return table.cells if is_ready else self._csr_of_sparse(table.cells)
        values, categorical = table.values, np.concatenate([self.narrow, self.wide])
        rows, features = self._ones(values, categorical)
        shape = (len(table), int(self.level_counts[categorical].sum()))
        parts = [
            sparse.csr_array(self._numbers(table)),
            sparse.csr_array(np.isnan(values[:, self.flagged]), dtype=np.float64),
            sparse.csr_array((np.ones(len(rows)), (rows, features)), shape=shape),
        ]
        return sparse.hstack(parts, format="csr")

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

    def _numbers(self, table: Table) -> Floats:
        numbers = table.values
        if len(self.numeric) < numbers.shape[1]:
            numbers = numbers.take(self.numeric, axis=1)
        if table.has_missing:
            numbers = np.where(np.isnan(numbers), self.fill, numbers)
        if self._rescales:
            with np.errstate(over="ignore"):
                numbers = numbers * 0.5  # Halving is exact, and keeps the difference finite.
                numbers -= self.centre * 0.5
                numbers /= self.spread
                numbers *= 2.0
            np.clip(numbers, -1e100, 1e100, out=numbers)  # So that squares stay finite.
        return numbers

    def _ones(self, values: Floats, columns: Ints) -> tuple[Ints, Ints]:
        """Rows and features, counted from the first of `columns`, where a one-hot feature is 1."""
        counts = self.level_counts[columns]
        features = values.take(columns, axis=1) + (np.cumsum(counts) - counts)
        known = ~np.isnan(features)
        return np.nonzero(known)[0], features[known].astype(np.int64)

    def _csr_of_sparse(self, cells: Any) -> Any:
        missing = np.isnan(cells.data)
        data = np.where(missing, self.fill[cells.indices], cells.data)
        if self._rescales:
            with np.errstate(over="ignore"):
                data = np.clip(data / self.spread[cells.indices], -1e100, 1e100)
        if not len(self.flagged):
            return with_data(cells, data)
        flags = with_data(cells, missing.astype(np.float64))[:, self.flagged]
        return sparse.hstack([with_data(cells, data), flags], format="csr")


def encoding_of(table: Table, weights: Floats, scale: bool) -> Encoding:
    """Learn an encoding, shared among the methods that train on the same unweighted rows."""
    if (weights != 1).any():
        return Encoding.learn(table, weights, scale)
    return table.prepared(("encoding", scale), lambda: Encoding.learn(table, weights, scale))


def _columns(table: Table, columns: Ints) -> Any:
    cells = table.cells if table.is_sparse else table.values
    return cells if len(columns) == len(table.schema) else cells.take(columns, axis=1)


def stored_numbers(matrix: Any) -> Floats:
    """The cells that an array or a sparse matrix holds, in a row."""
    return matrix.data if sparse.issparse(matrix) else matrix.ravel()


def with_data(cells: Any, data: Floats) -> Any:
    """A CSR matrix with other values in the same places."""
    return sparse.csr_array((data, cells.indices, cells.indptr), shape=cells.shape)


def _dense_moments(numbers: Floats, weights: Floats) -> tuple[Floats, Floats, Any]:
    """Weighted mean and standard deviation of each column, and whether any is missing."""
    missing = np.isnan(numbers)
    units = np.where(missing, 0.0, numbers)
    # Dividing by a power of two is exact, and keeps the squares of huge values finite.
    size = np.ldexp(1.0, np.frexp(np.abs(units).max(axis=0))[1] - 1)
    units /= size
    total = np.maximum(weights @ ~missing if missing.any() else weights.sum(), np.finfo(float).tiny)
    mean = weights @ units / total
    units -= mean
    units[missing] = 0.0
    variance = weights @ np.square(units, out=units) / total
    return mean * size, np.sqrt(variance) * size, missing.any(axis=0)


def _sparse_moments(cells: Any, weights: Floats) -> tuple[Floats, Floats, Any]:
    missing = np.isnan(cells.data)
    data = np.where(missing, 0.0, cells.data)
    missing_weight = weights @ with_data(cells, missing.astype(np.float64))
    total = np.maximum(weights.sum() - missing_weight, np.finfo(float).tiny)
    mean = weights @ with_data(cells, data) / total
    variance = np.maximum(weights @ with_data(cells, data**2) / total - mean**2, 0.0)
    return mean, np.sqrt(variance), missing_weight > 0
