"""The form that every tree model fits to: binary trees whose leaves vote."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import uint64

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.compiling import inline_kernel, kernel
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, checkpoint, thread_map

LEAF = -1

_WALKS_PER_TASK = 2**19
_CELLS_PER_BLOCK = 2**15  # A block of rows stays in the cache while every tree reads it.


@stored
class Trees:
    """A row's scores are `base + (the sum of its leaves' votes) / divisor`.

    Tree t is the nodes `starts[t]:starts[t + 1]`, root first. Each node has:

    - `column`: the column it tests, or LEAF.
    - `link`: at an inner node its left child, counted from the tree's root; the right child is
      the next node, and both come after their parent. At a leaf, the number of its vote.
    - `threshold`: a number goes left if it is at most this. For a categorical column this is the
      number s of a set, and the level codes `set_levels[set_starts[s]:set_starts[s + 1]]`, which
      ascend, go left.
    - `missing_left`: whether a missing value goes left.
    - `weight`: the training weight that reached it. Scores do not depend on it.

    Vote v adds `vote_amounts[i]` to class `vote_classes[i]`, for each i in
    `vote_starts[v]:vote_starts[v + 1]`. Leaves may share a vote. An inner node's value is the
    weighted mean of its children's: see `node_values`.
    """

    starts: Ints
    column: Ints32
    link: Ints32
    threshold: Floats
    missing_left: Bools
    weight: Floats
    set_starts: Ints
    set_levels: Ints32
    vote_starts: Ints
    vote_classes: Ints32
    vote_amounts: Floats
    base: Floats
    divisor: float = 1.0

    def __len__(self) -> int:
        return len(self.starts) - 1

    def scores(self, table: Table, n_threads: int) -> Floats:
        totals = np.zeros((len(table), len(self.base)))
        self.add_votes(table, 0, len(self), totals, n_threads)
        return self.base + totals / self.divisor

    def staged_votes(self, table: Table, sizes: Iterable[int], n_threads: int) -> Iterator[Floats]:
        """Yield the summed votes of the first so many trees, for each of the ascending `sizes`."""
        totals, done = np.zeros((len(table), len(self.base))), 0
        for size in sizes:
            checkpoint()
            self.add_votes(table, done, min(size, len(self)), totals, n_threads)
            done = min(size, len(self))
            yield totals.copy()

    def add_votes(
        self, table: Table, first: int, stop: int, totals: Floats, n_threads: int = 1
    ) -> None:
        """Add the votes of trees `first:stop` to `totals`, which is (rows, classes)."""
        self._walk(table, first, stop, totals, np.empty((len(table), 0), np.int64), n_threads)

    def leaves(self, table: Table, n_threads: int = 1) -> Ints:
        """Return (rows, trees): the leaf that each row reaches, counted from its tree's root."""
        found = np.empty((len(table), len(self)), np.int64)
        self._walk(table, 0, len(self), np.empty((len(table), 0)), found, n_threads)
        return found

    def node_values(self, tree: int) -> Floats:
        """Return one tree's (nodes, classes) values, before `divisor` is applied."""
        nodes = slice(self.starts[tree], self.starts[tree + 1])
        values = np.zeros((nodes.stop - nodes.start, len(self.base)))
        _fill_values(self.column[nodes], self.link[nodes], self.weight[nodes], self._votes, values)
        return values

    def levels_left(self, node: int) -> Ints32:
        """The level codes that go left at a node that tests a categorical column."""
        number = int(self.threshold[node])
        return self.set_levels[self.set_starts[number] : self.set_starts[number + 1]]

    def check(self, schema: Schema, n_classes: int) -> None:
        arrays = [field for field in vars(self).values() if isinstance(field, np.ndarray)]
        require(all(array.ndim == 1 for array in arrays), "a tree's array is not flat")
        require(all(np.isfinite(array).all() for array in arrays), "a tree's number is not finite")
        require(len(self.base) == n_classes, "the trees' base does not match the classes")
        require(0 < self.divisor < np.inf, "the trees' divisor is not positive")
        for starts, shortest, parts in (
            (self.starts, 1, (*self._nodes, self.weight)),
            (self.set_starts, 0, (self.set_levels,)),
            (self.vote_starts, 0, (self.vote_classes, self.vote_amounts)),
        ):
            require(
                len(starts)
                and starts[0] == starts.min() == 0
                and np.all(np.diff(starts) >= shortest)
                and all(len(part) == starts[-1] for part in parts),
                "the trees' arrays do not match in length",
            )
        require(all_within(self.column, LEAF, len(schema)), "a tree tests an unknown column")
        require(all_within(self.vote_classes, 0, n_classes), "a tree votes for an unknown class")
        require(np.all(self.weight >= 0), "a node's weight is negative")
        is_leaf = self.column == LEAF
        n_votes, n_sets = len(self.vote_starts) - 1, len(self.set_starts) - 1
        require(all_within(self.link[is_leaf], 0, n_votes), "a leaf has an unknown vote")
        inner = np.flatnonzero(~is_leaf)
        tree = np.searchsorted(self.starts, inner, side="right") - 1
        left = self.starts[tree] + self.link[inner]
        require(np.all((inner < left) & (left + 1 < self.starts[tree + 1])), "a child is astray")
        arrivals = np.bincount(
            np.concatenate([self.starts[:-1], left, left + 1]), None, len(is_leaf)
        )
        require(np.all(arrivals == 1), "a node does not have exactly one parent")
        by_level = inner[schema.categorical[self.column[inner]]]
        require(all_within(self.threshold[by_level], 0, n_sets), "a node has an unknown set")
        sets = self.threshold[by_level].astype(np.int64)
        n_levels = np.full(n_sets, np.iinfo(np.int32).max)
        np.minimum.at(n_levels, sets, schema.level_counts[self.column[by_level]])
        limits = np.repeat(n_levels, np.diff(self.set_starts))
        require(np.all((self.set_levels >= 0) & (self.set_levels < limits)), "a level is unknown")

    @property
    def _nodes(self) -> tuple[Any, ...]:
        return self.column, self.link, self.threshold, self.missing_left

    @property
    def _votes(self) -> tuple[Any, ...]:
        return self.vote_starts, self.vote_classes, self.vote_amounts

    def _walk(
        self, table: Table, first: int, stop: int, totals: Floats, leaves: Ints, n_threads: int
    ) -> None:
        cells, starts = table.values, self.starts[first : stop + 1]
        sets = (table.schema.categorical, self.set_starts, self.set_levels)
        block = max(256, _CELLS_PER_BLOCK // cells.shape[1])

        def walk(rows: slice) -> None:
            scratch = np.empty((3, min(block, rows.stop - rows.start)), np.uint32)
            _walk_rows(
                cells[rows], starts, self._nodes, sets, self._votes,
                totals[rows], leaves[rows], scratch,
            )  # fmt: skip

        rows_per_task = max(256, min(_WALKS_PER_TASK // len(starts), 2**15))
        thread_map(walk, blocks(len(table), rows_per_task), n_threads)


def scalar_trees(
    starts: Ints,
    column: Ints32,
    link: Ints32,
    threshold: Floats,
    missing_left: Bools,
    weight: Floats,
    *,
    classes: np.ndarray,
    amounts: Floats,
    base: Floats,
    divisor: float = 1.0,
    set_starts: Ints | None = None,
    set_levels: Ints32 | None = None,
) -> Trees:
    """Trees whose every leaf adds one amount to one class.

    `classes` and `amounts` have an entry per node, read only at leaves; `link` is not read there.
    """
    is_leaf = column == LEAF
    link = np.where(is_leaf, np.cumsum(is_leaf) - 1, link).astype(np.int32)
    return Trees(
        np.array(starts, np.int64),
        np.array(column, np.int32),
        link,
        np.where(is_leaf, 0.0, threshold),
        np.array(missing_left, np.bool_),
        np.array(weight, np.float64),
        np.zeros(1, np.int64) if set_starts is None else np.array(set_starts, np.int64),
        np.zeros(0, np.int32) if set_levels is None else np.array(set_levels, np.int32),
        np.arange(np.count_nonzero(is_leaf) + 1),
        classes[is_leaf].astype(np.int32),
        amounts[is_leaf].astype(np.float64),
        base,
        float(divisor),
    )


def joined(parts: Sequence[Trees], schema: Schema, base: Floats, divisor: float = 1.0) -> Trees:
    """The trees of one or more forms, in order, under a new `base` and `divisor`."""

    def chained(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    def chained_starts(name: str) -> Ints:
        lengths = [np.diff(getattr(part, name)) for part in parts]
        return np.cumsum(np.concatenate([np.zeros(1, np.int64), *lengths]))

    link, threshold = chained("link"), chained("threshold")
    by_level = np.append(schema.categorical, False)  # LEAF reads the last entry.
    n_nodes = n_votes = n_sets = 0
    for part in parts:
        nodes = slice(n_nodes, n_nodes + len(part.column))
        link[nodes] += (part.column == LEAF) * np.int32(n_votes)
        if len(part.set_starts) > 1:
            threshold[nodes] += by_level[part.column] * n_sets
        n_nodes = nodes.stop
        n_votes += len(part.vote_starts) - 1
        n_sets += len(part.set_starts) - 1
    return Trees(
        chained_starts("starts"),
        chained("column"),
        link,
        threshold,
        chained("missing_left"),
        chained("weight"),
        chained_starts("set_starts"),
        chained("set_levels"),
        chained_starts("vote_starts"),
        chained("vote_classes"),
        chained("vote_amounts"),
        base,
        float(divisor),
    )


@inline_kernel
def _in_set(level: float, set_levels: Ints32, low: int, stop: int) -> bool:
    length = stop - low
    while length > 1:
        half = length >> 1
        low += half * (set_levels[uint64(low + half)] <= level)
        length -= half
    return length == 1 and set_levels[uint64(low)] == level


@kernel
def _walk_rows(
    cells: Floats,
    starts: Ints,
    nodes: tuple[Any, ...],
    sets: tuple[Any, ...],
    votes: tuple[Any, ...],
    totals: Floats,
    leaves: Ints,
    scratch: np.ndarray,
) -> None:
    """Add to `totals` (rows, classes), or if it has no columns fill `leaves` (rows, trees).

    A block of rows descends one level at a time, so that no step waits for the one before it
    and no branch depends on the way a row goes. Unsigned indices skip the test for wrapping.
    """
    column, link, threshold, missing_left = nodes
    categorical, set_starts, set_levels = sets
    vote_starts, vote_classes, vote_amounts = votes
    has_sets = len(set_starts) > 1
    block = scratch.shape[1]
    moving, at, reached = scratch[0], scratch[1], scratch[2]
    for first in range(0, len(cells), block):
        n_rows = min(block, len(cells) - first)
        for tree in range(len(starts) - 1):
            root = starts[tree]
            for i in range(n_rows):
                moving[i], at[i], reached[i] = i, 0, 0
            n_moving = n_rows * (column[root] != LEAF)
            while n_moving:
                n_still = 0
                for i in range(n_moving):
                    row, node = moving[i], uint64(root + at[i])
                    tested = uint64(column[node])
                    value = cells[uint64(first + row), tested]
                    right = value > threshold[node]
                    if value != value:
                        right = not missing_left[node]
                    elif has_sets and categorical[tested]:
                        number = int(threshold[node])
                        low, stop = set_starts[number], set_starts[number + 1]
                        right = not _in_set(value, set_levels, low, stop)
                    child = link[node] + right
                    reached[row] = child
                    moving[uint64(n_still)], at[uint64(n_still)] = row, child
                    n_still += column[uint64(root + child)] != LEAF
                n_moving = n_still
            if totals.shape[1]:
                for i in range(n_rows):
                    vote = link[uint64(root + reached[i])]
                    entry, end = uint64(vote_starts[uint64(vote)]), vote_starts[uint64(vote + 1)]
                    while entry < uint64(end):
                        totals[uint64(first + i), uint64(vote_classes[entry])] += vote_amounts[
                            entry
                        ]
                        entry += uint64(1)
            else:
                for i in range(n_rows):
                    leaves[first + i, tree] = reached[i]


@kernel
def _fill_values(
    column: Ints32, link: Ints32, weight: Floats, votes: tuple[Any, ...], values: Floats
) -> None:
    vote_starts, vote_classes, vote_amounts = votes
    for node in range(len(column) - 1, -1, -1):
        left = link[node]
        if column[node] == LEAF:
            for entry in range(vote_starts[left], vote_starts[left + 1]):
                values[node, vote_classes[entry]] += vote_amounts[entry]
        else:
            both = weight[left] + weight[left + 1]
            share = weight[left] / both if both > 0 else 0.5
            for label in range(values.shape[1]):
                values[node, label] = (
                    share * values[left, label] + (1 - share) * values[left + 1, label]
                )
