"""A file of rows in, and a file of predictions out: what `foldwise predict` does."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.table import Schema, Table
from foldwise.evaluation.metrics.predictions import positive_code
from foldwise.io.names import unused
from foldwise.io.options import ReadOptions, Source
from foldwise.io.sorting import sorted_frames
from foldwise.io.writers import Destination, write_batches
from foldwise.model.batch import FileRows, Scored, ScoringPass
from foldwise.model.caution import cautions
from foldwise.model.conformal import cutoff_for, spelt_sets
from foldwise.model.decision import share_of
from foldwise.model.points import points_column
from foldwise.model.predictor import Predictor
from foldwise.model.scored_file import answer_columns, with_kept_columns
from foldwise.runtime import rules
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Finding, Message, Setting, listed


@dataclass(frozen=True)
class Layout:
    """The columns and the rows of a scored file. The fields are named as `predict`'s flags.

    ranked_by : the code of the class whose likeliest rows come first, if any.
    limit : how many of those to give: a number of rows, or a share such as "2%".
    """

    keep: Sequence[str] = ()
    keep_all: bool = False
    reasons: int = 0
    coverage: float | None = None
    top_classes: int | None = None
    abstain_below: float | None = None
    ranked_by: int | None = None
    limit: int | str | None = None

    def n_given(self, n_rows: int) -> int:
        """A share is rounded down, but never to no rows."""
        if self.limit is None or (str(self.limit).isdecimal() and int(self.limit)):
            return int(self.limit or n_rows)
        share = share_of("limit", self.limit, "a whole number of rows, or a share such as 2%", "(]")
        return max(math.floor(round(share * n_rows, 6)), 1)


def ranked_class(predictor: Predictor, positive: Any = None) -> int:
    """The code of the class to rank rows by: `positive`, or else the model's."""
    classes = predictor.classes
    code = predictor.named_positive if positive is None else positive_code(classes, positive)
    if code is None:
        about = f"Rows are ranked for one class, and there are {listed(classes)}. Name it with "
        raise ValueError(Message(about, Setting("positive"), "."))
    return code


def write_predictions(
    predictor: Predictor, source: Source, reading: ReadOptions, out: Destination, layout: Layout
) -> tuple[int, list[Finding]]:
    """Write to `out`, or else to standard output. Return how many rows, and any warnings."""
    layout.n_given(1)  # A slip is refused before the file is read.
    (rules.NONE | rules.whole(1, len(predictor.classes))).check("top_classes", layout.top_classes)
    (rules.NONE | rules.number(0, 1, "[]")).check("abstain_below", layout.abstain_below)
    frames = _Frames(predictor, layout)
    keep = () if layout.keep_all else layout.keep
    rows = FileRows(predictor, source, reading, keep, not layout.keep_all)
    scoring = ScoringPass(predictor)
    batches = scoring.over(with_kept_columns(rows, layout.keep_all, out))
    in_order = frames.as_given if layout.ranked_by is None else frames.ranked
    written = write_batches(in_order(batches), out)
    found = [*rows.context.findings, *scoring.drift.findings]
    found += scoring.drift.gross_shift(found)
    return written.n_rows, [*cautions(predictor), *found, *written.findings]


class _Frames:
    """Turns scored batches into the frames of a scored file."""

    def __init__(self, predictor: Predictor, layout: Layout) -> None:
        self._predictor, self._layout = predictor, layout
        coverage = layout.coverage
        self._cutoff = None if coverage is None else cutoff_for(predictor.sets, coverage)
        self._reason_names = [f"reason_{rank + 1}" for rank in range(layout.reasons)]
        if layout.reasons:
            from foldwise.explanation.contributions import Explainer  # Slow to import.

            self._explainer = Explainer(predictor)

    def as_given(self, batches: Iterable[Scored]) -> Iterator[pl.DataFrame]:
        for scored in batches:
            yield self._with_reasons(self._frame(scored, {}), scored.batch.table, scored.codes)

    def ranked(self, batches: Iterable[Scored]) -> Iterator[pl.DataFrame]:
        """A row's cells go through the sort with it, so that only those given are explained."""
        code, needs_cells = self._layout.ranked_by, bool(self._layout.reasons)

        def packed(scored: Scored) -> pl.DataFrame:
            place = scored.batch.lines.cast(pl.Int64)
            parts = {"key": -scored.probabilities[:, code], "place": place}
            parts["answers"] = self._frame(scored, {"row": place}).to_struct()
            if needs_cells:
                parts["cells"] = _cells_of(scored.batch.table).to_struct()
            return pl.DataFrame(parts)

        for rows in sorted_frames(map(packed, batches), ("key", "place"), self._layout.n_given):
            frame = rows["answers"].struct.unnest()
            if needs_cells:
                table = _table_of(rows["cells"].struct.unnest(), self._predictor.schema)
                frame = self._with_reasons(frame, table, np.full(len(rows), code))
            yield frame

    def _frame(self, scored: Scored, first: dict[str, pl.Series]) -> pl.DataFrame:
        classes, layout, chances = self._predictor.classes, self._layout, scored.probabilities
        columns = answer_columns(scored, classes, layout.top_classes, layout.abstain_below)
        if self._cutoff is not None:
            columns["set"] = spelt_sets(chances >= self._cutoff, classes)
        columns |= points_column(self._predictor, chances)
        kept = dict(first)
        for name, values in scored.batch.beside.items():
            kept[unused(name, kept, columns, self._reason_names)] = values
        return pl.DataFrame(kept | columns)

    def _with_reasons(self, frame: pl.DataFrame, table: Table, codes: Ints) -> pl.DataFrame:
        if not self._layout.reasons:
            return frame
        from foldwise.explanation.reasons import reason_columns

        found = reason_columns(self._explainer, table, codes, self._layout.reasons)
        return frame.with_columns(**found)


def _cells_of(table: Table) -> pl.DataFrame:
    """With categories spelt out, since each batch numbers its own."""
    columns: dict[str, Any] = {}
    for column, cells in zip(table.schema.columns, table.values.T, strict=True):
        values = pl.Series(np.ascontiguousarray(cells), nan_to_null=True)
        if column.kind == "categorical":
            values = pl.Series(column.levels, dtype=pl.String).gather(values.cast(pl.UInt32))
        columns[column.name] = values
    return pl.DataFrame(columns)


def _table_of(cells: pl.DataFrame, schema: Schema) -> Table:
    columns, values = list(schema.columns), np.empty(cells.shape)
    for at, each in enumerate(cells):
        if schema.categorical[at]:
            columns[at] = replace(columns[at], levels=tuple(each.drop_nulls().unique().sort()))
            each = each.rank("dense") - 1
        values[:, at] = each.cast(pl.Float64).to_numpy()
    return Table(replace(schema, columns=tuple(columns)), values)
