"""Scoring many rows without walking the trees: a node is tested on 512 rows at once.

A *mask* is a vector with a bit for each row of a block. Each cell is placed once among the bounds
that its column is tested against, which gives every test's mask. With a tree's leaves numbered
from the left, the rows that end at or *beyond* the first leaf of a node's right child are those
beyond the node's last leaf, and those beyond its first that fail its test. Bit b of a row's leaf
is then the parity of how many multiples of 2^b it is beyond.

A plan may count an inner node as a leaf. Rows then walk on from it.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.trees.walk import (
    LEAF,
    Cells,
    Routes,
    Votes,
    Walk,
    add_reached,
    descend,
    lines,
)
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import reference_to
from foldwise.runtime.jit.instructions import count_ones, items_from, leading_zeros
from foldwise.runtime.jit.simd import LANES, aligned, as_bits, load, spread, store

BLOCK = 32 * LANES
"""Rows in a mask. Row r is bit `r // LANES` of lane `r % LANES`."""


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
