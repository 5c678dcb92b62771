"""New rows in batches, from a file or from memory, typed for one model or two."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from foldwise.data.bands import split_edges
from foldwise.data.labels import label_values, matching_codes
from foldwise.data.pairing import index_mismatches
from foldwise.data.spelling import matching
from foldwise.data.table import Table
from foldwise.io.batch import RawBatch
from foldwise.io.options import ReadOptions, Source
from foldwise.model.batch import file_labels, scoring_blocks
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Finding, counted
from foldwise.schema.grouping import distinct_cells, grouping_columns
from foldwise.schema.new_rows import NewRows
from foldwise.validation.file_groups import FileGrouping


@dataclass(frozen=True, eq=False)
class NewBatch:
    """Some rows. Labels and groups are text, with null for none; `places` are the rows' numbers."""

    table: Table
    old_table: Table | None
    labels: pl.Series | None
    by: dict[str, pl.Series]
    places: Ints

    def take(self, rows: slice) -> "NewBatch":
        return NewBatch(
            self.table.take(rows),
            None if self.old_table is None else self.old_table.take(rows),
            None if self.labels is None else self.labels[rows],
            {name: values[rows] for name, values in self.by.items()},
            self.places[rows],
        )


class RowSource(Protocol):
    """Batches to go through once. `unit` is what their places count, and is known afterwards."""

    name: str | None
    target: str | None
    unit: str
    findings: list[Finding]

    def __iter__(self) -> Iterator[NewBatch]: ...


@dataclass
class FileRows:
    """A file's rows. Without a `target`, the model's own is taken if the file has it."""

    predictor: Predictor
    old: Predictor | None
    source: Source
    options: ReadOptions
    target: str | None = None
    by: Sequence[str] = ()
    name: str | None = None
    unit: str = "line"
    findings: list[Finding] = field(default_factory=list)

    def __iter__(self) -> Iterator[NewBatch]:
        predictor, named = self.predictor, self.target
        rows, old_rows = self._rows(predictor), self._rows(self.old) if self.old else None
        groupings: list[FileGrouping] = []
        for cells, beside in rows:
            trained_on = predictor.origin.target
            self.target = (
                beside[-1] if named else trained_on and matching(trained_on, cells.frame.columns)
            )
            labels = (
                file_labels(cells, self.target, rows.context, predictor) if self.target else None
            )
            table, old_table = rows.table(cells), None
            groupings = groupings or [
                FileGrouping(wanted, predictor.schema, rows.context, cells, self._survey(cells))
                for wanted in self.by
            ]
            by = {each.name: each.groups(cells) for each in groupings}
            if old_rows is not None:
                # Reading settles how the file writes numbers, for both models.
                mine = old_rows.context
                old_rows.context = replace(
                    rows.context.silent(), options=mine.options, settled=mine.settled
                )
                with _blaming_the_old_model():
                    old_table = old_rows.table(old_rows.named(cells))
            batch = NewBatch(table, old_table, labels, by, cells.lines.to_numpy())
            yield from map(batch.take, scoring_blocks(len(cells), predictor))
        self.name, self.unit, self.findings = (
            rows.context.name,
            rows.context.unit,
            rows.context.findings,
        )

    def _survey(self, first: RawBatch) -> Iterator[RawBatch]:
        """All batches, since a file may be sorted; but a pipe cannot be read twice."""
        if Path(self.source).is_file():
            yield from (cells for cells, _ in self._rows(self.predictor))
        else:
            yield first

    def _rows(self, predictor: Predictor) -> NewRows:
        schema, reading = predictor.schema, predictor.origin.reading
        # A model of unnamed columns takes all that are not beside it.
        by = [] if schema.named else [split_edges(wanted, ())[0] for wanted in self.by]
        beside = [*by, *([self.target] if self.target else [])]
        return NewRows(self.source, self.options, schema, reading, beside)


@dataclass
class GivenRows:
    """Rows in memory. Without `y`, a frame's column named as the model's target is taken."""

    predictor: Predictor
    old: Predictor | None
    X: Any
    y: Any = None
    by: Any = None
    name: str | None = None
    target: str | None = None
    unit: str = "row"
    findings: list[Finding] = field(default_factory=list)

    def __iter__(self) -> Iterator[NewBatch]:
        predictor, X, y = self.predictor, self.X, self.y
        self.target = predictor.origin.target
        if nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            if self.target in frame.columns and self.target not in predictor.schema.names:
                y = frame[self.target].to_native() if y is None else y
        self.findings += index_mismatches(X, y=y, by=self.by)
        table, old_table = predictor.rows(X, self.findings), None
        if self.old is not None:
            with _blaming_the_old_model():
                old_table = self.old.rows(X, [])
        labels = None if y is None else self._labels(y, len(table))
        by = grouping_columns(self.by, X, len(table))
        batch = NewBatch(table, old_table, labels, by, np.arange(len(table)))
        yield from map(batch.take, scoring_blocks(len(table), predictor))

    def _labels(self, y: Any, n_rows: int) -> pl.Series:
        values, classes = label_values(y), self.predictor.classes
        if len(values) != n_rows:
            raise ValueError(
                f"X has {counted(n_rows, 'row')} and y has {counted(len(values), 'label')}. Give "
                "one label for each row, with None where it is unknown."
            )
        distinct, positions = distinct_cells(values)
        names = [
            None if label is None else str(classes[code] if code >= 0 else label)
            for label, code in zip(distinct, matching_codes(distinct, classes), strict=True)
        ]
        labels = pl.Series(names, dtype=pl.String).gather(positions)
        if labels.has_nulls():
            message = (
                f"y is missing in {counted(labels.null_count(), 'row')}, which no measure counts."
            )
            self.findings.append(Finding("unlabelled", self.target, message))
        return labels


@contextmanager
def _blaming_the_old_model() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"The old model cannot read these rows. {error}") from error
