"""A split is row indices; its two tables are cut once and shared by the methods that follow."""

from dataclasses import dataclass
from functools import lru_cache, partial

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Ints

_REMEMBERED_SPLITS = 3
_REMEMBERED_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Split:
    """Training rows may repeat, as in a bootstrap sample."""

    train: Ints
    test: Ints


def split_tables(table: Table, split: Split) -> tuple[Table, Table]:
    """Return the training and test rows, both coded by the levels that training holds."""
    cut = partial(_cut, table.schema, table.cells)  # Not the table: a cycle would pin its memory.
    if table.cells.size > _REMEMBERED_CELLS:
        return cut(split)
    return table.prepared("splits", lambda: lru_cache(_REMEMBERED_SPLITS)(cut))(split)


def _cut(schema: Schema, cells: object, split: Split) -> tuple[Table, Table]:
    table = Table(schema, cells)
    train = table.take(split.train).for_training()
    return train, table.take(split.test).recoded(train.schema)
