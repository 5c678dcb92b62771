"""Training rows made ready for a kernel, in the least precision that serves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.form import Basis
from foldwise.classifiers.kernel.functions import CACHED_CELLS, GivenPoints, Kernel, KernelRows
from foldwise.classifiers.kernel.gram import Gram
from foldwise.classifiers.kernel.sparse_rows import centred, squared_lengths
from foldwise.data.encoding import Encoding, Features
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import blocks

_LARGEST_VALUE = 1e200


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows sorted by class, with `counts` in each. `centre` and `rows` are as in `Basis`.

    `features` and `sample_weights` stay in the table's order, which spares a copy, and `order`
    gives each row's place there. `given` is the Gram matrix of a precomputed or callable kernel.
    """

    encoding: Encoding
    centre: Floats
    features: Features
    sample_weights: Floats
    order: Ints
    rows: Ints
    counts: Ints
    weights: Floats
    given: GivenPoints | None = None

    def basis(self, kept: Ints) -> Basis:
        """The rows at the ascending positions `kept`."""
        places, counts = self.order[kept], kept.searchsorted(self.counts.cumsum())
        counts[1:] -= counts[:-1].copy()
        chosen = self.features.take(places)
        return Basis(
            self.encoding, self.centre, chosen.matrix, chosen.codes, self.rows[kept], counts
        )

    @cached_property
    def scale_gamma(self) -> float:
        """1 / (features x variance of all cells), as if every one-hot feature were written out."""
        matrix, shares = self.features.matrix, self.sample_weights / self.sample_weights.sum()
        spread = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            origin = self.centre if self.centre.any() or self.features.is_sparse else matrix[0]
            shift = np.zeros(len(origin))  # Moments about the middle survive a large offset.
            for part in blocks(len(shares), 1 + CACHED_CELLS // (matrix.size // len(shares) + 1)):
                offsets = centred(matrix[part], origin)
                shift += shares[part] @ offsets
                spread += shares[part] @ squared_lengths(offsets)
            spread -= float(shift @ shift)
        means = [shift + origin]
        for codes in self.features.codes.T:
            means.append(np.bincount(codes + 1, shares)[1:])
            spread += means[-1] @ (1 - means[-1])
        mean = np.concatenate(means)
        with np.errstate(over="ignore", invalid="ignore"):
            mean -= mean.sum() / max(len(mean), 1)
            total = spread + mean @ mean
        return float(1 / total) if total > 1 / _LARGEST_VALUE else 1.0

    def grams(self, kernels: Sequence[Kernel], allowed_error: float) -> list[Gram]:
        """Their points are in single precision, if that moves no value by `allowed_error`."""
        points: Any = self.given
        if kernels[0].name == "rbf" and allowed_error >= 2**-23:
            points = self._single_points(max(kernel.gamma for kernel in kernels), allowed_error)
        if points is None:
            points = self._radial if kernels[0].name == "rbf" else self._plain
            _refuse_overflow(points.squared_lengths.max())
        return [Gram(points, kernel, _unit(points, kernel)) for kernel in kernels]

    def _single_points(self, gamma: float, allowed_error: float) -> Any:
        longest = float(self._single.squared_lengths.max())
        # Rounding the cells costs this much, even to differences.
        if 1e-15 < longest < 1e15 and 2**-23 * math.sqrt(gamma * longest) <= allowed_error:
            return self._single.with_reach(2**23 * allowed_error / max(gamma, 1e-100))
        return None

    @cached_property
    def _single(self) -> Any:
        return KernelRows.of(self.features, self.centre, True, np.float32, self.order)

    @cached_property
    def _radial(self) -> Any:
        return KernelRows.of(self.features, self.centre, True, np.float64, self.order)

    @cached_property
    def _plain(self) -> Any:
        return KernelRows.of(self.features, self.centre, False, np.float64, self.order)


def _unit(points: Any, kernel: Kernel) -> float:
    """The power of two that brings the kernel's values within the range of single precision."""
    if isinstance(points, GivenPoints):
        largest = float(max(points.gram.max(), -points.gram.min()))
    elif kernel.name == "poly":
        longest = points.squared_lengths.max(keepdims=True)
        largest = replace(kernel, coef0=abs(kernel.coef0)).values(longest)[0]
    else:
        largest = points.squared_lengths.max() if kernel.name == "linear" else 1.0
    _refuse_overflow(largest)
    exponent = math.frexp(largest)[1] - 1
    return math.ldexp(1.0, max(exponent, -600) if exponent < 0 else max(exponent - 60, 0))


def _refuse_overflow(largest: float) -> None:
    if not largest <= _LARGEST_VALUE:
        raise ValueError(
            f"The kernel would meet values as large as {largest:.0e}, too large to compute with. "
            "Scale the columns with scale=True, or lower gamma or degree."
        )
