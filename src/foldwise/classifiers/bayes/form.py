"""The fitted form of naive Bayes."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.form import laid_out, row_margins
from foldwise.data.encoding import with_data
from foldwise.data.fences import Fences, tamed
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, vector_kernel
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, checkpoint

LARGEST_TERM = 1e200
"""Caps a squared distance or a count, so that sums of evidence stay finite."""
SMALLEST = float(np.finfo(np.float64).tiny)

_LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))
_TERMS_A_CALL = 200_000_000
_FAR_FROM_ZERO = 100.0


@stored("Bayes")
class Bayes:
    """A class's score is its `log_priors` entry plus each column's evidence for it.

    Every matrix has a row for each class. A missing or unseen value gives no evidence, nor does
    a column that is not named below. For a value x in

    - column `gaussian[i]`: -z^2 / 2 - log(d) - log(2 pi) / 2, where d is `deviations[:, i]`,
      z is (x - `means[:, i]`) / d, and z^2 is capped at `LARGEST_TERM`;
    - column `counted[i]`: x times `log_rates[:, i]`, with x clipped to +-`LARGEST_TERM`;
    - categorical column j: `log_likelihoods[:, level_starts[j] + x]`, where x is the level's
      code. `level_starts` has an entry for every column, and one more.

    Scores are joint log-likelihoods, so their softmax gives the probabilities. Any `fences`
    replace wild cells first.
    """

    log_priors: Floats
    gaussian: Ints
    means: Floats
    deviations: Floats
    counted: Ints
    log_rates: Floats
    level_starts: Ints
    log_likelihoods: Floats
    fences: Fences | None = None
    scores_by_block: ClassVar[bool] = True

    def scores(self, table: Table, n_threads: int) -> Floats:
        table = tamed(table, self.fences)
        scores = self._counted_scores(table)
        if table.is_sparse:
            self._add_sparse_densities(table.cells, scores)
            return scores
        for block in blocks(len(table), 1 + _TERMS_A_CALL // (scores.shape[1] * len(table.schema))):
            checkpoint()
            cells = table.cells[block]
            if len(self.gaussian):
                _add_densities(cells, *self._bells, scores[block])
            if self.log_likelihoods.size:
                _add_levels(cells, self.level_starts, self._by_level, scores[block])
        return scores

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            all(
                columns.ndim == 1
                and all_within(columns, 0, len(schema))
                and not schema.categorical[columns].any()
                for columns in (self.gaussian, self.counted)
            )
            and np.array_equal(self.level_starts, level_starts(schema)),
            "the naive Bayes model does not match the columns",
        )
        logarithms = (self.log_priors, self.log_rates, self.log_likelihoods)
        require(
            self.log_priors.shape == (n_classes,)
            and self.means.shape == self.deviations.shape == (n_classes, len(self.gaussian))
            and self.log_rates.shape == (n_classes, len(self.counted))
            and self.log_likelihoods.shape == (n_classes, self.level_starts[-1])
            and all((np.abs(logarithm) < 1e4).all() for logarithm in logarithms)
            and np.isfinite(self.means).all()
            and ((self.deviations >= SMALLEST) & (self.deviations < np.inf)).all(),
            "the naive Bayes model's statistics are out of range",
        )
        if self.fences is not None:
            self.fences.check(schema)

    @cached_property
    def _bells(self) -> tuple[Floats, Floats, Floats]:
        """Halved means, inverses of halved deviations, and log peak heights, at full width.

        Whole differences could overflow.
        """
        log_peaks = -np.log(self.deviations) - _LOG_ROOT_TWO_PI
        return (
            self._widened(self.means / 2, self.gaussian),
            self._widened(2 / self.deviations, self.gaussian),
            self._widened(log_peaks, self.gaussian),
        )

    @cached_property
    def _count_weights(self) -> Floats:
        rates = self._widened(self.log_rates, self.counted)
        return laid_out(np.column_stack([self.log_priors, rates]))

    @cached_property
    def _by_level(self) -> Floats:
        return self.log_likelihoods.T.copy()

    def _widened(self, matrix: Floats, columns: Ints) -> Floats:
        """Zeros in the other columns give no evidence, and spare a copy of the table."""
        widened = np.zeros((len(matrix), len(self.level_starts) - 1))
        widened[:, columns] = matrix
        return widened

    def _counted_scores(self, table: Table) -> Floats:
        """The priors and the evidence of counts, which make a linear model."""
        if not len(self.counted):
            return self.log_priors[None].repeat(len(table), axis=0)
        cells = table.cells
        numbers = cells.data if table.is_sparse else cells
        if not np.einsum("i,i", numbers.ravel(), numbers.ravel()) < np.inf:  # Missing, or huge.
            numbers = np.nan_to_num(numbers).clip(-LARGEST_TERM, LARGEST_TERM)
            cells = with_data(cells, numbers) if table.is_sparse else numbers
        return row_margins(DesignMatrix.of_cells(cells), self._count_weights)

    def _add_sparse_densities(self, cells: Any, scores: Floats) -> None:
        if not len(self.gaussian):
            return
        cells = cells[:, self.gaussian]
        pattern = with_data(cells, np.ones(cells.nnz))
        for label, (means, deviations) in enumerate(zip(self.means, self.deviations, strict=True)):
            checkpoint()
            # Score a row of zeros, then correct for the stored cells. Where zero is far out in
            # the tail that would cancel badly, but the class fills such a column, so they are few.
            at_zero = log_density(np.zeros_like(means), means, deviations)
            far = np.flatnonzero(np.abs(means) / _FAR_FROM_ZERO > deviations)
            scores[:, label] += ((1 - pattern[:, far].toarray()) * at_zero[far]).sum(axis=1)
            at_zero[far] = 0.0
            at_cell = log_density(cells.data, means[cells.indices], deviations[cells.indices])
            corrections = with_data(cells, at_cell - at_zero[cells.indices])
            scores[:, label] += at_zero.sum() + corrections.sum(axis=1)


def level_starts(schema: Schema) -> Ints:
    starts = np.zeros(len(schema) + 1, np.int64)
    schema.level_counts.cumsum(out=starts[1:])
    return starts


def log_density(values: Floats, means: Floats, deviations: Floats) -> Floats:
    """The Gaussian evidence of each value, and 0 where it is missing."""
    with np.errstate(over="ignore"):
        squares = np.minimum(((values / 2 - means / 2) / deviations * 2) ** 2, LARGEST_TERM)
    return np.where(np.isnan(values), 0.0, -0.5 * squares - np.log(deviations) - _LOG_ROOT_TWO_PI)


@vector_kernel
def _add_densities(
    cells: Floats, half_means: Floats, inverses: Floats, log_peaks: Floats, scores: Floats
) -> None:
    for row in range(len(cells)):
        for label in range(len(half_means)):
            total = 0.0
            for column in range(cells.shape[1]):
                value = cells[row, column]
                z = (0.5 * value - half_means[label, column]) * inverses[label, column]
                square = z * z if z * z < LARGEST_TERM else LARGEST_TERM
                evidence = log_peaks[label, column] - 0.5 * square
                total += evidence if value == value else 0.0
            scores[row, label] += total


@borrowing_kernel
def _add_levels(cells: Floats, starts: Ints, by_level: Floats, scores: Floats) -> None:
    """`by_level` is (levels, classes)."""
    for row in range(len(cells)):
        for column in range(cells.shape[1]):
            code = cells[row, column]
            if 0 <= code < starts[column + 1] - starts[column]:
                level = starts[column] + np.int64(code)
                for label in range(scores.shape[1]):
                    scores[row, label] += by_level[level, label]
