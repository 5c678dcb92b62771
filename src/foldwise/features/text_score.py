"""A text column in a few numbers, for methods that cannot take thousands of sparse ones.

The numbers are the margins of one linear support vector machine per class, with the squared hinge
loss. A study needs about a hundred of these fits, and rough ones will do, so they take a few passes
of dual coordinate descent (Hsieh and others, 2008) with all classes side by side.
"""

from typing import Any

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.features.training import TrainingRows
from foldwise.features.vocabulary import Vocabulary
from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, checkpoint

MOST_SCORES = 100
PASSES = 4
_C = 0.5
_ROWS_A_CALL = 20_000


@stored("TextScore")
class TextScore:
    """For each of `classes`, the sum of a text's terms times `weights`, which is (terms, classes).

    A text with no known term scores 0.
    """

    vocabulary: Vocabulary
    classes: Ints
    weights: Floats32

    @classmethod
    def learn(cls, rows: TrainingRows, vocabulary: Vocabulary) -> tuple["TextScore", Floats]:
        """Also return the training rows' scores, each from a fit that did not see its label."""
        matrix, classes = vocabulary.matrix(rows.table), rows.scored_classes(MOST_SCORES)
        scores = np.zeros((len(rows), len(classes)))
        for split in rows.splits:
            scores[split.test] = matrix[split.test] @ _fitted(matrix, rows, split.train, classes)
        return cls(
            vocabulary, classes, _fitted(matrix, rows, np.arange(len(rows)), classes)
        ), scores

    def values(self, table: Table) -> Floats:
        return (self.vocabulary.matrix(table) @ self.weights).astype(np.float64)

    def columns(self, schema: Schema) -> list[Column]:
        name = f"text score of {schema.names[self.vocabulary.column]}"
        if len(self.classes) == 1:
            return [Column(name)]
        return [Column(f"{name} for class {code + 1}") for code in self.classes]

    def sources(self) -> list[tuple[int, ...]]:
        return [(self.vocabulary.column,)] * len(self.classes)

    def check(self, schema: Schema, n_classes: int) -> None:
        self.vocabulary.check(schema)
        require(
            self.classes.ndim == 1
            and all_within(self.classes, 0, n_classes)
            and self.weights.shape == (len(self.vocabulary), len(self.classes))
            and (np.abs(self.weights) < 1e20).all(),
            "a text score does not match its vocabulary",
        )


def _fitted(matrix: Any, rows: TrainingRows, train: Ints, classes: Ints) -> Floats32:
    """The terms' weights. The intercept, in a last line, is fitted and then dropped."""
    weights = np.zeros((matrix.shape[1] + 1, len(classes)), dtype=np.float32)
    duals = np.zeros((len(rows), len(classes)), dtype=np.float32)
    csr = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
    outputs = np.full(rows.labels.n_classes, -1)
    outputs[classes] = np.arange(len(classes))
    targets, ridges = outputs[rows.labels.codes], 0.5 / (_C * rows.weights)
    random, steps = np.random.default_rng(rows.seed), np.empty(len(classes), dtype=np.float32)
    for _ in range(PASSES):
        order = random.permutation(train)
        for block in blocks(len(order), _ROWS_A_CALL):
            checkpoint()
            _descend(csr, order[block], targets, ridges, duals, weights, steps)
    return weights[:-1]


@borrowing_vector_kernel
def _descend(
    csr: tuple[Ints, Ints32, Floats32],
    order: Ints,
    targets: Ints,
    ridges: Floats,
    duals: Floats32,
    weights: Floats32,
    steps: Floats32,
) -> None:
    """Minimise over each row's duals in turn, and keep `weights` in step. `steps` is scratch."""
    starts, terms, values = csr
    n_outputs, last, constant = len(steps), len(weights) - 1, np.float32(0.3)
    for row in order:
        first, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for output in range(n_outputs):
            steps[output] = constant * weights[last, output]
        if n_outputs == 1:  # An inner loop of one turn would cost more than its body.
            margin = np.float32(0.0)
            for entry in range(first, stop):
                margin += values[entry] * weights[np.uint32(terms[entry]), 0]
            steps[0] += margin
        else:
            for entry in range(first, stop):
                term, value = np.uint32(terms[entry]), values[entry]
                for output in range(n_outputs):
                    steps[output] += value * weights[term, output]
        curvature = 1.0 + constant * constant + ridges[row]  # No row's squares sum to more than 1.
        for output in range(n_outputs):
            sign, dual = 1.0 if targets[row] == output else -1.0, duals[row, output]
            step = max((1.0 - sign * steps[output] - ridges[row] * dual) / curvature, -dual)
            if step != 0:
                duals[row, output] += step
                change = np.float32(sign * step)
                weights[last, output] += change * constant
                for entry in range(first, stop):
                    weights[np.uint32(terms[entry]), output] += change * values[entry]
