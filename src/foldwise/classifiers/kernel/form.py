"""The kernel expansion: a weighted sum of kernel values with some of the training rows."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from math import prod
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from foldwise.classifiers.kernel.functions import FunctionKernel, Kernel, KernelRows
from foldwise.classifiers.kernel.sparse_rows import centred
from foldwise.classifiers.linear.form import Linear
from foldwise.data.encoding import Encoding, Features, stored_numbers
from foldwise.data.table import Schema, Table, as_array
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.simd import PANEL
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, thread_map

Rule = Literal["direct", "votes", "margin"]

_MOST_LINEAR_OUTPUTS = 45


@stored("Basis", wire_names={"matrix": "dense"})
class Basis:
    """Training rows as features, sorted by class; `counts` gives the number in each class.

    `matrix` and `codes` are as in `Features`, and `rows` are positions in the training X. The
    kernel sees that matrix less `centre`, these and new rows' alike. With a precomputed
    kernel `matrix` has no columns, and a new row's value with vector v is its cell `rows[v]`.
    """

    encoding: Encoding
    centre: Floats
    matrix: Floats | sparse.csr_array
    codes: Ints32
    rows: Ints
    counts: Ints

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def starts(self) -> Ints:
        """Where each class begins, and then where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @property
    def features(self) -> Features:
        return Features(self.matrix, self.codes)

    def encoded(self, table: Table) -> Features:
        return self.encoding.features(table, self.features.is_sparse)

    def points(self, kernel: Kernel) -> Any:
        return self._radial_points if kernel.name == "rbf" else self._plain_points

    def written_out(self, features: Features | None = None) -> Any:
        """Every feature of the vectors, or of other rows; sparse if a column has many levels."""
        return self.encoding.written_out(features or self.features)

    def products(self, kernel: Kernel, features: Features, vectors: Any = None) -> Any:
        """A (vectors, rows) matrix for `kernel.values`, of `vectors` if given, else of ours."""
        if kernel.name == "precomputed":
            return features.matrix.T[self.rows]
        if isinstance(kernel, FunctionKernel):
            return kernel.matrix(_densified(self.written_out(features)), self._arguments).T
        vectors = self.points(kernel) if vectors is None else vectors
        rows = KernelRows.of(features, self.centre, vectors.radial, vectors.dtype)
        # The second side of a sparse product is indexed, and the vectors' index lasts.
        return rows.products(vectors).T if features.is_sparse else vectors.products(rows)

    def reduce_products(
        self,
        kernel: Kernel,
        table: Table,
        reduce: Callable[[Any], Any],
        n_threads: int,
        vectors: Any = None,
    ) -> Floats:
        """Reduce the products of each block of rows, and join the results on their last axis."""
        if kernel.name == "precomputed":
            require_complete_gram(table)
        features = self.encoded(table)

        def reduced(block: slice) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):
                rows = features if block == slice(0, len(table)) else features.take(block)
                return reduce(self.products(kernel, rows, vectors))

        # A block should stay in cache, yet be wide enough to repay reading the vectors.
        per_row = len(self) + 4 * len(self.counts) ** 2
        size = max(2**17 // per_row, min(192, 2**24 // per_row), 1)
        size -= size % PANEL if size > PANEL else 0
        parts = thread_map(reduced, blocks(max(len(table), 1), size), n_threads)
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def check(self, schema: Schema, n_classes: int, precomputed: bool) -> None:
        self.encoding.check(schema)
        width = 0 if precomputed else self.encoding.n_dense
        require(
            self.rows.ndim == 1
            and self.matrix.shape == (len(self), width)
            and self.centre.shape == (width,)
            and self.codes.shape == (len(self), len(self.encoding.wide))
            and not (self.features.is_sparse and (precomputed or self.codes.shape[1]))
            and self.counts.shape == (n_classes,)
            and all_within(self.counts, 0, len(self) + 1)
            and self.counts.sum() == len(self),
            "the kernel's vectors have the wrong shape",
        )
        require(
            np.isfinite(stored_numbers(self.matrix)).all()
            and np.isfinite(self.centre).all()
            and (self.codes < self.encoding.level_counts[self.encoding.wide]).all()
            and all_within(self.rows, 0, self.encoding.n_dense if precomputed else 2**62),
            "the kernel's vectors are out of range",
        )

    @cached_property
    def _radial_points(self) -> Any:
        return KernelRows.of(self.features, self.centre, radial=True)

    @cached_property
    def _plain_points(self) -> Any:
        return KernelRows.of(self.features, self.centre, radial=False)

    @cached_property
    def _arguments(self) -> Floats:
        return _densified(self.written_out())


@stored("Expansion")
class Expansion:
    """Scores from k[v], a row's kernel value with each vector v of `basis`.

    With the rule "direct", output o is `coefficients[o] . k + intercepts[o]`. There is an output
    per class, which is its score; or for two classes one output f, and the scores are -f/2, f/2.

    Otherwise there is an output per pair of classes a < b, in the order (0, 1), (0, 2) ... (1, 2)
    and so on. It is the pair's intercept, plus `coefficients[b - 1, v] k[v]` over a's vectors,
    plus `coefficients[a, v] k[v]` over b's. That is a's margin over b, and its negative is b's
    over a. With "margin" a class scores its least margin. With "votes" it scores its number of
    positive margins plus s / (3 (|s| + 1)), where s is the sum of its margins.
    """

    kernel: Kernel
    basis: Basis
    coefficients: Floats
    intercepts: Floats
    rule: Rule
    scores_by_block: ClassVar[bool] = True

    def outputs(self, table: Table, n_threads: int) -> Floats:
        """Return (rows, outputs)."""
        if self._is_linear:
            return self.linear.margins(table)
        return self.basis.reduce_products(self.kernel, table, self._outputs, n_threads).T

    def scores(self, table: Table, n_threads: int) -> Floats:
        def score(outputs: Floats) -> Floats:
            return class_scores(outputs, len(self.basis.counts), self.rule)

        if self._is_linear:
            return score(self.outputs(table, n_threads).T).T.copy()
        return self.basis.reduce_products(
            self.kernel, table, lambda products: score(self._outputs(products)), n_threads
        ).T.copy()

    @cached_property
    def linear(self) -> Linear:
        """With the linear kernel, the same outputs from a weight for each feature."""
        basis = self.basis
        vectors = basis.written_out(Features(centred(basis.matrix, basis.centre), basis.codes))
        if self.rule == "direct":
            weights = self.coefficients @ vectors
        else:
            spans = pairwise(basis.starts)
            by_class = [self.coefficients[:, a:b] @ vectors[a:b] for a, b in spans]
            weights = pair_totals(np.stack(by_class))
        intercepts = self.intercepts - weights[:, : len(basis.centre)] @ basis.centre
        return Linear(basis.encoding, np.column_stack([intercepts, weights]))

    @property
    def _is_linear(self) -> bool:
        """Whether to go by `linear`. Many classes have too many pairs for that."""
        return self.kernel.name == "linear" and len(self.intercepts) <= _MOST_LINEAR_OUTPUTS

    def check(self, schema: Schema, n_classes: int) -> None:
        kernel = self.kernel
        require(
            kernel.name != "callable"
            and 0 <= kernel.degree <= 1000
            and np.isfinite([kernel.gamma, kernel.coef0]).all(),
            "the kernel's parameters are out of range",
        )
        self.basis.check(schema, n_classes, kernel.name == "precomputed")
        n_rows, n_outputs = n_classes - 1, n_classes * (n_classes - 1) // 2
        if self.rule == "direct" and n_classes != 2:
            n_rows = n_outputs = n_classes
        require(
            n_classes >= (2 if self.rule == "direct" else 3)
            and self.coefficients.shape == (n_rows, len(self.basis))
            and self.intercepts.shape == (n_outputs,)
            and np.isfinite(self.coefficients).all()
            and np.isfinite(self.intercepts).all(),
            "the kernel's coefficients do not match its vectors and classes",
        )

    def _outputs(self, products: Floats) -> Floats:
        values = self.kernel.values(products)
        return weighted_sums(
            values, self.coefficients, self.intercepts, self.basis.starts, self.rule
        )


def weighted_sums(values: Any, coefficients: Any, intercepts: Any, starts: Any, rule: Rule) -> Any:
    """Finite (outputs, rows) from (vectors, rows). A leading axis may stack several models."""
    if rule == "direct":
        sums = coefficients @ values
    else:
        # One tall product for all the models is quicker than a short one for each.
        stacked = coefficients.reshape(prod(coefficients.shape[:-1]), len(values))
        by_class = np.empty((len(starts) - 1, len(stacked), values.shape[1]), dtype=values.dtype)
        for part, (a, b) in zip(by_class, pairwise(starts), strict=True):
            np.matmul(stacked[:, a:b], values[a:b], out=part)
        shape = (len(by_class), *coefficients.shape[:-1], values.shape[1])
        sums = pair_totals(by_class.reshape(shape).swapaxes(0, -3))
    sums += intercepts[..., None]
    largest = 1e300 if sums.dtype == np.float64 else 3e30
    if not np.abs(sums).max(initial=0.0) <= largest:  # Rows far beyond any seen in training.
        sums = np.nan_to_num(sums).clip(-largest, largest)
    return sums


def pair_totals(by_class: Any) -> Any:
    """From (classes, rivals, columns) to (pairs, columns), adding each pair's two parts."""
    first, second = class_pairs(by_class.shape[-3])
    return by_class[..., first, second - 1, :] + by_class[..., second, first, :]


def class_scores(outputs: Any, n_classes: int, rule: Rule) -> Any:
    """From (outputs, rows) to (classes, rows). Leading axes may stack several models."""
    if rule == "direct":
        return np.concatenate([-outputs, outputs], axis=-2) / 2 if n_classes == 2 else outputs
    pairs, signs = contests(n_classes)
    margins = outputs.take(pairs, axis=-2)
    margins *= signs[:, :, None]
    if rule == "margin":
        return margins.min(axis=-2)
    total = margins.sum(axis=-2)
    return (margins > 0).sum(axis=-2, dtype=np.int32) + total / (3 * (np.abs(total) + 1))


@lru_cache(maxsize=16)
def class_pairs(n_classes: int) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(n_classes, 1)
    return first, second


@lru_cache(maxsize=16)
def contests(n_classes: int) -> tuple[Ints, Any]:
    """For each class and rival: their pair, and 1 if the class comes first in it, else -1."""
    first, second = class_pairs(n_classes)
    pairs = np.empty((n_classes, n_classes - 1), dtype=np.int64)
    pairs[first, second - 1] = pairs[second, first] = np.arange(len(first))
    signs = np.full(pairs.shape, -1, dtype=np.float32)
    signs[first, second - 1] = 1
    return pairs, signs


def require_complete_gram(table: Table) -> None:
    if table.has_missing or table.schema.categorical.any():
        raise ValueError(
            "A precomputed kernel must hold a number in every cell, but X has NaN or text. Fill "
            "those cells, or pass the rows themselves with another kernel."
        )


def _densified(matrix: Any) -> Floats:
    return as_array(
        matrix, "A kernel function, unlike a built-in kernel, takes dense features, and"
    )
