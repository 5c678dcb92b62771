"""What the kernel methods share: their kernel's parameters, and how they take their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.kernel.form import Expansion, require_complete_gram
from foldwise.classifiers.kernel.functions import (
    FunctionKernel,
    GivenPoints,
    Kernel,
)
from foldwise.classifiers.kernel.training import Training
from foldwise.data.encoding import Features, encoding_of
from foldwise.data.labels import Labels
from foldwise.data.table import Table, as_array
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import DataWarning, warn
from foldwise.schema.frames import as_table

KERNEL_RULES = {
    "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | rules.CALLABLE,
    "degree": rules.whole(0, 1000),
    "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
    "gamma_factor": rules.POSITIVE,
    "coef0": rules.number(),
}
_CENTRE_ROWS = 101
_CHECKED_ROWS = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassWeightedLabels(Labels):
    """Labels that remember the factor by which each class's weights were multiplied."""

    class_weights: Floats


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
        is_built_in = not (self._precomputed or callable(self.kernel))
        features = encoding.features(table, is_built_in and table.is_mostly_zero)
        if self._precomputed:
            features = Features(np.empty((len(table), 0)), features.codes)
        centre = np.zeros(features.matrix.shape[1])
        if self.kernel in self._centred_kernels:  # Medians, which no outlier can drag away.
            sample = features.matrix[order[:: 1 + len(order) // _CENTRE_ROWS]]
            full: Any = slice(None)
            if features.is_sparse:  # In any other column the median is zero.
                full = np.flatnonzero(2 * np.bincount(sample.indices) >= sample.shape[0])
            centre[full] = np.sort(as_array(sample[:, full]), axis=0)[sample.shape[0] // 2]
        by_class = order, labels.rows[order], labels.counts, labels.weights[order]
        training = Training(encoding, centre, features, weights, *by_class)
        return training if is_built_in else replace(training, given=self._given(training, table))

    def _given(self, training: Training, table: Table) -> GivenPoints:
        basis = training.basis(np.arange(len(table)))
        if self._precomputed:
            require_complete_gram(table)
            _require_square(int(basis.rows.max()) < len(table.schema), table)
            gram = table.values[np.ix_(training.order, basis.rows)]
        else:
            require_memory(
                16 * len(basis) ** 2,
                f"A kernel function's Gram matrix of {len(basis):,} rows",
                "Use a built-in kernel, or fewer rows.",
            )
            kernel = FunctionKernel("callable", function=self.kernel)
            gram = basis.products(kernel, basis.features)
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
            gamma = 1 / max(training.encoding.n_features, 1)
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
