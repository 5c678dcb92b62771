"""What the kernel methods share: their kernel's parameters, and training rows ready for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.kernel.form import Basis, Expansion, require_complete_gram
from foldwise.classifiers.kernel.functions import (
    CACHED_CELLS,
    FunctionKernel,
    GivenPoints,
    Kernel,
    KernelRows,
)
from foldwise.classifiers.kernel.gram import Gram
from foldwise.data.encoding import Features, encoding_of
from foldwise.data.ingest import as_table
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import DataWarning, warn
from foldwise.runtime.threads import blocks

KERNEL_RULES = {
    "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | rules.CALLABLE,
    "degree": rules.whole(0, 1000),
    "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
    "gamma_factor": rules.POSITIVE,
    "coef0": rules.number(),
}
_LARGEST_VALUE = 1e200
_CENTRE_ROWS = 101
_CHECKED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class ClassWeightedLabels(Labels):
    """Labels that remember the factor by which each class's weights were multiplied."""

    class_weights: Floats


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows sorted by class. `order` gives their positions in the training table.

    `given` holds the Gram matrix of a precomputed or callable kernel.
    """

    basis: Basis
    given: GivenPoints | None
    order: Ints
    weights: Floats
    sample_weights: Floats

    @cached_property
    def scale_gamma(self) -> float:
        """1 / (features x variance of all cells), as if every one-hot feature were written out."""
        basis, shares = self.basis, self.sample_weights / self.sample_weights.sum()
        spread = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            origin = basis.dense[0]
            shift = np.zeros(len(origin))  # Moments about a row survive a large offset.
            for part in blocks(len(basis), 1 + CACHED_CELLS // (len(origin) + 1)):
                centred = basis.dense[part] - origin
                shift += shares[part] @ centred
                spread += shares[part] @ np.einsum("ij,ij->i", centred, centred)
            spread -= float(shift @ shift)
        means = [shift + origin]
        for codes in basis.codes.T:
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
            points = self.basis.points(kernels[0])
            _refuse_overflow(points.squared_lengths.max())
        return [Gram(points, kernel, _unit(points, kernel)) for kernel in kernels]

    def _single_points(self, gamma: float, allowed_error: float) -> KernelRows | None:
        longest = float(self._single.squared_lengths.max())
        # Rounding the cells costs this much, even to differences.
        if 1e-15 < longest < 1e15 and 2**-23 * math.sqrt(gamma * longest) <= allowed_error:
            return self._single.with_reach(2**23 * allowed_error / max(gamma, 1e-100))
        return None

    @cached_property
    def _single(self) -> KernelRows:
        basis = self.basis
        return KernelRows.of(basis.dense, basis.codes, basis.centre, True, np.float32)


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


class KernelClassifier(Classifier[Expansion]):
    """A classifier with the parameters in `KERNEL_RULES`, and `scale`."""

    _output = "margin"
    _centred_kernels: tuple[str, ...] = ("rbf",)
    """Kernels for which moving the origin changes nothing but the rounding."""

    kernel: Any
    degree: int
    gamma: float | str
    gamma_factor: float
    coef0: float
    scale: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X`, or their Gram matrix, and labels `y`."""
        if self._precomputed and not isinstance(y, Labels):
            X = as_table(X)
            _require_square(len(X) == len(X.schema), X)
        return super().fit(X, y, sample_weight)

    @property
    def support_(self) -> np.ndarray:
        return self._fitted.form.basis.rows.astype(np.int32)

    @property
    def support_vectors_(self) -> Any:
        return np.empty((0, 0)) if self._precomputed else self._fitted.form.basis.written_out()

    @property
    def n_support_(self) -> np.ndarray:
        counts = np.zeros(len(self.classes_), dtype=np.int32)
        counts[self._fitted.present] = self._fitted.form.basis.counts
        return counts

    @property
    def dual_coef_(self) -> Floats:
        return self._fitted.form.coefficients

    @property
    def intercept_(self) -> Floats:
        return self._fitted.form.intercepts

    @property
    def gamma_(self) -> float:
        return self._fitted.form.kernel.gamma

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _training_set(self, table: Table, labels: Labels) -> tuple[Table, Labels, Ints]:
        table, weighted, present = super()._training_set(table, labels)
        factors = weighted.class_totals / labels.class_totals[present]
        return table, ClassWeightedLabels(**vars(weighted), class_weights=factors), present

    def _training(self, table: Table, labels: Labels) -> Training:
        weights = labels.weights
        if isinstance(labels, ClassWeightedLabels):  # Class weights leave scale and gamma alone.
            weights = weights / labels.class_weights[labels.codes]
        order = np.argsort(labels.codes, kind="stable")
        encoding = encoding_of(table, weights, self.scale and not self._precomputed)
        features = encoding.features(table)
        dense = np.empty((len(table), 0)) if self._precomputed else features.dense[order]
        centre = np.zeros(dense.shape[1])
        if self.kernel in self._centred_kernels:  # Medians, which no outlier can drag away.
            sample = np.sort(dense[:: 1 + len(dense) // _CENTRE_ROWS], axis=0)
            centre = sample[len(sample) // 2].copy()
        rows = labels.rows[order]
        basis = Basis(encoding, centre, dense, features.codes[order], rows, labels.counts)
        return Training(
            basis, self._given(basis, table, order), order, labels.weights[order], weights[order]
        )

    def _given(self, basis: Basis, table: Table, order: Ints) -> GivenPoints | None:
        if self._precomputed:
            require_complete_gram(table)
            _require_square(int(basis.rows.max()) < len(table.schema), table)
            gram = table.values[np.ix_(order, basis.rows)]
        elif callable(self.kernel):
            require_memory(
                16 * len(basis) ** 2,
                f"A kernel function's Gram matrix of {len(basis):,} rows",
                "Use a built-in kernel, or fewer rows.",
            )
            kernel = FunctionKernel("callable", function=self.kernel)
            gram = basis.products(kernel, Features(basis.dense, basis.codes))
        else:
            return None
        _check_gram(gram)
        return GivenPoints(gram, np.arange(len(gram)))

    def _kernel(self, gamma: float) -> Kernel:
        if callable(self.kernel):
            return FunctionKernel("callable", function=self.kernel)
        if self.kernel in ("linear", "precomputed"):
            return Kernel(self.kernel)
        return Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))

    def _gamma(self, training: Training, setting: Setting) -> float:
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            return 1.0
        gamma = setting.get("gamma", self.gamma)
        if gamma == "scale":
            gamma = training.scale_gamma
        elif gamma == "auto":
            gamma = 1 / max(training.basis.encoding.n_features, 1)
        return min(float(gamma) * float(setting.get("gamma_factor", self.gamma_factor)), 1e300)

    def _grouped(
        self, training: Training, settings: Sequence[Setting], name: str
    ) -> tuple[list[Kernel], list[list[Any]], list[int]]:
        """The settings' distinct kernels, each one's ascending values of the parameter `name`,
        and each setting's place in those values laid end to end."""
        asked = [(self._gamma(training, s), s.get(name, getattr(self, name))) for s in settings]
        places = {pair: place for place, pair in enumerate(sorted(set(asked)))}
        values: dict[float, list[Any]] = {}
        for gamma, value in places:
            values.setdefault(gamma, []).append(value)
        return list(map(self._kernel, values)), list(values.values()), [places[a] for a in asked]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.allow_nan = not self._precomputed
        return tags


def _check_gram(gram: Floats) -> None:
    """Refuse an asymmetric matrix and warn of an indefinite one, judging a large one by a part."""
    step = -(-len(gram) // _CHECKED_ROWS)
    part = gram[::step, ::step] / max(np.abs(gram[::step, ::step]).max(), np.finfo(float).tiny)
    if np.abs(part - part.T).max() > 1e-4:
        raise ValueError(
            "The kernel's Gram matrix is not symmetric. Check that its rows and columns are the "
            "same training rows in the same order, or average it with its transpose."
        )
    try:
        np.linalg.cholesky(part + 1e-6 * len(part) * np.eye(len(part)))
    except np.linalg.LinAlgError:
        warn(
            "The kernel's Gram matrix is not positive semi-definite, so it is no valid kernel and "
            "the fit may be poor. Check that it measures similarity rather than distance.",
            DataWarning,
            stacklevel=2,
        )


def _require_square(is_square: bool, table: Table) -> None:
    if not is_square:
        raise ValueError(
            f"Precomputed matrix must be a square matrix, but X is {len(table):,} x "
            f"{len(table.schema):,}. Give a column for each training row, or use another kernel."
        )


def _refuse_overflow(largest: float) -> None:
    if not largest <= _LARGEST_VALUE:
        raise ValueError(
            f"The kernel would meet values as large as {largest:.0e}, too large to compute with. "
            "Scale the columns with scale=True, or lower gamma or degree."
        )
