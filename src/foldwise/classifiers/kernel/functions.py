"""Kernel functions, in two steps so that one matrix product serves every gamma.

Two rows' *product* is x.x', or -|x - x'|^2 / 2 for the RBF kernel. A kernel value is a function
of the product alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel
from foldwise.runtime.stored import stored

_LOWEST_EXPONENT = -60.0  # Smaller values add nothing, and arithmetic on subnormals is slow.
_SPARSE_SHARE = 0.3  # With fewer cells than this other than zero, skipping zeros beats BLAS.
_COSTLY_WIDTH = 64
_FEWEST_SPARSE_COLUMNS = 64
_SAMPLED_ROWS = 64
_TILE_COLUMNS = 1024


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

    def values(self, products: Floats) -> Floats:
        """Kernel values in double precision. The result may be `products` itself."""
        if self.name not in ("rbf", "poly", "sigmoid"):
            return products
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "rbf":
                inner = products * (2 * self.gamma)
                return np.exp(inner.clip(_LOWEST_EXPONENT, 0.0, out=inner), out=inner)
            inner = products * self.gamma
            inner += self.coef0
            return _power(inner, self.degree) if self.name == "poly" else np.tanh(inner, out=inner)

    def fill_single(self, out: Floats32, products: Any, unit: float) -> None:
        """Write kernel values over `unit`, which is 1 for RBF, in single precision."""
        if self.name == "rbf":
            _exponentials(
                products.reshape(-1), products.dtype.type(2 * self.gamma), out.reshape(-1)
            )
        else:
            with np.errstate(over="ignore"):
                np.multiply(self.values(products), 1 / unit, out=out, casting="same_kind")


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
    One-hot features and counts are `mostly_zero`, and stay so when centred on their medians.
    """

    dense: Any
    codes: Ints32
    radial: bool
    mostly_zero: bool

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
        mostly_zero = bool(np.count_nonzero(sample) < _SPARSE_SHARE * sample.size)
        return cls(laid_out, codes, radial, mostly_zero)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Ints | slice) -> "KernelRows":
        return KernelRows(self.dense[rows], self.codes[rows], self.radial, self.mostly_zero)

    @property
    def dtype(self) -> Any:
        return self.dense.dtype

    @property
    def costly(self) -> bool:
        """Whether a product takes longer to compute than to copy from its mirror image."""
        return self.dense.shape[1] >= _COSTLY_WIDTH * (4 if self.mostly_zero else 1)

    @cached_property
    def single(self) -> "KernelRows":
        """The same points in single precision."""
        with np.errstate(over="ignore"):
            return replace(self, dense=self.dense.astype(np.float32))

    @cached_property
    def squared_lengths(self) -> Floats:
        return -2 * self.dense[:, -2] if self.radial else _squared_lengths(self.dense, self.codes)

    def own_products(self) -> Floats:
        return np.zeros(len(self)) if self.radial else self.squared_lengths

    def products(self, others: "KernelRows", out: Any = None) -> Any:
        """A (self, others) matrix. Reusing `others` is cheaper than reusing `self`."""
        products = np.empty((len(self), len(others)), self.dtype) if out is None else out
        if self.mostly_zero and len(others) >= _FEWEST_SPARSE_COLUMNS:
            nonzero = np.zeros(self.dense.shape[1] + 4, dtype=np.uint64)
            _sparse_products(self.dense, others._by_feature, nonzero, products)
        else:
            np.matmul(self.dense, others._partner, out=products)
        for ours, theirs in zip(self.codes.T, others.codes.T, strict=True):
            products += ours[:, None] == np.where(theirs < 0, -2, theirs)
        return products

    @cached_property
    def _partner(self) -> Any:
        if not self.radial:
            return self.dense.T
        swapped = self.dense.copy()
        swapped[:, -2:] = self.dense[:, :-3:-1]
        return swapped.T

    @cached_property
    def _by_feature(self) -> Any:
        return np.ascontiguousarray(self._partner)


@dataclass(frozen=True, eq=False)
class GivenPoints:
    """Rows known only as positions in a Gram matrix, whose entries stand in for products."""

    gram: Floats
    positions: Ints
    costly: ClassVar[bool] = False
    dtype: ClassVar[Any] = np.float64

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Ints | slice) -> "GivenPoints":
        return GivenPoints(self.gram, self.positions[rows])

    def own_products(self) -> Floats:
        return self.gram[self.positions, self.positions]

    def products(self, others: "GivenPoints", out: Any = None) -> Floats:
        return self.gram[self.positions].take(others.positions, axis=1, out=out)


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


@borrowing_vector_kernel
def _sparse_products(rows: Any, partner: Any, nonzero: Any, out: Any) -> None:
    """Set out = rows @ partner, passing over the zeros of `rows`. `nonzero` is scratch space."""
    zero = rows.dtype.type(0)
    for start in range(0, out.shape[1], _TILE_COLUMNS):
        for row in range(len(rows)):
            x, target, count = rows[row], out[row, start : start + _TILE_COLUMNS], 0
            for t in range(len(target)):
                target[t] = zero
            for feature in range(len(x)):
                nonzero[count] = feature
                count += x[feature] != 0
            for k in range(0, count, 4):  # Four features a visit, to spare loads and stores.
                p, q = partner[nonzero[k], start:], partner[nonzero[k + 1], start:]
                r, s = partner[nonzero[k + 2], start:], partner[nonzero[k + 3], start:]
                a = x[nonzero[k]]
                b = x[nonzero[k + 1]] if k + 1 < count else zero
                c = x[nonzero[k + 2]] if k + 2 < count else zero
                d = x[nonzero[k + 3]] if k + 3 < count else zero
                for t in range(len(target)):
                    target[t] += a * p[t] + b * q[t] + c * r[t] + d * s[t]


@borrowing_kernel
def _exponentials(products: Any, factor: Any, out: Floats32) -> None:
    """Set out = exp(min(factor * products, 0)) to within 2e-7. Unlike `exp`, it vectorises."""
    f = np.float32
    for i in range(len(products)):
        x = f(products[i] * factor)
        x = x if x > f(_LOWEST_EXPONENT) else f(_LOWEST_EXPONENT)
        x = x if x < f(0) else f(0)
        halvings = np.int32(x * f(1.442695) - f(0.5))
        x = x - f(halvings) * f(0.693359375) + f(halvings) * f(2.12194440e-4)  # ln 2, in two parts.
        series = f(1 / 24) + x * (f(1 / 120) + x * (f(1 / 720) + x * f(1 / 5040)))
        series = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * series)))
        out[i] = series * np.int32((halvings + 127) << 23).view(np.float32)
