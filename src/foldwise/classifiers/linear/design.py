"""Encoded rows as a dense part beside a sparse part, and the products that solvers take."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldwise.data.encoding import Encoding, encoding_of
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel
from foldwise.runtime.threads import blocks, checkpoint

Indices = NDArray[np.uint32]

_LARGEST_FEATURE = 1e120  # Sums of squares must stay finite.
_MOST_DENSE_LEVELS = 6  # Per column, on average; beyond it the zeros cost more than BLAS saves.
_GRAM_CELLS = 2**16


class DesignArrays(NamedTuple):
    """A `DesignMatrix` as kernels take it."""

    constant: float
    dense: Floats
    starts: Ints
    indices: Indices
    values: Floats


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The matrix [constant, dense, sparse], of which either part may have no columns.

    The sparse part is in CSR form, and its `indices` count from the constant's column.
    Weights over a design are (outputs, width), and their margins are (outputs, rows).
    """

    constant: float
    dense: Floats
    starts: Ints
    indices: Indices
    values: Floats
    width: int

    @classmethod
    def of(cls, table: Table, encoding: Encoding) -> "DesignMatrix":
        features = encoding.features(table, table.is_sparse)
        design = cls.of_cells(features.matrix)
        if not len(encoding.wide):
            return design
        counts, known = encoding.level_counts[encoding.wide], features.codes >= 0
        indices = (features.codes + (1 + encoding.n_dense + counts.cumsum() - counts))[known]
        starts = np.append(0, known.sum(axis=1).cumsum())
        levels = starts, indices.astype(np.uint32), np.ones(len(indices))
        return cls(1.0, design.dense, *levels, 1 + encoding.n_features)

    @classmethod
    def of_cells(cls, cells: Any) -> "DesignMatrix":
        """An array or a CSR matrix, beside a constant of 1."""
        n_rows, width = cells.shape
        if isinstance(cells, np.ndarray):
            nothing = np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32), np.empty(0)
            return cls(1.0, np.ascontiguousarray(cells), *nothing, 1 + width)
        indices = np.add(cells.indices, 1, dtype=np.uint32, casting="unsafe")
        entries = cells.indptr.astype(np.int64), indices, np.require(cells.data, None, ["C", "W"])
        return cls(1.0, np.empty((n_rows, 0)), *entries, 1 + width)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def arrays(self) -> DesignArrays:
        return DesignArrays(self.constant, self.dense, self.starts, self.indices, self.values)

    @cached_property
    def size(self) -> int:
        """How many numbers one pass over the rows reads."""
        return len(self) + self.dense.size + len(self.values)

    @cached_property
    def dense_norms(self) -> Floats:
        """Each row's sum of squares, without the sparse part."""
        return np.vecdot(self.dense, self.dense) + self.constant**2

    @cached_property
    def rough(self) -> "DesignMatrix":
        """With the dense part in float32: half the cost, for `margins`, `sums` and `bent`."""
        return replace(self, dense=self.dense.astype(np.float32))

    def take(self, rows: slice) -> "DesignMatrix":
        if rows.stop - rows.start == len(self):
            return self
        starts = self.starts[rows.start : rows.stop + 1]
        return replace(self, dense=self.dense[rows], starts=starts)

    def gathered(self, rows: Ints) -> "DesignMatrix":
        """A copy of some rows."""
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(counts)])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        sparse_part = starts, self.indices[entries], self.values[entries]
        return DesignMatrix(self.constant, self.dense.take(rows, axis=0), *sparse_part, self.width)

    def in_full(self) -> Floats:
        """The whole matrix as one dense array."""
        full = np.zeros((len(self), self.width))
        full[:, 0], full[:, 1 : 1 + self.dense.shape[1]] = self.constant, self.dense
        if len(self.values):
            full[np.repeat(np.arange(len(self)), np.diff(self.starts)), self.indices] = self.values
        return full

    def margins(self, weights: Floats) -> Floats:
        of_dense = weights[:, 1 : 1 + self.dense.shape[1]].astype(self.dense.dtype, copy=False)
        margins = (of_dense @ self.dense.T).astype(np.float64, copy=False)
        margins += self.constant * weights[:, :1]
        if len(self.values):
            _add_sparse_margins(self.starts, self.indices, self.values, weights, margins)
        return margins

    def sums(self, amounts: Floats) -> Floats:
        """Add up the rows, each times its amount: the transpose of `margins`."""
        sums = np.zeros((len(amounts), self.width))
        sums[:, 0] = self.constant * amounts.sum(axis=1)
        sums[:, 1 : 1 + self.dense.shape[1]] = (
            amounts.astype(self.dense.dtype, copy=False) @ self.dense
        )
        if len(self.values):
            _add_sparse_sums(self.starts, self.indices, self.values, amounts, sums)
        return sums

    def bent(self, direction: Floats, curvatures: Floats) -> Floats:
        """`sums(curvatures * margins(direction))`. One output of `rough` rows reads them once."""
        if len(direction) > 1 or len(self.values) or self.dense.dtype != np.float32:
            return self.sums(curvatures * self.margins(direction))
        sums, narrowed = np.zeros(self.width, np.float32), direction[0].astype(np.float32)
        _add_bent(self.dense, self.constant, narrowed, curvatures[0], sums)
        return sums[None].astype(np.float64)

    def means(self, weights: Floats) -> Floats:
        """The weighted mean of each feature but the constant."""
        return self.sums(weights[None] / weights.sum())[0, 1:]

    def square_sums(self, amounts: Floats) -> Floats:
        """The diagonals of `grams`."""
        sums = np.zeros((len(amounts), self.width))
        _add_square_sums(self.arrays, amounts, sums)
        return sums

    def grams(self, amounts: Floats) -> Floats:
        """X' diag(a) X for each non-negative row a of `amounts`; only lower triangles are whole."""
        n_dense = 1 + self.dense.shape[1]
        grams = np.zeros((len(amounts), self.width, self.width))
        scaled = np.empty((min(len(self), max(512, _GRAM_CELLS // n_dense)), n_dense))
        for gram, row_amounts in zip(grams, amounts, strict=True):
            rows = row_amounts.nonzero()[0]
            for block in blocks(len(rows), len(scaled)):
                checkpoint()
                _gather(self.arrays, rows[block], row_amounts, scaled, gram)
                filled = scaled[: block.stop - block.start]
                gram[:n_dense, :n_dense] += filled.T @ filled
        return grams


def training_design(table: Table, weights: Floats, scale: bool) -> tuple[Encoding, DesignMatrix]:
    def build() -> tuple[Encoding, DesignMatrix]:
        encoding = encoding_of(table, weights, scale)
        narrow = encoding.narrow
        if encoding.level_counts[narrow].sum() > _MOST_DENSE_LEVELS * len(narrow):
            wide = np.concatenate([narrow, encoding.wide])
            encoding = replace(encoding, narrow=narrow[:0], wide=wide)
        design = DesignMatrix.of(table, encoding)
        _refuse_huge(design.dense.ravel())
        _refuse_huge(design.values)
        return encoding, design

    return build() if (weights != 1).any() else table.prepared(("design", scale), build)


def _refuse_huge(numbers: Any) -> None:
    with np.errstate(over="ignore"):
        if not numbers @ numbers < _LARGEST_FEATURE**2:
            raise ValueError(
                f"Values as large as {np.abs(numbers).max():.3g} overflow a linear model. "
                "Pass scale=True, or use larger units."
            )


@borrowing_kernel
def _add_sparse_margins(
    starts: Ints, indices: Indices, values: Floats, weights: Floats, margins: Floats
) -> None:
    for output in range(len(weights)):
        for row in range(len(starts) - 1):
            total = 0.0
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                total += weights[output, indices[entry]] * values[entry]
            margins[output, row] += total


@borrowing_kernel
def _add_sparse_sums(
    starts: Ints, indices: Indices, values: Floats, amounts: Floats, sums: Floats
) -> None:
    for output in range(len(sums)):
        for row in range(len(starts) - 1):
            amount = amounts[output, row]
            if amount != 0:
                for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    sums[output, indices[entry]] += amount * values[entry]


@borrowing_vector_kernel
def _add_bent(
    dense: Any, constant: float, direction: Floats32, curvatures: Floats, sums: Floats32
) -> None:
    for row in range(len(dense)):
        margin = np.float32(constant * direction[0])
        for col in range(dense.shape[1]):
            margin += direction[1 + col] * dense[row, col]
        amount = np.float32(margin * curvatures[row])
        sums[0] += amount * constant
        for col in range(dense.shape[1]):
            sums[1 + col] += amount * dense[row, col]


@borrowing_vector_kernel
def _add_square_sums(design: DesignArrays, amounts: Floats, sums: Floats) -> None:
    constant, dense, starts, indices, values = design
    for row in range(len(dense)):
        for output in range(len(sums)):
            amount = amounts[output, row]
            if amount != 0:
                sums[output, 0] += amount * constant * constant
                for col in range(dense.shape[1]):
                    sums[output, 1 + col] += amount * dense[row, col] * dense[row, col]
                for entry in range(starts[row], starts[row + 1]):
                    sums[output, indices[entry]] += amount * values[entry] * values[entry]


@borrowing_vector_kernel
def _gather(
    design: DesignArrays, rows: Ints, amounts: Floats, scaled: Floats, gram: Floats
) -> None:
    """Fill `scaled` with the dense part of `rows` times sqrt(amount), for BLAS to square.

    Every product that involves the sparse part is added to `gram` here.
    """
    constant, dense, starts, indices, values = design
    for place in range(len(rows)):
        row = rows[place]
        root = np.sqrt(amounts[row])
        scaled[place, 0] = root * constant
        for col in range(dense.shape[1]):
            scaled[place, 1 + col] = root * dense[row, col]
        first = np.uint64(starts[row])
        for entry in range(first, np.uint64(starts[row + 1])):
            feature, value = indices[entry], root * values[entry]
            for col in range(scaled.shape[1]):
                gram[feature, col] += value * scaled[place, col]
            gram[feature, feature] += value * value
            for other in range(first, entry):  # Indices ascend within a row.
                gram[feature, indices[other]] += value * root * values[other]
