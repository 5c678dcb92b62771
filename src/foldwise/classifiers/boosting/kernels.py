"""Growing boosted trees leaf by leaf from histograms.

Gradients and hessians are fixed-point integers, with a row count in the hessian's low bits. So a
cell costs one addition of a pair, a sibling's histogram is an exact difference, and no sum depends
on its order. Unsigned indices skip the test for wrapping.
"""

from typing import Any

import numpy as np
from numba import float32, int64, uint64

from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER, NO_BIN, SINGLY, Layout
from foldwise.classifiers.boosting.state import N_GROUPS, NO_NODE, Offers, Plan, Rows, Workspace
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.instructions import add_pair, prefetch

_LONGEST_ODDS = 1e150
_ROUNDING = 1e-6
_AHEAD = np.uint64(16)


@borrowing_kernel
def grow(
    layout: Layout,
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
            progress.seed = (_mixed(plan.seed, progress.first_round + step) << 31) + label
            spread = _plant(plan, rows, space.pairs, space.order[0], tree[0], label, progress.seed)
            progress.level_toll = plan.level_toll * spread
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
                    seed, toll = _mixed(progress.seed, number), progress.level_toll
                    sums = pool[node.slot]
                    _search(layout.columns, plan, sums, space.offers, space.marks, node, seed, toll)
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
                _offer_groups(plan, column, node, pool[node.slot], space.offers, space.marks)
            _mark_left(plan.count_bits, column, node, pool[node.slot], space.marks, levels)
            _split(layout.codes[node.column], space.marks, space.order, node, left, right)
            if progress.n_nodes < len(tree) and _may_split(plan, left) | _may_split(plan, right):
                wanted = link + (right.stop - right.start < left.stop - left.start)

        progress.wanted = wanted
        if wanted == NO_NODE:
            _harvest(plan, rows.odds[label], rows.weights, space.order, tree, progress.n_nodes)
            progress.tree += progress.stride
            if progress.tree < progress.stop_tree and progress.tree % n_outputs == 0:
                rescale(rows.odds, rows.scales)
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
def rescale(odds: Floats, scales: Floats) -> None:
    """Start a round: set the `scales` that turn `odds` into probabilities."""
    for label in range(len(odds)):
        for row in range(len(scales)):
            total = odds[label, row] + (scales[row] if label else 0.0)
            scales[row] = 1 / total if label == len(odds) - 1 else total


@borrowing_kernel
def add_rows(layout: Layout, pairs: Any, order: Any, start: int, stop: int, sums: Any) -> None:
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
            sampled = _mixed(~seed, row) < plan.subsample * 2**31
            order[uint64(n_sampled)] = order[uint64(n_rows - 1 - row + n_sampled)] = row
            n_sampled += sampled
            g, h = g - pairs[row].g * (not sampled), h - pairs[row].h * (not sampled)
    root.g, root.h, root.stop, root.rest_start, root.rest_stop = g, h, n_sampled, n_sampled, n_rows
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
def _search(
    columns: Any,
    plan: Plan,
    sums: Any,
    offers: Offers,
    groups: Bytes,
    node: Any,
    seed: int,
    level_toll: float,
) -> None:
    """Record the node's best split. Its gain stays 0 if none helps."""
    n_wanted, n_cuts = plan.n_tried_columns, plan.n_tried_cuts
    unsplit = _worth(float32(node.g), float32(node.h) + float32(plan.l2), float32(plan.max_value))
    for number in range(len(columns)):
        if (_mixed(seed, number) * (len(columns) - number)) >> 31 >= n_wanted:
            continue
        n_wanted -= 1
        column, n_free = columns[number], 0
        if column.kind == GROUPED:
            n_offers, n_free = _offer_groups(plan, column, node, sums, offers, groups)
        else:
            n_offers = _offer_bins(column, sums, offers)
            if n_offers > n_cuts and column.kind == IN_ORDER:
                stride, shift = n_offers / n_cuts, _mixed(~seed, number) / 2**31
                for kept in range(n_cuts):
                    at = uint64((kept + shift) * stride)
                    offers.g[kept], offers.h[kept] = offers.g[at], offers.h[at]
                    offers.cuts[kept] = offers.cuts[at]
                n_offers = n_cuts
        best, worth = _best_offer(plan, node.g, node.h, offers.g, offers.h, n_offers)
        gain = worth - (1 + _ROUNDING) * unsplit - level_toll * n_free
        if gain > node.gain:
            node.gain, node.column, node.cut = gain, number, offers.cuts[best]
            node.left_g, node.left_h = offers.g[best], offers.h[best]


@inner_kernel
def _offer_bins(column: Any, sums: Any, offers: Offers) -> int:
    """Offer a cut at each bin that has rows; return how many.

    Cut b sends left bin b, with those before it if the column is IN_ORDER. Cut ~b also sends
    missing values left.
    """
    n_offers, g, h = uint64(0), 0, 0
    carried = -1 if column.kind == IN_ORDER else 0
    for cell in range(uint64(column.first), uint64(column.stop)):
        cell_h = sums[cell].h
        g, h = (g & carried) + sums[cell].g, (h & carried) + cell_h
        offers.g[n_offers], offers.h[n_offers], offers.cuts[n_offers] = g, h, cell
        n_offers += uint64(cell_h != 0)
    n_plain = int64(n_offers) - (column.kind == IN_ORDER)  # The last would send all rows left.
    g, h = sums[column.stop - 1].g, sums[column.stop - 1].h
    n_more = max(n_plain - 1, 0) if column.has_missing & carried and h else 0
    for plain in range(n_more):
        more = uint64(n_plain + plain)
        offers.g[more], offers.h[more] = offers.g[plain] + g, offers.h[plain] + h
        offers.cuts[more] = ~offers.cuts[plain]
    return n_plain + n_more


@inner_kernel
def _offer_groups(
    plan: Plan, column: Any, node: Any, sums: Any, offers: Offers, groups: Bytes
) -> tuple[int, int]:
    """Put a column's levels in `groups` by their smoothed pull, which spares a sort.

    Even groups pull down and odd ones up, strongest first. Cut c sends left the groups c, c - 2,
    and so on. Rare levels are in no group. Return the number of offers, and of levels beyond two
    that were free to move.
    """
    n_sides = min(N_GROUPS // 2, column.stop - column.first)
    mean, mask = node.g / node.h, (1 << plan.count_bits) - 1
    strongest, n_free = 1e-30, -2
    for group in range(2 * n_sides):
        offers.g[group], offers.h[group], offers.cuts[group] = 0, 0, group
    for is_placing in range(2):
        for cell in range(uint64(column.first), uint64(column.stop)):
            g, h, groups[cell] = sums[cell].g, sums[cell].h, N_GROUPS
            if h & mask >= plan.min_level:
                pull = (g - mean * h) / (h + plan.level_smoothing)
                strongest = max(strongest, abs(pull))
                if is_placing:
                    group = 2 * int64((n_sides - 0.5) * (1 - abs(pull) / strongest)) + (pull > 0)
                    groups[cell] = group
                    offers.g[uint64(group)] += g
                    offers.h[uint64(group)] += h
                    n_free += 1
    for group in range(2, 2 * n_sides):
        offers.g[group] += offers.g[group - 2]
        offers.h[group] += offers.h[group - 2]
    return 2 * n_sides, max(n_free, 0)


@inner_kernel
def _best_offer(
    plan: Plan, g: int, h: int, left_g: Ints, left_h: Ints, n_offers: int
) -> tuple[int, Any]:
    """The first best offer and the worth of its two sides, which is 0 if none is allowed."""
    l2, limit, least = float32(plan.l2), float32(plan.max_value), float32(plan.min_hessian)
    best, mask = 0, (1 << plan.count_bits) - 1
    fewest, most = plan.min_leaf, (h & mask) - plan.min_leaf
    for offer in range(n_offers):
        left, right, count = (
            float32(left_h[offer]),
            float32(h - left_h[offer]),
            left_h[offer] & mask,
        )
        worth = _worth(float32(left_g[offer]), left + l2, limit)
        worth += _worth(float32(g - left_g[offer]), right + l2, limit)
        allowed = (count >= fewest) & (count <= most) & (left >= least) & (right >= least)
        # Positive floats sort as their bits do, and a maximum of integers vectorises.
        key = (int64(np.float32(worth).view(np.int32)) << 32) - offer
        best = max(best, key if allowed else 0)
    return -best & 0xFFFFFFFF, np.int32((best + 0xFFFFFFFF) >> 32).view(np.float32)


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
        value = node.g / (node.h + plan.l2 + plan.min_hessian * _ROUNDING)
        node.value = plan.learning_rate * min(max(value, -plan.max_value), plan.max_value)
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


@inner_kernel
def _worth(g: Any, h: Any, limit: Any) -> Any:
    """Twice the fall in loss from a Newton step of at most `limit`."""
    size = abs(g)
    step = size / h
    step = step if step < limit else limit
    return step * (size + size - step * h)


@inner_kernel
def _mixed(seed: int, number: int) -> int:
    """31 random bits, from the SplitMix generator."""
    bits = uint64(seed) + uint64(number + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return int64(((bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)) >> uint64(33))
