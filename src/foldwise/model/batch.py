"""The one pass of rows through a model, in batches, behind `predict`, `score` and `validate`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.data.spelling import respellings
from foldwise.data.table import Table
from foldwise.io.batch import RawBatch
from foldwise.io.options import ReadOptions, Source
from foldwise.model.predictor import Predictor
from foldwise.model.scoring import answers
from foldwise.monitoring.drift import DriftMonitor
from foldwise.monitoring.tally import UNLABELLED, LabelCodes
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import blocks, overlapped
from foldwise.schema.new_rows import NewRows
from foldwise.schema.targets import labels_of

_MOST_TEXT_BYTES = 8_000_000
_MOST_SCORES = 2_000_000  # Rows by classes, in one batch.


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows, with a `table` that is ready for `Predictor.apply`.

    lines : their places, named for what they count: "line" or "row".
    labels : text, with null for none, named for their column.
    beside : other columns that go along with the rows.
    old_table : the same rows, typed for an older model.
    """

    table: Table
    lines: pl.Series
    labels: pl.Series | None = None
    beside: dict[str, pl.Series] = field(default_factory=dict)
    old_table: Table | None = None

    def take(self, rows: slice) -> "Batch":
        return Batch(
            self.table.take(rows),
            self.lines[rows],
            None if self.labels is None else self.labels[rows],
            {name: values[rows] for name, values in self.beside.items()},
            None if self.old_table is None else self.old_table.take(rows),
        )


class Scored(NamedTuple):
    """A batch with its true codes, and the model's `answers`."""

    batch: Batch
    truth: Ints
    codes: Ints
    probabilities: Floats
    scores: Floats


class ScoringPass:
    """Scores batches, and gathers their `drift` and `labels`. The caller accumulates the rest.

    Unless it `tests_drift`, only what is plainly amiss in a column is looked for.
    """

    def __init__(self, predictor: Predictor, tests_drift: bool = True) -> None:
        self._predictor, self._tests_drift = predictor, tests_drift
        self.drift = DriftMonitor(predictor, is_thorough=tests_drift)
        self.labels = LabelCodes([str(label) for label in predictor.classes])

    def over(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """One batch is scored while the next is read, and the last is written or tallied."""
        most = _MOST_SCORES // len(self._predictor.classes)
        pieces = (batch.take(rows) for batch in batches for rows in blocks(len(batch.table), most))
        # Rows in memory stay on the caller's thread, whose settings a guest may depend on.
        return (map if isinstance(batches, list) else overlapped)(self._scored, pieces)

    def _scored(self, batch: Batch) -> Scored:
        codes, probabilities, scores = answers(self._predictor, batch.table)
        self.drift.add(batch.table, (codes, probabilities) if self._tests_drift else None)
        truth = np.broadcast_to(UNLABELLED, len(codes))
        if batch.labels is not None:
            truth = self.labels.codes(batch.labels)
        return Scored(batch, truth, codes, probabilities, scores)


class FileRows(NewRows):
    """The rows of a file, read as a model's training rows were."""

    def __init__(
        self,
        predictor: Predictor,
        source: Source,
        options: ReadOptions,
        beside: Sequence[str | int] = (),
        only_those: bool = True,
    ) -> None:
        self.schema, reading = predictor.schema, predictor.origin.reading
        super().__init__(source, options, self.schema, reading, beside, only_those)
        self._classes = tuple(map(str, predictor.classes))

    def __iter__(self) -> Iterator[tuple[RawBatch, list[str]]]:
        """Counting words takes many times a text's size, and Parquet's batches go by rows."""
        for raw, beside in super().__iter__():
            n_bytes = raw.frame.estimated_size() if self.schema.is_text.any() else 0
            n_pieces = min(1 + int(n_bytes) // _MOST_TEXT_BYTES, len(raw))
            pieces = pl.int_range(len(raw), eager=True) * n_pieces // len(raw)
            yield from ((raw.filter(pieces == piece), beside) for piece in range(n_pieces))

    def batch(self, raw: RawBatch, labels: pl.Series | None = None) -> Batch:
        return Batch(self.table(raw), raw.lines.alias(self.context.unit), labels)

    def labels(self, raw: RawBatch, target: str) -> pl.Series:
        """As text, spelt as the model's classes where they mean one, with null for none."""
        labels = labels_of(raw, target, self.context, self._classes).cast(pl.String)
        meant = respellings({*labels.drop_nulls().unique()} - {*self._classes}, self._classes)
        renaming = {found: known for found, known in meant.items() if known is not None}
        return (labels.replace(renaming) if renaming else labels).alias(target)
