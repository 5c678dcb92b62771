"""Laying trees out for masks of rows, where that is quicker than walking them.

A large tree's light nodes, which few rows of a block reach, are left to the walk.
"""

from typing import TYPE_CHECKING

import numpy as np

from foldwise.classifiers.trees.row_masks import BLOCK, MaskPlan
from foldwise.classifiers.trees.walk import LEAF, chosen_runs
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.threads import blocks

if TYPE_CHECKING:
    from foldwise.classifiers.trees.form import Trees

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


class Planner:
    """Plans masks for one form's trees where they are likely to be quicker than walking."""

    def __init__(self, starts: Ints, column: Ints32, weight: Floats) -> None:
        with np.errstate(all="ignore"):
            lengths = np.add.reduceat(weight, starts[:-1]) / weight[starts[:-1]]
        self._steps_before = np.append(0, np.nan_to_num(lengths, posinf=0).cumsum())
        self._n_tested = int(np.count_nonzero(np.bincount(column - LEAF)[1:]))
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
        if n_levels:
            n_levels += table.schema.level_counts.sum()
        by_block = _NODE_COST * n_masked + _LEVEL_COST * n_levels
        placing = _CELL_COST * n_cells * (1 + n_nodes // _NODES_PER_PLAN)
        walking = _STEP_COST * len(table) * n_steps * (2 if n_levels else 1)
        if table.is_sparse:  # The walk spreads rows out, and takes few at a time.
            walking = 1.5 * walking + _STEP_COST * n_cells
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
    nodes = leaves + roots.repeat(np.diff(ends) + 1)
    if (trees.column[nodes] != LEAF).any():
        return _NOT_IN_FULL
    starts, entries = chosen_runs(trees.vote_starts, trees.link[nodes])
    classes, first_entries = trees.vote_classes[entries], starts[ends[:-1] + np.arange(len(roots))]
    first_classes = np.append(classes, np.int32(0))[first_entries]
    places = classes - first_classes.repeat(np.diff(first_entries, append=len(entries)))
    if places.any():  # Unlike a booster's, a tree votes for several classes.
        first_classes[:], places = 0, classes
    n_places = places.max(initial=0) + 1
    if n_places * len(leaves) > 3 * len(entries):
        return _NOT_IN_FULL
    cells = places * np.int64(len(leaves)) + np.arange(len(leaves)).repeat(np.diff(starts))
    amounts: np.ndarray = np.bincount(cells, trees.vote_amounts[entries], n_places * len(leaves))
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
