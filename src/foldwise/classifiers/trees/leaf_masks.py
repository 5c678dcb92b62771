"""Scoring many rows of few columns on small trees without walking them, as QuickScorer does.

A tree's leaves are the bits of a word, from the left. A test that sends a row right rules out the
leaves on its left, and the row's leaf is the first that no test rules out. One cell settles all
the tests of its column, so a table gives their joint mask for many trees at once.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldwise.classifiers.trees.walk import LEAF
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import kernel
from foldwise.runtime.jit.instructions import count_ones
from foldwise.runtime.threads import blocks

if TYPE_CHECKING:
    from foldwise.classifiers.trees.form import Trees

FEWEST_ROWS = 10_000  # For the tables to be worth making.
_MOST_LEAVES = 32
_TREES_PER_TABLE = 128  # So that it stays in the cache.
_TREES_PER_COLUMN = 4  # Looking up a cell takes as long as walking a few trees.
_MOST_LEVELS = 2_000
_ROWS_PER_BLOCK = 16
_EVERY_LEAF = np.uint32(2**32 - 1)


class LeafMasks(NamedTuple):
    """The tables of some trees.

    values : for each of the `columns`, from its place in `starts`: rising values, of which the
        first that a cell does not exceed stands for it, and then NaN.
    masks : (values, trees), the leaves that each value leaves possible.
    classes, amounts : (trees, leaves), their votes.
    """

    columns: Ints
    starts: Ints
    values: Floats
    masks: NDArray[np.uint32]
    classes: Ints32
    amounts: Floats


def leaf_masks(trees: "Trees", schema: Schema) -> list[LeafMasks]:
    """Tables for all the trees in order, or none if walking them is as quick."""
    columns = np.unique(trees.column[trees.column != LEAF])
    if (
        not 0 < _TREES_PER_COLUMN * len(columns) <= min(len(trees), _TREES_PER_TABLE)
        or np.diff(trees.starts).max() >= 2 * _MOST_LEAVES
        or (np.diff(trees.vote_starts) != 1).any()
        or schema.level_counts[columns].sum() > _MOST_LEVELS
    ):
        return []
    return [_tables(trees, some, schema) for some in blocks(len(trees), _TREES_PER_TABLE)]


def _tables(trees: "Trees", some: slice, schema: Schema) -> LeafMasks:
    ends = trees.starts[some.start : some.stop + 1]
    nodes, n_trees = np.arange(ends[0], ends[-1]), len(ends) - 1
    tree = np.arange(n_trees).repeat(np.diff(ends))
    tested, link = trees.column[nodes], trees.link[nodes]
    is_leaf = tested == LEAF
    first, on_left = _leaf_places(is_leaf.tolist(), (ends[tree] - ends[0] + link).tolist())
    kept = (~(((1 << on_left) - 1) << first)).astype(np.uint32)
    columns, values, masks = np.unique(tested[~is_leaf]).astype(np.int64), [], []
    for column in columns:
        own = np.flatnonzero(tested == column)
        if schema.categorical[column]:
            steps = np.r_[: schema.level_counts[column], np.inf, np.nan]
            is_left = np.zeros((len(steps), len(own)), dtype=bool)
            for at, node in enumerate(nodes[own].tolist()):
                is_left[trees.levels_left(node), at] = True
        else:
            steps = np.r_[np.unique(trees.threshold[nodes[own]]), np.inf, np.nan]
            is_left = steps[:, None] <= trees.threshold[nodes[own]]
        is_left[-1] = trees.missing_left[nodes[own]]
        owners, firsts = np.unique(tree[own], return_index=True)
        table = np.full((len(steps), n_trees), _EVERY_LEAF)
        each = np.where(is_left, _EVERY_LEAF, kept[own])
        table[:, owners] = np.bitwise_and.reduceat(each, firsts, axis=1)
        values.append(steps)
        masks.append(table)
    votes = np.zeros((n_trees, _MOST_LEAVES), np.int64)
    votes[tree[is_leaf], first[is_leaf]] = link[is_leaf]
    return LeafMasks(
        columns,
        np.cumsum([0, *map(len, values)]),
        np.concatenate([np.zeros(0), *values]),
        np.vstack([np.zeros((0, n_trees), np.uint32), *masks]),
        trees.vote_classes[votes],
        trees.vote_amounts[votes],
    )


def _leaf_places(is_leaf: list[bool], left: list[int]) -> tuple[Ints, Ints]:
    """Each node's first leaf within its tree, and how many leaves its `left` child has."""
    inner = [node for node, ends_here in enumerate(is_leaf) if not ends_here]
    n_leaves, first, on_left = [1] * len(left), [0] * len(left), [0] * len(left)
    for node in reversed(inner):
        on_left[node] = n_leaves[left[node]]
        n_leaves[node] = on_left[node] + n_leaves[left[node] + 1]
    for node in inner:
        first[left[node]], first[left[node] + 1] = first[node], first[node] + on_left[node]
    return np.array(first), np.array(on_left)


@kernel
def add_masked_votes(cells: Floats, tables: LeafMasks, totals: Floats) -> None:
    """Add the trees' votes to `totals` (rows, classes), in the order that walking would."""
    columns, starts, values, masks, classes, amounts = tables
    possible = np.empty((_ROWS_PER_BLOCK, len(amounts)), np.uint32)
    for start in range(0, len(cells), _ROWS_PER_BLOCK):
        n_rows = min(_ROWS_PER_BLOCK, len(cells) - start)
        for row in range(n_rows):
            own = possible[row]
            for tree in range(len(own)):
                own[tree] = _EVERY_LEAF
            for at in range(len(columns)):
                cell, low = cells[start + row, columns[at]], starts[at]
                length = starts[at + 1] - 1 - low
                while length > 1:
                    half = length >> 1
                    low += half * (values[np.uint64(low + half - 1)] < cell)
                    length -= half
                mask = masks[low if cell == cell else starts[at + 1] - 1]
                for tree in range(len(own)):
                    own[tree] &= mask[tree]
        for tree in range(len(amounts)):
            for row in range(n_rows):
                leaves = np.int64(possible[row, tree])
                leaf = np.uint64(count_ones((leaves & -leaves) - 1))
                totals[np.uint64(start + row), np.uint64(classes[tree, leaf])] += amounts[
                    tree, leaf
                ]
