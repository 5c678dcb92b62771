"""How rows become points, between which every metric but Gower's is a p-norm."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from foldwise.data.encoding import Encoding, Features, encoding_of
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
    """

    dense: Floats
    codes: Ints32
    heights: Floats

    @property
    def size(self) -> int:
        return self.dense.size + self.codes.size + self.heights.size

    def take(self, rows: Ints | slice) -> "Points":
        if isinstance(rows, slice):
            return Points(self.dense[rows], self.codes[rows], self.heights[rows])
        return Points(self.dense.take(rows, 0), self.codes.take(rows, 0), self.heights.take(rows))


@stored("Metric")
class Metric:
    """A distance between rows, with the encoding that it needs.

    `p` is the power of the norm: 2 for cosine, and `GOWER_POWER` for Gower's distance.

    The encoding leaves every category as a code, which is quicker to compare than its features.
    """

    name: Literal["minkowski", "cosine", "gower"]
    p: float
    encoding: Encoding

    def features(self, table: Table) -> Features:
        """Encode rows. Gower's distance skips missing numbers, so for it they stay NaN."""
        features = self.encoding.features(table)
        if self.name == "gower" and table.has_missing:
            missing = np.isnan(table.values.take(self.encoding.numeric, axis=1))
            return Features(np.where(missing, np.nan, features.dense), features.codes)
        return features

    def points(self, features: Features, *, asking: bool) -> Points:
        """Place training rows, or the rows that are `asking` for neighbours."""
        dense, heights = features.dense, np.ones(len(features.dense))
        if self.name == "cosine":
            dense, heights = _unit_vectors(features, asking)
        elif asking and overflows(dense):
            dense = np.clip(dense, -LARGEST_FEATURE, LARGEST_FEATURE)
        return Points(np.ascontiguousarray(dense), np.ascontiguousarray(features.codes), heights)

    def distances(self, lengths: Floats) -> Floats:
        """From the lengths between points to the distances between their rows."""
        if self.name != "cosine":
            return lengths
        distances = 0.5 * lengths * lengths
        return np.where(distances < PARALLEL, 0.0, distances)


def overflows(dense: Floats) -> bool:
    numbers = dense.ravel()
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
    low = np.nan_to_num(np.fmin.reduce(table.values)[numeric])
    high = np.nan_to_num(np.fmax.reduce(table.values)[numeric])
    with np.errstate(over="ignore"):
        spread = np.where(high > low, np.nan_to_num(high - low), 1.0)
    middle, categorical = low / 2 + high / 2, np.flatnonzero(schema.categorical)
    return Encoding(numeric, middle, middle, spread, none, none, categorical, schema.level_counts)


def _unit_vectors(features: Features, asking: bool) -> tuple[Floats, Floats]:
    """A row of zeros has no direction. It gets an axis to itself, square to all it is met with."""
    n_known = (features.codes >= 0).sum(axis=1)
    largest = np.maximum(np.abs(features.dense).max(axis=1, initial=0.0), n_known > 0)
    is_zero = largest == 0
    largest[is_zero] = 1.0
    dense = np.column_stack(
        [features.dense / largest[:, None], is_zero & asking, is_zero & (not asking)]
    )
    heights = (n_known > 0) / largest
    lengths = np.sqrt(np.square(dense).sum(axis=1) + n_known * heights**2)
    return dense / lengths[:, None], heights / lengths
