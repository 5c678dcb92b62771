"""Splits and stratified samples as row indices. A split's tables are cut once and shared."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Ints

_REMEMBERED_SPLITS = 3
_REMEMBERED_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of training and test rows. Training rows may repeat, as in a bootstrap."""

    train: Ints
    test: Ints


def shuffled_by_class(rows: Ints, codes: Ints, seed: Any) -> tuple[Ints, Ints]:
    """Return `rows` class by class, shuffled within each, and each one's place in its class."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    counts = np.bincount(codes[rows])
    places = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return shuffled[np.argsort(codes[shuffled], kind="stable")], places


def stratified_folds(codes: Ints, n_folds: int, seed: Any) -> Ints:
    """Each row's fold, from 0: the rows are shuffled within each class, and dealt in turn."""
    rows, folds = np.arange(len(codes)), np.empty(len(codes), np.int64)
    folds[shuffled_by_class(rows, codes, seed)[0]] = rows % n_folds
    return folds


def stratified_order(rows: Ints, codes: Ints, seed: Any) -> Ints:
    """A random order whose every start has the classes in proportion, and the first has all."""
    by_class, places = shuffled_by_class(rows, codes, seed)
    return by_class[np.argsort(places / np.bincount(codes[rows])[codes[by_class]], kind="stable")]


def stratified_sample(rows: Ints, codes: Ints, most: int | None, seed: int) -> Ints:
    """At most `most` of `rows`, in class proportion and with every class kept."""
    if most is None or len(rows) <= most:
        return rows
    return np.sort(stratified_order(rows, codes, seed)[:most])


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
