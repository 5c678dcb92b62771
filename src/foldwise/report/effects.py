"""Which way a column moves a model's probabilities, from the shuffles that gave its importance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foldwise.data.coarse import coarse_quantiles
from foldwise.data.table import Column
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.explanation.wording import cell_words
from foldwise.runtime.arrays import Floats, Ints

_RANGES, _MOST_LEVELS = 5, 5


@dataclass(frozen=True, eq=False)
class Effect:
    """How far the probabilities stand from their mean, in each range or category of a column.

    names : of the ranges. The first `n_ordered` are of a number, lowest first.
    changes : (ranges, classes).
    swing : how much probability a shuffle moves between the classes of an average row.
    """

    names: list[str]
    n_ordered: int
    changes: Floats
    swing: float

    @classmethod
    def of(
        cls,
        column: Column,
        cells: Floats,
        intact: Predictions,
        shuffles: Sequence[tuple[Ints, Predictions]],
    ) -> "Effect":
        """Each shuffle gives, for every row, the row whose cell it got, and what was then said.

        A row's change is fitted as its new range's effect less its old one's. The other columns
        stay as they were, so they neither confound the effect nor add much noise.
        """
        names, n_ordered, codes = _ranges(column, cells)
        weights, before = row_weights(intact), np.eye(len(names))[codes]
        weights = weights / weights.sum()
        gram, moments = np.zeros((len(names),) * 2), np.zeros((len(names), len(intact.classes)))
        swing = 0.0
        for donors, shuffled in shuffles:
            moves = before[donors] - before
            change = np.asarray(shuffled.probabilities) - np.asarray(intact.probabilities)
            gram += (moves.T * weights) @ moves
            moments += (moves.T * weights) @ change
            swing += float(weights @ np.abs(change, out=change).sum(axis=1)) / 2
        changes = np.linalg.pinv(gram, 1e-10, hermitian=True) @ moments
        return cls(names, n_ordered, changes - weights @ before @ changes, swing / len(shuffles))


def _ranges(column: Column, cells: Floats) -> tuple[list[str], int, Ints]:
    """The names of the ranges that hold rows, how many are ordered, and each row's."""
    is_known = ~np.isnan(cells)
    known = np.sort(cells[is_known])
    values, counts = np.unique(known, return_counts=True)
    if column.kind == "categorical":
        kept = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        names = [*(cell_words(column, value) for value in kept), "(any other)"]
        if len(values) == _MOST_LEVELS + 1:
            kept, names = values, [cell_words(column, value) for value in values]
        codes = np.where(np.isin(cells, kept), kept.searchsorted(cells), len(kept))
    elif len(values) <= _RANGES:
        names, codes = [cell_words(column, value) for value in values], values.searchsorted(cells)
    else:
        # Exact ends, side by side for several columns, could spell out a row.
        edges = np.unique(coarse_quantiles(known, np.arange(1, _RANGES) / _RANGES))
        if not (known % 1).any():
            edges = np.unique(np.floor(edges))
        if edges[0] >= values[-1]:  # Nearly every row is at the top.
            edges = values[-2:-1]
        codes, ends = edges.searchsorted(cells), [cell_words(column, edge) for edge in edges]
        between = (f"{start} to {stop}" for start, stop in pairwise(ends))
        names = [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
    present, codes = np.unique(np.where(is_known, codes, len(names)), return_inverse=True)
    n_ordered = 0 if column.kind == "categorical" else int((present < len(names)).sum())
    return [[*names, "(missing)"][code] for code in present], n_ordered, codes
