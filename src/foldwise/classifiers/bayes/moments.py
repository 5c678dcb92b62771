"""Means and spreads of numeric columns by class, which pool without loss of precision."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.data.labels import Labels
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.stored import stored

_SAFE_TO_SQUARE = 1e100


@stored("Moments")
class Moments:
    """Total weight, mean and standard deviation of known values: three arrays of one shape.

    Where no value is known all three are 0. Equal values have a deviation of exactly 0.
    """

    weights: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def of_sums(cls, origins: Floats, weights: Floats, sums: Floats, squares: Floats) -> "Moments":
        """From sums of distances to `origins`, which are among the values, so little cancels."""
        divisors = np.where(weights > 0, weights, 1.0)
        shifts = sums / divisors
        variances = np.maximum(squares / divisors - shifts**2, 0.0)
        return cls(weights, np.where(weights > 0, origins + shifts, 0.0), np.sqrt(variances))

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.weights, self.means, self.deviations

    def take(self, rows: Any) -> "Moments":
        return Moments(*(array[rows] for array in self.arrays))

    def times(self, units: Floats) -> "Moments":
        return Moments(self.weights, self.means * units, self.deviations * units)

    @cached_property
    def overall(self) -> "Moments":
        """`pooled`, worked out once for all the settings of a sweep."""
        return self.pooled()

    def pooled(self) -> "Moments":
        """The moments of all the groups along the first axis together."""
        weights = self.weights.sum(axis=0)
        shares = self.weights / np.where(weights > 0, weights, 1.0)
        origins = np.take_along_axis(self.means, shares.argmax(axis=0)[None], axis=0)[0]
        halves = self.means / 2 - origins / 2  # Whole differences could overflow.
        shifts = (shares * halves).sum(axis=0)
        roots = np.sqrt(shares)
        spreads = np.hypot(roots * self.deviations / 2, roots * (halves - shifts))
        return Moments(weights, origins + shifts + shifts, 2 * np.hypot.reduce(spreads, axis=0))


def merged(parts: Sequence[Moments]) -> Moments:
    fields = zip(*(part.arrays for part in parts), strict=True)
    return Moments(*(np.stack(np.broadcast_arrays(*field)) for field in fields)).pooled()


def class_moments(cells: Any, labels: Labels) -> Moments:
    """Moments of dense or sparse cells, shaped (classes, columns)."""
    measure = _sparse_moments if sparse.issparse(cells) else _dense_moments
    with np.errstate(over="ignore", invalid="ignore"):
        moments = measure(cells, labels)
        sizes = np.maximum(np.abs(moments.means), moments.deviations).max(axis=0)
    if np.all((sizes == 0) | ((sizes > 1 / _SAFE_TO_SQUARE) & (sizes < _SAFE_TO_SQUARE))):
        return moments
    units = _units(cells)
    if sparse.issparse(cells):
        rescaled = cells.copy()
        rescaled.data /= units[cells.indices]
    else:
        rescaled = cells / units
    return measure(rescaled, labels).times(units)


def moments_without_each(values: Floats) -> Moments:
    """For each row, the moments of all the other rows, which have unit weights.

    Pooling the rows before and after it stays exact where subtracting an outlier would not.
    """
    units = _units(values)
    before = _running_moments(values / units).take(slice(None, -1))
    after = _running_moments(values[::-1] / units).take(slice(-2, None, -1))
    return merged([before, after]).times(units)


def _running_moments(values: Floats) -> Moments:
    """Moments of the first 0, 1, 2 ... rows."""
    values = np.vstack([np.full(values.shape[1], np.nan), values])
    known = ~np.isnan(values)
    origins = values[known.argmax(axis=0), np.arange(values.shape[1])]
    distances = np.where(known, values - origins, 0.0)
    sums = (np.cumsum(term, axis=0, dtype=float) for term in (known, distances, distances**2))
    return Moments.of_sums(origins, *sums)


def _units(cells: Any) -> Floats:
    """A power of two near each column's largest size. Dividing by it is exact."""
    if sparse.issparse(cells):
        sizes = np.zeros(cells.shape[1])
        np.fmax.at(sizes, cells.indices, np.abs(cells.data))
    else:
        sizes = np.fmax.reduce(np.abs(cells), axis=0, initial=0.0)
    return np.ldexp(1.0, np.frexp(sizes)[1] - 1)


def _dense_moments(cells: Floats, labels: Labels) -> Moments:
    origins, weights, sums, squares = np.zeros((4, labels.n_classes, cells.shape[1]))
    _add_distances(cells, labels.codes, labels.weights, origins, weights, sums, squares)
    return Moments.of_sums(origins, weights, sums, squares)


@borrowing_kernel
def _add_distances(
    cells: Floats,
    codes: Ints,
    row_weights: Floats,
    origins: Floats,
    weights: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """Fill the last four (classes, columns) arrays. A class's origin is its first known value."""
    for row in range(len(cells)):
        label, row_weight = np.uint64(codes[row]), row_weights[row]
        for column in range(cells.shape[1]):
            value, total = cells[row, column], weights[label, column]
            origin = origins[label, column] if total > 0 else value
            distance = value - origin if value == value else 0.0
            origins[label, column] = origin
            weights[label, column] = total + (row_weight if value == value else 0.0)
            sums[label, column] += row_weight * distance
            squares[label, column] += row_weight * distance * distance


def _sparse_moments(cells: Any, labels: Labels) -> Moments:
    shape = (labels.n_classes, cells.shape[1])
    lengths = np.diff(cells.indptr)
    places = np.repeat(labels.codes * shape[1], lengths) + cells.indices
    weights = np.repeat(labels.weights, lengths)

    def total(terms: Floats) -> Floats:
        return np.bincount(places, terms, shape[0] * shape[1]).reshape(shape).astype(float)

    zeros = np.maximum(labels.class_totals[:, None] - total(weights), 0.0)
    known = ~np.isnan(cells.data)
    places, weights, values = places[known], weights[known], cells.data[known]
    origins = np.zeros(shape)
    origins.flat[places] = values
    distances = values - origins.take(places)
    sums = (total(weights * distances**power) for power in range(3))
    return merged([Moments.of_sums(origins, *sums), Moments(zeros, *np.zeros((2, *shape)))])
