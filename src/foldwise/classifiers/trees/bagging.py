"""Growing a forest's trees in batches, each tree from its own draw of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.classifiers.trees.drawing import draw_rows
from foldwise.classifiers.trees.form import Trees, joined
from foldwise.classifiers.trees.growing import Grower, Grown
from foldwise.classifiers.trees.pruning import Cut, Pruner
from foldwise.classifiers.trees.workspace import Limits
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import Workers, blocks, checkpoint

_ROWS_PER_BATCH = 2**17
_TREES_PER_BATCH = 5  # Few enough to keep the threads even, unless the trees are tiny.
_LEAST_ROWS_PER_BATCH = 2**15
_MOST_TREES_PER_BATCH = 50


@dataclass(frozen=True, eq=False)
class Bagging:
    """Tree t depends on the seed and on t alone, so a smaller forest is a prefix of a larger.

    Each tree draws `n_draws` rows with chances in proportion to `weights`; with None it takes
    them all as they are.
    """

    grower: Grower
    weights: Floats
    n_draws: int | None
    seed: int

    def batches(self, first: int, stop: int) -> list[range]:
        """Trees `first:stop` in batches, which keep calls few where rows are few."""
        n_rows = len(self.weights)
        size = max(1, min(_ROWS_PER_BATCH // n_rows, _TREES_PER_BATCH))
        size = max(size, min(_LEAST_ROWS_PER_BATCH // n_rows, _MOST_TREES_PER_BATCH))
        return [range(first, stop)[span] for span in blocks(stop - first, size)]

    def counts(self, batch: range) -> Ints:
        """How often each tree of a batch draws each row."""
        assert self.n_draws is not None
        if self._chances is not None:
            randoms = map(np.random.default_rng, self._seeds(batch))
            return np.array([random.multinomial(self.n_draws, self._chances) for random in randoms])
        counts = np.zeros((len(batch), len(self.weights)), np.int64)
        draw_rows(self._seeds(batch), self.n_draws, counts)
        return counts

    def grow(self, limits: Limits, batch: range) -> Grown:
        if self.n_draws is None:
            return self.grower.grow(limits, self.weights, self._seeds(batch))
        return self.grower.grow_counted(limits, self.counts(batch), self._seeds(batch))

    def grow_pruned(
        self, limits: Limits, batch: range, cut: Cut, criterion: str, schema: Schema
    ) -> Trees:
        weights = [self.weights] * len(batch) if self.n_draws is None else self.counts(batch)
        parts = []
        for tree_weights, seed in zip(weights, self._seeds(batch), strict=True):
            grown = self.grower.grow(limits, tree_weights.astype(np.float64), np.array([seed]))
            parts.append(Pruner(grown, criterion).pruned(cut, schema).trees)
        return joined(parts, schema, parts[0].base)

    def out_of_bag(self, trees: Trees, table: Table, n_threads: int) -> Floats:
        """Each row's mean vote among the trees that did not draw it; NaN if there are none."""
        totals, n_votes = np.zeros((len(table), len(trees.base))), np.zeros((len(table), 1))
        for batch in self.batches(0, len(trees)):
            for tree, counts in zip(batch, self.counts(batch), strict=True):
                checkpoint()
                rows = np.flatnonzero(counts == 0)
                trees.add_votes(table, tree, tree + 1, totals, n_threads, rows)
                n_votes[rows] += 1
        return totals / np.where(n_votes > 0, n_votes, np.nan)

    def in_turn(
        self, limits: Limits, n_trees: int, workers: Workers
    ) -> Iterator[tuple[range, Grown]]:
        """Yield batches in order, while the workers grow the next."""
        batches, early, turn = self.batches(0, n_trees), {}, 0
        for position, grown in workers.completed(lambda batch: self.grow(limits, batch), batches):
            early[position] = grown
            while turn in early:
                yield batches[turn], early.pop(turn)
                turn += 1

    @cached_property
    def _chances(self) -> Floats | None:
        """Each row's chance, or None where drawing evenly, one at a time, serves."""
        chances = self.weights / self.weights.max()
        if chances.min() == 1 and (self.n_draws or 0) <= len(chances):
            return None
        return chances / chances.sum()

    def _seeds(self, batch: range) -> Ints:
        return (self.seed << 31) + np.arange(batch.start, batch.stop)
