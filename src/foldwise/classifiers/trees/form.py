"""The form that every tree model fits to: binary trees whose leaves vote."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from foldwise.classifiers.trees.mask_plans import Planner
from foldwise.classifiers.trees.row_masks import BLOCK, MaskPlan, add_masked_votes
from foldwise.classifiers.trees.walk import (
    LEAF,
    MASKED_LEVELS,
    Cells,
    Routes,
    Votes,
    Walk,
    fill_values,
    walk_rows,
)
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_WALKS_PER_TASK = 2**21
_FEWEST_MASKED = 2**14  # Rows times trees.
_WALKS_PER_THREAD = 2**15
_NODES_PER_THREAD = 2**17
_CELLS_PER_BLOCK = 2**14  # A block of rows stays in the cache while every tree reads it.
_CELLS_PER_WALK = 128
_MOST_SPREAD_CELLS = 2**16
_DENSE = np.empty(0, np.int32), np.empty(0, np.int64)


class _Stops(NamedTuple):
    """Where a `Walk` stops and what it fills; by default at the leaves, and nothing."""

    depths: Ints = np.array([np.iinfo(np.int64).max])
    totals: Floats = np.empty((0, 0, 0))
    leaves: Ints = np.empty((0, 0), np.int64)


@stored("Trees")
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
    scores_by_block: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is built for predicting."""
        return {name: field for name, field in vars(self).items() if not name.startswith("_")}

    def scores(self, table: Table, n_threads: int) -> Floats:
        totals = np.zeros((len(table), len(self.base)))
        self.add_votes(table, 0, len(self), totals, n_threads)
        totals /= self.divisor
        totals += self.base
        return totals

    def staged_votes(self, table: Table, sizes: Iterable[int], n_threads: int) -> Iterator[Floats]:
        """Yield the summed votes of the first so many trees, for each of the ascending `sizes`."""
        totals, done = np.zeros((len(table), len(self.base))), 0
        for size in sizes:
            checkpoint()
            self.add_votes(table, done, min(size, len(self)), totals, n_threads)
            done = min(size, len(self))
            yield totals.copy()

    def add_votes(
        self,
        table: Table,
        first: int,
        stop: int,
        totals: Floats,
        n_threads: int = 1,
        rows: Ints | None = None,
    ) -> None:
        """Add the votes of trees `first:stop` to `totals` (rows, classes), for all or some rows."""
        fewest = BLOCK if table.is_sparse else _FEWEST_MASKED
        is_large = rows is None and len(table) * (stop - first) >= fewest
        plans = self._planner.plans(self, first, stop, table) if is_large else []
        stops = _Stops(totals=totals[None])
        self._walk(table, slice(first, stop), self.link, stops, rows, n_threads, plans)

    def add_votes_at_depths(
        self, table: Table, trees: slice, vote: Ints32, depths: Ints, totals: Floats
    ) -> None:
        """Add to `totals[d]` the votes of `trees` cut at the ascending `depths[d]`.

        `vote` is the number of the vote that each node would give as a leaf.
        """
        self._walk(table, trees, vote, _Stops(depths, totals), None, 1)

    def leaves(self, table: Table, n_threads: int = 1) -> Ints:
        """Return (rows, trees): the leaf that each row reaches, counted from its tree's root."""
        found = np.empty((len(table), len(self)), np.int64)
        self._walk(table, slice(None), self.link, _Stops(leaves=found), None, n_threads)
        return found

    def node_values(self, tree: int) -> Floats:
        """Return one tree's (nodes, classes) values, before `divisor` is applied."""
        nodes = slice(self.starts[tree], self.starts[tree + 1])
        values = np.zeros((nodes.stop - nodes.start, len(self.base)))
        fill_values(self.column[nodes], self.weight[nodes], self._votes(self.link[nodes]), values)
        return values

    def _votes(self, of_node: Ints32) -> Votes:
        """The votes as a kernel reads them, given the number of each node's."""
        arrays = self.vote_starts, self.vote_classes, self.vote_amounts
        return Votes(of_node, *arrays, self._has_single_votes)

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
        per_node = (self.column, self.link, self.threshold, self.missing_left, self.weight)
        for starts, shortest, parts in (
            (self.starts, 1, per_node),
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
        descents = np.flatnonzero(np.diff(self.set_levels) <= 0) + 1
        require(np.isin(descents, self.set_starts).all(), "a set's levels do not ascend")

    @property
    def n_bytes(self) -> int:
        return sum(field.nbytes for field in vars(self).values() if isinstance(field, np.ndarray))

    @cached_property
    def _narrowed(self) -> tuple[Ints, Ints32, Ints32]:
        """The tested columns, each column's place among them or after, and `column` by place."""
        tested = np.flatnonzero(np.bincount(self.column - LEAF)[1:])
        places = np.full(self.column.max(initial=LEAF) + 2, len(tested), np.int32)
        places[tested] = np.arange(len(tested))
        return tested, places, np.where(self.column == LEAF, self.column, places[self.column])

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.starts, self.column, self.weight)

    @cached_property
    def _routes(self) -> Routes:
        masks = np.zeros(len(self.set_starts) - 1, np.int64)
        if len(masks):
            owners = np.arange(len(masks)).repeat(self.set_starts[1:] - self.set_starts[:-1])
            masked = self.set_levels < MASKED_LEVELS
            bits = 1 << self.set_levels[masked].astype(np.int64)
            np.add.at(masks, owners[masked], bits)
        return Routes(
            self.column,
            self.link,
            self.threshold,
            self.missing_left,
            self.set_starts,
            self.set_levels,
            masks,
        )

    @cached_property
    def _has_single_votes(self) -> bool:
        return bool((np.diff(self.vote_starts) == 1).all())

    def _walk(
        self,
        table: Table,
        trees: slice,
        vote: Ints32,
        stops: _Stops,
        rows: Ints | None,
        n_threads: int,
        plans: Sequence[MaskPlan] = (),
    ) -> None:
        roots, routes, votes = self.starts[:-1][trees], self._routes, self._votes(vote)
        walkers = np.arange(len(table)) if rows is None else rows
        if not len(roots) or not len(walkers):
            return
        cells, categorical = _cells(table), table.schema.categorical
        if table.is_sparse and not plans:  # Spread over just the tested columns, it stays cached.
            tested, places, column = self._narrowed
            cells = cells._replace(columns=places.take(cells.columns, mode="clip"))
            routes, categorical = (
                routes._replace(column=column),
                np.append(categorical[tested], False),
            )
        width = len(categorical)
        # Looking for missing cells pays only if the trees read a fair share of all.
        is_narrow = table.is_sparse or width < _CELLS_PER_WALK * len(roots)
        is_walked = not plans or not all(plan.amounts.size for plan in plans)
        is_plain = is_walked and is_narrow and not (len(routes.set_masks) or table.has_missing)
        # A large tree takes longer to fetch than the rows, so it is given more of them at once.
        block = max(256, max(_CELLS_PER_BLOCK, 4 * len(self.link) // len(self)) // width)
        if table.is_sparse:
            block = min(block, 1 + _MOST_SPREAD_CELLS // width)

        def walk(span: slice) -> None:
            size = min(block, span.stop - span.start)
            dense = np.zeros(size * width) if table.is_sparse and not plans else cells.values
            planned = Walk(dense, categorical, is_plain, roots, *stops)
            for plan in plans:
                add_masked_votes(plan, planned, cells, walkers[span], routes, votes)
            if not plans:
                scratch = np.empty(3 * size, np.int64)
                walk_rows(planned, cells, walkers[span], routes, votes, scratch)

        n_walks = len(walkers) * len(roots)
        per_thread, unit = (8 * _WALKS_PER_THREAD, BLOCK) if plans else (_WALKS_PER_THREAD, 1)
        if n_walks < per_thread:
            walk(slice(0, len(walkers)))
            return
        n_threads = min(n_threads, 1 + n_walks // per_thread)
        n_tasks = n_threads * (1 + n_walks // (_WALKS_PER_TASK * n_threads))
        size = unit * (1 + len(walkers) // (unit * n_tasks))
        thread_map(walk, blocks(len(walkers), size), n_threads)


def _cells(table: Table) -> Cells:
    if not table.is_sparse:
        return Cells(table.values.reshape(-1), *_DENSE)
    given = table.cells.data, table.cells.indices, table.cells.indptr
    kinds = np.float64, np.int32, np.int64
    return Cells(*(np.require(*each, ["C", "W"]) for each in zip(given, kinds, strict=True)))


def joined(
    parts: Sequence[Trees], schema: Schema, base: Floats, divisor: float = 1.0, n_threads: int = 1
) -> Trees:
    """The trees of one or more forms, in order, under a new `base` and `divisor`."""

    def chained(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    def chained_starts(name: str) -> Ints:
        lengths = [starts[1:] - starts[:-1] for starts in map(attrgetter(name), parts)]
        return np.cumsum(np.concatenate([np.zeros(1, np.int64), *lengths]))

    n_threads = min(n_threads, 1 + sum(len(part.column) for part in parts) // _NODES_PER_THREAD)
    names = "threshold", "weight", "link", "column", "missing_left"
    threshold, weight, link, column, missing_left = thread_map(chained, names, n_threads)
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
        column,
        link,
        threshold,
        missing_left,
        weight,
        chained_starts("set_starts"),
        chained("set_levels"),
        chained_starts("vote_starts"),
        chained("vote_classes"),
        chained("vote_amounts"),
        base,
        float(divisor),
    )
