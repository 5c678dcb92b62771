"""The held-out predictions of several splits, and the paired test that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from foldwise.evaluation.inference import significance
from foldwise.evaluation.inference.significance import TestResult
from foldwise.evaluation.metrics.measure_kinds import LossMeasure
from foldwise.evaluation.metrics.measures import Measure
from foldwise.evaluation.metrics.predictions import (
    Predictions,
    row_positions,
    row_weights,
    with_folds,
)
from foldwise.runtime.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every split's test predictions, end to end. Split i spans `edges[i]` to `edges[i + 1]`.

    A sample of stratified folds may not look stratified, so `is_stratified` vouches for it.
    """

    predictions: Predictions
    edges: Ints
    test_to_train: float = np.nan
    is_stratified: bool = False
    _values: dict[Measure, Floats] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, parts: Sequence[Predictions], test_to_train: float = np.nan) -> "HeldOut":
        return cls(Predictions.joined(parts), np.cumsum([0, *map(len, parts)]), test_to_train)

    @property
    def is_row_by_row(self) -> bool:
        return len(self.edges) == len(self.predictions) + 1

    @cached_property
    def pooled(self) -> Predictions:
        """Every prediction, with weights that make each row count once."""
        predictions, times = self.predictions, self.times_tested
        if not self.is_stratified:
            predictions = with_folds(predictions, np.diff(self.edges))
        return (
            predictions
            if times.max() == 1
            else replace(predictions, weights=row_weights(predictions) / times)
        )

    @cached_property
    def times_tested(self) -> Ints:
        """For each prediction, how many there are of its row."""
        rows = row_positions(self.predictions)
        return np.bincount(rows)[rows]

    @cached_property
    def fold_sizes(self) -> list[Ints]:
        """The sizes of each repeat's splits. A repeat ends where a row comes round again."""
        if self.times_tested.max() == 1:
            return [np.diff(self.edges)]
        rows, starts = row_positions(self.predictions), []
        seen = np.zeros(rows.max() + 1, dtype=bool)
        for split, (start, stop) in enumerate(pairwise(self.edges)):
            if seen[rows[start:stop]].any():
                starts.append(split)
                seen[:] = False
            seen[rows[start:stop]] = True
        return np.split(np.diff(self.edges), starts)

    @cached_property
    def repeats(self) -> list[Predictions]:
        """Each repeat's splits, pooled."""
        if self.times_tested.max() == 1:
            return [self.pooled]
        spans = pairwise(np.cumsum([0, *map(sum, self.fold_sizes)]))
        return [
            with_folds(self.predictions.take(slice(*span)), sizes)
            for span, sizes in zip(spans, self.fold_sizes, strict=True)
        ]

    def values(self, measure: Measure) -> Floats:
        """The measure in each repeat."""
        if measure not in self._values:
            self._values[measure] = np.array([measure(repeat) for repeat in self.repeats])
        return self._values[measure]

    def mean(self, measure: Measure) -> float:
        """Over the repeats in which the measure is defined; NaN if there are none."""
        values = self.values(measure)
        return np.nan if np.isnan(values).all() else float(np.nanmean(values))

    def first_repeat(self, is_kept: Bools) -> "HeldOut":
        """The first repeat's predictions for some rows. `is_kept` is indexed by row."""
        edges = self.edges[: len(self.fold_sizes[0]) + 1]
        kept = np.flatnonzero(is_kept[row_positions(self.predictions)[: edges[-1]]])
        edges = np.unique(kept.searchsorted(edges))
        is_stratified = self.repeats[0].folds is None
        return HeldOut(self.predictions.take(kept), edges, self.test_to_train, is_stratified)

    def per_split(self, measure: Measure) -> Floats:
        predictions = self.predictions
        if not self.is_row_by_row:
            return np.array(
                [measure(predictions.take(slice(*span))) for span in pairwise(self.edges)]
            )
        if isinstance(measure, LossMeasure) and measure.applies_to(predictions):
            return measure.losses(predictions)
        cells = predictions.truth * len(predictions.classes) + predictions.predicted
        _, examples, kinds = np.unique(cells, return_index=True, return_inverse=True)
        return np.array([measure(predictions.take([row])) for row in examples])[kinds]


def held_out_test(
    measure: Measure, first: HeldOut, second: HeldOut, groups: Ints | None, test: str | None = None
) -> TestResult:
    """The paired test named, or by default the one that suits the splits."""
    differences = first.per_split(measure) - second.per_split(measure)
    if test is None:
        is_mean = measure.name == "accuracy" or isinstance(measure, LossMeasure)
        is_mean &= first.predictions.weights is None
        varies = significance.varies(differences) or not np.nansum(differences)
        enough = varies and np.count_nonzero(~np.isnan(differences)) > 1
        test = "corrected-t" if enough and (is_mean or not first.is_row_by_row) else "rows"
    if test == "corrected-t":
        return significance.corrected_t(differences, first.test_to_train)
    if test in ("t", "z"):
        return (significance.paired_t if test == "t" else significance.paired_z)(differences)
    return significance.paired_rows_test(measure, first.pooled, second.pooled, groups)
