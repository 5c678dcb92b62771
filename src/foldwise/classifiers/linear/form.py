"""The linear form."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from foldwise.classifiers.form import as_scores
from foldwise.classifiers.linear.design import DesignArrays, DesignMatrix
from foldwise.data.encoding import Encoding
from foldwise.data.labels import Labels
from foldwise.data.table import Schema, Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import blocks, checkpoint

VERBOSITY = rules.whole(0) | rules.FLAG

_LARGEST_MARGIN = 1e300
_PRODUCTS_PER_CALL = 10**8
_MANY_OUTPUTS = 8


@stored("Linear")
class Linear:
    """margins = weights[:, 0] + features @ weights[:, 1:].T, with features from `encoding`.

    `weights` is (classes, 1 + features), the intercept first, and the margins are the scores.
    For two classes it has one row, whose margin m gives the scores (-m / 2, m / 2).
    A feature contributes its value times its weight. `means` are the features' over the training
    rows, for explanations; scores do not depend on them.
    """

    encoding: Encoding
    weights: Floats
    means: Floats | None = None
    scores_by_block: ClassVar[bool] = True
    takes_float32: ClassVar[bool] = True

    def scores(self, table: Table, n_threads: int) -> Floats:
        return as_scores(self.margins(table))

    def margins(self, table: Table) -> Floats:
        return row_margins(DesignMatrix.of(table, self.encoding), self._laid_out)

    def check(self, schema: Schema, n_classes: int) -> None:
        self.encoding.check(schema)
        require(
            self.weights.shape == (output_count(n_classes), 1 + self.encoding.n_features)
            and np.isfinite(self.weights).all(),
            "the weights do not match the features and classes",
        )
        require(
            self.means is None
            or (self.means.shape == (self.encoding.n_features,) and np.isfinite(self.means).all()),
            "the means do not match the features",
        )

    def in_original_units(self, weights: Floats) -> Floats:
        """Restate rows of weights so that they apply to numbers as given, before any scaling."""
        restated = weights.copy()
        numeric = restated[:, 1 : 1 + len(self.encoding.numeric)]
        numeric /= self.encoding.spread
        restated[:, 0] -= numeric @ self.encoding.centre
        return restated

    @cached_property
    def _laid_out(self) -> Floats:
        return laid_out(self.weights)


def public_features(schema: Schema) -> slice:
    """The features in `coef_`. scikit-learn's selectors need one for each numeric column."""
    return slice(None if schema.categorical.any() else len(schema))


def missing_weights(weights: Floats, encoding: Encoding) -> Floats:
    """Of the weights of all the features, each column's for being missing; 0 if none was."""
    first, by_column = len(encoding.numeric), np.zeros((len(weights), len(encoding.level_counts)))
    by_column[:, encoding.flagged] = weights[:, first : first + len(encoding.flagged)]
    return by_column


def output_count(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def positive_classes(labels: Labels) -> Ints:
    """The class that each row of weights sets against the rest."""
    return np.arange(labels.n_classes - output_count(labels.n_classes), labels.n_classes)


def class_scores(design: DesignMatrix, weights: Floats) -> Floats:
    return as_scores(row_margins(design, weights))


def row_margins(design: DesignMatrix, weights: Floats) -> Floats:
    """Finite (rows, outputs). It copies `weights`, unless they are `laid_out`."""
    margins = np.empty((len(design), len(weights)))
    weights = laid_out(weights)
    step = 1 + _PRODUCTS_PER_CALL * len(design) // (1 + design.size * len(weights))
    for rows in blocks(len(design), step):
        checkpoint()
        if len(weights) < _MANY_OUTPUTS:
            _fill_margins(design.take(rows).arrays, weights, margins[rows])
        else:
            _fill_many_margins(design.take(rows).arrays, weights.T, margins[rows])
    return margins


def laid_out(weights: Floats) -> Floats:
    return np.require(weights, requirements=["C" if len(weights) < _MANY_OUTPUTS else "F", "W"])


@borrowing_vector_kernel
def _fill_many_margins(design: DesignArrays, by_feature: Floats, margins: Floats) -> None:
    """Each feature adds to all the outputs at once. `by_feature` is the weights' transpose."""
    _, dense, starts, indices, values = design
    n_outputs, n_dense, one = margins.shape[1], dense.shape[1], np.uint64(1)
    for row in range(len(dense)):
        for output in range(n_outputs):
            margins[row, output] = by_feature[0, output]
        for col in range(np.uint64(0), np.uint64(n_dense - n_dense % 4), np.uint64(4)):
            second, third, fourth = col + one, col + one + one, col + one + one + one
            a, b, c, d = dense[row, col], dense[row, second], dense[row, third], dense[row, fourth]
            for output in range(n_outputs):  # Four at a time, as storing is what costs.
                total = a * by_feature[second, output] + b * by_feature[third, output]
                total += c * by_feature[fourth, output] + d * by_feature[fourth + one, output]
                margins[row, output] += total
        for term in range(-(n_dense % 4), starts[row + 1] - starts[row]):
            feature = np.uint64(1 + n_dense + term if term < 0 else indices[starts[row] + term])
            value = dense[row, n_dense + term] if term < 0 else values[starts[row] + term]
            for output in range(n_outputs):
                margins[row, output] += value * by_feature[feature, output]
        for output in range(n_outputs):
            margin = margins[row, output]
            margin = margin if margin > -_LARGEST_MARGIN else -_LARGEST_MARGIN
            margins[row, output] = margin if margin < _LARGEST_MARGIN else _LARGEST_MARGIN


@borrowing_vector_kernel
def _fill_margins(design: DesignArrays, weights: Floats, margins: Floats) -> None:
    """BLAS would be no slower, but its rounding of a row depends on the rest of the batch."""
    _, dense, starts, indices, values = design
    for row in range(len(dense)):
        for output in range(len(weights)):
            margin = weights[output, 0]
            for col in range(dense.shape[1]):
                margin += weights[output, 1 + col] * dense[row, col]
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                margin += weights[output, indices[entry]] * values[entry]
            if not -_LARGEST_MARGIN < margin < _LARGEST_MARGIN:
                margin = _LARGEST_MARGIN if margin > 0 else -_LARGEST_MARGIN
            margins[row, output] = margin
