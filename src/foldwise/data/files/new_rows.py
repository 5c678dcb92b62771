"""Streaming new rows, read by a model's schema and not by their own looks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from foldwise.data.files.cells import Cells
from foldwise.data.files.kinds import Typer
from foldwise.data.files.names import find_column
from foldwise.data.files.options import Reading, ReadOptions, Source
from foldwise.data.files.sources import new_job, read_batches
from foldwise.data.ingest import numbered_names
from foldwise.data.spelling import matching
from foldwise.data.table import Schema, Table
from foldwise.runtime.messages import counted, listed, suggestion


class NewRows:
    """A file of rows for a model. `beside` are more columns that the caller wants, as spelt."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        schema: Schema,
        reading: Reading | None,
        beside: Sequence[str | int] = (),
    ) -> None:
        like = reading or Reading(tuple(schema.names))
        options = replace(
            options,
            missing=(*like.missing, *options.missing),
            keep_na=options.keep_na or like.keep_na,
        )
        self.job = new_job(source, options, [*like.columns, *beside], like)
        self._source, self._schema, self._like, self._beside = source, schema, like, beside
        self._settled: dict[str, str] = {}
        self._names: list[str] = []

    def __iter__(self) -> Iterator[tuple[Cells, list[str]]]:
        """Yield batches whose columns have the model's names, with the names of those beside."""
        beside = None
        for cells in map(self.named, read_batches(self._source, self.job)):
            if beside is None:
                beside = [find_column(name, self._names, self.job.name) for name in self._beside]
            yield cells, beside

    def named(self, cells: Cells) -> Cells:
        """A batch of this file, however it was read, with the model's names for its columns."""
        self._names = self._names or self._renamed(cells)
        return cells.renamed(self._names)

    def table(self, cells: Cells) -> Table:
        """The model's columns in its kinds, with the batch's own levels."""
        numeric = {column.name for column in self._schema.columns if column.kind == "numeric"}
        typer = Typer(cells, self.job, numeric, self._settled)
        columns, values = [], np.empty((len(cells), len(self._schema)))
        for position, trained in enumerate(self._schema.columns):
            column, values[:, position] = typer.like(trained)
            columns.append(column)
        return Table(Schema(tuple(columns), self._schema.named), values)

    def _renamed(self, cells: Cells) -> list[str]:
        names, needed, job = cells.frame.columns, self._schema.names, self.job
        if not cells.header and self._schema.named:
            return self._by_position(len(names))
        names = numbered_names(names, self._schema) or names
        if not self._schema.named and not set(needed) <= set(names):
            beside = {find_column(name, names, job.name) for name in self._beside}
            features = [name for name in names if len(names) == len(needed) or name not in beside]
            if len(features) != len(needed):
                raise ValueError(
                    f"The model was fitted on {len(needed)} unnamed columns, but {job.name} has "
                    f"{len(features)}. Give just those, in the same order."
                )
            renaming = dict(zip(features, needed, strict=True))
            return [renaming.get(name, name) for name in names]

        present, known = set(names), set(self._like.columns)
        spare = [name for name in names if name not in known]
        found = {name: matching(name, spare) for name in needed if name not in present}
        renaming = {theirs: ours for ours, theirs in found.items() if theirs is not None}
        absent = [name for name in found if name not in renaming.values()]
        if absent:
            hint = suggestion(absent[0], spare) if spare else ""
            noun, them = ("column", "it") if len(absent) == 1 else ("columns", "them")
            is_near = hint.endswith("?")
            remedy = f"{hint} Rename {them}." if is_near else f"Add {them}, empty where unknown."
            raise ValueError(
                f"{job.name} lacks {noun} {listed(absent)}, which the model needs. {remedy}"
            )
        return [renaming.get(name, name) for name in names]

    def _by_position(self, width: int) -> list[str]:
        like, job = self._like, self.job
        features = [name for name in like.columns if name != like.target]
        if width not in (len(like.columns), len(features)):
            raise ValueError(
                f"{job.name} has no header and {counted(width, 'column')}, but the model was "
                f"fitted on {len(features)} besides the target. Give those in the same order, "
                f"or add a header that names {listed(self._schema.names)}."
            )
        if like.header and job.options.header is None:
            job.note(
                "no_header",
                None,
                f"{job.name} has no header, so its columns are taken in the training file's order.",
            )
        return features if width == len(features) else list(like.columns)
