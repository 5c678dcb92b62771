"""Making a split: recording it, and sharing the node's rows between its children."""

from numba import int64, uint64

from foldwise.classifiers.trees.coding import NO_BIT, CodedRows
from foldwise.classifiers.trees.drawing import split_mix
from foldwise.classifiers.trees.sorting import sort_keys
from foldwise.classifiers.trees.walk import ALL_PRESENT, LEAF
from foldwise.classifiers.trees.workspace import (
    DEPTH,
    FORCED,
    HALF,
    IS_SMALLER,
    N_FIELDS,
    N_RUNS,
    NODES,
    NUMBER,
    RUNS,
    SEED,
    SETS,
    SIZE,
    START,
    TREES,
    WAITING,
    Limits,
    Node,
    Nodes,
    NodeSplit,
    Work,
)
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from, word_at

_FEW_BITS = 256  # In a row. So few stay in the cache, where a column of codes has left it.


@inner_kernel
def _record_levels(work: Work, out: Nodes, node: Node, split: NodeSplit, missing: int) -> int:
    """Store the lighter side as the next set, which goes left. Return that side's bins.

    So levels that the node never met go with the heavier side.
    """
    keep_compact()
    n_bins, lighter_first = 0, 2 * split.left_weight <= node.weight
    work.goes_left[missing] = False
    for i in range(split.high):
        code, goes_left = work.chosen[i], (i < split.low) == lighter_first
        work.goes_left[code] = goes_left
        work.keys[n_bins] = code << 32
        n_bins += goes_left
    sort_keys(work, int64(n_bins))
    first, n_levels = out.set_starts[out.used[SETS]], n_bins - work.goes_left[missing]
    for i in range(n_levels):
        out.set_levels[first + i] = work.keys[i] >> 32
    out.used[SETS] += 1
    out.set_starts[out.used[SETS]] = first + n_levels
    return n_bins


@inner_kernel
def _threshold(data: CodedRows, split: NodeSplit) -> float:
    """As `threshold_between`, for the values either side of a split."""
    if split.high == data.counts[split.column]:
        return ALL_PRESENT
    below = data.highs[data.starts[split.column] + split.low]
    above = data.lows[data.starts[split.column] + split.high]
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@inner_kernel
def _partition(
    data: CodedRows, work: Work, node: Node, split: NodeSplit, target: int, runs: int
) -> int:
    """Copy the node's rows to `target`, left side first, and return the right side's size.

    The right side fills from the end, so a class's rows still lie together. Each side's k runs
    are written from `runs`.
    """
    keep_compact()
    pairs, parted = items_from(work.pairs, node.first), items_from(work.pairs, target)
    source = items_from(node.codes, split.column * node.column_step)
    step, mask = node.code_bytes, node.mask
    # The codes on the right are one range, which ends before or after the missing one.
    first, bit = split.low + 1, data.bit_of[split.column]
    length = uint64(data.counts[split.column] + 1 - split.missing_left - first)
    if data.categorical[split.column]:
        side_of, goes_left = items_from(work.side_of, 0), items_from(work.goes_left, 0)
        for i in range(node.n_rows):
            row = pairs[i] & 0xFFFFFFFF
            side_of[row] = goes_left[word_at(source, row * step) & mask]
        source, step, mask, first, length = side_of, 1, 0xFF, 0, uint64(1)
    elif (node.bit_sums != NO_BIT) & (bit != NO_BIT) & (data.n_bits <= _FEW_BITS):
        source, step, mask = items_from(data.bits, bit >> 3), data.n_bits >> 3, 1 << (bit & 7)
        length = uint64(mask)
    start, left, right = 0, 0, node.n_rows - 1
    for label in range(node.k):
        stop, earlier, weight = work.ends[label], right, 0
        for i in range(start, stop):
            parted[left] = parted[right] = pair = pairs[i]
            code = word_at(source, (pair & 0xFFFFFFFF) * step) & mask
            goes_right = int64(uint64(code - first) < length)
            weight += (pair >> 32) * goes_right
            left += 1 - goes_right
            right -= goes_right
        on_left = items_from(work.runs, runs + 3 * label)
        on_right = items_from(work.runs, runs + 3 * (2 * node.k - 1 - label))
        on_left[0] = on_right[0] = work.classes[label]
        on_left[1], on_right[1] = stop - start - earlier + right, earlier - right
        on_left[2], on_right[2] = work.whole_totals[label] - weight, weight
        start = stop
    return node.n_rows - left


@inner_kernel
def branch(
    data: CodedRows, limits: Limits, work: Work, out: Nodes, node: Node, split: NodeSplit
) -> None:
    """Record the split of the node just taken from the stack, and put its children there."""
    keep_compact()
    used, column, n_rows = items_from(out.used, 0), split.column, node.n_rows
    top, left = used[WAITING], used[NODES]
    entry = items_from(work.stack, N_FIELDS * top)
    number, depth, half = entry[NUMBER], entry[DEPTH], len(data.by_class) + 1 - entry[HALF]
    forced_left = forced_right = LEAF
    if data.categorical[column]:
        out.threshold[number] = used[SETS]
        n_bins = _record_levels(work, out, node, split, data.counts[column])
        out.missing_left[number] = work.goes_left[data.counts[column]]
        if limits.multiway:  # Halve the levels until each has its own branch.
            forced_left = column if n_bins > 1 else LEAF
            forced_right = column if split.high - n_bins > 1 else LEAF
    else:
        out.threshold[number] = _threshold(data, split)
        out.missing_left[number] = split.missing_left
    runs = top * 2 * 3 * len(work.classes)
    n_right = _partition(data, work, node, split, half + node.start, runs)
    for side in range(2):  # Taking the smaller side first keeps the stack shallow.
        is_smaller = side == (n_rows > 2 * n_right)
        entry = items_from(work.stack, N_FIELDS * (top + is_smaller))
        entry[NUMBER], entry[IS_SMALLER], entry[HALF] = left + side, is_smaller, half
        entry[START] = node.start + side * (n_rows - n_right)
        entry[SIZE] = n_right if side else n_rows - n_right
        entry[RUNS], entry[N_RUNS] = runs + side * 3 * node.k, node.k
        entry[FORCED] = forced_right if side else forced_left
        entry[DEPTH] = depth + (entry[FORCED] == LEAF)
        entry[SEED] = split_mix(node.seed ^ (1 + side), int64(0))
    out.column[number], out.link[number] = column, left - out.starts[used[TREES] - 1]
    used[NODES] += 2
    used[WAITING] += 2
