"""The final fit on every row of a source, where the study had only a sample of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from foldwise.classifiers.base import Setting as Parameters
from foldwise.classifiers.bayes.estimator import NaiveBayes
from foldwise.classifiers.boosting.batches import fit_batches
from foldwise.classifiers.boosting.estimator import GradientBoostingClassifier
from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Schema, Table
from foldwise.io.batch import RawBatch
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import Finding
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import checkpoint
from foldwise.schema.apply import apply
from foldwise.schema.cells import RawColumn
from foldwise.schema.new_rows import NewRows
from foldwise.schema.targets import labels_of
from foldwise.study.planning.grid import Grid
from foldwise.study.tuning.deriving import DerivedSplits


def takes_every_row(estimator: Any) -> bool:
    return type(estimator) in (GradientBoostingClassifier, NaiveBayes)


def fit_on_every_row(
    estimator: Any, grid: Grid, setting: Parameters, splits: DerivedSplits, used: Ints
) -> None:
    """Refit an estimator that has been fitted on the `used` rows of the sample."""
    rows = _SourceRows(estimator, grid, setting, splits, used)
    stage = f"Fitting {grid.method} on all {rows.n_rows:,} rows"
    rows.progress.say(f"{stage}.")
    try:
        if isinstance(estimator, NaiveBayes):
            _stream_bayes(estimator, rows)
        else:
            _boost(estimator, rows, grid, partial(rows.progress.advance, stage))
    finally:
        rows.progress.clear()


def _boost(
    model: GradientBoostingClassifier,
    rows: "_SourceRows",
    grid: Grid,
    on_progress: Callable[[float], None],
) -> None:
    """More rows bear more rounds than the sample did, up to the most that the study tried."""
    n_rounds = tuned = model.n_estimators_
    if tuned == model.n_estimators:
        most = max(setting.get("n_estimators", tuned) for setting in grid.settings)
        n_rounds = min(round(tuned * math.sqrt(rows.least_growth)), most)
    sample = rows.sample_table, rows.sample_labels.weights
    n_parts = fit_batches(
        model, *sample, rows.batches, rows.n_rows, n_rounds, rows.is_weighted, on_progress
    )
    if n_rounds > tuned:
        rows.note("rounds", None, "With more rows, boosting grew more rounds than on the sample.")
        model.n_estimators = n_rounds
    if n_parts > 1:
        parts = "random parts, each for its share of the rounds"
        rows.note(
            "parts", None, f"Even their bins did not fit, so boosting took the rows in {parts}."
        )


def _stream_bayes(model: NaiveBayes, rows: "_SourceRows") -> None:
    """The sample comes first, with next to no weight, to settle which cells are wild."""
    streamed, first = model._with({"class_weight": None}), rows.sample_labels
    first = replace(first, weights=first.weights * 1e-12)
    streamed.partial_fit(rows.sample_table, first, first.classes)
    for table, labels in rows.batches(lambda positions: positions >= 0):
        if labels.weights.any():
            streamed.partial_fit(table, labels)
    model.fitted_ = replace(
        model.fitted_, form=streamed.fitted_.form, record=streamed.fitted_.record
    )


class _SourceRows:
    """A source's labelled rows, with the columns, classes and weights that an estimator takes.

    Every class has at least `least_growth` times the rows that it has in the sample.
    """

    def __init__(
        self, estimator: Any, grid: Grid, setting: Parameters, splits: DerivedSplits, used: Ints
    ) -> None:
        problem, fitted = splits.problem, estimator._fitted
        sample, labels, numbers = problem.sample, problem.labels, problem.origin.row_numbers
        assert sample is not None and numbers is not None
        self._problem, self._sample, self._transformer = problem, sample, None
        self._schema, self.progress = problem.table.schema, Progress(sample.sampling.shows_progress)
        if grid.learner.recipe is None:
            table = problem.table.take(used).without_texts()
        else:
            unfitted = grid.estimator(splits.seed, 1)._with(setting)
            derived, _ = splits.of(grid.learner.recipe, Split(used, used[:0]), unfitted, [{}])
            table, used, self._transformer = derived.table, derived.rows, derived.transformer
            self._schema = derived.transformer.schema

        # A class that the estimator did not learn, as one of a single row, has the code -1.
        own_codes = np.full(labels.n_classes, -1)
        own_codes[fitted.present] = np.arange(len(fitted.present))
        codes = np.empty(len(sample.classes), np.int64)
        codes[sample.codes] = own_codes[labels.codes]
        self._code_of = dict(zip(sample.classes, codes.tolist(), strict=True))
        self.n_rows = int(sample.counts[codes >= 0].sum())
        self.least_growth = (sample.counts / np.bincount(sample.codes))[codes >= 0].min()

        weighted = labels.take(used).reweighted(estimator.class_weight)
        totals = labels.take(used).class_totals[fitted.present]
        self._class_weights = weighted.class_totals[fitted.present] / totals
        self.is_weighted = "sample_weight" in problem.roles or estimator.class_weight is not None
        learnt = np.flatnonzero(weighted.weights)
        learnt = learnt[np.argsort(used[learnt])]
        self.sample_table = table.take(learnt).recoded(fitted.schema)
        self.sample_labels = weighted.take(learnt).without_absent_classes()[0]
        self._sample_lines = np.array(numbers.at(used[learnt]))

    def note(self, kind: str, column: str | None, message: str) -> None:
        self._sample.findings[kind, column] = Finding(kind, column, message)

    def batches(self, is_wanted: Callable[[Ints], Bools]) -> Iterator[tuple[Table, Labels]]:
        sample, origin, first = self._sample, self._problem.origin, 0
        assert origin.target is not None
        beside = [origin.target, *([sample.weight_column.name] if sample.weight_column else [])]
        schema = self._schema.without_texts()
        reader = NewRows(sample.source, sample.options, schema, origin.reading, beside, True)
        for raw, _ in reader:
            checkpoint()
            labels = labels_of(raw, origin.target, reader.context).cast(pl.String)
            codes = labels.replace_strict(self._code_of, default=-1).fill_null(-1).to_numpy()
            is_kept = codes >= 0
            positions = first + np.arange(np.count_nonzero(is_kept))
            if (first := first + len(positions)) > self.n_rows:
                break
            is_kept[is_kept] = is_wanted(positions)
            if is_kept.any():
                raw, codes = raw.filter(pl.Series(is_kept)), codes[is_kept]
                weights = self._weights(raw, reader) * self._class_weights[codes]
                classes = self.sample_labels.classes
                yield self._table(raw, codes, reader), Labels(classes, codes, weights)
            self.progress.advance("Reading every row", first / self.n_rows)
        if first != self.n_rows:
            raise self._changed()
        for finding in reader.context.findings:
            if finding.column not in (None, origin.target):
                self.note(finding.kind, finding.column, finding.message)

    def _table(self, raw: RawBatch, codes: Ints, reader: NewRows) -> Table:
        typed = reader.table(raw)
        table = typed.recoded(self._schema)
        for at in np.flatnonzero(self._schema.categorical & ~self._schema.is_text):
            if np.isnan(table.cells[:, at]).sum() > np.isnan(typed.cells[:, at]).sum():
                name = self._schema.names[at]
                lost = "has categories that the sample lacks, which the model takes as missing"
                self.note("unsampled_levels", name, f"Column {name!r} {lost}.")
        lines = raw.lines.to_numpy()
        places = self._sample_lines.searchsorted(lines).clip(max=len(self._sample_lines) - 1)
        is_sampled = self._sample_lines[places] == lines
        if (self.sample_labels.codes[places] != codes)[is_sampled].any():
            raise self._changed()
        if self._transformer is None:
            return table.without_texts().recoded(self.sample_table.schema)
        table = self._transformer.transform(table).recoded(self.sample_table.schema)
        if not table.is_sparse:  # Its own label went into the statistics that a sampled row gets.
            table.cells[is_sampled] = self.sample_table.cells[places[is_sampled]]
        return table

    def _weights(self, raw: RawBatch, reader: NewRows) -> Floats:
        """The user's weights, with about a mean of 1."""
        if (column := self._sample.weight_column) is None:
            given = np.ones(len(raw)) if raw.weights is None else raw.weights.to_numpy()
            return given / self._sample.mean_weight
        cells = RawColumn.of(raw, column.name, reader.context)
        weights = apply(Schema((column,), named=True), [cells]).cells[:, 0]
        for row in np.flatnonzero(~(weights >= 0))[:1].tolist():
            raise ValueError(
                f"The weight in {column.name!r} is missing or negative in "
                f"{reader.context.place(raw.lines[row])}. Give every row a weight of 0 or more."
            )
        return weights / self._sample.mean_weight

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self._problem.source.name} gave other rows when it was read again. Leave it "
            "unchanged until the model is written, and give a query an ORDER BY."
        )
