"""Estimated Shapley values of any function that scores rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import blocks, checkpoint

_STEPS_PER_ROW = 4096
_FEWEST_STARTS = 4
_CELLS_PER_CALL = 2**21


class SampledShapley:
    """Walks from a background row to the row in question, changing one column a step.

    A column is credited with the mean change in the scores at its step. Each order of columns is
    also walked backwards, which makes the result exact where columns interact at most in pairs.
    All rows share the same walks, and each is scored in calls of its own, so that not even
    rounding depends on its batch.

    Each column of `background` holds sorted values that stand for it, and is shuffled on its own.
    Its texts are missing.
    """

    def __init__(self, score: Callable[[Table], Floats], background: Table, seed: int) -> None:
        random, n_columns = np.random.default_rng(seed), len(background.schema)
        n_starts = min(len(background), max(_FEWEST_STARTS, _STEPS_PER_ROW // (2 * n_columns)))
        spaced = (2 * np.arange(n_starts) + 1) * len(background) // (2 * n_starts)
        starts = _shuffled(background.values[spaced], random)
        orders = random.permuted(np.tile(np.arange(n_columns), (n_starts, 1)), axis=1)
        self._score = score
        self._starts = np.concatenate([starts, starts])
        self._orders = np.concatenate([orders, orders[:, ::-1]])
        self._turns = self._orders.argsort(axis=1)
        self._start_scores = score(Table(background.schema, self._starts))
        self.base = self._start_scores.mean(axis=0)

    def values(self, table: Table, n_threads: int) -> Floats:
        rows = (table.take(slice(at, at + 1)) for at in range(len(table)))
        return np.array([self.of_row(row, self._score) for row in rows])

    def of_row(self, row: Table, score: Callable[[Table], Floats]) -> Floats:
        row = _with_own_texts(row) if row.schema.is_text.any() else row
        cells, starts = row.values[0], self._starts
        differs = (starts != cells) & ~(np.isnan(starts) & np.isnan(cells))
        walks, turns = np.nonzero(np.take_along_axis(differs, self._orders, axis=1))
        after = np.empty((len(walks), len(self.base)))
        for steps in blocks(len(walks), 1 + _CELLS_PER_CALL // len(cells)):
            checkpoint()
            changed = self._turns[walks[steps]] <= turns[steps, None]
            mixed = np.where(changed, cells, starts[walks[steps]])
            after[steps] = score(Table(row.schema, mixed))
        is_first = np.diff(walks, prepend=-1) > 0
        before = np.where(is_first[:, None], self._start_scores[walks], np.roll(after, 1, axis=0))
        values = np.zeros((len(cells), len(self.base)))
        np.add.at(values, self._orders[walks, turns], after - before)
        return values / len(starts)


def _with_own_texts(row: Table) -> Table:
    """Drop the batch's other texts, which every call would otherwise go through."""
    columns, cells = list(row.schema.columns), row.values.copy()
    for at in np.flatnonzero(row.schema.is_text):
        levels = () if np.isnan(cells[0, at]) else (columns[at].levels[int(cells[0, at])],)
        columns[at], cells[0, at] = replace(columns[at], levels=levels), 0 if levels else np.nan
    return Table(replace(row.schema, columns=tuple(columns)), cells)


def _shuffled(cells: Floats, random: np.random.Generator) -> Floats:
    """Order the columns by orthogonal random vectors, which keeps chance correlations small."""
    noise = random.normal(size=cells.shape)
    left, _, right = np.linalg.svd(noise - noise.mean(axis=0), full_matrices=False)
    ranks = (left[:, : len(cells) - 1] @ right[: len(cells) - 1]).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(cells, ranks, axis=0)
