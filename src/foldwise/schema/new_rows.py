"""Streaming new rows, read by a model's schema and not by their own looks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from foldwise.data.spelling import folded
from foldwise.data.table import Schema, Table
from foldwise.io.batch import RawBatch
from foldwise.io.names import find_column
from foldwise.io.options import Reading, ReadOptions, Source
from foldwise.io.sources import file_context, read_batches
from foldwise.runtime.messages import counted, listed
from foldwise.schema.apply import apply, matched_names, numbered_names, takes_plain_cells
from foldwise.schema.cells import RawColumn
from foldwise.schema.infer import plain_number_types


class NewRows:
    """A file of rows for a model. `beside` are more columns that the caller wants, as spelt.

    If `only_those`, the caller reads no other column itself, so numbers need not stay as spelt.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        schema: Schema,
        reading: Reading | None,
        beside: Sequence[str | int] = (),
        only_those: bool = False,
    ) -> None:
        like = reading or Reading(tuple(schema.names))
        options = replace(
            options,
            missing=(*like.missing, *options.missing),
            keep_na=options.keep_na or like.keep_na,
        )
        self.context = file_context(source, options, [*like.columns, *beside], like)
        self.context.number_types = self._number_types if only_those else None
        self._source, self._schema, self._like, self._beside = source, schema, like, beside
        self._names: list[str] = []

    def __iter__(self) -> Iterator[tuple[RawBatch, list[str]]]:
        """Yield batches whose columns have the model's names, with the names of those beside."""
        beside = None
        for batch in map(self.named, read_batches(self._source, self.context)):
            if beside is None:
                beside = [find_column(n, self._names, self.context.name) for n in self._beside]
            yield batch, beside

    def named(self, batch: RawBatch) -> RawBatch:
        """A batch of this file, however it was read, with the model's names for its columns."""
        self._names = self._names or self._renamed(batch)
        return batch.renamed(self._names)

    def table(self, batch: RawBatch) -> Table:
        """The model's columns in its kinds, with the batch's own levels."""
        schema = self._schema
        return apply(schema, [RawColumn.of(batch, name, self.context) for name in schema.names])

    def _number_types(self, head: pl.DataFrame) -> dict[str, pl.DataType]:
        if any(str(name).isdigit() for name in self._beside):  # It may be any column.
            return {}
        spelt, context = {folded(str(name)) for name in self._beside}, self.context
        plain = plain_number_types(head, context)
        return {
            column.name: plain[column.name]
            for column in self._schema.columns
            if column.name in plain and folded(column.name) not in spelt
            if takes_plain_cells(column, context)
        }

    def _renamed(self, batch: RawBatch) -> list[str]:
        names, needed, file = batch.frame.columns, self._schema.names, self.context.name
        if not batch.header and self._schema.named:
            return self._by_position(len(names))
        names = numbered_names(names, self._schema) or names
        if self._schema.named or set(needed) <= set(names):
            return matched_names(names, needed, self._like.columns, f"{file} lacks", "the model")
        beside = {find_column(name, names, file) for name in self._beside}
        features = [name for name in names if len(names) == len(needed) or name not in beside]
        if len(features) != len(needed):
            raise ValueError(
                f"The model was fitted on {len(needed)} unnamed columns, but {file} has "
                f"{len(features)}. Give just those, in the same order."
            )
        renaming = dict(zip(features, needed, strict=True))
        return [renaming.get(name, name) for name in names]

    def _by_position(self, width: int) -> list[str]:
        like, file = self._like, self.context.name
        features = [name for name in like.columns if name != like.target]
        if width not in (len(like.columns), len(features)):
            raise ValueError(
                f"{file} has no header and {counted(width, 'column')}, but the model was "
                f"fitted on {len(features)} besides the target. Give those in the same order, "
                f"or add a header that names {listed(self._schema.names)}."
            )
        if like.header and self.context.options.header is None:
            message = (
                f"{file} has no header, so its columns are taken in the training file's order."
            )
            self.context.note("no_header", None, message)
        return features if width == len(features) else list(like.columns)
