"""Sending rows down trees: the compiled part of prediction."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.instructions import items_from, prefetch

LEAF = -1
MASKED_LEVELS = 64
ALL_PRESENT = np.finfo(np.float64).max
"""The threshold of a split that parts present values from missing ones."""


class Cells(NamedTuple):
    """A table's flattened `values`; and if it is sparse, their `columns` and each row's start."""

    values: Floats
    columns: Ints32
    starts: Ints


class Routes(NamedTuple):
    """The arrays of `Trees` that steer a row. `set_masks` has a bit for each set's first levels."""

    column: Ints32
    link: Ints32
    threshold: Floats
    missing_left: Bools
    set_starts: Ints
    set_levels: Ints32
    set_masks: Ints


class Votes(NamedTuple):
    """The arrays of `Trees` that hold the votes.

    `of_node` is the number of each node's vote, and `are_single` promises that each vote is for
    one class. The rest are as in `Trees`.
    """

    of_node: Ints32
    starts: Ints
    classes: Ints32
    amounts: Floats
    are_single: bool = False


class Walk(NamedTuple):
    """Add to `totals[d, row]` the votes of the nodes that lie `depths[d]` steps from the `roots`.

    `cells` is the flattened table, or for a sparse one zeros, over which each block is spread.
    `is_plain` promises no sets and no missing cells. If `leaves` (rows, trees) is not empty, it
    receives the nodes instead.
    """

    cells: Floats
    categorical: Bools
    is_plain: bool
    roots: Ints
    depths: Ints
    totals: Floats
    leaves: Ints


def chosen_runs(starts: Ints, chosen: np.ndarray) -> tuple[Ints, Ints]:
    """New starts for the `chosen` runs, and where their entries were."""
    lengths = starts[chosen + 1] - starts[chosen]
    new_starts = np.append(0, np.cumsum(lengths))
    return new_starts, np.arange(new_starts[-1]) + np.repeat(
        starts[chosen] - new_starts[:-1], lengths
    )


@inner_kernel
def lines(scratch: Ints) -> tuple[Any, Any, Any]:
    """A block's moving rows, the node that each row has reached, and where its cells begin."""
    size = len(scratch) // 3
    return items_from(scratch, 0), items_from(scratch, size), items_from(scratch, 2 * size)


@inner_kernel
def _in_set(routes: Routes, number: int, level: int) -> bool:
    levels, low = items_from(routes.set_levels, 0), routes.set_starts[number]
    length = routes.set_starts[number + 1] - low
    while length > 1:
        half = length >> 1
        low += half * (levels[low + half] <= level)
        length -= half
    return length == 1 and levels[low] == level


@inner_kernel
def descend(walk: Walk, routes: Routes, root: int, scratch: Ints, n_moving: int) -> int:
    """Move each of the moving rows down one level. Keep, and count, those not yet at a leaf."""
    keep_compact()
    cells, categorical, is_plain = items_from(walk.cells, 0), walk.categorical, walk.is_plain
    (moving, reached, offsets), n_still = lines(scratch), 0
    column, link = items_from(routes.column, root), items_from(routes.link, root)
    threshold, missing_left = items_from(routes.threshold, root), routes.missing_left
    for i in range(n_moving * is_plain):
        row = moving[i]
        node = reached[row]
        reached[row] = link[node] + 1 - (cells[offsets[row] + column[node]] <= threshold[node])
    masks, has_sets = items_from(routes.set_masks, 0), len(routes.set_masks) > 0
    for i in range(n_moving * (not is_plain)):
        row = moving[i]
        node = reached[row]
        tested, limit = column[node], threshold[node]
        value = cells[offsets[row] + tested]
        left = value <= limit
        if has_sets:
            by_level = categorical[uint64(tested)] & (value == value)
            factor = 1.0 * categorical[uint64(tested)]  # A choice here would compile to a branch.
            number, level = int64(factor * limit), int64(factor * (value if value > 0 else 0.0))
            if level < MASKED_LEVELS:
                in_set = masks[number] >> level & 1 != 0
            else:
                in_set = _in_set(routes, number, level)
            left = (in_set & by_level) | (left & (not by_level))
        left |= (value != value) & missing_left[uint64(root + node)]
        reached[row] = link[node] + 1 - left
    for i in range(n_moving):  # In the loops above, this store would wait for the slowest load.
        moving[n_still] = row = moving[i]
        n_still += column[reached[row]] != LEAF
        prefetch(threshold, reached[row])
        prefetch(link, reached[row])
    return n_still


@inner_kernel
def add_reached(votes: Votes, root: int, reached: Any, rows: Ints, totals: Floats) -> None:
    """Add to each of the `rows` of `totals` the vote of the node it has `reached` from `root`."""
    of_node, starts = items_from(votes.of_node, root), items_from(votes.starts, 0)
    classes, amounts = items_from(votes.classes, 0), items_from(votes.amounts, 0)
    for i in range(len(rows) * votes.are_single):
        vote = of_node[reached[i]]
        totals[uint64(rows[i]), uint64(classes[vote])] += amounts[vote]
    for i in range(len(rows) * (not votes.are_single)):
        vote, own = of_node[reached[i]], items_from(totals[uint64(rows[i])], 0)
        for entry in range(starts[vote], starts[vote + 1]):
            own[classes[entry]] += amounts[entry]


@inner_kernel
def _spread_rows(walk: Walk, table: Cells, block: Ints, is_clearing: np.bool_) -> None:
    for i in range(len(block) * (len(table.starts) > 0)):
        own = items_from(walk.cells, i * len(walk.categorical))
        for entry in range(table.starts[block[i]], table.starts[block[i] + 1]):
            own[table.columns[entry]] = 0.0 if is_clearing else table.values[entry]


@borrowing_kernel
def walk_rows(
    planned: Walk, table: Cells, rows: Ints, routes: Routes, votes: Votes, scratch: Ints
) -> None:
    """Send some `rows` on the walk. `scratch` has three numbers for each row of a block.

    A block descends one level at a time, so that no step waits for the one before it and no branch
    depends on the way a row goes.
    """
    keep_compact()
    _, categorical, _, roots, depths, totals, leaves = planned
    size, walk, ways = len(scratch) // 3, reference_to(planned), reference_to(routes)
    moving, reached, offsets = lines(scratch)
    for first in range(0, len(rows), size):
        block = rows[first : first + size]
        for i in range(len(block)):
            offsets[i] = (i if len(table.starts) else block[i]) * len(categorical)
        _spread_rows(walk, table, block, np.bool_(False))
        for tree in range(len(roots)):
            root, depth = roots[tree], 0
            for i in range(len(block)):
                moving[i], reached[i] = i, 0
            n_moving = len(block) * (routes.column[root] != LEAF)
            for stage in range(len(depths)):
                while (n_moving > 0) & (depth < depths[stage]):
                    n_moving = descend(walk, ways, root, scratch, n_moving)
                    depth += 1
                if leaves.size:
                    for i in range(len(block)):
                        leaves[block[i], tree] = reached[i]
                else:
                    add_reached(votes, root, reached, block, totals[stage])
        _spread_rows(walk, table, block, np.bool_(True))


@borrowing_kernel
def fill_values(column: Ints32, weight: Floats, votes: Votes, values: Floats) -> None:
    """Fill one tree's zeroed (nodes, classes) `values`. `votes.of_node` is the tree's `link`."""
    keep_compact()
    for node in range(len(column) - 1, -1, -1):
        link = votes.of_node[node]
        if column[node] == LEAF:
            for entry in range(votes.starts[link], votes.starts[link + 1]):
                values[node, votes.classes[entry]] += votes.amounts[entry]
        else:
            both = weight[link] + weight[link + 1]
            share = weight[link] / both if both > 0 else 0.5
            for label in range(values.shape[1]):
                left, right = values[link, label], values[link + 1, label]
                values[node, label] = share * left + (1 - share) * right
