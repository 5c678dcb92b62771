"""What naive Bayes keeps of its training rows, and the smoothing that turns it into a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.classifiers.bayes.form import LARGEST_TERM, SMALLEST, Bayes, level_starts
from foldwise.classifiers.bayes.moments import Moments, class_moments, merged
from foldwise.data.fences import Fences
from foldwise.data.labels import Labels
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.memory import require_memory
from foldwise.runtime.stored import require, stored

_LEAST_VAR_SMOOTHING = 1e-30


@dataclass(frozen=True)
class Smoothing:
    """What is added to counts and variances, so that no likelihood is zero."""

    alpha: float
    var_smoothing: float

    def log_shares(self, counts: Any, totals: Any, n_outcomes: Any) -> Floats:
        """Laplace's estimate. At alpha = 0 it is the limit from above, so scores stay finite."""
        alpha = min(max(float(self.alpha), SMALLEST), LARGEST_TERM)
        return np.log(counts + alpha) - np.log(totals + n_outcomes * alpha)

    def bells(self, own: Moments, overall: Moments) -> tuple[Floats, Floats]:
        """A class's means and deviations. Where it has no values, it takes those of all classes."""
        known = own.weights > 0
        deviations = np.where(known, own.deviations, overall.deviations)
        with np.errstate(over="ignore"):
            floor = overall.deviations * max(self.var_smoothing, _LEAST_VAR_SMOOTHING) ** 0.5
            deviations = np.hypot(deviations, floor).clip(SMALLEST, np.finfo(np.float64).max)
        return np.where(known, own.means, overall.means), deviations


@stored("BayesTotals")
class BayesTotals:
    """Weighted totals, with a row for each class.

    Either `moments` (Gaussian) or `counts` (multinomial) has an entry for every column, which
    is 0 for a categorical one; the other has no columns. `levels` runs through the levels of
    each categorical column in turn.
    """

    classes: Floats
    moments: Moments
    counts: Floats
    levels: Floats

    @classmethod
    def of(cls, table: Table, labels: Labels, *, multinomial: bool) -> "BayesTotals":
        schema, starts = table.schema, level_starts(table.schema)
        require_memory(
            160 * labels.n_classes * (len(schema) + int(starts[-1])),
            f"Naive Bayes on {labels.n_classes:,} classes and {len(schema):,} columns",
            "Select fewer columns, or merge rare classes.",
        )
        counts = np.zeros((labels.n_classes, 0))
        moments = Moments(counts, counts, counts)
        if multinomial:
            counts = _class_counts(table, labels) * ~schema.categorical
        else:
            moments = class_moments(table.cells, labels)
            for array in moments.arrays:
                array[:, schema.categorical] = 0.0
        levels = np.zeros((labels.n_classes, starts[-1]))
        if levels.size:
            _count_levels(table.cells, starts, labels.codes, labels.weights, levels)
        return cls(labels.class_totals, moments, counts, levels)

    @property
    def multinomial(self) -> bool:
        return self.counts.size > 0

    def spread(self, rows: Ints, n_classes: int, places: Ints, n_levels: int) -> "BayesTotals":
        """Move classes to `rows` and levels to `places` among more of each, whose totals are 0."""

        def taller(array: Floats) -> Floats:
            result = np.zeros((n_classes, *array.shape[1:]))
            result[rows] = array
            return result

        levels = np.zeros((n_classes, n_levels))
        levels[np.ix_(rows, places)] = self.levels
        moments = Moments(*map(taller, self.moments.arrays))
        return BayesTotals(taller(self.classes), moments, taller(self.counts), levels)

    def __add__(self, other: "BayesTotals") -> "BayesTotals":
        return BayesTotals(
            self.classes + other.classes,
            merged([self.moments, other.moments]),
            self.counts + other.counts,
            self.levels + other.levels,
        )

    def known_per_level(self, schema: Schema) -> Floats:
        """For each entry of `levels`, the total over the levels of its column."""
        if not self.levels.size:
            return self.levels
        used = schema.level_counts > 0
        totals = np.add.reduceat(self.levels, level_starts(schema)[:-1][used], axis=1)
        return np.repeat(totals, schema.level_counts[used], axis=1)

    def smoothed(
        self, schema: Schema, log_priors: Floats, smoothing: Smoothing, fences: Fences | None
    ) -> Bayes:
        overall = self.moments.overall
        gaussian = np.flatnonzero(overall.deviations)  # A constant column tells nothing.
        means, deviations = smoothing.bells(self.moments, overall)
        counted = np.flatnonzero(~schema.categorical & self.multinomial)
        counts = self.counts.take(counted, axis=1)
        n_levels = np.repeat(schema.level_counts, schema.level_counts)
        return Bayes(
            log_priors,
            gaussian,
            means.take(gaussian, axis=1),
            deviations.take(gaussian, axis=1),
            counted,
            smoothing.log_shares(counts, counts.sum(axis=1, keepdims=True), len(counted) or 1),
            level_starts(schema),
            smoothing.log_shares(self.levels, self.known_per_level(schema), n_levels),
            fences,
        )

    def check(self, schema: Schema, n_classes: int) -> None:
        width = len(schema) * self.multinomial
        amounts = (self.classes, self.moments.weights, self.counts, self.levels)
        require(
            self.classes.shape == (n_classes,)
            and self.counts.shape == (n_classes, width)
            and all(a.shape == (n_classes, len(schema) - width) for a in self.moments.arrays)
            and self.levels.shape == (n_classes, schema.level_counts.sum())
            and all(np.isfinite(array).all() for array in (*amounts, *self.moments.arrays))
            and all((amount >= 0).all() for amount in amounts),
            "the naive Bayes totals are out of range",
        )


def _class_counts(table: Table, labels: Labels) -> Floats:
    cells, counts = table.cells, np.zeros((labels.n_classes, len(table.schema)))
    tally = labels.codes, labels.weights, counts
    if table.is_sparse:
        are_counts = _add_stored(cells.data, cells.indices, cells.indptr, *tally)
    else:
        are_counts = _add_rows(cells, *tally)
    if not are_counts:
        entries = sparse.coo_array(cells, dtype=np.float64)
        first = np.flatnonzero((entries.data < 0) | (entries.data > LARGEST_TERM))[0]
        raise ValueError(
            f"{'Negative' if entries.data[first] < 0 else 'Huge'} values in data cannot be counts, "
            f"but column {table.schema.names[entries.col[first]]!r} holds {entries.data[first]:g}. "
            "Use distribution='gaussian' for measurements."
        )
    return counts


@borrowing_kernel
def _add_rows(cells: Floats, codes: Ints, weights: Floats, counts: Floats) -> bool:
    """Add the known cells to their class's `counts`. Return whether all are in range."""
    is_wrong = False
    for row in range(len(cells)):
        label, weight = np.uint64(codes[row]), weights[row]
        for column in range(cells.shape[1]):
            value = cells[row, column]
            is_wrong |= (value < 0) | (value > LARGEST_TERM)
            counts[label, column] += weight * value if value == value else 0.0
    return not is_wrong


@borrowing_kernel
def _add_stored(
    data: Floats, columns: Any, row_starts: Any, codes: Ints, weights: Floats, counts: Floats
) -> bool:
    """As `_add_rows`, for a CSR matrix."""
    is_wrong = False
    for row in range(len(codes)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            value = data[entry]
            is_wrong |= (value < 0) | (value > LARGEST_TERM)
            counts[codes[row], columns[entry]] += weights[row] * value if value == value else 0.0
    return not is_wrong


@borrowing_kernel
def _count_levels(
    cells: Floats, starts: Ints, codes: Ints, weights: Floats, levels: Floats
) -> None:
    for row in range(len(cells)):
        for column in range(cells.shape[1]):
            code = cells[row, column]
            if 0 <= code < starts[column + 1] - starts[column]:
                levels[codes[row], starts[column] + np.int64(code)] += weights[row]
