"""A text column in a few numbers, for methods that cannot take thousands of sparse ones.

The numbers are the margins of one linear support vector machine per class, with the squared hinge
loss. A study needs about a hundred of these fits, and rough ones will do, so they take a few passes
of the linear SVM's dual coordinate ascent.
"""

from typing import Any

import numpy as np

from foldwise.classifiers.linear.dual_passes import Ascent, SparseRows, binary_pass, hinges_pass
from foldwise.data.table import Column, Schema, Table
from foldwise.features.training import TrainingRows
from foldwise.features.vocabulary import Vocabulary
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.simd import LANES, aligned
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, checkpoint

MOST_SCORES = 100
PASSES = 4
_C = 0.5
_INTERCEPT_SHARE = np.float32(0.09)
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
        texts, shape = _sparse_rows(matrix, rows, classes), (len(vocabulary), len(classes))
        scores = np.zeros((len(rows), len(classes)))
        for split in rows.splits:
            scores[split.test] = matrix[split.test] @ _fitted(texts, split.train, shape, rows.seed)
        weights = _fitted(texts, np.arange(len(rows)), shape, rows.seed)
        return cls(vocabulary, classes, weights), scores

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


def _fitted(texts: SparseRows, train: Ints, shape: tuple[int, int], seed: int) -> Floats32:
    """The weights, of `shape` (terms, outputs). The intercept is fitted and then dropped."""
    n_terms, n_outputs = shape
    n_lanes, parts = 1 if n_outputs == 1 else LANES, []
    for outputs in blocks(n_outputs, LANES):
        weights, duals = (
            aligned((n, n_lanes), make=np.zeros) for n in (1 + n_terms, len(texts.codes))
        )
        state = Ascent(weights, duals, _INTERCEPT_SHARE, np.float32(1))
        random, n_used = np.random.default_rng(seed), outputs.stop - outputs.start
        for _ in range(PASSES):
            order = random.permutation(train)
            for block in blocks(len(order), _ROWS_A_CALL):
                checkpoint()
                if n_outputs == 1:
                    binary_pass(texts, order[block], state, 0, False)
                else:
                    hinges_pass(texts, order[block], state, outputs.start, n_used)
        parts.append(weights[1:, :n_used])
    return np.hstack(parts)


def _sparse_rows(matrix: Any, rows: TrainingRows, classes: Ints) -> SparseRows:
    """Each row's code is its class's output, or -1. No row's squares sum to more than 1."""
    outputs = np.full(rows.labels.n_classes, -1)
    outputs[classes] = np.arange(len(classes))
    starts, terms = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32) + 1
    costs, norms = (_C * rows.weights).astype(np.float32), np.ones(len(rows), np.float32)
    return SparseRows(starts, terms, matrix.data, outputs[rows.labels.codes], costs, norms)
