"""The perceptron in a kernel's feature space."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.base import MarginMixin, Setting
from foldwise.classifiers.kernel.base import KERNEL_RULES, KernelClassifier
from foldwise.classifiers.kernel.form import Expansion
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.gram import Buffers, Gram
from foldwise.classifiers.kernel.models import Models, stacked_scores
from foldwise.classifiers.kernel.training import Training
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.instructions import items_from
from foldwise.runtime.memory import require_memory
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import Workers, blocks, checkpoint

_ALLOWED_ERROR = 1e-4  # In a kernel value. It can only turn a near tie.
_WHOLE_ROWS = 7000  # Their Gram matrix takes 200 MB.
_BLOCK_ROWS = 256


@stored("KernelPerceptronRecord")
class KernelPerceptronRecord:
    """The passes that a kernel perceptron made."""

    n_iter: int


@with_parameters
class KernelPerceptron(MarginMixin, KernelClassifier):
    """Kernel classifier that learns from its mistakes, each class against the rest.

    Where ``y * f(x) <= 0``, it adds ``y * (K(x, .) + 1)`` to f, times the row's weight.
    A pass with no mistake ends training.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        As in `SVC`.
    degree : int, default=3
        Degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (features x variance of all cells), and "auto" is 1 / features.
    coef0 : float, default=0.0
        Constant in the polynomial and sigmoid kernels.
    gamma_factor : float, default=1.0
        Multiplies gamma, so that a search can try multiples of "scale".
    max_iter : int, default=100
        Most passes over the rows (epochs).
    shuffle : bool, default=True
        Visit the rows in a new random order in each pass.
    average : bool, default=False
        Keep the average of f over all visits to rows, not the last f.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows, and so their updates.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells.
    random_state : int, RandomState or None, default=0
        Seeds the order of rows.
    n_jobs : int or None, default=None
        Threads; None means every usable core.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : ndarray
        The mistaken rows' positions in X, their encoded features, and their count per class.
    dual_coef_ : ndarray of shape (n_classes, n_vectors), or (1, n_vectors) for two classes
        The factor on each of those rows' kernel values.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    gamma_ : float
        The gamma that was used.
    n_iter_ : int
        Passes made.

    Notes
    -----
    Reaching `max_iter` does not warn, since noisy data always does. A row of weight 3 makes one
    update three times as large, which is not the same as three rows visited apart. Up to 7,000 rows
    it holds one Gram matrix (200 MB at most, and up to 400 MB more while filling it for a wide
    table); above that, memory is linear in the rows. Missing values, categories and the checks of a
    Gram matrix are as for `SVC`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> KernelPerceptron().fit(X, y).predict(X).tolist()
    ['same', 'differ', 'differ', 'same']
    """

    _rules: ClassVar = KERNEL_RULES | {
        "max_iter": rules.whole(1),
        "shuffle": rules.FLAG,
        "average": rules.FLAG,
    }
    _swept = frozenset({"gamma", "gamma_factor", "max_iter"})

    _: KW_ONLY
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    gamma_factor: float = 1.0
    max_iter: int = 100
    shuffle: bool = True
    average: bool = False
    class_weight: Any = None
    scale: bool = False
    random_state: Any = 0
    n_jobs: int | None = None

    @property
    def n_iter_(self) -> int:
        return self._fitted.record.n_iter

    def _learn(self, table: Table, labels: Labels) -> tuple[Expansion, KernelPerceptronRecord]:
        training = self._training(table, labels)
        kernel = self._kernel(self._gamma(training, {}))
        (models,), count = self._train(training, [kernel], [[self.max_iter]])
        return models.expansion(training, "direct"), KernelPerceptronRecord(count)

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        training = self._training(train, labels)
        kernels, lengths, places = self._grouped(training, settings, "max_iter")
        models, _ = self._train(training, kernels, lengths)
        scores = stacked_scores(models, training, test, "direct", self._threads)
        return (scores[place].T.copy() for place in places)

    def _train(
        self, training: Training, kernels: Sequence[Kernel], lengths: Sequence[Sequence[int]]
    ) -> tuple[list[Models], int]:
        """Each kernel's models after its ascending numbers of passes, and the last one's passes."""
        steps, as_given, buffers = _steps(training), training.order.argsort(), Buffers()
        random, models = np.random.default_rng(self._seed()), []
        seeded = random.bit_generator.state
        with Workers(self._threads) as workers:
            for kernel, ascending in zip(kernels, lengths, strict=True):
                [gram] = training.grams([kernel], _ALLOWED_ERROR)
                passes = _KernelPasses(gram, steps, buffers)
                kept, mistaken = np.empty((len(ascending), *steps.shape)), True
                random.bit_generator.state = seeded
                for place, length in enumerate(ascending):
                    while mistaken and passes.count < length:
                        order = random.permutation(as_given) if self.shuffle else as_given
                        mistaken = passes.run(order, workers)
                    kept[place] = passes.averaged() if self.average else passes.coefficients
                models.append(Models(gram, kept, kept.sum(axis=2)))
        return models, passes.count

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(
            isinstance(self._fitted.record, KernelPerceptronRecord)
            and self._fitted.form.rule == "direct",
            "the kernel perceptron's record does not match its form",
        )


def _steps(training: Training) -> Floats:
    """(outputs, rows): y times the row's weight."""
    counts = training.counts
    n_rows, classes = len(training.order), np.arange(len(counts))
    require_memory(
        48 * n_rows * len(counts),
        f"A kernel perceptron for each of {len(counts):,} classes, on {n_rows:,} rows,",
        "Merge rare classes, use fewer rows, or use Perceptron.",
    )
    chosen = classes[1:] if len(counts) == 2 else classes
    return np.where(classes.repeat(counts) == chosen[:, None], training.weights, -training.weights)


class _KernelPasses:
    """Training that keeps f up to date at every row, so that only mistakes cost kernel values."""

    def __init__(self, gram: Gram, steps: Floats, buffers: Buffers) -> None:
        self._gram, self._steps, self._buffers = gram, steps, buffers
        self._square: Floats32 | None = None
        self._state = np.zeros((3, *steps.shape))  # As in `_visit_rows`.
        self._intercepts = np.zeros(len(steps))
        self._visits = 0
        self.count = 0

    @property
    def coefficients(self) -> Floats:
        return self._state[1]

    def run(self, order: Ints, workers: Workers) -> bool:
        """Visit the rows in `order`; return whether any was a mistake."""
        n_rows = len(order)
        self.count += 1
        if n_rows > _WHOLE_ROWS:
            parts = blocks(n_rows, _BLOCK_ROWS)
            return sum(self._run_block(order[part], workers) for part in parts) > 0
        if self._square is None:
            self._square = self._gram.fill(self._buffers.get("gram", n_rows**2), workers)
        checkpoint()
        return self._visit(self._square, order, self._steps, self._state)

    def averaged(self) -> Floats:
        return self.coefficients - self._state[2] / self._visits

    def _run_block(self, rows: Ints, workers: Workers) -> bool:
        steps, state = self._steps.take(rows, axis=1), self._state.take(rows, axis=2)
        if (steps * (state[0] * self._gram.unit + self._intercepts[:, None]) > 0).all():
            self._visits += len(rows)
            return False
        square = self._gram.among(rows).fill(self._buffers.get("gram", len(rows) ** 2), workers)
        state[1:] = 0
        self._visit(square, np.arange(len(rows)), steps, state)
        self._state[1:, :, rows] += state[1:]
        mistaken = np.flatnonzero(state[1].any(axis=0))
        self._gram.add_rows(rows[mistaken], state[1][:, mistaken], self._state[0], workers)
        return len(mistaken) > 0

    def _visit(self, square: Floats32, order: Ints, steps: Floats, state: Floats) -> bool:
        visits, self._visits = self._visits, self._visits + len(order)
        flat = square.reshape(-1), steps.reshape(-1), state.reshape(-1)
        return _visit_rows(*flat, self._intercepts, self._gram.unit, order, visits)


@borrowing_kernel
def _visit_rows(
    gram: Floats32,
    steps: Floats,
    state: Floats,
    intercepts: Floats,
    unit: float,
    order: Ints,
    visits: int,
) -> bool:
    """Make one pass after `visits` earlier visits, in place; return whether it made a mistake.

    Arrays are flattened. `state` holds three like `steps`, of (outputs, rows): sums, such that f is
    `unit * sums + intercepts`; coefficients; and each update times the visits before it.
    """
    n, mistaken = len(order), False
    for output in range(len(intercepts)):
        own_steps, sums = items_from(steps, output * n), items_from(state, output * n)
        for visit in range(n):
            row = order[visit]
            step, value = own_steps[row], unit * sums[row] + intercepts[output]
            if value <= 0 if step > 0 else value >= 0:
                mistaken, values = True, items_from(gram, row * n)
                intercepts[output] += step
                sums[len(steps) + row] += step
                sums[2 * len(steps) + row] += step * (visits + visit)
                for t in range(n):
                    sums[t] += step * values[t]
    return mistaken
