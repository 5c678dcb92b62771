"""Growing boosted trees leaf by leaf from histograms.

Gradients and hessians are fixed-point integers, with a row count in the hessian's low bits. So a
cell costs two additions, a sibling's histogram is an exact difference, and no sum depends on its
order. Kept cumulative, a histogram lists the left side of every split, and the search over all
columns is one vectorised loop. Unsigned indices skip the test for wrapping.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64, uint64

from foldwise.classifiers.boosting.layout import Layout
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints
from foldwise.runtime.compiling import kernel

DONE = -1
N_GROUPS = 32
N_OFFSETS = 4096
CERTAIN = 2**15

_LEAST_SHARE = 1e-100
_ROUNDING = 1e-6

NODE = np.dtype(
    [
        *((name, np.int64) for name in ("g", "h", "left_g", "left_h", "candidate")),
        # Its sampled rows are order[start:stop], and its others order[rest_start:rest_stop].
        *((name, np.int64) for name in ("start", "stop", "rest_start", "rest_stop")),
        *((name, np.int64) for name in ("depth", "slot", "column", "link")),
        *((name, np.float64) for name in ("gain", "value", "weight")),
        ("missing_left", np.bool_),
        ("used", np.bool_),
    ],
    align=True,
)
PROGRESS = np.dtype([(name, np.int64) for name in ("n_nodes", "n_open", "slot", "seed")])


class Plan(NamedTuple):
    """What is asked of every tree. Amounts of hessian are in fixed-point units."""

    learning_rate: float
    max_value: float
    l2: float
    min_hessian: float
    level_smoothing: float
    level_toll: float
    subsample: float
    count_bits: int
    min_leaf: int
    min_split: int
    min_level: int
    max_depth: int
    n_tried_columns: int
    depth_first: bool
    seed: int


class Rows(NamedTuple):
    """`shares` is (classes, rows): probabilities, once `normalise` has divided them by `sums`."""

    labels: Ints
    weights: Floats
    units: Floats
    counts: Ints
    shares: Floats
    sums: Floats


class Workspace(NamedTuple):
    """One thread's scratch arrays.

    `pairs` is (rows, 2) and `raw` is (bins, 2): gradient and hessian. `pool` is (slots, 2,
    candidates + N_GROUPS), and a slot holds the histogram of node `holders[slot]`. A candidate is
    tried where a window of `draws` is below `chances`: its `base_chances`, or 0 in a column that
    was not sampled. `groups` has an entry per bin, and `open` lists the leaves worth splitting.
    """

    pairs: Ints
    order: np.ndarray
    spare: np.ndarray
    raw: Ints
    pool: Ints
    holders: Ints
    open: Ints
    groups: Bytes
    draws: np.ndarray
    chances: np.ndarray
    base_chances: np.ndarray
    progress: np.ndarray


@kernel
def grow_trees(
    layout: Layout,
    plan: Plan,
    rows: Rows,
    space: Workspace,
    nodes: np.ndarray,
    level_sets: Bools,
    first_round: int,
    outputs: Ints,
) -> None:
    """Fill `nodes` (rounds, outputs, nodes) and `level_sets` (rounds, outputs, splits, levels).

    Only the trees of `outputs` are grown. Shares are normalised between rounds, not after the last.
    """
    for step in range(len(nodes)):
        if step:
            normalise(rows.shares, rows.sums)
        for output in outputs:
            tree, label = nodes[step, output], len(rows.shares) - nodes.shape[1] + output
            node = plant(plan, rows, space, tree, first_round + step, label)
            while node != DONE:
                start, stop = tree[node].start, tree[node].stop
                add_rows(layout, space.pairs, space.order, start, stop, space.raw)
                node = advance(layout, plan, space, tree, level_sets[step, output], node)
            harvest(plan, rows, space.order, tree, space.progress[0].n_nodes, label)


@kernel
def normalise(shares: Floats, sums: Floats) -> None:
    for label in range(len(shares)):
        for row in range(len(sums)):
            sums[row] = shares[label, row] + (sums[row] if label else 0.0)
    for label in range(len(shares)):
        for row in range(len(sums)):
            share = shares[label, row] / sums[row]
            shares[label, row] = share if share > _LEAST_SHARE else _LEAST_SHARE


@kernel
def plant(plan: Plan, rows: Rows, space: Workspace, tree: Any, round_: int, label: int) -> int:
    """Find the gradients, sample the rows and make the root. Return it, or DONE if it is a leaf."""
    pairs, order, n_rows, bits = space.pairs, space.order, len(rows.labels), plan.count_bits
    shares, labels, units, counts = rows.shares[label], rows.labels, rows.units, rows.counts
    g = h = 0
    for row in range(n_rows):
        share = shares[row]
        row_g = int64(((labels[row] == label) - share) * units[row])
        row_h = (((int64(share * (1 - share) * units[row]) >> bits) + 1) << bits) + counts[row]
        pairs[row, 0], pairs[row, 1], order[row] = row_g, row_h, row
        g, h = g + row_g, h + row_h
    progress, root, n_sampled = space.progress[0], tree[0], n_rows
    progress.n_nodes, progress.n_open = 1, 0
    progress.seed = (_mixed(plan.seed, round_) << 31) + label
    if plan.subsample < 1:
        n_sampled, seed = 0, ~progress.seed
        for row in range(n_rows):
            sampled = _mixed(seed, row) < plan.subsample * 2**31
            order[uint64(n_sampled)] = order[uint64(n_rows - 1 - row + n_sampled)] = row
            n_sampled += sampled
            g, h = g - pairs[row, 0] * (not sampled), h - pairs[row, 1] * (not sampled)
    root.g, root.h, root.stop, root.rest_start, root.rest_stop = g, h, n_sampled, n_sampled, n_rows
    return 0 if _may_split(plan, h, root.depth) else DONE


@kernel
def add_rows(layout: Layout, pairs: Ints, order: Any, start: int, stop: int, raw: Ints) -> None:
    """Add the rows `order[start:stop]` to the histogram `raw`."""
    entries, row_starts, cells, one = layout.entries, layout.row_starts, raw.ravel(), uint64(1)
    for position in range(uint64(start), uint64(stop)):
        row = uint64(order[position])
        g, h = pairs[row, 0], pairs[row, 1]
        for entry in range(uint64(row_starts[row]), uint64(row_starts[row + one])):
            cell = uint64(entries[entry]) << one
            cells[cell] += g
            cells[cell + one] += h


@kernel
def advance(
    layout: Layout, plan: Plan, space: Workspace, tree: Any, level_sets: Bools, built: int
) -> int:
    """Take in node `built`'s histogram from `raw`, and split leaves until another is needed.

    Return the node whose histogram that is, or DONE.
    """
    progress, pool, holders, open_ = space.progress[0], space.pool, space.holders, space.open
    is_new = tree[built].gain == 0  # Otherwise it was searched before, and then lost its slot.
    other = built - 1 + 2 * (built & 1) if built and is_new else built
    slot = (progress.slot + 1) % len(pool) if built else 0
    if other != built and slot == tree[other].slot:
        slot = (slot + 1) % len(pool)
    progress.slot = tree[built].slot = slot
    holders[slot], holders[tree[other].slot] = built, other
    _accumulate(layout.columns, space.raw, tree[built].g, tree[built].h, pool[slot])
    if other != built:
        larger, smaller = pool[tree[other].slot], pool[slot]
        for plane in range(2):
            for cell in range(len(space.raw)):
                larger[plane, cell] -= smaller[plane, cell]
    for number in range(min(built, other), max(built, other) + is_new):
        node = tree[number]
        if _may_split(plan, node.h, node.depth):
            _search(layout, plan, space, node, _mixed(progress.seed, number))
            open_[progress.n_open] = number
            progress.n_open += node.gain > 0

    while progress.n_open and progress.n_nodes < len(tree):
        best = progress.n_open - 1
        for position in range(0 if plan.depth_first else best):
            if tree[open_[position]].gain > tree[open_[best]].gain:
                best = position
        node, link = tree[open_[best]], progress.n_nodes
        if holders[node.slot] != open_[best]:
            return open_[best]
        progress.n_open -= 1
        open_[best] = open_[progress.n_open]
        progress.n_nodes += 2
        node.link, left, right = link, tree[link], tree[link + 1]
        _split(layout, plan, space, node, left, right, level_sets[link // 2])
        either = _may_split(plan, left.h, left.depth) or _may_split(plan, right.h, right.depth)
        if either and progress.n_nodes < len(tree):
            return link + (right.stop - right.start < left.stop - left.start)
    return DONE


@kernel
def harvest(plan: Plan, rows: Rows, order: Any, tree: Any, n_nodes: int, label: int) -> None:
    """Give each leaf its value, and scale its rows' shares: one `exp` a leaf, not one a row."""
    shares, weights = rows.shares[label], rows.weights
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
                shares[order[position]] *= factor
                weight += weights[order[position]]
        node.weight = weight


@kernel
def _may_split(plan: Plan, h: int, depth: int) -> bool:
    has_rows = h & ((1 << plan.count_bits) - 1) >= plan.min_split
    return has_rows & (h >= 2 * plan.min_hessian) & (depth < plan.max_depth)


@kernel
def _accumulate(columns: Any, raw: Ints, g: int, h: int, sums: Ints) -> None:
    """Move `raw` into `sums`, made cumulative from both ends towards the commonest bin."""
    for column in columns:
        left_g = left_h = 0
        for cell in range(uint64(column.first), uint64(column.commonest)):
            left_g, left_h = left_g + raw[cell, 0], left_h + raw[cell, 1]
            sums[0, cell], sums[1, cell] = left_g, left_h
            raw[cell, 0] = raw[cell, 1] = 0
        left_g, left_h = g, h
        for back in range(column.stop - column.commonest):
            cell = uint64(column.stop - 1 - back)
            sums[0, cell], sums[1, cell] = left_g, left_h
            left_g, left_h = left_g - raw[cell, 0], left_h - raw[cell, 1]
            raw[cell, 0] = raw[cell, 1] = 0


@kernel
def _search(layout: Layout, plan: Plan, space: Workspace, node: Any, seed: int) -> None:
    """Record the node's best split. Its gain stays 0 if none helps."""
    sums, recipes, chances = space.pool[node.slot], layout.recipes, space.chances
    n_flat, n_columns, draws = len(recipes), len(layout.columns), space.draws[seed % N_OFFSETS :]
    for extra in range(len(space.raw), n_flat):
        x, y, z = uint64(recipes[extra, 0]), uint64(recipes[extra, 1]), uint64(recipes[extra, 2])
        sums[0, extra] = sums[0, x] - sums[0, z] + sums[0, y]
        sums[1, extra] = sums[1, x] - sums[1, z] + sums[1, y]
    n_wanted = plan.n_tried_columns
    for number in range(n_columns + 1):  # The last turn searches all columns that are not grouped.
        start, stop, toll = 0, n_flat, 0.0
        if number < n_columns:
            column, tried = layout.columns[number], True
            if plan.n_tried_columns < n_columns:
                tried = (_mixed(seed, number) * (n_columns - number)) >> 31 < n_wanted
                n_wanted -= tried
                for span in ((column.first, column.stop), (column.first_extra, column.stop_extra)):
                    for cell in range(uint64(span[0]), uint64(span[1])):
                        chances[cell] = space.base_chances[cell] * tried
            if not (tried and column.grouped):
                continue
            start, stop = n_flat, n_flat + N_GROUPS
            toll = plan.level_toll * _group_levels(plan, column, node, sums, space.groups)
        candidate, gain = _best_candidate(plan, node, sums, draws, chances, start, stop)
        if gain - toll > node.gain:
            node.gain, node.candidate = gain - toll, candidate
            node.left_g, node.left_h = sums[0, candidate], sums[1, candidate]
            node.column = number if number < n_columns else layout.owners[candidate]


@kernel
def _worth(g: Any, h: Any, limit: Any) -> Any:
    """Twice the fall in loss from a Newton step of at most `limit`."""
    size = abs(g)
    step = size / h
    step = step if step < limit else limit
    return step * (size + size - step * h)


@kernel
def _best_candidate(
    plan: Plan, node: Any, sums: Ints, draws: Any, chances: Any, start: int, stop: int
) -> tuple[int, float]:
    """The first best of candidates `start:stop`, and its gain."""
    g, h, mask = node.g, node.h, (1 << plan.count_bits) - 1
    l2, limit, least = float32(plan.l2), float32(plan.max_value), float32(plan.min_hessian)
    fewest, most = plan.min_leaf, (h & mask) - plan.min_leaf
    best = 0
    for cell in range(uint64(start), uint64(stop)):
        left_g, left_h = sums[0, cell], sums[1, cell]
        left, right, count = float32(left_h), float32(h - left_h), left_h & mask
        worth = _worth(float32(left_g), left + l2, limit)
        worth += _worth(float32(g - left_g), right + l2, limit)
        allowed = (count >= fewest) & (count <= most) & (left >= least) & (right >= least)
        # Positive floats sort as their bits do, and a maximum of integers vectorises.
        key = (int64(np.float32(worth).view(np.int32)) << 32) - int64(cell)
        best = max(best, key if allowed & (draws[cell] < chances[cell]) else 0)
    worth = np.int32((best + 0xFFFFFFFF) >> 32).view(np.float32)
    return -best & 0xFFFFFFFF, worth - (1 + _ROUNDING) * _worth(float32(g), float32(h) + l2, limit)


@kernel
def _group_levels(plan: Plan, column: Any, node: Any, sums: Ints, groups: Bytes) -> int:
    """Order a column's levels by their smoothed pull, and offer cuts of that order as candidates.

    Levels fall into N_GROUPS ranges of pull, which spares a sort. The lower half of the groups
    pull down and the upper half up, strongest first; a cut sends the first few of one half left.
    Rare levels are in no group. Return the number of levels beyond two that were free to move.
    """
    start, half, mask = sums.shape[1] - N_GROUPS, N_GROUPS // 2, (1 << plan.count_bits) - 1
    mean, strongest, n_free = node.g / node.h, 1e-30, -2
    for group in range(start, start + N_GROUPS):
        sums[0, group] = sums[1, group] = 0
    for is_placing in range(2):
        below_g = below_h = 0
        for cell in range(uint64(column.first), uint64(column.stop)):
            g, h = sums[0, cell] - below_g, sums[1, cell] - below_h
            below_g, below_h, groups[cell] = below_g + g, below_h + h, N_GROUPS
            if h & mask >= plan.min_level:
                pull = (g - mean * h) / (h + plan.level_smoothing)
                if is_placing:
                    group = half * (pull > 0) + int64((half - 0.5) * (1 - abs(pull) / strongest))
                    groups[cell] = group
                    sums[0, uint64(start + group)] += g
                    sums[1, uint64(start + group)] += h
                    n_free += 1
                strongest = max(strongest, abs(pull))
    for group in range(N_GROUPS):
        if group % half:
            sums[0, start + group] += sums[0, start + group - 1]
            sums[1, start + group] += sums[1, start + group - 1]
    return max(n_free, 0)


@kernel
def _split(
    layout: Layout, plan: Plan, space: Workspace, node: Any, left: Any, right: Any, levels: Bools
) -> None:
    """Make the node's children, and mark in `levels` those that go left."""
    column, sums, goes_left = layout.columns[node.column], space.pool[node.slot], space.groups
    mask, last = (1 << plan.count_bits) - 1, column.stop - 1
    if column.grouped:
        _group_levels(plan, column, node, sums, goes_left)
        cut = node.candidate - len(layout.recipes)
        for cell in range(column.first, column.stop):
            goes_left[cell] = cut - cut % (N_GROUPS // 2) <= goes_left[cell] <= cut
    else:
        recipe = layout.recipes[node.candidate]
        for cell in range(column.first, column.stop):
            goes_left[cell] = (cell <= recipe[0]) | (recipe[2] < cell <= recipe[1])
    node.missing_left = 2 * (node.left_h & mask) > node.h & mask  # With the most, unless learnt.
    if column.has_missing:
        if sums[1, last] & mask > sums[1, last - 1] & mask:
            node.missing_left = goes_left[last] == 1
        goes_left[last] = node.missing_left
    for level in range(column.n_levels):
        levels[level] = goes_left[column.first + level]

    codes, order, spare = layout.codes[node.column], space.order, space.spare
    left.start, left.rest_start = node.start, node.rest_start
    right.stop, right.rest_stop = node.stop, node.rest_stop
    left.stop = right.start = _partition(codes, goes_left, order, spare, left.start, right.stop)
    middle = _partition(codes, goes_left, order, spare, left.rest_start, right.rest_stop)
    left.rest_stop = right.rest_start = middle
    left.g, right.g = node.left_g, node.g - node.left_g
    left.h, right.h = node.left_h, node.h - node.left_h
    left.depth = right.depth = node.depth + 1
    left.slot = right.slot = node.slot


@kernel
def _partition(codes: Any, goes_left: Bytes, order: Any, spare: Any, start: int, stop: int) -> int:
    """Move the rows that go left to the front, in order and with no branch; return their end."""
    n_left, n_right = uint64(start), uint64(0)
    for position in range(uint64(start), uint64(stop)):
        row = order[position]
        is_left = uint64(goes_left[codes[row]])
        order[n_left] = spare[n_right] = row
        n_left, n_right = n_left + is_left, n_right + uint64(1) - is_left
    for position in range(n_right):
        order[n_left + position] = spare[position]
    return int64(n_left)


@kernel
def _mixed(seed: int, number: int) -> int:
    """31 random bits, from the SplitMix generator."""
    bits = uint64(seed) + uint64(number + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return int64(((bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)) >> uint64(33))
