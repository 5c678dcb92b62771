"""Sending rows down trees: the compiled part of prediction."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inline_kernel

LEAF = -1
MASKED_LEVELS = 64
ALL_PRESENT = np.finfo(np.float64).max
"""The threshold of a split that parts present values from missing ones."""


class Routes(NamedTuple):
    """The arrays of `Trees` that steer a row. `set_masks` has a bit for each set's first levels."""

    column: Ints32
    link: Ints32
    threshold: Floats
    missing_left: Bools
    set_starts: Ints
    set_levels: Ints32
    set_masks: np.ndarray


class Votes(NamedTuple):
    """The arrays of `Trees` that hold the votes.

    `of_node` is the number of each node's vote; the rest are as in `Trees`.
    """

    of_node: Ints32
    starts: Ints
    classes: Ints32
    amounts: Floats


@inline_kernel
def _in_set(routes: Routes, number: int, level: int) -> bool:
    low = routes.set_starts[number]
    length = routes.set_starts[number + 1] - low
    while length > 1:
        half = length >> 1
        low += half * (routes.set_levels[uint64(low + half)] <= level)
        length -= half
    return length == 1 and routes.set_levels[uint64(low)] == level


@inline_kernel
def _descend(
    cells: Floats,
    categorical: Bools,
    is_plain: bool,
    routes: Routes,
    root: int,
    scratch: np.ndarray,
    n_moving: int,
) -> int:
    """Move each of the `moving` rows down one level. Keep, and count, those not yet at a leaf."""
    offsets, moving, reached = scratch[0], scratch[1], scratch[2]
    column, link = routes.column[root:], routes.link[root:]
    threshold, missing_left = routes.threshold[root:], routes.missing_left[root:]
    has_sets, n_still = len(routes.set_masks) > 0, uint64(0)
    if is_plain:
        for i in range(n_moving):
            row = moving[i]
            node = reached[row]
            value = cells[offsets[row] + uint64(column[node])]
            child = uint64(link[node] + 1 - (value <= threshold[node]))
            reached[row], moving[n_still] = child, row
            n_still += uint64(column[child] >= 0)
        return int64(n_still)
    for i in range(n_moving):
        row = moving[i]
        node = reached[row]
        tested, limit = uint64(column[node]), threshold[node]
        value = cells[offsets[row] + tested]
        left = value <= limit
        if has_sets:
            by_level = categorical[tested] & (value == value)
            number, level = int(limit if by_level else 0.0), int(value if by_level else 0.0)
            if level < MASKED_LEVELS:
                in_set = (routes.set_masks[uint64(number)] >> uint64(level)) & uint64(1) != 0
            else:
                in_set = _in_set(routes, number, level)
            left = in_set if by_level else left
        child = uint64(link[node] + 1 - (left | ((value != value) & missing_left[node])))
        reached[row], moving[n_still] = child, row
        n_still += uint64(column[child] != LEAF)
    return int64(n_still)


@borrowing_kernel
def walk_rows(
    cells: Floats,
    categorical: Bools,
    is_plain: bool,
    rows: Ints,
    roots: Ints,
    routes: Routes,
    votes: Votes,
    depths: Ints,
    totals: Floats,
    leaves: Ints,
    scratch: np.ndarray,
) -> None:
    """Add to `totals[d, row]` the votes of the nodes that `rows` reach in `depths[d]` steps.

    `cells` is the flattened table. If `leaves` (rows, trees) is not empty, it receives the nodes
    instead. `scratch` is (3, block size). A block of rows descends one level at a time, so that
    no step waits for the one before it and no branch depends on the way a row goes. Unsigned
    indices skip the test for wrapping. `is_plain` promises no sets and no missing cells.
    """
    offsets, moving, reached = scratch[0], scratch[1], scratch[2]
    for first in range(0, len(rows), len(offsets)):
        block = rows[first : first + len(offsets)]
        for i in range(len(block)):
            offsets[i] = block[i] * len(categorical)
        for tree in range(len(roots)):
            root, depth = roots[tree], 0
            for i in range(len(block)):
                moving[i], reached[i] = i, 0
            n_moving = len(block) * (routes.column[root] != LEAF)
            for stage in range(len(depths)):
                while n_moving and depth < depths[stage]:
                    n_moving = _descend(
                        cells, categorical, is_plain, routes, root, scratch, n_moving
                    )
                    depth += 1
                for i in range(len(block)):
                    row = uint64(block[i])
                    if leaves.size:
                        leaves[row, tree] = reached[i]
                        continue
                    vote = uint64(votes.of_node[uint64(root) + reached[i]])
                    entry, stop = uint64(votes.starts[vote]), uint64(votes.starts[vote + uint64(1)])
                    while entry < stop:
                        totals[stage, row, uint64(votes.classes[entry])] += votes.amounts[entry]
                        entry += uint64(1)


@borrowing_kernel
def fill_values(column: Ints32, weight: Floats, votes: Votes, values: Floats) -> None:
    """Fill one tree's zeroed (nodes, classes) `values`. `votes.of_node` is the tree's `link`."""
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
