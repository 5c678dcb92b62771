"""Sparse rows, with the products that `KernelRows` gives for dense ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from foldwise.data.inverted_index import Lists, add_products, by_column, by_row
from foldwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Centred CSR rows, whose products are added up in `dtype`."""

    matrix: Any
    squared_lengths: Floats
    radial: bool
    dtype: Any
    costly: ClassVar[bool] = False
    quick_by_row: ClassVar[bool] = False

    @classmethod
    def of(cls, matrix: Any, centre: Floats, radial: bool, dtype: Any) -> "SparseRows":
        matrix = centred(matrix, centre)
        return cls(matrix, squared_lengths(matrix), radial, dtype)

    def __len__(self) -> int:
        return len(self.squared_lengths)

    def __getitem__(self, rows: Ints | slice) -> "SparseRows":
        return SparseRows(self.matrix[rows], self.squared_lengths[rows], self.radial, self.dtype)

    @property
    def least_strip(self) -> int:
        """So many rows have as many cells as their index has lists."""
        return len(self) * self.matrix.shape[1] // max(self.matrix.nnz, 1)

    def with_reach(self, reach: float) -> "SparseRows | None":
        return self if self.squared_lengths.max() <= reach else None

    def own_products(self) -> Floats:
        return np.zeros(len(self)) if self.radial else self.squared_lengths.copy()

    def products(self, others: "SparseRows", rows: slice = slice(None)) -> Any:
        products = np.add.outer(self._own_terms[rows], others._own_terms)
        add_products(self._listed, rows.indices(len(self))[0], others._index, products)
        return products

    @cached_property
    def _own_terms(self) -> Any:
        return (self.squared_lengths * (-0.5 if self.radial else 0.0)).astype(self.dtype)

    @cached_property
    def _listed(self) -> Lists:
        with np.errstate(over="ignore"):
            return by_row(self.matrix, self.dtype)

    @cached_property
    def _index(self) -> Lists:
        return by_column(self._listed, self.matrix.shape[1])


def centred(matrix: Any, centre: Floats) -> Any:
    """Rows less `centre`. Sparse ones stay so, as a median is zero in all but the full columns."""
    if not sparse.issparse(matrix):
        return matrix - centre
    if not centre.any():
        return matrix
    return matrix - sparse.csr_array(centre[None])[np.zeros(matrix.shape[0], np.int64)]


def squared_lengths(matrix: Any) -> Floats:
    if not sparse.issparse(matrix):
        return np.einsum("ij,ij->i", matrix, matrix)
    owners = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    with np.errstate(over="ignore"):
        return np.bincount(owners, np.square(matrix.data), matrix.shape[0]).astype(np.float64)
