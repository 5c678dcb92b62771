"""Choosing the few pairs of columns worth deriving from, out of the thousands that there are.

A pair is worth it if it explains what a quick learner got wrong. Columns that are useless alone can
matter greatly together, so the learner's own favourites are not enough.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.splits import stratified_order
from foldwise.data.table import Schema, Table
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import MOST_CLASSES, level_keys
from foldwise.features.training import TrainingRows
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import blocks, checkpoint

QuickLearner = Callable[[Table, Labels], Any]
"""Fits a classifier that has `predict_proba` and `feature_importances_`."""

MOST_ROWS = 10_000
MOST_COLUMNS = 64
MOST_CELLS = 16_000_000
MOST_PAIRS = 36
MOST_RATIOS = 16
_SHORTLIST = 64
_BINS = 16
_CELLS_A_BLOCK = 250_000


class PairScreen:
    """A quick learner's errors on a shuffled sample of the training rows."""

    def __init__(self, rows: TrainingRows, learner: QuickLearner) -> None:
        order = stratified_order(np.arange(len(rows)), rows.labels.codes, rows.seed)
        sample = rows.take(order[:MOST_ROWS])
        self._table, self._labels, self._learner = sample.table, sample.labels, learner
        self._plain = np.flatnonzero(~rows.table.schema.is_text)
        plain = sample.table.select(self._plain.tolist())
        fitted, classes = learner(plain, sample.labels), sample.scored_classes(MOST_CLASSES)
        self._importances = np.zeros(len(rows.table.schema))
        self._importances[self._plain] = fitted.feature_importances_
        shares = fitted.predict_proba(plain)[:, classes].T
        self._residuals = sample.weights * ((sample.labels.codes == classes[:, None]) - shares)

    def category_pairs(self, categories: Ints, most: int) -> list[tuple[int, ...]]:
        pairs = list(combinations(self._leading(categories).tolist(), 2))
        gains = np.zeros(len(pairs))
        for place, pair in enumerate(pairs):
            checkpoint()
            cells = np.unique(level_keys(self._table, pair), return_inverse=True)[1]
            sizes = np.bincount(cells) + 5.0
            for residuals in self._residuals:
                # The products of different rows' residuals, which for noise average zero.
                agreement = np.bincount(cells, residuals) ** 2 - np.bincount(cells, residuals**2)
                gains[place] += (agreement / sizes).sum()
        return [pairs[place] for place in _largest(gains, most)]

    def ratios(self, numbers: Ints) -> Arithmetic:
        """Shortlist by the residuals; the learner then drops those that only repeat another."""
        offered = Arithmetic.among(self._leading(numbers), ratios=True)
        listed = offered.take(_largest(self._binned_gains(offered), _SHORTLIST))
        plain = self._table.select(self._plain.tolist())
        schema = Schema((*plain.schema.columns, *listed.columns(self._table.schema)), named=False)
        both = Table(schema, np.hstack([plain.values, listed.values(self._table)]))
        importances = self._learner(both, self._labels).feature_importances_[len(plain.schema) :]
        return listed.take(_largest(importances, MOST_RATIOS))

    def _binned_gains(self, offered: Arithmetic) -> Floats:
        """How far the residuals differ between equal bins of each candidate's sorted values."""
        gains = np.zeros(len(offered.left))
        table = self._table.take(slice(MOST_CELLS // len(gains)))
        starts = np.unique(np.arange(_BINS) * len(table) // _BINS)
        for block in blocks(len(gains), 1 + _CELLS_A_BLOCK // len(table)):
            checkpoint()
            values = offered.take(np.arange(block.start, block.stop)).values(table)
            order = _stable_order(values.T)
            for residuals in self._residuals:
                gains[block] += (np.add.reduceat(residuals[order], starts, axis=1) ** 2).sum(axis=1)
        return gains

    def _leading(self, columns: Ints) -> Ints:
        return columns[_largest(self._importances[columns], MOST_COLUMNS)]


def _stable_order(values: Floats) -> Ints:
    """A stable argsort of each line, rounded to float32. Sorting keys is far quicker than it."""
    with np.errstate(over="ignore"):
        bits = np.where(np.isnan(values), np.inf, values).astype(np.float32, "C").view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(values.shape[1])
    keys.sort(axis=1)
    return keys & 0xFFFFFFFF


def _largest(gains: Floats, most: int) -> Ints:
    return np.sort(np.argsort(-gains, kind="stable")[:most])
