"""How rows become points, between which every metric but Gower's is a p-norm."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.data.encoding import Encoding, Features, encoding_of, stored_numbers, with_data
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.stored import stored

GOWER_POWER = 0.0
LEAST_POWER = 0.1
LARGEST_FEATURE = 1e150  # Sums of squares must stay finite.
PARALLEL = 1e-28  # A smaller cosine distance is only the rounding of unit vectors.


class Points(NamedTuple):
    """Rows as the coordinates that a metric measures.

    Each of `codes`, unless it is -1, stands for one more coordinate: the point's height.
    `matrix` is as in `Features`, but kernels take only an array.
    """

    matrix: Any
    codes: Ints32
    heights: Floats

    @property
    def size(self) -> int:
        return self.matrix.size + self.codes.size + self.heights.size

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def take(self, rows: Ints | slice) -> "Points":
        if isinstance(rows, slice) and rows.indices(len(self.codes)) == (0, len(self.codes), 1):
            return self
        if isinstance(rows, slice) or self.is_sparse:
            return Points(self.matrix[rows], self.codes[rows], self.heights[rows])
        return Points(self.matrix.take(rows, 0), self.codes.take(rows, 0), self.heights.take(rows))


@stored("Metric")
class Metric:
    """A distance between rows, with the encoding that it needs.

    `p` is the power of the norm: 2 for cosine, and `GOWER_POWER` for Gower's distance.

    The encoding leaves every category as a code, which is quicker to compare than its features.
    """

    name: Literal["minkowski", "cosine", "gower"]
    p: float
    encoding: Encoding

    def features(self, table: Table, as_csr: bool) -> Features:
        """Encode rows. Gower's distance skips missing numbers, so for it they stay NaN."""
        if self.name == "gower" and as_csr:  # A shift would fill the rows, and move no distance.
            cells = sparse.csr_array(table.cells)
            matrix = with_data(cells, cells.data / self.encoding.spread[cells.indices])
            return Features(matrix, np.empty((len(table), 0), np.int32))
        features = self.encoding.features(table, as_csr)
        if self.name == "gower" and table.has_missing:
            missing = np.isnan(table.values.take(self.encoding.numeric, axis=1))
            return Features(np.where(missing, np.nan, features.matrix), features.codes)
        return features

    def points(self, features: Features, *, asking: bool) -> Points:
        """Place training rows, or the rows that are `asking` for neighbours."""
        matrix, heights = features.matrix, np.ones(len(features.codes))
        if self.name == "cosine":
            matrix, heights = _unit_vectors(features, asking)
        elif asking and overflows(matrix):
            numbers = stored_numbers(matrix).clip(-LARGEST_FEATURE, LARGEST_FEATURE)
            is_sparse = features.is_sparse
            matrix = with_data(matrix, numbers) if is_sparse else numbers.reshape(matrix.shape)
        matrix = matrix if features.is_sparse else np.ascontiguousarray(matrix)
        return Points(matrix, np.ascontiguousarray(features.codes), heights)

    def distances(self, lengths: Floats) -> Floats:
        """From the lengths between points to the distances between their rows."""
        if self.name != "cosine":
            return lengths
        distances = 0.5 * lengths * lengths
        return np.where(distances < PARALLEL, 0.0, distances)


def overflows(matrix: Any) -> bool:
    numbers = stored_numbers(matrix)
    with np.errstate(over="ignore"):
        return not numbers @ numbers < LARGEST_FEATURE**2


def coded_encoding(table: Table, weights: Floats, scale: bool) -> Encoding:
    encoding = encoding_of(table, weights, scale)
    categorical = np.flatnonzero(table.schema.categorical)
    return replace(encoding, narrow=categorical[:0], wide=categorical)


def range_encoding(table: Table) -> Encoding:
    """Each number over its column's range, as Gower's distance needs."""
    schema = table.schema
    numeric, none = np.flatnonzero(~schema.categorical), np.empty(0, np.int64)
    low, high = (np.nan_to_num(end[numeric]) for end in table.ends)
    with np.errstate(over="ignore"):
        spread = np.where(high > low, np.nan_to_num(high - low), 1.0)
    middle, categorical = low / 2 + high / 2, np.flatnonzero(schema.categorical)
    return Encoding(numeric, middle, middle, spread, none, none, categorical, schema.level_counts)


def _unit_vectors(features: Features, asking: bool) -> tuple[Any, Floats]:
    """A row of zeros has no direction. It gets an axis to itself, square to all it is met with."""
    if features.is_sparse:  # Their search allows for rows of zeros.
        matrix, n_rows = features.matrix, len(features.codes)
        owners, largest = np.arange(n_rows).repeat(np.diff(matrix.indptr)), np.full(n_rows, 5e-324)
        np.maximum.at(largest, owners, np.abs(matrix.data))
        shrunk = matrix.data / largest[owners]
        lengths = np.sqrt(np.bincount(owners, np.square(shrunk), n_rows).clip(min=1))
        return with_data(matrix, shrunk / lengths[owners]), np.zeros(n_rows)
    n_known = (features.codes >= 0).sum(axis=1)
    largest = np.maximum(np.abs(features.matrix).max(axis=1, initial=0.0), n_known > 0)
    is_zero = largest == 0
    largest[is_zero] = 1.0
    dense = np.column_stack(
        [features.matrix / largest[:, None], is_zero & asking, is_zero & (not asking)]
    )
    heights = (n_known > 0) / largest
    lengths = np.sqrt(np.square(dense).sum(axis=1) + n_known * heights**2)
    return dense / lengths[:, None], heights / lengths
