"""Growing a forest's trees in batches, each tree from its own draw of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.classifiers.trees.form import Trees, joined
from foldwise.classifiers.trees.growing import Grower, Grown
from foldwise.classifiers.trees.pruning import Cut, Pruner
from foldwise.classifiers.trees.workspace import Limits
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import Workers, blocks, checkpoint

_ROWS_PER_BATCH = 2**15
_BATCHES_PER_THREAD = 8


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
        spans = blocks(stop, self._batch_size)
        return [range(max(span.start, first), span.stop) for span in spans if span.stop > first]

    def counts(self, batch: range) -> Ints:
        """How often each tree of a batch draws each row."""
        assert self.n_draws is not None
        n_rows, (number, skipped) = len(self.weights), divmod(batch.start, self._batch_size)
        random, n_trees = np.random.default_rng([self.seed, number]), skipped + len(batch)
        if self.n_draws > n_rows or self.weights.min() < self.weights.max():
            chances = self.weights / self.weights.max()
            return random.multinomial(self.n_draws, chances / chances.sum(), n_trees)[skipped:]
        draws = random.integers(n_rows, size=(n_trees, self.n_draws))
        draws += n_rows * np.arange(n_trees)[:, None]
        return np.bincount(draws.ravel(), minlength=n_trees * n_rows).reshape(n_trees, -1)[skipped:]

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
                so_far = totals[rows]
                trees.add_votes(
                    Table(table.schema, table.values[rows]), tree, tree + 1, so_far, n_threads
                )
                totals[rows] = so_far
                n_votes[rows] += 1
        return totals / np.where(n_votes > 0, n_votes, np.nan)

    def in_turn(
        self, limits: Limits, n_trees: int, n_threads: int
    ) -> Iterator[tuple[range, Grown]]:
        """Yield batches in order, holding only a few at a time."""
        batches = self.batches(0, n_trees)
        with Workers(n_threads) as workers:
            for wave in blocks(len(batches), 1 + (n_threads - 1) * _BATCHES_PER_THREAD):
                grown = workers.map(lambda batch: self.grow(limits, batch), batches[wave])
                yield from zip(batches[wave], grown, strict=True)

    @property
    def _batch_size(self) -> int:
        return max(1, min(_ROWS_PER_BATCH // len(self.weights), 50))

    def _seeds(self, batch: range) -> Ints:
        return (self.seed << 31) + np.arange(batch.start, batch.stop)
