"""Streaming a file through a model, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.data.drift import Drift
from foldwise.data.spelling import respellings
from foldwise.data.table import Table
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.io.names import unused
from foldwise.io.options import ReadOptions, Source
from foldwise.io.writers import with_native_cells
from foldwise.model.conformal import spelt_sets
from foldwise.model.monitor import ShiftMonitor
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Finding
from foldwise.runtime.threads import blocks
from foldwise.schema.new_rows import NewRows
from foldwise.schema.targets import labels_of

_MOST_TEXT_BYTES = 8_000_000
_MOST_SCORES = 2_000_000  # Rows by classes, in one batch.


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a file that is being predicted.

    `table` is ready for `Predictor.apply`, and `kept` holds columns as the file spells them.
    """

    table: Table
    kept: pl.DataFrame
    lines: pl.Series
    labels: pl.Series | None
    monitor: ShiftMonitor  # The file's own, to be told the answers.


class FileBatches:
    """The rows of a file, read by a model's schema. Iterate once, then read `findings`.

    `keep` names columns to carry along; None means all. Given a `target`, unlabelled rows are left
    out, and each batch has `labels` as text, spelt as the model's classes where they mean one.
    """

    def __init__(
        self,
        predictor: Predictor,
        source: Source,
        options: ReadOptions,
        keep: Sequence[str | int] | None = (),
        target: str | int | None = None,
        for_sheet: bool = False,
    ) -> None:
        self._for_sheet = for_sheet
        beside = [*(keep or ()), *([] if target is None else [target])]
        self._predictor, self._keep, self._is_labelled = predictor, keep, target is not None
        self._rows = NewRows(
            source,
            options,
            predictor.schema,
            predictor.origin.reading,
            beside,
            only_those=keep is not None,
        )
        self._drift = Drift(predictor.schema, predictor.origin.profile)
        self._monitor = ShiftMonitor(predictor, sampled=True)

    @property
    def unit(self) -> str:
        """What a batch's `lines` count: "line" or "row"."""
        return self._rows.context.unit

    @property
    def findings(self) -> list[Finding]:
        found = [*self._rows.context.findings, *self._drift.findings]
        return [*found, *self._monitor.gross_shift(found)]

    def __iter__(self) -> Iterator[Batch]:
        for cells, beside in self._pieces():
            labels = None
            if self._is_labelled:
                labels = file_labels(cells, beside[-1], self._rows.context, self._predictor)
                cells, labels = cells.filter(labels.is_not_null()), labels.drop_nulls()
            if not len(cells):
                continue
            table = self._rows.table(cells)
            self._drift.add(table)
            kept = with_native_cells(cells) if self._for_sheet else cells.frame
            if self._keep is not None:
                kept = pl.DataFrame(
                    [kept[name] for name in dict.fromkeys(beside[: len(self._keep)])]
                )
            for rows in scoring_blocks(len(cells), self._predictor):
                labels_here = None if labels is None else labels[rows]
                yield Batch(
                    table.take(rows), kept[rows], cells.lines[rows], labels_here, self._monitor
                )

    def _pieces(self) -> Iterator[tuple[RawBatch, list[str]]]:
        """Counting words takes many times a text's size, and Parquet's batches go by rows."""
        for cells, beside in self._rows:
            n_bytes = cells.frame.estimated_size() if self._predictor.schema.is_text.any() else 0
            n_pieces = 1 + int(n_bytes) // _MOST_TEXT_BYTES
            if n_pieces == 1:
                yield cells, beside
                continue
            pieces = pl.int_range(len(cells), eager=True) * n_pieces // len(cells)
            yield from ((cells.filter(pieces == piece), beside) for piece in range(n_pieces))


def scoring_blocks(n_rows: int, predictor: Predictor) -> list[slice]:
    return blocks(n_rows, _MOST_SCORES // len(predictor.classes))


def file_labels(
    cells: RawBatch, target: str, context: ReadContext, predictor: Predictor
) -> pl.Series:
    """Labels as text, spelt as the model's classes where they mean one, with null for none."""
    classes = tuple(map(str, predictor.classes))
    labels = labels_of(cells, target, context, classes).cast(pl.String)
    meant = respellings({*labels.drop_nulls().unique()} - {*classes}, classes)
    renaming = {found: known for found, known in meant.items() if known is not None}
    return labels.replace(renaming) if renaming else labels


def predictions(
    predictor: Predictor,
    batch: Batch,
    further: Callable[[Table, Ints], dict[str, pl.Series]] | None = None,
    cutoff: float | None = None,
) -> pl.DataFrame:
    """The kept columns, `prediction`, and a column `p_<class>` for each class.

    `further` makes more columns, from the rows and their class codes. A `cutoff` adds `set`.
    """
    codes, probabilities = predictor.apply(batch.table)
    batch.monitor.add(batch.table, codes, probabilities)
    classes = predictor.classes
    spelt = classes if classes.dtype.kind in "biuf" else [str(label) for label in classes]
    columns = {"prediction": pl.Series(spelt).gather(codes)}
    for label, column in zip(classes, probabilities.T, strict=True):
        columns[unused(f"p_{label}", columns)] = pl.Series(np.ascontiguousarray(column))
    if cutoff is not None:
        columns["set"] = spelt_sets(probabilities >= cutoff, classes)
    if further is not None:
        columns |= further(batch.table, codes)
    kept: dict[str, pl.Series] = {}
    for column in batch.kept:
        kept[unused(column.name, kept, columns)] = column
    return pl.DataFrame(kept | columns)
