"""The perceptron's passes over the rows, for each class against the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.linear.design import DesignArrays, DesignMatrix
from foldwise.classifiers.linear.form import positive_classes
from foldwise.data.labels import Labels
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel
from foldwise.runtime.jit.instructions import prefetch
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks, checkpoint

_PRODUCTS_PER_CALL = 4 * 10**8
_PRODUCTS_PER_VISIT = 40  # What reaching a row costs, beside reading it.
_THREADED_PRODUCTS = 10**6
_CELLS_PER_BATCH = 2**21
_MOST_PASSES_PER_BATCH = 32
_ROWS_AHEAD = 8
_VISITS, _LEAST_LOSS, _PASSES_LEFT = range(3)


class Schedule(NamedTuple):
    """How the passes run and when they end.

    `seed` is -1 for the rows' own order. A class stops after a pass with no mistake, or after
    `patience` passes in a row that lower its least mean loss by under `tol`.
    """

    rate: float
    seed: int
    tol: float
    patience: int
    average: bool
    trace: bool


@dataclass(frozen=True, eq=False)
class PassBatch:
    """Consecutive passes. `ends` is (passes, outputs, width): the weights after each, or their
    average so far. If traced, `updates` holds (pass, row, output), and `trail` the new weights."""

    first: int
    ends: Floats
    updates: Ints
    trail: Floats


class _State(NamedTuple):
    """What training changes, for some outputs: parts of the arrays of `Passes` and a batch."""

    weights: Floats
    lags: Floats
    progress: Floats
    ends: Floats


class Passes:
    """Training under way. The average of all weights so far is `weights - lags / visits`."""

    def __init__(self, design: DesignMatrix, labels: Labels, schedule: Schedule) -> None:
        self._design, self._labels, self._schedule = design, labels, schedule
        self._positives = positive_classes(labels)
        self.weights = np.zeros((len(self._positives), design.width))
        self._lags = np.zeros_like(self.weights)
        self._progress = np.tile([0.0, np.inf, schedule.patience], (len(self.weights), 1))
        self.count = 0

    @property
    def visits(self) -> Floats:
        return self._progress[:, _VISITS].copy()

    @property
    def stopped(self) -> bool:
        return not self._progress[:, _PASSES_LEFT].any()

    def resume(self, weights: Floats, average: Floats, visits: Floats, count: int) -> None:
        self.weights, self._lags = weights.copy(), (weights - average) * visits[:, None]
        self._progress[:, _VISITS], self.count = visits, count

    def run(self, until: int, n_threads: int) -> Iterator[PassBatch]:
        """Go on until every class has stopped, or `count` reaches `until`."""
        design, n_outputs, trace = self._design, len(self.weights), self._schedule.trace
        products = design.size + _PRODUCTS_PER_VISIT * len(design)
        # Classes never interact, so how they are grouped does not change the result.
        n_groups = n_threads if products * n_outputs > _THREADED_PRODUCTS else 1
        size = max(1, min(-(-n_outputs // n_groups), _PRODUCTS_PER_CALL // products))
        groups = blocks(n_outputs, n_outputs if trace else size)
        cells = self.weights.size * (len(design) if trace else 1)
        require_memory(8 * cells, "A perceptron's weights", "Use fewer columns, or history=False.")
        most = min(_PRODUCTS_PER_CALL // (products * size), _CELLS_PER_BATCH // cells)
        with Workers(n_threads) as workers:
            while self.count < until and not self.stopped:
                checkpoint()
                n_passes = max(1, min(most, _MOST_PASSES_PER_BATCH, until - self.count))
                batch = self._batch(n_passes, groups, workers)
                self.count += len(batch.ends)
                yield batch

    def _batch(self, n_passes: int, groups: list[slice], workers: Workers) -> PassBatch:
        design, labels, schedule = self._design, self._labels, self._schedule
        ends = np.empty((n_passes, *self.weights.shape))
        room = n_passes * len(design) * len(self.weights) if schedule.trace else 0
        updates, trail = np.empty((room, 3), np.int64), np.empty((room, design.width))

        def train(group: slice) -> tuple[int, int]:
            # Copies, or threads would fight over the cache lines where their groups meet.
            shared = self.weights[group], self._lags[group], self._progress[group], ends[:, group]
            own = _State(*(array.copy() for array in shared))
            targets = labels.codes, labels.weights, self._positives[group]
            scratch = np.arange(len(design)), np.empty((2, len(own.weights))), updates, trail
            counts = _train(design.arrays, targets, schedule, self.count, own, scratch)
            for array, changed in zip(shared, own, strict=True):
                array[:] = changed
            return counts

        n_passes, n_updates = max(workers.map(train, groups))
        if not np.isfinite(ends).all():
            raise ValueError("The perceptron's weights overflowed. Lower eta0, or the row weights.")
        return PassBatch(self.count, ends[:n_passes], updates[:n_updates], trail[:n_updates])


@borrowing_kernel
def shuffle(order: Ints, seed: int, number: int) -> None:
    """Fill `order` with the permutation of pass `number`."""
    state = np.uint64(seed) << np.uint64(32) | np.uint64(number)
    state = (state ^ state >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    for row in range(len(order)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        place = np.int64(state >> np.uint64(33)) * (row + 1) >> 31
        order[row] = order[place]
        order[place] = row


@borrowing_vector_kernel
def _train(
    design: DesignArrays,
    targets: tuple[Ints, Floats, Ints],
    schedule: Schedule,
    first_pass: int,
    state: _State,
    scratch: tuple[Ints, Floats, Ints, Floats],
) -> tuple[int, int]:
    """Train some outputs, and fill their part of a batch. Return its passes and updates."""
    constant, dense, starts, indices, values = design
    codes, row_weights, positives = targets
    rate, seed, tol, patience, average, _ = schedule
    weights, lags, progress, ends = state
    order, tallies, updates, trail = scratch
    n_rows, n_passes, n_updates = len(order), 0, 0
    for number in range(len(ends)):
        running = False
        for output in range(len(weights)):
            running |= progress[output, _PASSES_LEFT] > 0
            tallies[0, output] = tallies[1, output] = 0.0  # Mistakes, and their loss.
        n_passes += running
        if running and seed >= 0:
            shuffle(order, seed, first_pass + number)
        for place in range(n_rows * running):
            row, soon = np.uint64(order[place]), order[min(place + _ROWS_AHEAD, n_rows - 1)]
            prefetch(dense, soon * dense.shape[1])  # Shuffled rows would miss the cache.
            prefetch(dense, (soon + 1) * dense.shape[1] - 1)
            prefetch(codes, soon)
            prefetch(row_weights, soon)
            first = stop = np.uint64(0)
            if len(values):
                first, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
                prefetch(starts, order[min(place + 2 * _ROWS_AHEAD, n_rows - 1)])
                for entry in range(starts[soon], min(starts[soon + 1], starts[soon] + 64), 8):
                    prefetch(values, entry)
                    prefetch(indices, entry)
            for output in range(len(weights)):
                if progress[output, _PASSES_LEFT] == 0:
                    continue
                margin = weights[output, 0]
                for col in range(dense.shape[1]):
                    margin += weights[output, 1 + col] * dense[row, col]
                for entry in range(first, stop):
                    margin += weights[output, indices[entry]] * values[entry]
                sign = 1.0 if codes[row] == positives[output] else -1.0
                if sign * margin > 0:
                    continue
                tallies[0, output] += 1
                tallies[1, output] -= sign * margin
                target, step = weights, sign * rate * row_weights[row]
                for _ in range(1 + average):
                    target[output, 0] += step * constant
                    for col in range(dense.shape[1]):
                        target[output, 1 + col] += step * dense[row, col]
                    for entry in range(first, stop):
                        target[output, indices[entry]] += step * values[entry]
                    target, step = lags, step * (progress[output, _VISITS] + place)
                if n_updates < len(updates):
                    updates[n_updates, 0] = first_pass + number
                    updates[n_updates, 1], updates[n_updates, 2] = row, output
                    for col in range(weights.shape[1]):
                        trail[n_updates, col] = weights[output, col]
                    n_updates += 1
        for output in range(len(weights)):
            if progress[output, _PASSES_LEFT] > 0:
                loss, least = tallies[1, output] / n_rows, progress[output, _LEAST_LOSS]
                left = progress[output, _PASSES_LEFT] - 1 if loss > least - tol else patience
                progress[output, _PASSES_LEFT] = left if tallies[0, output] else 0
                progress[output, _LEAST_LOSS] = loss if loss < least else least
                progress[output, _VISITS] += n_rows
            for col in range(weights.shape[1]):
                lag = lags[output, col] / progress[output, _VISITS]
                ends[number, output, col] = weights[output, col] - lag
    return n_passes, n_updates
