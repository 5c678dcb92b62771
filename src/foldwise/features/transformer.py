"""The fitted step from the user's columns to those that an estimator reads."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import LevelStatistics
from foldwise.features.dates import CalendarParts
from foldwise.features.options import TickedOptions
from foldwise.features.sparse_terms import SparseTerms
from foldwise.features.text_score import TextScore
from foldwise.features.vocabulary import Vocabulary
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import all_within, require, stored

Step = Arithmetic | CalendarParts | LevelStatistics | TextScore | TickedOptions
"""Reads the user's columns. Its `values`, `columns` and `sources` have an entry for each output."""

_KINDS = {
    Arithmetic: "differences or ratios",
    CalendarParts: "calendar parts",
    LevelStatistics: "target statistics",
    TextScore: "words",
    TickedOptions: "ticked options",
}


@stored("Transformer")
class Transformer:
    """Turns a table of `schema`'s columns into the `kept` ones, followed by those of each step.

    With `terms`, those columns are then encoded and joined to the texts' terms in a sparse table.
    `schema` holds the training levels of the categories, and none of the texts.
    """

    schema: Schema
    kept: Ints
    steps: tuple[Step, ...]
    terms: SparseTerms | None = None

    def transform(self, table: Table) -> Table:
        """Derive the columns of rows that were not trained on. `table` may have any levels."""
        table = table.recoded(self.schema)
        return self.assembled(table, [step.values(table) for step in self.steps])

    def assembled(self, table: Table, derived: Sequence[Floats]) -> Table:
        """Join each step's values to the kept columns of `table`, which has the training levels."""
        dense = Table(
            self.dense_schema, np.hstack([table.values.take(self.kept, axis=1), *derived])
        )
        if self.terms is None:
            return dense
        return Table(self.output_schema, self.terms.matrix(dense, table))

    @cached_property
    def dense_schema(self) -> Schema:
        """The kept columns and the steps'. A derived name may repeat a user's, so order counts."""
        derived = [column for step in self.steps for column in step.columns(self.schema)]
        return Schema((*(self.schema.columns[at] for at in self.kept), *derived), named=False)

    @cached_property
    def output_schema(self) -> Schema:
        if self.terms is None:
            return self.dense_schema
        return Schema((Column("term"),) * len(self.sources), named=False)

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """For each output column, the one or two columns of `schema` that it comes from."""
        dense: list[tuple[int, ...]] = [(at,) for at in self.kept.tolist()]
        dense += [source for step in self.steps for source in step.sources()]
        if self.terms is None:
            return dense
        sources = [dense[at] for at in self.terms.other_sources]
        for vocabulary in self.terms.vocabularies:
            sources += [(vocabulary.column,)] * len(vocabulary)
        return sources

    def derivations(self) -> Iterator[tuple[str, int]]:
        """Each kind of derived column, in words, with each column of `schema` that feeds it."""
        for step in self.steps:
            yield from ((_KINDS[type(step)], at) for source in step.sources() for at in source)
        for vocabulary in self.terms.vocabularies if self.terms else ():
            yield _KINDS[TextScore], vocabulary.column

    def term_weights(self, of_outputs: Floats) -> list[tuple[Vocabulary, Floats]]:
        """Cut an estimator's (classes, output columns) weights into those of each text's terms."""
        assert self.terms is not None
        sizes = [len(self.terms.other_sources), *map(len, self.terms.vocabularies)]
        parts = np.split(of_outputs, np.cumsum(sizes)[:-1], axis=1)[1:]
        return list(zip(self.terms.vocabularies, parts, strict=True))

    def check(self, outputs: Schema, n_classes: int) -> None:
        """`outputs` are the columns that the estimator was fitted on."""
        require(
            self.kept.ndim == 1 and all_within(self.kept, 0, len(self.schema)),
            "its kept columns are out of range",
        )
        for step in self.steps:
            step.check(self.schema, n_classes)
        if self.terms is not None:
            self.terms.check(self.dense_schema, self.schema)
        require(
            np.array_equal(self.output_schema.categorical, outputs.categorical),
            "its derived columns do not match its estimator",
        )
