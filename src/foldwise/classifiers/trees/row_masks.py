"""Scoring many rows without walking the trees: a node is tested on 512 rows at once.

A *mask* is a vector with a bit for each row of a block. Each cell is placed once among the bounds
that its column is tested against, which gives every test's mask. With a tree's leaves numbered
from the left, the rows that end at or *beyond* the first leaf of a node's right child are those
beyond the node's last leaf, and those beyond its first that fail its test. Bit b of a row's leaf
is then the parity of how many multiples of 2^b it is beyond.

A large tree's light nodes, which few rows of a block reach, count as leaves here. Rows walk on
from them.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from foldwise.classifiers.trees.walk import (
    LEAF,
    Cells,
    Routes,
    Votes,
    Walk,
    add_reached,
    chosen_runs,
    descend,
    lines,
)
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import reference_to
from foldwise.runtime.jit.instructions import count_ones, items_from, leading_zeros
from foldwise.runtime.jit.simd import LANES, aligned, as_bits, load, spread, store
from foldwise.runtime.threads import blocks

if TYPE_CHECKING:
    from foldwise.classifiers.trees.form import Trees

BLOCK = 32 * LANES
"""Rows in a mask. Row r is bit `r // LANES` of lane `r % LANES`."""

_NODES_PER_PLAN = 2**18  # Which bounds the memory of its masks.
_MOST_NODES = 1200  # In a tree, on average, for all to be masked.
_LIGHT_SHARE, _HEAVY_NODES, _HEAVY_STEPS = 1 / 160, 400, 9  # And about what that leaves of a tree.
_NOT_IN_FULL = np.empty(0, np.int32), np.empty((0, 0))
# Rough nanoseconds.
_STEP_COST = 1.6  # Of a row down one level, when walking.
_CELL_COST = 5
_NODE_COST = 2.5  # For a block, as is:
_LEVEL_COST = 0.3
_PLANNING_COST = 50  # For a node.
_PLAN_COST = 300_000


class MaskPlan(NamedTuple):
    """Some trees, laid out for masks.

    bounds : column j's, from `starts[j]`: minus infinity, its thresholds or levels, and infinity.
        The mask of a bound has the rows at or below it, or for a level at it. The first has the
        missing. `zeros[j]` is the bound that a 0 falls to.
    steps : tree t's inner nodes from `ends[t]`, parents first. Each is its first leaf, its right
        child's and the one after its last; two masks that go left; the mask of level 0; and the
        span of its `set_levels`.
    leaves : each one's node. Tree t's begin at `ends[t] + t`, and its root is `roots[t]`.
    amounts : (classes, leaves), their votes in full, for as many classes as there are from
        `first_classes[t]`. They are quicker to add, but are left empty if most would be 0.
    """

    tested: Ints
    starts: Ints
    bounds: Floats
    zeros: Ints
    steps: Ints32
    ends: Ints
    roots: Ints
    leaves: Ints32
    first_classes: Ints32
    amounts: Floats


class Planner:
    """Plans masks for one form's trees where they are likely to be quicker than walking."""

    def __init__(self, starts: Ints, column: Ints32, weight: Floats) -> None:
        with np.errstate(all="ignore"):
            lengths = np.add.reduceat(weight, starts[:-1]) / weight[starts[:-1]]
        self._steps_before = np.append(0, np.nan_to_num(lengths, posinf=0).cumsum())
        self._n_tested = np.count_nonzero(np.bincount(column - LEAF)[1:])
        # Plans of all the trees are kept, and made once the batches so far would have repaid them.
        self._kept: dict[bool, list[MaskPlan]] = {}
        self._forgone = 0.0

    def plans(self, trees: "Trees", first: int, stop: int, table: Table) -> list[MaskPlan]:
        """Plans for trees `first:stop`, in order, or none."""
        n_nodes = int(trees.starts[stop] - trees.starts[first])
        is_large = n_nodes > _MOST_NODES * (stop - first) and not table.is_sparse
        saving = self._saving(trees, first, stop, table, is_large)
        if saving <= 0:
            return []
        if is_whole := stop - first == len(trees):
            saving = self._forgone = self._forgone + saving
            if is_large in self._kept:
                return self._kept[is_large]
        if saving < _PLAN_COST + _PLANNING_COST * n_nodes / (4 if is_large else 1):
            return []
        size = 1 + _NODES_PER_PLAN * (stop - first) // n_nodes
        groups = [range(first, stop)[some] for some in blocks(stop - first, size)]
        plans = [_plan(trees, some, table, _LIGHT_SHARE if is_large else 0.0) for some in groups]
        if is_whole:
            self._kept[is_large] = plans
        return plans

    def _saving(self, trees: "Trees", first: int, stop: int, table: Table, is_large: bool) -> float:
        n_nodes = int(trees.starts[stop] - trees.starts[first])
        n_steps, n_masked = self._steps_before[stop] - self._steps_before[first], n_nodes
        if is_large:
            n_steps, n_masked = _HEAVY_STEPS * (stop - first), _HEAVY_NODES * (stop - first)
        n_cells = table.cells.nnz if table.is_sparse else min(self._n_tested, n_masked) * len(table)
        n_levels = len(trees.set_levels) * n_masked / len(trees.column)
        by_block = _NODE_COST * n_masked + _LEVEL_COST * (
            n_levels + table.schema.level_counts.sum()
        )
        placing = _CELL_COST * n_cells * (1 + n_nodes // _NODES_PER_PLAN)
        walking = _STEP_COST * len(table) * n_steps * (2 if n_levels else 1)
        if table.is_sparse:  # The walk spreads rows out, and so misses the cache.
            walking = 2 * walking + _STEP_COST * n_cells
        return walking - placing - by_block * -(-len(table) // BLOCK)


def _plan(trees: "Trees", numbers: range, table: Table, light_share: float) -> MaskPlan:
    categorical, starts = table.schema.categorical, trees.starts[numbers[0] : numbers[-1] + 2]
    n_nodes, ends = starts[-1] - starts[0], np.zeros(len(starts), np.int64)
    steps, leaves = np.zeros((n_nodes // 2, 8), np.int32), np.empty(n_nodes, np.int32)
    spans = np.full((np.diff(starts).max(), 2), -1)
    arrays = trees.column, trees.link, trees.weight
    _number_leaves(starts, arrays, light_share, spans, steps, ends, leaves)
    steps, leaves = steps[: ends[-1]], leaves[: ends[-1] + len(numbers)]
    nodes = starts[0] + steps[:, 3].astype(np.int64)
    column, threshold = trees.column[nodes].astype(np.int64), trees.threshold[nodes]
    tested, by_level = np.flatnonzero(np.bincount(column)), categorical[column]
    sets = threshold[by_level].astype(np.int64)
    steps[by_level, 6], steps[by_level, 7] = trees.set_starts[sets], trees.set_starts[sets + 1]
    n_levels = table.schema.level_counts[tested]
    levels = np.arange(n_levels.sum()) - np.repeat(n_levels.cumsum() - n_levels, n_levels)
    extremes = np.repeat([-np.inf, np.inf], len(tested))
    bounds = np.concatenate([np.where(by_level, np.inf, threshold), extremes, levels, [0]])
    owners = np.concatenate([column, tested, tested, tested.repeat(n_levels), [len(categorical)]])
    values, ranks = np.unique(bounds, return_inverse=True)
    keys, masks = np.unique(owners * len(values) + ranks, return_inverse=True)
    lowest = np.arange(len(categorical) + 1) * len(values)
    firsts, empty = keys.searchsorted(lowest), len(keys) - 1
    steps[:, 3] = np.where(by_level, empty, masks[: len(steps)])
    steps[:, 4] = np.where(trees.missing_left[nodes], firsts[column], empty)
    steps[:, 5] = firsts[column] + 1
    zeros = keys.searchsorted(lowest + ranks[-1])
    bounds = np.append(values[keys % len(values)], np.zeros(LANES))  # Room to load a vector.
    layout = tested, firsts, bounds, zeros, steps, ends, starts[:-1], leaves
    return MaskPlan(*layout, *_in_full(trees, starts[:-1], ends, leaves))


def _in_full(trees: "Trees", roots: Ints, ends: Ints, leaves: Ints32) -> tuple[Ints32, Floats]:
    """The `first_classes` and `amounts` of a plan."""
    nodes, first_leaves = (
        leaves + roots.repeat(np.diff(ends) + 1),
        ends[:-1] + np.arange(len(roots)),
    )
    if (trees.column[nodes] != LEAF).any():
        return _NOT_IN_FULL
    starts, entries = chosen_runs(trees.vote_starts, trees.link[nodes])
    classes, first_entries = trees.vote_classes[entries], starts[first_leaves]
    first_classes = np.append(classes, np.int32(0))[first_entries]
    places = classes - first_classes.repeat(np.diff(first_entries, append=len(entries)))
    if places.any():  # Unlike a booster's, a tree votes for several classes.
        first_classes[:], places = 0, classes
    n_places = places.max(initial=0) + 1
    if n_places * len(leaves) > 3 * len(entries):
        return _NOT_IN_FULL
    cells = places * np.int64(len(leaves)) + np.arange(len(leaves)).repeat(np.diff(starts))
    amounts = np.bincount(cells, trees.vote_amounts[entries], n_places * len(leaves))
    return first_classes, amounts.reshape(n_places, -1)


@borrowing_kernel
def _number_leaves(
    starts: Ints,
    arrays: tuple[Ints32, Ints32, Floats],
    light_share: float,
    spans: Ints,
    steps: Ints32,
    ends: Ints,
    leaves: Ints32,
) -> None:
    """Fill each step's leaves and then its node, `ends`, and each leaf's node.

    `spans` is scratch for each node's first leaf and number of leaves.
    """
    (column, link, weight), n_steps = arrays, 0
    for tree in range(len(starts) - 1):
        root, size = starts[tree], starts[tree + 1] - starts[tree]
        for node in range(size - 1, -1, -1):
            left, spans[node, 0], spans[node, 1] = link[root + node], -node, 1
            if column[root + node] != LEAF and weight[root + node] >= light_share * weight[root]:
                spans[node, 1] = spans[left, 1] + spans[left + 1, 1]
        for node in range(size):
            left, first = link[root + node], spans[node, 0]
            if first < 0:  # It lies below a leaf.
                continue
            if spans[node, 1] == 1:
                leaves[ends[tree] + tree + first] = node
                continue
            spans[left, 0], spans[left + 1, 0] = first, first + spans[left, 1]
            step = steps[n_steps]
            step[0], step[1], step[2] = first, spans[left + 1, 0], first + spans[node, 1]
            step[3] = root + node - starts[0]
            n_steps += 1
        ends[tree + 1] = n_steps


def add_masked_votes(
    plan: MaskPlan, planned: Walk, cells: Cells, rows: Ints, routes: Routes, votes: Votes
) -> None:
    """Do what `walk_rows` would with the plan's trees, for consecutive `rows` and one depth."""
    sizes = len(plan.bounds), np.diff(plan.ends).max() + 2, BLOCK // LANES
    masks, beyond, found = (aligned((size * LANES,), np.int32) for size in sizes)
    scratch = masks, beyond, found, np.empty(3 * BLOCK, np.int64)
    _add_votes(plan, planned, cells, rows, routes, votes, planned.totals.reshape(-1), scratch)


@inner_kernel
def _bound_of(bounds: Floats, low: int, length: int, value: float) -> int:
    """The first of `length` bounds, LANES at most, that `value` does not exceed."""
    return low + count_ones(as_bits(load(bounds, low) < spread(value)) & (1 << length) - 1)


@inner_kernel
def _mark_dense(plan: MaskPlan, cells: Cells, block: Ints, masks: Ints32, found: Ints32) -> None:
    """Set each row's bit at the first bound that its cell does not exceed, by binary search."""
    width, marks = len(plan.starts) - 1, items_from(masks, 0)
    for column in plan.tested:
        first, values = plan.starts[column], items_from(cells.values, column)
        bounds, length = items_from(plan.bounds, first), plan.starts[column + 1] - first
        lows, rows = items_from(found, 0), items_from(block, 0)
        for i in range(len(block)):
            lows[i] = 0
        while length > LANES:  # All rows take a step in turn, so that none waits for its last.
            half = length >> 1
            for i in range(len(block)):
                lows[i] += half & -np.int64(bounds[lows[i] + half - 1] < values[rows[i] * width])
            length -= half
        for i in range(len(block)):
            bound = _bound_of(plan.bounds, first + lows[i], length, values[rows[i] * width])
            marks[bound * LANES + i % LANES] |= 1 << i // LANES


@inner_kernel
def _mark_sparse(plan: MaskPlan, cells: Cells, block: Ints, masks: Ints32) -> None:
    """As `_mark_dense`. All bits begin at the bound of 0, and a stored cell moves its own."""
    for column in plan.tested:
        store(masks, plan.zeros[column] * LANES, spread(-1))
    values, columns = items_from(cells.values, 0), items_from(cells.columns, 0)
    starts, zeros = items_from(plan.starts, 0), items_from(plan.zeros, 0)
    for i in range(len(block)):
        lane, bit = items_from(masks, i % LANES), 1 << i // LANES
        for entry in range(cells.starts[block[i]], cells.starts[block[i] + 1]):
            column, value = columns[entry], values[entry]
            low, length = starts[column], starts[column + 1] - starts[column]
            while length > LANES:
                half = length >> 1
                low += half * (plan.bounds[low + half - 1] < value)
                length -= half
            lane[zeros[column] * LANES] ^= bit  # In a column that no node tests, these two cancel.
            lane[_bound_of(plan.bounds, low, length, value) * LANES] ^= bit


@borrowing_kernel
def _add_votes(
    plan: MaskPlan,
    planned: Walk,
    cells: Cells,
    rows: Ints,
    routes: Routes,
    votes: Votes,
    flat_totals: Floats,
    scratch: tuple[Ints32, Ints32, Ints32, Ints],
) -> None:
    (masks, beyond, found, walkers), totals = scratch, planned.totals[0]
    no_rows, all_rows, levels = spread(0), spread(-1), items_from(routes.set_levels, 0)
    n_classes, walk, ways = totals.shape[1], reference_to(planned), reference_to(routes)
    moving, reached, offsets = lines(walkers)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for i in range(len(block)):
            offsets[i] = block[i] * len(planned.categorical)
        for bound in range(len(plan.bounds)):
            store(masks, bound * LANES, no_rows)
        if len(cells.starts):
            _mark_sparse(plan, cells, block, masks)
        else:
            _mark_dense(plan, cells, block, masks, found)
        for column in plan.tested:
            below = no_rows
            if not planned.categorical[column]:
                for bound in range(plan.starts[column] + 1, plan.starts[column + 1] - 1):
                    below = below | load(masks, bound * LANES)
                    store(masks, bound * LANES, below)
        for tree in range(len(plan.ends) - 1):
            n_inner = plan.ends[tree + 1] - plan.ends[tree]
            store(beyond, 0, all_rows)
            store(beyond, (n_inner + 1) * LANES, no_rows)
            for number in range(plan.ends[tree], plan.ends[tree + 1]):
                step = items_from(plan.steps[np.uint64(number)], 0)
                left = load(masks, step[3] * LANES) | load(masks, step[4] * LANES)
                for entry in range(step[6], step[7]):
                    left = left | load(masks, (step[5] + levels[entry]) * LANES)
                right = load(beyond, step[0] * LANES) & (left ^ all_rows)
                store(beyond, step[1] * LANES, right | load(beyond, step[2] * LANES))
            kept = no_rows
            for bit in range(63 - leading_zeros(n_inner | 1), -1, -1):
                parity = no_rows
                for multiple in range(1, (n_inner >> bit) + 1):
                    parity = parity ^ load(beyond, (multiple << bit) * LANES)
                for first in range(0, BLOCK, LANES):
                    higher = load(found, first) & kept
                    store(found, first, higher + higher + (parity & spread(1)))
                    parity = parity >> spread(1)
                kept = all_rows
            first_leaf, leaf_of = plan.ends[tree] + tree, items_from(found, 0)
            for place in range(len(plan.amounts)):
                amounts = items_from(plan.amounts[place], first_leaf)
                own = items_from(
                    flat_totals, block[0] * n_classes + plan.first_classes[tree] + place
                )
                for i in range(len(block)):
                    own[i * n_classes] += amounts[leaf_of[i]]
            if len(plan.amounts):
                continue
            root, leaves, n_moving = plan.roots[tree], items_from(plan.leaves, first_leaf), 0
            tested = items_from(routes.column, root)
            for i in range(len(block)):
                moving[n_moving], reached[i] = i, leaves[leaf_of[i]]
                n_moving += tested[reached[i]] != LEAF
            while n_moving:
                n_moving = descend(walk, ways, root, walkers, n_moving)
            add_reached(votes, root, reached, block, totals)
