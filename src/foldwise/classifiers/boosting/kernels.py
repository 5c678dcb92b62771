"""Growing boosted trees leaf by leaf from histograms.

Gradients and hessians are fixed-point integers, with a row count in the hessian's low bits. So a
cell costs one addition of a pair, a sibling's histogram is an exact difference, and no sum depends
on its order. Unsigned indices skip the test for wrapping.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER, NO_BIN, SINGLY, BinnedRows
from foldwise.classifiers.boosting.search import (
    bound_children,
    bounded_step,
    mixed,
    offer_groups,
    search_node,
)
from foldwise.classifiers.boosting.state import (
    FIXED_POINT,
    NO_NODE,
    Plan,
    Rows,
    Workspace,
)
from foldwise.runtime.arrays import Bools, Bytes, Floats
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.instructions import add_pair, prefetch

_LONGEST_ODDS = 1e150
_LEAST_PRODUCT = 1e-150
_AHEAD = np.uint64(16)


@borrowing_kernel
def grow(
    layout: BinnedRows,
    plan: Plan,
    rows: Rows,
    space: Workspace,
    nodes: np.ndarray,
    level_sets: Bools,
    most_work: int,
    most_rows: int,
) -> bool:
    """Grow the trees that `space.progress` names; return whether they are finished.

    `nodes` is (rounds, trees in a round, nodes), and `level_sets` (the same, splits, levels). It
    pauses after `most_work`, or at a node of over `most_rows`. The caller then adds the wanted
    node's rows to the histogram in its slot, and calls again.
    """
    progress, pool, holders, open_ = space.progress[0], space.pool, space.holders, space.open
    n_outputs, work = nodes.shape[1], 0
    row_work = 4 + len(layout.entries) // len(rows.labels)
    while progress.tree < progress.stop_tree:
        step, output = progress.tree // n_outputs, progress.tree % n_outputs
        tree, label = nodes[step, output], len(rows.odds) - n_outputs + output
        built, wanted = progress.wanted, NO_NODE
        if built == NO_NODE:
            progress.n_nodes, progress.n_open = 1, 0
            progress.seed = (mixed(plan.seed, progress.first_round + step) << 31) + label
            spread = _plant(plan, rows, space.pairs, space.order[0], tree[0], label, progress.seed)
            progress.level_penalty = plan.level_penalty * spread
            if _may_split(plan, tree[0]):
                wanted = 0
        else:  # A histogram is ready, and with it the sibling's: find the best split of each.
            is_new = tree[built].gain == 0  # Otherwise it was searched before, and lost its slot.
            other = _sibling(built) if is_new else built
            holders[tree[other].slot] = other
            _complete(layout.columns, pool, tree[built], tree[other].slot)
            for number in range(min(built, other), max(built, other) + is_new):
                node = tree[number]
                if _may_split(plan, node):
                    seed, penalty = mixed(progress.seed, number), progress.level_penalty
                    sums = pool[node.slot]
                    search_node(
                        layout.columns, plan, sums, space.offers, space.marks, node, seed, penalty
                    )
                    open_[progress.n_open] = number
                    progress.n_open += node.gain > 0

        # Split the most promising leaves until a histogram is needed: that of the smaller child.
        while wanted == NO_NODE and progress.n_open and progress.n_nodes < len(tree):
            best = progress.n_open - 1
            for position in range(0 if plan.depth_first else best):
                if tree[open_[position]].gain > tree[open_[best]].gain:
                    best = position
            node, link = tree[open_[best]], progress.n_nodes
            if holders[node.slot] != open_[best]:
                wanted = open_[best]
                break
            progress.n_open -= 1
            open_[best] = open_[progress.n_open]
            progress.n_nodes += 2
            node.link, left, right = link, tree[link], tree[link + 1]
            column, levels = layout.columns[node.column], level_sets[step, output, link // 2]
            if column.kind == GROUPED:
                offer_groups(plan, column, node, pool[node.slot], space.offers, space.marks)
            _mark_left(plan.count_bits, column, node, pool[node.slot], space.marks, levels)
            _split(layout.codes[node.column], space.marks, space.order, node, left, right)
            bound_children(plan, node, left, right)
            if progress.n_nodes < len(tree) and _may_split(plan, left) | _may_split(plan, right):
                wanted = link + (right.stop - right.start < left.stop - left.start)

        progress.wanted = wanted
        if wanted == NO_NODE:
            _harvest(plan, rows.odds[label], rows.weights, space.order, tree, progress.n_nodes)
            progress.tree += progress.stride
            if progress.tree < progress.stop_tree and progress.tree % n_outputs == 0:
                start_round(rows, progress.first_round + progress.tree // n_outputs)
            continue

        # Slots are taken in turn, but never the parent's, which the sibling is about to inherit.
        node, slot = tree[wanted], (progress.slot + 1) % len(pool) if wanted else 0
        if wanted and slot == node.slot:
            slot = (slot + 1) % len(pool)
        progress.slot, node.slot, holders[slot] = slot, slot, wanted
        sums = pool[slot]
        for cell in range(len(sums)):
            sums[cell].g = sums[cell].h = 0
        work += (node.stop - node.start) * row_work + 2 * len(sums)
        if work > most_work or node.stop - node.start > most_rows:
            return False
        add_rows(layout, space.pairs, space.order[node.depth & 1], node.start, node.stop, sums)
    return True


@borrowing_kernel
def start_round(rows: Rows, number: int) -> None:
    """Set the `scales` that turn `odds` into probabilities, and record the loss so far."""
    odds, scales = rows.odds, rows.scales
    for label in range(len(odds)):
        for row in range(len(scales)):
            total = odds[label, row] + (scales[row] if label else 0.0)
            scales[row] = 1 / total if label == len(odds) - 1 else total
    if len(rows.losses):  # Rows of one weight multiply their probabilities, and share a logarithm.
        loss, product, unit = 0.0, 1.0, 0.0
        for row in range(len(scales)):
            if (rows.units[row] != unit) | (product < _LEAST_PRODUCT):
                loss, product, unit = loss - unit * np.log(product), 1.0, rows.units[row]
            product *= max(odds[uint64(rows.labels[row]), row] * scales[row], _LEAST_PRODUCT)
        rows.losses[number] = (loss - unit * np.log(product)) / FIXED_POINT


@borrowing_kernel
def add_rows(layout: BinnedRows, pairs: Any, order: Any, start: int, stop: int, sums: Any) -> None:
    """Add the rows `order[start:stop]` to the histogram `sums`."""
    entries, row_starts, width = layout.entries, layout.row_starts, uint64(len(layout.codes))
    last = uint64(stop - 1)
    for position in range(uint64(start), uint64(stop)):
        row, later = uint64(order[position]), uint64(order[min(position + _AHEAD, last)])
        prefetch(pairs, later)
        prefetch(entries, uint64(row_starts[later]) if len(row_starts) else later * width)
        g, h, first, end = pairs[row].g, pairs[row].h, row * width, row * width + width
        if len(row_starts):
            first, end = uint64(row_starts[row]), uint64(row_starts[row + uint64(1)])
        for entry in range(first, end):
            add_pair(sums, uint64(entries[entry]), g, h)


@inner_kernel
def _plant(
    plan: Plan, rows: Rows, pairs: Any, order: Any, root: Any, label: int, seed: int
) -> float:
    """Find the gradients, sample the rows and make the root.

    Return the squared gradients over the hessians, which scales the gain that chance would give.
    """
    odds, n_rows, bits = rows.odds[label], len(rows.labels), plan.count_bits
    g = h = squares = 0
    for row in range(n_rows):
        share, unit, count = odds[row] * rows.scales[row], rows.units[row], rows.counts[row]
        error = (rows.labels[row] == label) - share
        row_g = int64(error * unit)
        row_h = (((int64(abs(share - share**2) * unit) >> bits) + (count > 0)) << bits) + count
        pairs[row].g, pairs[row].h = row_g, row_h
        g, h, squares = g + row_g, h + row_h, squares + int64(error * error * unit)
    for row in range(n_rows):
        order[row] = row
    spread, n_sampled = squares / h, n_rows
    if plan.subsample < 1:
        n_sampled = 0
        for row in range(n_rows):
            sampled = mixed(~seed, row) < plan.subsample * 2**31
            order[uint64(n_sampled)] = order[uint64(n_rows - 1 - row + n_sampled)] = row
            n_sampled += sampled
            g, h = g - pairs[row].g * (not sampled), h - pairs[row].h * (not sampled)
    root.g, root.h, root.stop, root.rest_start, root.rest_stop = g, h, n_sampled, n_sampled, n_rows
    root.low, root.high = -plan.max_value, plan.max_value
    return spread


@inner_kernel
def _complete(columns: Any, pool: Any, node: Any, parent_slot: int) -> None:
    """Fill in the node's skipped bins, and leave its sibling's histogram in its parent's slot."""
    sums, parent = pool[node.slot], pool[parent_slot]
    for column in columns:
        if column.skipped != NO_BIN:
            g, h = node.g, node.h
            for cell in range(uint64(column.first), uint64(column.stop)):
                g, h = g - sums[cell].g, h - sums[cell].h
            sums[column.skipped].g, sums[column.skipped].h = g, h
    for cell in range(len(sums) if parent_slot != node.slot else 0):
        parent[cell].g -= sums[cell].g
        parent[cell].h -= sums[cell].h


@inner_kernel
def _mark_left(bits: int, column: Any, node: Any, sums: Any, marks: Bytes, levels: Bools) -> None:
    """Mark the bins and `levels` that go left. A GROUPED column's `marks` arrive as its groups."""
    mask, last, cut = (1 << bits) - 1, column.stop - 1, max(node.cut, ~node.cut)
    if column.kind == IN_ORDER:  # Cut in the middle of any gap between the two sides.
        above, stop = cut + 1, column.stop - column.has_missing
        while above < stop and sums[above].h == 0:
            above += 1
        cut = (cut + above - 1) // 2 if above < stop else stop - 1
    for cell in range(column.first, column.stop):
        if column.kind == GROUPED:
            marks[cell] = (marks[cell] <= cut) & (marks[cell] & 1 == cut & 1)
        else:
            marks[cell] = cell == cut if column.kind == SINGLY else cell <= cut
    node.missing_left = 2 * (node.left_h & mask) > node.h & mask  # With the most, unless learnt.
    if column.has_missing:
        if sums[last].h & mask:
            node.missing_left = (marks[last] == 1) | (node.cut < 0)
        marks[last] = node.missing_left
    node.cut = cut
    for level in range(column.n_levels):
        levels[level] = marks[column.first + level]


@inner_kernel
def _split(codes: Any, goes_left: Bytes, order: Any, node: Any, left: Any, right: Any) -> None:
    """Make the node's children. Rows are parted with no branch, by writing each to both ends."""
    source, target = order[node.depth & 1], order[~node.depth & 1]
    for is_rest in range(2):
        start, stop = (node.rest_start, node.rest_stop) if is_rest else (node.start, node.stop)
        low, high = start, stop - 1
        for position in range(uint64(start), uint64(stop)):
            row = source[position]
            is_left = int64(goes_left[codes[row]])
            target[uint64(low)] = target[uint64(high)] = row
            low, high = low + is_left, high + is_left - 1
        if is_rest:
            left.rest_start, left.rest_stop = start, low
            right.rest_start, right.rest_stop = low, stop
        else:
            left.start, left.stop, right.start, right.stop = start, low, low, stop
    left.g, right.g = node.left_g, node.g - node.left_g
    left.h, right.h = node.left_h, node.h - node.left_h
    left.depth = right.depth = node.depth + 1
    left.slot = right.slot = node.slot


@inner_kernel
def _harvest(
    plan: Plan, odds: Floats, weights: Floats, order: Any, tree: Any, n_nodes: int
) -> None:
    """Give each leaf its value, and scale its rows' odds: one `exp` a leaf, not one a row."""
    for number in range(n_nodes - 1, -1, -1):
        node = tree[number]
        node.used = True
        if node.link:
            node.weight = tree[node.link].weight + tree[node.link + 1].weight
            continue
        node.value = plan.learning_rate * bounded_step(plan, node, node.g, node.h)[0]
        factor, weight = np.exp(node.value), 0.0
        for start, stop in ((node.start, node.stop), (node.rest_start, node.rest_stop)):
            for position in range(uint64(start), uint64(stop)):
                row = order[node.depth & 1, position]
                odds[row] = min(max(odds[row] * factor, 1 / _LONGEST_ODDS), _LONGEST_ODDS)
                weight += weights[row]
        node.weight = weight


@inner_kernel
def _may_split(plan: Plan, node: Any) -> bool:
    has_rows = node.h & ((1 << plan.count_bits) - 1) >= plan.min_split
    return has_rows & (node.h >= 2 * plan.min_hessian) & (node.depth < plan.max_depth)


@inner_kernel
def _sibling(number: int) -> int:
    return number - 1 + 2 * (number & 1) if number else 0
