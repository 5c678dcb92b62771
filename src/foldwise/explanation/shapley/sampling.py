"""Estimated Shapley values of any function that scores rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import blocks, checkpoint

MOST_STEPS = 2**16
"""For one row, by default. Each is a prediction."""
_MOST_ROUNDS = 32
_STEPS_PER_ROUND, _STEPS_PER_BASE_ROW = 4096, 16
_FEWEST_STARTS, _MOST_STARTS = 4, 32
_ROWS_PER_CALL, _CELLS_PER_CALL = 2048, 2**21

Score = Callable[[Table], Floats]


def steps_per_round(n_columns: int) -> int:
    return 2 * n_columns * _starts_per_round(n_columns)


def _starts_per_round(n_columns: int) -> int:
    return int(np.clip(_STEPS_PER_ROUND // (2 * n_columns), _FEWEST_STARTS, _MOST_STARTS))


class SampledShapley:
    """Walks from a background row to the row in question, changing one column a step.

    A column is credited with the mean change in the scores at its step. Each order of columns is
    also walked backwards, which makes the result exact where columns interact at most in pairs.
    Walks come in rounds, whose starts cover every column's background evenly. All rows share the
    same rounds, and each is scored in calls of its own, so that not even rounding depends on its
    batch.

    Each column of `background` holds sorted values that stand for it, and is shuffled on its own.
    Its texts are missing. `ranks`, `starts` and `orders` are (rounds, starts, columns).
    """

    def __init__(self, score: Score, background: Table, seed: int, most_steps: int) -> None:
        random, (n_values, n_columns) = np.random.default_rng(seed), background.values.shape
        self.n_rounds = int(np.clip(most_steps // steps_per_round(n_columns), 1, _MOST_ROUNDS))
        self.n_starts = n_starts = _starts_per_round(n_columns)
        offsets = random.integers(n_values, size=(self.n_rounds, 1, n_columns))
        spaced = (np.arange(n_starts)[:, None] * n_values + offsets) // n_starts
        self.ranks = np.array([_shuffled(each, random) for each in spaced])
        self.starts = background.values[self.ranks, np.arange(n_columns)]
        self.orders = random.permuted(np.broadcast_to(np.arange(n_columns), spaced.shape), axis=2)
        scores = _scores_of(score, background.schema, self.starts.reshape(-1, n_columns))
        self.start_scores, self._score = scores.reshape(self.n_rounds, n_starts, -1), score
        # Calibration is steep near the base, so that is the same for every seed, and more precise.
        n_cells = min(most_steps // _STEPS_PER_BASE_ROW * n_columns, _CELLS_PER_CALL)
        copies = np.tile(background.values, (max(1, n_cells // background.values.size), 1))
        mixed = np.random.default_rng(0).permuted(copies, axis=0)
        self.base = _scores_of(score, background.schema, mixed).mean(axis=0)

    def walks(self, row: Table) -> "Walks":
        return Walks(self, _with_own_texts(row) if row.schema.is_text.any() else row, self._score)


class Walks:
    """The walks to one row that have been taken so far."""

    def __init__(self, sampler: SampledShapley, row: Table, score: Score) -> None:
        self._sampler, self._row, self._score = sampler, row, score
        self._rounds: list[Floats] = []

    def __len__(self) -> int:
        return 2 * self._sampler.n_starts * len(self._rounds)

    def extend(self, n_walks: int) -> bool:
        """Walk until there are so many, or no rounds are left. Return whether any are."""
        while len(self) < n_walks and len(self._rounds) < self._sampler.n_rounds:
            self._rounds.append(self._changes(len(self._rounds)))
        return len(self._rounds) < self._sampler.n_rounds

    def values(self) -> Floats:
        """(columns, classes), which add up to the row's scores less the sampler's `base`."""
        changes, sampler = np.concatenate(self._rounds), self._sampler
        # These starts' mean is not quite the base. The least certain columns take the difference.
        shortfall = sampler.start_scores[: len(self._rounds)].mean(axis=(0, 1)) - sampler.base
        spreads = changes.var(axis=0).sum(axis=1) + np.finfo(float).tiny
        return changes.mean(axis=0) + np.outer(spreads / spreads.sum(), shortfall)

    def errors(self, slopes: Floats) -> Floats:
        """The standard errors of `values() @ slopes`.

        A column's starts are spread evenly over its values, so only differences between walks that
        start from neighbouring values are noise.
        """
        changes = np.concatenate(self._rounds) @ slopes
        ranks = np.concatenate(self._sampler.ranks[: len(self._rounds)])
        by_start = np.take_along_axis(changes, ranks.argsort(axis=0, kind="stable")[..., None], 0)
        return np.sqrt(np.square(np.diff(by_start, axis=0)).mean(axis=0) / (2 * len(changes)))

    def _changes(self, number: int) -> Floats:
        """A round's (starts, columns, classes) changes, as the mean of both directions."""
        sampler, cells = self._sampler, self._row.values[0]
        starts, start_scores = (
            np.tile(each[number], (2, 1)) for each in (sampler.starts, sampler.start_scores)
        )
        orders = np.concatenate([sampler.orders[number], sampler.orders[number, :, ::-1]])
        turn_of = orders.argsort(axis=1)
        differs = (starts != cells) & ~(np.isnan(starts) & np.isnan(cells))
        walks, turns = np.nonzero(np.take_along_axis(differs, orders, axis=1))
        after = np.empty((len(walks), len(sampler.base)))
        for steps in _calls(len(walks), len(cells)):
            changed = turn_of[walks[steps]] <= turns[steps, None]
            mixed = np.where(changed, cells, starts[walks[steps]])
            after[steps] = self._score(Table(self._row.schema, mixed))
        is_first = np.diff(walks, prepend=-1) > 0
        before = np.where(is_first[:, None], start_scores[walks], np.roll(after, 1, axis=0))
        changes = np.zeros((*starts.shape, len(sampler.base)))
        changes[walks, orders[walks, turns]] = after - before
        return (changes[: sampler.n_starts] + changes[sampler.n_starts :]) / 2


def _calls(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Runs of rows that are few enough for a checkpoint to be heard soon."""
    for rows in blocks(n_rows, min(_ROWS_PER_CALL, 1 + _CELLS_PER_CALL // n_columns)):
        checkpoint()
        yield rows


def _scores_of(score: Score, schema: Schema, cells: Floats) -> Floats:
    return np.concatenate([score(Table(schema, cells[rows])) for rows in _calls(*cells.shape)])


def _with_own_texts(row: Table) -> Table:
    """Drop the batch's other texts, which every call would otherwise go through."""
    columns, cells = list(row.schema.columns), row.values.copy()
    for at in np.flatnonzero(row.schema.is_text):
        levels = () if np.isnan(cells[0, at]) else (columns[at].levels[int(cells[0, at])],)
        columns[at], cells[0, at] = replace(columns[at], levels=levels), 0 if levels else np.nan
    return Table(replace(row.schema, columns=tuple(columns)), cells)


def _shuffled(cells: Ints, random: np.random.Generator) -> Ints:
    """Order the columns by orthogonal random vectors, which keeps chance correlations small."""
    noise = random.normal(size=cells.shape)
    left, _, right = np.linalg.svd(noise - noise.mean(axis=0), full_matrices=False)
    ranks = (left[:, : len(cells) - 1] @ right[: len(cells) - 1]).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(cells, ranks, axis=0)
