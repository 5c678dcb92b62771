"""Kernel ridge classification on landmarks, which keeps no training row.

With K the kernel between rows and landmarks, L that among the landmarks, W the weights and Y the
classes as 1 or -1, the coefficients solve (K'WK + alpha L) c = K'WY, once K and Y are centred.
That is the Nystrom method. The landmarks serve every gamma, and K'WK serves every alpha.

Squared error also punishes a row for being too clearly right, which costs most with many classes.
So each further pass moves such a row's target out to its score and solves again, with the same
factorisation. The passes descend the squared hinge loss of a support vector machine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from foldwise.classifiers.base import Classifier, MarginMixin, Setting
from foldwise.classifiers.form import as_scores
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.landmarks import (
    Distances,
    Landmarks,
    draw_landmarks,
    encoded,
    scaled,
)
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.encoding import Encoding, encoding_of
from foldwise.data.labels import Labels
from foldwise.data.table import Table, as_array
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_KEPT_LEVELS = 32
_LANDMARK_CELLS, _FEWEST_KEPT_COLUMNS = 2**21, 4096  # Landmarks are dense, even if rows are not.
_CHANCE_RELEVANCE = 30  # Columns count alike unless some explain this many times what noise would.
_ROWS_PER_BLOCK, _MOST_PARTS = 1024, 4
_MOST_DOUBLE_VALUES, _MOST_VALUES = 2**20, 2**26  # Of the kernel, between rows and landmarks.


@with_parameters
class KernelRidgeClassifier(MarginMixin, Classifier[Landmarks]):
    """Ridge regression of the classes on RBF kernel values with landmarks, not with training rows.

    Landmarks are scattered about centres that each average at least ten distinct rows. Numbers are
    standardised, and a column counts for more in distances the better it separates the classes.

    Parameters
    ----------
    alpha : float, default=0.1
        Penalty on the squared norm of the function, against the sum of squared errors.
    gamma_factor : float, default=1.0
        The kernel's gamma, times the features' total variance. More is more local.
    n_landmarks : int or None, default=None
        Most landmarks. None means a tenth of the rows, from 200 to 300 + 50 a class or 1,500;
        but fewer if their kernel values with the rows would take over 270 MB.
    n_passes : int, default=12
        One is plain ridge regression; more stop penalising scores beyond their targets.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each class's rows.
    random_state : int, RandomState or None, default=None
        Seeds the landmarks.
    n_jobs : int or None, default=None
        Threads; None means every usable core.

    Notes
    -----
    Missing values and categories are as for `LinearSVC`, but of a column with over 64 levels only
    the 32 commonest are told apart. Fewer than ten distinct rows have one centre, their mean.
    Sparse rows stay sparse, and only their commonest 4,096 columns or more are used. Scores are
    margins, which a study calibrates.

    Examples
    --------
    >>> X = [[x] for x in range(60)]
    >>> y = ["in" if 20 <= x < 40 else "out" for x in range(60)]
    >>> KernelRidgeClassifier(random_state=0).fit(X, y).predict([[5], [30], [55]]).tolist()
    ['out', 'in', 'out']
    """

    _rules: ClassVar = {
        "alpha": rules.POSITIVE,
        "gamma_factor": rules.number(1e-6, 1e6),
        "n_landmarks": rules.NONE | rules.whole(1),
        "n_passes": rules.whole(1),
    }
    _output = "margin"
    _swept = frozenset({"alpha", "gamma_factor"})

    _: KW_ONLY
    alpha: float = 0.1
    gamma_factor: float = 1.0
    n_landmarks: int | None = None
    n_passes: int = 12
    class_weight: Any = None
    random_state: Any = None
    n_jobs: int | None = None

    def _learn(self, table: Table, labels: Labels) -> tuple[Landmarks, None]:
        form, rows = self._placed(table, labels)
        form = replace(form, gamma=float(self.gamma_factor))
        return _Regression(form, rows, labels, self._threads).solved(
            self.alpha, self.n_passes
        ), None

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        placed, rows = self._placed(train, labels)
        for gamma, alike in groupby(settings, lambda s: s.get("gamma_factor", self.gamma_factor)):
            regression = _Regression(
                replace(placed, gamma=float(gamma)), rows, labels, self._threads
            )
            forms = [regression.solved(s.get("alpha", self.alpha), self.n_passes) for s in alike]
            del regression  # Before the next one takes as much memory.
            # Side by side, the models share the test rows' kernel values.
            together = replace(
                forms[0],
                coefficients=np.hstack([form.coefficients for form in forms]),
                intercepts=np.concatenate([form.intercepts for form in forms]),
            )
            yield from map(as_scores, np.hsplit(together.outputs(test, self._threads), len(forms)))

    def _placed(self, table: Table, labels: Labels) -> tuple[Landmarks, Any]:
        """A form with its landmarks but no coefficients, and the rows' coordinates in it."""
        encoding = encoding_of(table, labels.weights, scale=True)
        n = self.n_landmarks or default_landmarks(len(table), labels.n_classes)
        features = _kept_features(encoding, table, labels.weights, n)
        n_cells = table.cells.nnz if table.is_mostly_zero else len(table) * len(features)
        require_memory(
            8.0 * (3 * n_cells + len(table) * n / 2 + 4 * n * (n + len(features))),
            f"Kernel ridge on {len(features):,} features and {n:,} landmarks",
            "Use fewer columns or landmarks, or a linear method.",
        )
        rows = encoded(encoding, features, table)
        scales = _scales(rows, labels)
        rows = scaled(rows, scales)
        points = draw_landmarks(rows, labels.codes, n, np.random.default_rng(self._seed()))
        return Landmarks(encoding, features, scales, points, 1.0, np.empty(0), np.empty(0)), rows


def default_landmarks(n_rows: int, n_classes: int) -> int:
    return min(max(n_rows // 10, 200), 300 + 50 * n_classes, 1500, max(_MOST_VALUES // n_rows, 50))


def _kept_features(encoding: Encoding, table: Table, weights: Floats, n_landmarks: int) -> Ints:
    if table.is_mostly_zero:
        totals = weights @ (encoding.csr(table) != 0)
        most = min(max(_LANDMARK_CELLS // n_landmarks, _FEWEST_KEPT_COLUMNS), np.sum(totals > 0))
        return np.sort(np.argsort(-totals, kind="stable")[: max(most, 1)])
    kept, start = [np.arange(encoding.n_dense)], encoding.n_dense
    for column in encoding.wide:
        totals = np.bincount(np.fmax(table.values[:, column], -1).astype(int) + 1, weights)[1:]
        kept.append(start + np.sort(np.argsort(-totals, kind="stable")[:_KEPT_LEVELS]))
        start += encoding.level_counts[column]
    return np.concatenate(kept)


def _scales(rows: Any, labels: Labels) -> Floats:
    """Factors that favour features whose class means differ, and make the total variance 1."""
    total = labels.weights.sum()
    shares = labels.weights / total
    means, by_class = shares @ rows, labels.by_class(shares)
    sums = as_array(by_class @ rows) - np.outer(labels.class_totals / total, means)
    if sparse.issparse(rows):
        variances = shares @ (rows * rows) - np.square(means)
    else:  # The numbers are standardised, so little cancels.
        variances = np.einsum("i,ij,ij->j", shares, rows, rows) - np.square(means)
    varies = variances > 1e-12
    if not varies.any():
        return np.zeros(len(varies))
    explained = (total / labels.class_totals) @ np.square(sums) / np.where(varies, variances, 1)
    by_chance = (labels.n_classes - 1) / max(total, 1)
    squares = varies * (explained + explained[varies].mean() + _CHANCE_RELEVANCE * by_chance)
    if sparse.issparse(rows):  # Or standardising would make the rarest words count most.
        squares *= shares @ (rows != 0)
    return np.sqrt(squares / (squares @ variances))


class _Regression:
    """The rows' kernel values with a form's landmarks, and the matrices that every alpha needs."""

    def __init__(self, form: Landmarks, rows: Any, labels: Labels, n_threads: int) -> None:
        kernel, distances, n = Kernel("rbf", form.gamma), Distances(form.points), len(form.points)
        self._form, self._total = form, labels.weights.sum()
        self._shares = labels.weights / self._total
        outputs = np.arange(int(labels.n_classes == 2), labels.n_classes, dtype=np.int64)
        self._signs = 2 * (outputs[:, None] == labels.codes).view(np.int8) - 1
        is_large = len(labels) * n * max(1, len(outputs) // 4) > _MOST_DOUBLE_VALUES
        self._values = np.empty((len(labels), n), np.float32 if is_large else np.float64)

        def fill(part: slice) -> tuple[Floats, Floats]:
            gram, means = np.zeros((n, n)), np.zeros(n)
            for start in range(part.start, part.stop, _ROWS_PER_BLOCK):
                checkpoint()
                block = slice(start, min(start + _ROWS_PER_BLOCK, part.stop))
                self._values[block] = values = kernel.values(distances.products(rows[block]))
                means += self._shares[block] @ values
                values *= np.sqrt(self._shares[block, None])
                gram += values.T @ values
            return gram, means

        parts = blocks(len(labels), max(_ROWS_PER_BLOCK, -(-len(labels) // _MOST_PARTS)))
        grams, means = zip(*thread_map(fill, parts, n_threads), strict=True)
        self._gram, self._means = sum(grams[1:], grams[0]), sum(means[1:], means[0])
        self._gram -= np.outer(self._means, self._means)
        self._values -= self._means.astype(self._values.dtype)
        self._penalty = kernel.values(distances.products(form.points))
        # Landmarks can all but coincide, so rounding alone could make either matrix indefinite.
        self._gram.flat[:: n + 1] += 1e-10
        self._penalty.flat[:: n + 1] += 1e-6

    def solved(self, alpha: float, n_passes: int) -> Landmarks:
        """The form with its coefficients."""
        matrix = self._gram + alpha / self._total * self._penalty
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        values, signs = self._values, self._signs
        scores = earlier = np.zeros(signs.shape, values.dtype)
        weighted = np.empty_like(scores)
        mean = last_mean = np.zeros(len(signs))
        for done in range(n_passes):
            checkpoint()
            states, momentum = (scores, mean, earlier, last_mean), max(done - 1, 0) / (done + 2)
            last_mean, mean = mean, np.empty(len(signs))
            _move_targets(signs, self._shares, states, momentum, weighted, mean)
            solution = cho_solve(factor, (weighted @ values).T, check_finite=False)
            earlier, scores = scores, solution.T.astype(values.dtype) @ values.T
        solution = np.ascontiguousarray(solution)
        return replace(self._form, coefficients=solution, intercepts=mean - self._means @ solution)


@borrowing_vector_kernel
def _move_targets(
    signs: Any, shares: Floats, states: Any, momentum: float, weighted: Any, means: Floats
) -> None:
    """Fill in the targets' `means`, and each centred target times its row's share.

    Matrices are (outputs, rows). `states` are the last two passes' scores, each before its means.
    A score is first carried on by `momentum`, which is Nesterov's step.
    """
    scores, offsets, earlier, earlier_offsets = states
    for output in range(len(signs)):
        mean = 0.0
        for row in range(len(shares)):
            score, sign = scores[output, row] + offsets[output], signs[output, row]
            score += momentum * (score - earlier[output, row] - earlier_offsets[output])
            weighted[output, row] = target = score if sign * score > 1 else 1.0 * sign
            mean += shares[row] * target
        means[output] = mean
        for row in range(len(shares)):
            weighted[output, row] = (weighted[output, row] - mean) * shares[row]
