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
    PANEL,
    ListedRows,
    aligned,
    fill_exponentials,
    fill_powers,
    fill_products,
)
from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.stored import stored

_SPARSE_SHARE = 0.3  # With fewer cells than this other than zero, skipping zeros beats BLAS.
_COSTLY_TERMS = 80
_SAMPLED_ROWS = 64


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
        """Kernel values in double precision. The result may be `products` itself."""
        if self.name not in ("rbf", "poly", "sigmoid"):
            return products
        if self.name == "rbf":
            values = np.empty(products.shape)
            fill_exponentials(products.ravel(), 2.0 * self.gamma, values.reshape(-1))
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            inner = products * self.gamma
            inner += self.coef0
            return _power(inner, self.degree) if self.name == "poly" else np.tanh(inner, out=inner)

    def fill_single(self, out: Floats32, products: Any, unit: float) -> None:
        """Write kernel values over `unit`, which is 1 for RBF, in single precision."""
        if products.dtype == np.float32 and products.size >= LANES:
            fill_powers(products.reshape(-1), products.size, self.rate, out.reshape(-1))
        else:
            with np.errstate(over="ignore"):
                values = self.values(products.astype(np.float64, copy=False))
                np.multiply(values, 1 / unit, out=out, casting="same_kind")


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

    @classmethod
    def of(cls, dense: Floats, codes: Ints32, centre: Floats, radial: bool) -> "KernelRows":
        width = dense.shape[1]
        laid_out = np.empty((len(dense), width + 2 * radial))
        with np.errstate(over="ignore", invalid="ignore"):
            centred = np.subtract(dense, centre, out=laid_out[:, :width])
            if radial:
                laid_out[:, -2] = -0.5 * _squared_lengths(centred, codes)
                laid_out[:, -1] = 1.0
        sample = laid_out[:: 1 + len(dense) // _SAMPLED_ROWS]
        return cls(laid_out, codes, radial, np.count_nonzero(sample) / max(sample.size, 1))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Ints | slice) -> "KernelRows":
        return KernelRows(self.dense[rows], self.codes[rows], self.radial, self.filled, self.reach)

    @property
    def dtype(self) -> Any:
        return self.dense.dtype

    @property
    def mostly_zero(self) -> bool:
        return self.filled < _SPARSE_SHARE

    @property
    def costly(self) -> bool:
        """Whether a product takes far longer to compute than to copy from its mirror image."""
        return self.dense.shape[1] * (self.filled if self.mostly_zero else 1) >= _COSTLY_TERMS

    @property
    def quick_by_row(self) -> bool:
        """Whether one row's products take little longer alone than as part of a matrix."""
        return self.dtype == np.float32 and not self.costly

    def single(self, reach: float = math.inf) -> "KernelRows":
        """The same points in single precision."""
        with np.errstate(over="ignore"):
            return replace(self, dense=self.dense.astype(np.float32), reach=reach)

    def suit_single(self, reach: float) -> bool:
        """Whether the rows beyond `reach` can go by differences, and at little cost."""
        far = np.count_nonzero(self.squared_lengths > reach)
        cheap = far * self.dense.shape[1] <= _COSTLY_TERMS * len(self) and not self.costly
        return not far or (cheap and not self.codes.size)

    @cached_property
    def squared_lengths(self) -> Floats:
        return -2 * self.dense[:, -2] if self.radial else _squared_lengths(self.dense, self.codes)

    def own_products(self) -> Floats:
        return np.zeros(len(self)) if self.radial else self.squared_lengths

    def products(self, others: "KernelRows") -> Any:
        """A (self, others) matrix. Both sides keep what they have prepared for it."""
        n, m = len(self), len(others)
        if self.quick_by_row or (self.mostly_zero and m >= PANEL):
            flat = aligned(n * m, self.dtype)
            fill_products(self.listed, 0, n, others.panels, flat, m)
            return flat[: n * m].reshape(n, m)
        products = self.dense @ others._partner
        for ours, theirs in zip(self.codes.T, others.codes.T, strict=True):
            products += ours[:, None] == np.where(theirs < 0, -2, theirs)
        return products

    @cached_property
    def listed(self) -> ListedRows:
        (n, width), n_codes = self.dense.shape, self.codes.shape[1]
        cells = self.dense
        if n_codes:
            cells = np.hstack([cells, np.where(self.codes < 0, -2, self.codes)], dtype=self.dtype)
        kept, by_difference = cells != 0, np.zeros(n, dtype=bool)
        kept[:, width:] = True
        if self.quick_by_row and not n_codes:
            by_difference = self.squared_lengths > (self.reach if self.mostly_zero else -1)
            kept[by_difference] = np.arange(width) < width - 2
        places, firsts = np.flatnonzero(kept), np.arange(n + 1) * cells.shape[1]
        starts = places.searchsorted(firsts)
        features = (places - firsts[:-1].repeat(starts[1:] - starts[:-1])).astype(np.int32)
        return ListedRows(starts, features, cells.take(places), by_difference, n_codes)

    @cached_property
    def panels(self) -> Any:
        (n, width), whole = self.dense.shape, len(self) // PANEL
        shape = (-(-n // PANEL), width + self.codes.shape[1], PANEL)
        panels = aligned(math.prod(shape), self.dtype)[:-PANEL].reshape(shape)
        by_row = panels.transpose(0, 2, 1)
        by_row[whole:] = 0
        for cells, target in ((self.dense, by_row[..., :width]), (self.codes, by_row[..., width:])):
            target[:whole] = cells[: whole * PANEL].reshape(target[:whole].shape)
            target[whole:, : n % PANEL] = cells[whole * PANEL :]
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
    dtype: ClassVar[Any] = np.float64

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Ints | slice) -> "GivenPoints":
        return GivenPoints(self.gram, self.positions[rows])

    def own_products(self) -> Floats:
        return self.gram[self.positions, self.positions]

    def products(self, others: "GivenPoints") -> Floats:
        return self.gram[self.positions].take(others.positions, axis=1)


def _squared_lengths(dense: Floats, codes: Ints32) -> Floats:
    return np.einsum("ij,ij->i", dense, dense) + (codes >= 0).sum(axis=1)


def _power(base: Floats, degree: int) -> Floats:
    """By repeated squaring, which is many times quicker than `np.power`."""
    result = np.ones_like(base)
    for digit in f"{degree:b}":
        result *= result
        if digit == "1":
            result *= base
    return result
