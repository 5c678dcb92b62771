"""Kernel functions, in two steps so that one matrix product serves every gamma.

Two rows' *product* is x.x', or -|x - x'|^2 / 2 for the RBF kernel. A kernel value is a function
of the product alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from foldwise.classifiers.kernel.loops import (
    ListedRows,
    exponentiate,
    fill_powers,
    fill_products,
    raise_to,
    with_overrun,
)
from foldwise.classifiers.kernel.sparse_rows import SparseRows
from foldwise.data.encoding import Features
from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.simd import LANES, PANEL, aligned
from foldwise.runtime.stored import stored
from foldwise.runtime.threads import blocks

_SPARSE_SHARE = 0.4  # With fewer cells than this other than zero, skipping zeros beats BLAS.
_CACHED_WIDTH, _SPARSE_SHARE_IF_WIDE = 2048, 0.15  # A wider panel does not stay in the cache.
_COSTLY_TERMS = 48
_COSTLY_WIDTH = 64
_FEW_CELLS = 2**20  # They stay near the processor from one row's products to the next.
_SAMPLED_ROWS = 64
CACHED_CELLS = 2**16


@stored("Kernel")
class Kernel:
    """A similarity K(x, x') between two rows of features.

    "linear" is x.x', "poly" is (gamma x.x' + coef0)^degree, "sigmoid" is tanh(gamma x.x' + coef0)
    and "rbf" is exp(-gamma |x - x'|^2). With "precomputed", a row already holds its kernel value
    with each training row. "callable" belongs to `FunctionKernel`, which no file can hold.
    """

    name: Literal["linear", "poly", "sigmoid", "rbf", "precomputed", "callable"]
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def rate(self) -> float:
        """The RBF kernel is 2 ^ (rate x product)."""
        return 2 * self.gamma / math.log(2)

    def values(self, products: Floats) -> Floats:
        """Kernel values in double precision. They may take the place of `products`."""
        if self.name not in ("rbf", "poly", "sigmoid"):
            return products
        values = products if products.flags.forc else np.ascontiguousarray(products)
        if self.name == "rbf":
            exponentiate(values.ravel("K"), 2.0 * self.gamma)
            return values
        degree = int(self.degree) if self.name == "poly" else 1
        raise_to(values.ravel("K"), float(self.gamma), float(self.coef0), degree)
        return values if self.name == "poly" else np.tanh(values, out=values)

    def fill_single(self, out: Floats32, products: Any, unit: float) -> None:
        """Write kernel values over `unit`, which is 1 for RBF, in single precision."""
        if products.dtype == np.float32 and products.size >= LANES:
            fill_powers(products.reshape(-1), 0, products.size, self.rate, out.reshape(-1), 0)
        else:
            products, flat = products.reshape(-1), out.reshape(-1)
            with np.errstate(over="ignore"):
                for part in blocks(len(flat), CACHED_CELLS // 2):
                    values = self.values(products[part].astype(np.float64))
                    if unit != 1:
                        values *= 1 / unit
                    flat[part] = values


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionKernel(Kernel):
    """A user's function of two matrices of features."""

    function: Callable[[Floats, Floats], Any]

    def matrix(self, first: Floats, second: Floats) -> Floats:
        result = self.function(first, second)
        matrix = np.asarray(result.toarray() if hasattr(result, "toarray") else result, dtype=float)
        if matrix.shape != (len(first), len(second)) or not np.isfinite(matrix).all():
            raise ValueError(
                f"The kernel function returned shape {matrix.shape} for {len(first):,} and "
                f"{len(second):,} rows. It must return a finite number for each pair of rows."
            )
        return matrix


@dataclass(frozen=True, eq=False)
class KernelRows:
    """Rows laid out so that their products come from one matrix multiplication.

    If `radial`, `dense` ends with the columns -|x|^2 / 2 and 1. `codes` are as in `Features`.
    `filled` is the share of cells other than zero. It is low for one-hot features and counts,
    standardised or not, once they are centred on their medians.

    Only radial rows come in single precision. There a product of two long rows would lose their
    distance, so rows whose squared length is beyond `reach` go by differences.
    """

    dense: Any
    codes: Ints32
    radial: bool
    filled: float
    reach: float = math.inf
    least_strip: ClassVar[int] = 1

    @classmethod
    def of(
        cls,
        features: Features,
        centre: Floats,
        radial: bool,
        dtype: Any = np.float64,
        order: Ints | None = None,
    ) -> "KernelRows | SparseRows":
        if features.is_sparse:
            matrix = features.matrix if order is None else features.matrix[order]
            return SparseRows.of(matrix, centre, radial, dtype)
        dense, codes = features.matrix, features.codes if order is None else features.codes[order]
        n, width = dense.shape
        laid_out = np.empty((n, width + 2 * radial), dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for part in blocks(n, 1 + CACHED_CELLS // (width + 1)):
                centred = dense[part if order is None else order[part]] - centre
                laid_out[part, :width] = centred
                if radial:
                    laid_out[part, -2] = -0.5 * _squared_lengths(centred, codes[part])
                    laid_out[part, -1] = 1.0
        sample = laid_out[:: 1 + n // _SAMPLED_ROWS]
        return cls(laid_out, codes, radial, np.count_nonzero(sample != 0) / max(sample.size, 1))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Ints | slice) -> "KernelRows":
        return KernelRows(self.dense[rows], self.codes[rows], self.radial, self.filled, self.reach)

    @property
    def dtype(self) -> Any:
        return self.dense.dtype

    @property
    def mostly_zero(self) -> bool:
        is_wide = self.dense.shape[1] > _CACHED_WIDTH
        return self.filled < (_SPARSE_SHARE_IF_WIDE if is_wide else _SPARSE_SHARE)

    @property
    def costly(self) -> bool:
        """Whether a product takes far longer to compute than to copy from its mirror image."""
        width = self.dense.shape[1]
        if self.mostly_zero:
            return width * self.filled >= _COSTLY_TERMS and self.dense.size > _FEW_CELLS
        return width >= _COSTLY_WIDTH

    @property
    def quick_by_row(self) -> bool:
        """Whether one row's products take little longer alone than as part of a matrix."""
        return self.dtype == np.float32 and not self.costly

    def with_reach(self, reach: float) -> "KernelRows | None":
        """None if the rows beyond `reach` cannot go by differences at little cost."""
        far = np.count_nonzero(self.squared_lengths > reach)
        if not far:
            return self
        if self.codes.size or not self._goes_by_terms:
            return None
        if not self.mostly_zero:  # Then all go by differences.
            return self
        cheap = far * self.dense.shape[1] <= _COSTLY_WIDTH * len(self)
        return replace(self, reach=reach) if cheap else None

    @property
    def _goes_by_terms(self) -> bool:
        """Whether products in single precision come from `listed`, and not from BLAS."""
        return self.dtype == np.float32 and (self.mostly_zero or not self.costly)

    @cached_property
    def squared_lengths(self) -> Floats:
        if self.radial:
            return np.multiply(self.dense[:, -2], -2, dtype=np.float64)
        return _squared_lengths(self.dense, self.codes)

    def own_products(self) -> Floats:
        return np.zeros(len(self)) if self.radial else self.squared_lengths.copy()

    def products(self, others: "KernelRows", rows: slice = slice(None)) -> Any:
        """A (`rows` of self, others) matrix. Both sides keep what they have prepared for it."""
        (first, last, _), m = rows.indices(len(self)), len(others)
        if self._goes_by_terms or (self.mostly_zero and m >= PANEL):
            flat = with_overrun((last - first) * m, self.dtype)
            fill_products(
                self.listed, (first, last), others.panels, (0, len(others.panels)), flat, 0, m
            )
            return flat[:-PANEL].reshape(last - first, m)
        products = self.dense[rows] @ others._partner
        for ours, theirs in zip(self.codes[rows].T, others.codes.T, strict=True):
            products += ours[:, None] == np.where(theirs < 0, -2, theirs)
        return products

    @cached_property
    def listed(self) -> ListedRows:
        (n, width), n_codes = self.dense.shape, self.codes.shape[1]
        cells, by_difference = self.dense, np.zeros(n, dtype=bool)
        if n_codes:
            cells = np.hstack([cells, np.where(self.codes < 0, -2, self.codes)], dtype=self.dtype)
        elif not self.mostly_zero:
            unused = np.empty(0, np.int32)
            return ListedRows(np.arange(n + 1) * width, unused, cells.ravel(), ~by_difference, 0)
        kept = cells != 0
        kept[:, width:] = True
        if self.reach < math.inf:
            by_difference = self.squared_lengths > self.reach
            kept[by_difference] = True
        places, firsts = np.flatnonzero(kept), np.arange(n + 1) * cells.shape[1]
        starts = places.searchsorted(firsts)
        features = (places - firsts[:-1].repeat(starts[1:] - starts[:-1])).astype(np.int32)
        return ListedRows(starts, features, cells.take(places), by_difference, n_codes)

    @cached_property
    def panels(self) -> Any:
        (n, width), whole = self.dense.shape, len(self) // PANEL
        shape = (-(-n // PANEL), width + self.codes.shape[1], PANEL)
        panels = aligned(shape, self.dtype)
        by_row = panels.transpose(0, 2, 1)
        cells = self.dense
        if self.codes.size:
            cells = np.hstack([cells, self.codes], dtype=self.dtype)
        by_row[whole:] = 0
        by_row[:whole] = cells[: whole * PANEL].reshape(whole, PANEL, shape[1])
        by_row[whole:, : n % PANEL] = cells[whole * PANEL :]
        if self.radial:
            panels[:, width - 1] = panels[:, width - 2]
            panels[:, width - 2] = 1
        return panels

    @cached_property
    def _partner(self) -> Any:
        if not self.radial:
            return self.dense.T
        swapped = self.dense.copy()
        swapped[:, -2:] = self.dense[:, :-3:-1]
        return swapped.T


@dataclass(frozen=True, eq=False)
class GivenPoints:
    """Rows known only as positions in a Gram matrix, whose entries stand in for products."""

    gram: Floats
    positions: Ints
    costly: ClassVar[bool] = False
    quick_by_row: ClassVar[bool] = False
    least_strip: ClassVar[int] = 1
    dtype: ClassVar[Any] = np.float64

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Ints | slice) -> "GivenPoints":
        return GivenPoints(self.gram, self.positions[rows])

    def own_products(self) -> Floats:
        return self.gram[self.positions, self.positions]

    def products(self, others: "GivenPoints", rows: slice = slice(None)) -> Floats:
        return self.gram[self.positions[rows]].take(others.positions, axis=1)


def _squared_lengths(dense: Floats, codes: Ints32) -> Floats:
    lengths = np.einsum("ij,ij->i", dense, dense)
    return lengths + (codes >= 0).sum(axis=1) if codes.size else lengths
