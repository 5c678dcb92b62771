"""The compiled loop that grows classification trees, depth first."""

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.trees.search import (
    drawn_below,
    mixed,
    purity,
    search_node,
)
from foldwise.classifiers.trees.sorting import sort_keys
from foldwise.classifiers.trees.walk import ALL_PRESENT, LEAF
from foldwise.classifiers.trees.workspace import (
    EFFORT_PER_CALL,
    NO_SPLIT,
    NODES,
    SETS,
    TREES,
    VOTES,
    WAITING,
    CodedRows,
    Limits,
    Node,
    Nodes,
    NodeSplit,
    Search,
    Work,
)
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inline_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to

_ROWS_PER_LINE = 16
_STRIDE = np.uint64(8)


@borrowing_kernel
def draw_rows(seeds: Ints, n_draws: int, counts: Ints) -> None:
    """Add `n_draws` draws with replacement to each tree's row of `counts`."""
    for tree in range(len(seeds)):
        stream = mixed(seeds[tree], int64(-1))
        for step in range(n_draws):
            counts[tree, uint64(drawn_below(counts.shape[1], stream, step))] += 1


@inline_kernel
def _push(
    entry: Ints, node: int, start: int, stop: int, half: int, depth: int, forced: int, seed: int
) -> None:
    """A waiting node's rows are `work.rows[half, start:stop]`. It splits on `forced`, if any."""
    entry[0], entry[1], entry[2], entry[3] = node, start, stop, half
    entry[4], entry[5], entry[6] = depth, forced, seed


@inline_kernel
def _plant(data: CodedRows, work: Work, out: Nodes, weights: Ints, seed: int) -> None:
    """Begin the next tree, with a root that holds the rows of positive weight."""
    n_rows, used = 0, out.used
    for row in data.by_class:
        work.rows[0, uint64(n_rows)] = row
        n_rows += int(weights[row] > 0)
    for column in range(len(data.counts)):
        work.constant[0, column] = False
    _push(work.stack[0], used[NODES], 0, n_rows, 0, 0, LEAF, mixed(seed, int64(1)))
    out.starts[used[TREES]] = used[NODES]
    used[TREES] += 1
    used[NODES] += 1
    used[WAITING] = 1


@inline_kernel
def _tally(data: CodedRows, work: Work, rows: np.ndarray, weights: Ints) -> tuple[int, float]:
    """Number the classes of `rows`, which lie in runs by class. Return their count and weight."""
    k, whole, i, n_rows = 0, 0, uint64(0), uint64(len(rows))
    while i < n_rows:
        label, total = data.labels[rows[i]], 0
        while i + _STRIDE <= n_rows and data.labels[rows[i + _STRIDE - uint64(1)]] == label:
            for _ in range(_STRIDE):
                work.weights[i] = weight = weights[rows[i]]
                total += weight
                i += uint64(1)
        while i < n_rows and data.labels[rows[i]] == label:
            work.weights[i] = weight = weights[rows[i]]
            total += weight
            i += uint64(1)
        work.classes[k], work.totals[k], work.ends[k] = label, total, i
        whole += total
        k += 1
    return k, float(whole)


@inline_kernel
def _record_vote(work: Work, out: Nodes, node: Node) -> int:
    """Store the node's class shares as the next vote, and return its number."""
    vote = out.used[VOTES]
    first = out.vote_starts[vote]
    for label in range(node.k):
        out.vote_classes[first + label] = work.classes[label]
        out.vote_amounts[first + label] = work.totals[label] / node.weight
    out.vote_starts[vote + 1] = first + node.k
    out.used[VOTES] += 1
    return vote


@inline_kernel
def _record_levels(work: Work, out: Nodes, node: Node, split: NodeSplit, missing: int) -> int:
    """Store the lighter side as the next set, which goes left. Return that side's bins.

    So levels that the node never met go with the heavier side.
    """
    n_bins, lighter_first = 0, 2 * split.left_weight <= node.weight
    work.goes_left[missing] = False
    for i in range(split.high):
        code, goes_left = work.chosen[i], (i < split.low) == lighter_first
        work.goes_left[code] = goes_left
        work.keys[n_bins] = code << 32
        n_bins += goes_left
    sort_keys(work.keys[:n_bins], work.spare)
    first, n_levels = out.set_starts[out.used[SETS]], n_bins - work.goes_left[missing]
    for i in range(n_levels):
        out.set_levels[first + i] = work.keys[i] >> 32
    out.used[SETS] += 1
    out.set_starts[out.used[SETS]] = first + n_levels
    return n_bins


@inline_kernel
def _threshold(data: CodedRows, split: NodeSplit) -> float:
    """As `threshold_between`, for the values either side of a split."""
    if split.high == data.counts[split.column]:
        return ALL_PRESENT
    below = data.highs[data.starts[split.column] + split.low]
    above = data.lows[data.starts[split.column] + split.high]
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@inline_kernel
def _partition(
    data: CodedRows, work: Work, node: Node, split: NodeSplit, parted: np.ndarray
) -> int:
    """Copy the node's rows to `parted`, left side first, and return that side's size.

    The right side fills from the end, so a class's rows still lie together.
    """
    rows, codes = node.rows, node.codes[split.column * node.column_step :]
    n_right, last = 0, len(rows) - 1
    if data.categorical[split.column]:
        for i in range(len(rows)):
            parted[uint64(i - n_right)] = parted[uint64(last - n_right)] = row = rows[i]
            n_right += not work.goes_left[codes[uint64(row * node.row_step)]]
    else:  # The codes on the right are one range, which ends before or after the missing code.
        first = split.low + 1
        length = uint64(data.counts[split.column] + 1 - split.missing_left - first)
        for i in range(len(rows)):
            parted[uint64(i - n_right)] = parted[uint64(last - n_right)] = row = rows[i]
            n_right += uint64(codes[uint64(row * node.row_step)] - first) < length
    return len(rows) - n_right


@inline_kernel
def _branch(
    data: CodedRows, limits: Limits, work: Work, out: Nodes, node: Node, split: NodeSplit
) -> None:
    """Record the split of the node just taken from the stack, and put its children there."""
    top, stack, column = out.used[WAITING], work.stack, split.column
    number, start, stop, half = stack[top, 0], stack[top, 1], stack[top, 2], 1 - stack[top, 3]
    depth, seed = stack[top, 4], stack[top, 6]
    forced_left = forced_right = LEAF
    if data.categorical[column]:
        out.threshold[number] = out.used[SETS]
        n_bins = _record_levels(work, out, node, split, data.counts[column])
        out.missing_left[number] = work.goes_left[data.counts[column]]
        if limits.multiway:  # Halve the levels until each has its own branch.
            forced_left = column if n_bins > 1 else LEAF
            forced_right = column if split.high - n_bins > 1 else LEAF
    else:
        out.threshold[number], out.missing_left[number] = (
            _threshold(data, split),
            split.missing_left,
        )
    middle = start + _partition(data, work, node, split, work.rows[half, start:])

    left, smaller_side = out.used[NODES], middle - start > stop - middle
    for side in range(2):  # Taking the smaller side first keeps the stack shallow.
        forced = forced_right if side else forced_left
        low, high = middle if side else start, stop if side else middle
        below, stream = depth + (forced == LEAF), mixed(seed ^ (1 + side), int64(0))
        entry = stack[top + (side == smaller_side)]
        _push(entry, left + side, low, high, half, below, forced, stream)
    for other in range(len(data.counts)):
        work.constant[top + 1, other] = work.constant[top, other]
    out.column[number], out.link[number] = column, left - out.starts[out.used[TREES] - 1]
    out.used[NODES] += 2
    out.used[WAITING] += 2


@borrowing_kernel
def grow_trees(
    columns: CodedRows,
    limits: Limits,
    scratch: Work,
    nodes: Nodes,
    tree_weights: Ints,
    seeds: Ints,
    search: Search,
) -> Search:
    """Grow a tree for each seed and row of weights. Pass the result back until all are grown.

    It pauses after a share of work, and when `nodes` may lack room for a node's set or vote. A
    node's seed comes from its path, so a shallower tree is a truncation of a deeper one.
    """
    keep_compact()
    data, work, out = reference_to(columns), reference_to(scratch), reference_to(nodes)
    used, stack, effort = out.used, work.stack, 0
    while used[WAITING] or used[TREES] < len(seeds):
        if (
            effort > EFFORT_PER_CALL
            or out.vote_starts[used[VOTES]] + len(work.totals) > len(out.vote_classes)
            or out.set_starts[used[SETS]] + len(work.chosen) > len(out.set_levels)
        ):
            return search
        if not used[WAITING]:
            _plant(data, work, out, tree_weights[used[TREES]], seeds[used[TREES]])
        used[WAITING] -= 1
        top, tree = used[WAITING], used[TREES] - 1
        number, depth, forced, seed = stack[top, 0], stack[top, 4], stack[top, 5], stack[top, 6]
        rows = work.rows[stack[top, 3], stack[top, 1] : stack[top, 2]]
        k, weight = _tally(data, work, rows, tree_weights[tree])
        out.weight[number], out.n_rows[number], out.depth[number] = weight, len(rows), depth
        whole = out.weight[out.starts[tree]]
        # The few rows of a small node are far apart, so they are best read row by row.
        by_row = _ROWS_PER_LINE * len(rows) < len(data.labels) <= len(data.codes_by_row)
        codes = data.codes_by_row if by_row else data.codes
        row_step, column_step = (len(data.counts), 1) if by_row else (1, len(data.labels))
        node = Node(rows, k, weight, limits.min_weight * whole, codes, row_step, column_step)

        split = NO_SPLIT
        if forced != LEAF or (k > 1 and depth < limits.max_depth and len(rows) >= limits.min_split):
            effort += len(rows) * limits.max_features * (k + 2)
            constant = work.constant[top]
            search = search_node(columns, limits, scratch, node, constant, seed, forced, search)
            if search.n_drawn:
                used[WAITING] += 1
                return search
            split = search.best
        is_leaf = split.column == LEAF
        if limits.min_gain > 0 and forced == LEAF:
            gain = split.score - purity(work.totals, k, limits.criterion, work.x_log_x)
            is_leaf |= gain + 1e-12 * weight < limits.min_gain * whole

        vote = work.classes[0]  # The first votes are each wholly for one class.
        if k > 1 and (is_leaf or limits.inner_votes):
            vote = _record_vote(work, out, node)
        out.column[number], out.link[number], out.vote[number] = LEAF, vote, vote
        out.threshold[number], out.missing_left[number] = 0.0, False
        if not is_leaf:
            _branch(data, limits, work, out, node, split)
    out.starts[len(seeds)] = used[NODES]
    return search
