"""The compiled search for one node's best split.

Weights are whole numbers here, so every sum is exact and equal splits tie exactly. A split's
score is the sum of its branches' *purity*, which is minus weight times impurity, up to a term
that all splits of a node share. Of equal splits, the one across the most ranks wins.

A *key* holds what to sort by in its upper half, and a bin, row or class in its lower.
Unsigned indices skip the test for wrapping.
"""

from math import log2

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.trees.direct import gather, is_usual, search_directly
from foldwise.classifiers.trees.sorting import sort_keys
from foldwise.classifiers.trees.walk import LEAF
from foldwise.classifiers.trees.workspace import (
    EFFORT_PER_CALL,
    ENTROPY,
    GINI,
    NO_SPLIT,
    CodedRows,
    Limits,
    Node,
    NodeSplit,
    Search,
    Work,
)
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.jit.compiling import inline_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.instructions import trailing_zeros

_LOW_HALF = 2**32 - 1
_CACHED_CELLS = 2**13
_MOST_ORDERINGS = 16
_GATHER_BITS = np.uint64(0x0102040810204080)  # Times eight bytes of 0 or 1: their bits, on top.


@inner_kernel
def mixed(seed: int, step: int) -> int:
    """Output number `step` of the SplitMix64 generator."""
    bits = uint64(seed) + uint64(step) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))


@inline_kernel
def drawn_below(stop: int, seed: int, step: int) -> int:
    return int64((uint64(mixed(seed, step) & _LOW_HALF) * uint64(stop)) >> uint64(32))


@inner_kernel
def purity(totals: Floats, k: int, criterion: int, x_log_x: Floats) -> float:
    weight = squares = largest = logs = 0.0
    for label in range(k):
        total = totals[label]
        weight += total
        if criterion == ENTROPY:
            is_listed = total < len(x_log_x)
            logs += x_log_x[uint64(int64(total))] if is_listed else total * log2(total)
        else:
            squares += total * total
            largest = total if total > largest else largest
    if criterion == ENTROPY:
        is_listed = weight < len(x_log_x)
        return logs - (x_log_x[uint64(int64(weight))] if is_listed else weight * log2(weight))
    # Most splits leave the error rate as it was, so Gini decides among them.
    return squares / weight if criterion == GINI else largest + 1e-9 * squares / weight


@inline_kernel
def _suits_histogram(data: CodedRows, work: Work, node: Node, column: int) -> bool:
    """Sorting beats a histogram that is mostly empty, and sooner if that outgrows the cache."""
    n_codes = data.counts[column] + 1
    is_cached = n_codes * node.k <= _CACHED_CELLS
    most_codes = 64 * len(node.rows) if is_cached else len(node.rows) >> 1
    has_room = n_codes * node.k <= len(work.cells)
    return data.categorical[column] | (has_room & (n_codes <= most_codes))


@inline_kernel
def _list_rows(work: Work, n_rows: int) -> int:
    """Put the rows' classes in `work.keys`, in order of code, and their weights in `work.spare`."""
    keys = work.keys
    for i in range(n_rows):
        keys[i] = int64(work.codes[i]) << 32 | i
    sort_keys(keys[:n_rows], work.spare)
    for i in range(n_rows):  # Apart from the scan, these cache misses overlap.
        place = keys[i] & _LOW_HALF
        keys[i], work.spare[i] = keys[i] - place + work.labels[place], work.weights[place]
    return n_rows


@inline_kernel
def _list_bins(limits: Limits, work: Work, node: Node, lowest: int, highest: int) -> int:
    """Fill the histogram. Put the bins in use in `work.keys`, in order, and return their number."""
    keys, n_keys = work.keys, 0
    for i in range(len(node.rows)):
        code = work.codes[i]
        work.cells[uint64(code * node.k + work.labels[i])] += work.weights[i]
        work.marks[uint64(code)] = 1
    if limits.min_leaf > 1:
        for i in range(len(node.rows)):
            work.bin_rows[uint64(work.codes[i])] += 1
    for group in range(lowest >> 6, (highest >> 6) + 1):
        bits = uint64(0)
        for word in range(8):
            place = uint64(8 * group + word)
            bits |= (work.mark_words[place] * _GATHER_BITS) >> uint64(56) << uint64(8 * word)
            work.mark_words[place] = 0
        while bits:
            code = 64 * group + int64(trailing_zeros(bits))
            keys[uint64(n_keys)] = code << 32 | code
            n_keys += 1
            bits &= bits - uint64(1)
    return n_keys


@inline_kernel
def _order_levels(keys: Ints, cells: Ints, k: int, label: int, spare: Ints) -> None:
    """Sort a categorical column's bins by their share of one class."""
    for i in range(len(keys)):
        code, weight = keys[i] & _LOW_HALF, 0
        for other in range(k):
            weight += cells[code * k + other]
        keys[i] = int64(cells[code * k + label] / weight * (2**31 - 1)) << 32 | code
    sort_keys(keys, spare)


@inline_kernel
def _random_pivot(keys: Ints, values: Floats, seed: int) -> int:
    """The last code left of a threshold that is drawn evenly between the keys' extremes."""
    pivot, last = keys[0] >> 32, keys[len(keys) - 1] >> 32
    share = (seed & _LOW_HALF) / 2**32
    threshold = (1 - share) * values[pivot] + share * values[last]
    for key in keys:
        if key >> 32 == last or values[key >> 32] > threshold:
            break
        pivot = key >> 32
    return pivot


@inline_kernel
def _scan(
    limits: Limits,
    work: Work,
    node: Node,
    by_row: bool,
    span: slice,
    keep: int,
    pivot: int,
    direction: int,
    missing: int,
    to_beat: NodeSplit,
) -> tuple[float, int, int, float]:
    """Move a span of keys left one by one. Return the best score, gap, cut and left weight.

    The cut counts the keys on the left, and is 0 if none is better than `to_beat`. Unless `pivot`
    is negative, only the cut just after it is allowed. Cells are masked with `keep` once read;
    they are all zero if the keys are rows. The second class's share may change only in a non-zero
    `direction`, except across the cut before the `missing` code.
    """
    cells, bin_rows, totals = work.cells, work.bin_rows, work.totals
    keys, weights = work.keys[span], work.spare[span]
    left, right, k, criterion = work.left, work.right, node.k, limits.criterion
    best_score, best_gap, best_cut, best_weight = to_beat.score, to_beat.gap, 0, 0.0
    is_pair = k == 2 and criterion == GINI  # Most nodes, even among many classes.
    first_left, second_left, rows_left = 0.0, 0.0, 0
    for label in range(k):
        left[label] = 0.0
    for i in range(len(keys)):
        item, is_last = keys[i] & _LOW_HALF, i + 1 == len(keys)
        if by_row:
            if is_pair:
                first_left += weights[i] * (1 - item)
                second_left += weights[i] * item
            else:
                left[item] += weights[i]
            rows_left += 1
            if not is_last and keys[i] >> 32 == keys[i + 1] >> 32:
                continue
            item = 0
        elif limits.min_leaf > 1:
            rows_left += bin_rows[item]
            bin_rows[item] &= keep
        if is_pair:
            first, second = uint64(2 * item), uint64(2 * item + 1)
            first_left += cells[first]
            second_left += cells[second]
            cells[first] &= keep
            cells[second] &= keep
            left_weight = first_left + second_left
            left_squares = first_left * first_left + second_left * second_left
            first_right, second_right = totals[0] - first_left, totals[1] - second_left
            right_squares = first_right * first_right + second_right * second_right
        else:
            left_weight = left_squares = right_squares = 0.0
            for label in range(k):
                cell = uint64(item * k + label)
                on_left = left[label] + cells[cell]
                on_right = totals[label] - on_left
                cells[cell] &= keep
                left[label], right[label] = on_left, on_right
                left_weight += on_left
                left_squares += on_left * on_left
                right_squares += on_right * on_right
        if is_last:
            break
        right_weight = node.weight - left_weight
        if criterion == GINI:
            score = left_squares * right_weight + right_squares * left_weight
            score /= left_weight * right_weight
        else:
            score = purity(left, k, criterion, work.x_log_x)
            score += purity(right, k, criterion, work.x_log_x)
        if score >= best_score:
            low, high = keys[i] >> 32, keys[i + 1] >> 32
            has_rows = min(rows_left, len(node.rows) - rows_left) >= limits.min_leaf
            fall = (first_left if is_pair else left[0]) * node.weight - totals[0] * left_weight
            rise = fall * (1 - 2 * work.classes[0])  # The node's first class may be either.
            if (
                (low <= high)
                & ((rise * direction >= 0) | (high == missing))
                & ((score > best_score) | (high - low > best_gap))
                & (min(left_weight, right_weight) >= node.min_weight)
                & ((limits.min_leaf == 1) | has_rows)
                & ((pivot < 0) | (low == pivot))
            ):
                best_score, best_gap, best_cut, best_weight = score, high - low, i + 1, left_weight
    return best_score, best_gap, best_cut, best_weight


@inline_kernel
def _score_branches(limits: Limits, work: Work, node: Node, n_keys: int) -> tuple[float, float]:
    """Return the score of a branch per bin, and the weight of the first half. Clears the bins."""
    score = half_weight = 0.0
    for i in range(n_keys):
        code, weight = work.keys[i] & _LOW_HALF, 0.0
        for label in range(node.k):
            work.left[label] = work.cells[code * node.k + label]
            weight += work.left[label]
            work.cells[code * node.k + label] = 0
        score += purity(work.left, node.k, limits.criterion, work.x_log_x)
        half_weight += weight * (i < n_keys >> 1)
        if weight < node.min_weight or 0 < work.bin_rows[code] < limits.min_leaf:
            score = -np.inf
        work.bin_rows[code] = 0
    return score, half_weight


@inline_kernel
def _search_column(
    data: CodedRows,
    limits: Limits,
    work: Work,
    node: Node,
    column: int,
    by_row: bool,
    n_keys: int,
    seed: int,
    best: NodeSplit,
) -> NodeSplit:
    """Return the better of `best` and the splits of a column whose keys are listed.

    Levels are scanned in order of each class's share. Numbers are scanned with the missing last,
    then first: a copy of the present keys after the missing ones gives that order.
    """
    keys = work.keys
    by_level, n_present, n_orders, pivot = data.categorical[column], n_keys, 1, -1
    if by_level:
        if min(node.k, n_keys) > 2 and not limits.multiway:
            n_orders = min(node.k, _MOST_ORDERINGS)
    elif keys[0] >> 32 != data.counts[column]:
        while keys[n_present - 1] >> 32 == data.counts[column]:
            n_present -= 1
        if n_present < n_keys:
            n_orders = 2
            for i in range(n_present):
                keys[n_keys + i], work.spare[n_keys + i] = keys[i], work.spare[i]
        if limits.random_cuts:
            values = data.lows[data.starts[column] :]
            pivot = _random_pivot(keys[:n_present], values, mixed(seed, -1 - column))
    for order in range(n_orders):
        first = 0 if by_level else order * n_present
        span = slice(first, first + n_keys)
        ordered = keys[span]
        if by_level and limits.multiway:
            score, weight = _score_branches(limits, work, node, n_keys)
            gap, cut = 0, n_keys >> 1
        else:
            if by_level:
                label = order * node.k // n_orders
                _order_levels(ordered, work.cells, node.k, label, work.spare)
            keep = -1 if order + 1 < n_orders else 0
            direction, missing = data.directions[column], data.counts[column]
            score, gap, cut, weight = _scan(
                limits, work, node, by_row, span, keep, pivot, direction, missing, best
            )
        if cut and not by_level:
            missing_left = order == 1 if n_orders == 2 else 2 * weight > node.weight
            low, high = ordered[cut - 1] >> 32, ordered[cut] >> 32
            best = NodeSplit(score, gap, column, low, high, weight, missing_left)
        elif cut and score > best.score:
            for i in range(n_keys):
                work.chosen[i] = ordered[i] & _LOW_HALF
            best = NodeSplit(score, 1, column, cut, n_keys, weight, False)
    return best


@inner_kernel
def search_node(
    columns: CodedRows,
    rules: Limits,
    scratch: Work,
    searched: Node,
    constant: Bools,
    seed: int,
    forced: int,
    paused: Search,
) -> Search:
    """Search drawn columns, or only the `forced` one. Marks the columns it finds `constant`.

    Drawing goes on past `max_features` until some column varies.
    """
    keep_compact()
    data, limits = reference_to(columns), reference_to(rules)
    work, node = reference_to(scratch), reference_to(searched)
    order, n_columns = work.order, len(work.order)
    n_drawn, any_varied = paused.n_drawn, paused.any_varied
    best, effort = paused.best if n_drawn else NO_SPLIT, 0
    wanted = limits.max_features if forced == LEAF else 1
    may_be_direct, is_labelled = is_usual(limits, node), False
    while n_drawn < n_columns and (n_drawn < wanted or not any_varied):
        if effort > EFFORT_PER_CALL:
            return Search(best, n_drawn, any_varied)
        pick = n_drawn if forced == LEAF else forced
        if limits.shuffle and forced == LEAF:
            pick += drawn_below(n_columns - n_drawn, seed, 1 + n_drawn)
        column = order[pick]
        order[pick], order[n_drawn] = order[n_drawn], column
        n_drawn += 1
        if constant[column]:
            continue
        effort += len(node.rows) * (node.k + 2)
        lowest, highest = gather(work, node, column)
        if lowest == highest:
            constant[column] = True
            continue
        any_varied, is_done = True, False
        is_plain = (not data.categorical[column]) & (data.directions[column] == 0)
        if may_be_direct & is_plain & (highest < data.counts[column]):
            is_done, best = search_directly(work, node, column, lowest, highest, best)
        if not is_done:
            for label in range(0 if is_labelled else node.k):  # Only the general search needs it.
                for i in range(work.ends[label - 1] if label else 0, work.ends[label]):
                    work.labels[uint64(i)] = label
            is_labelled, by_row = True, not _suits_histogram(data, work, node, column)
            if by_row:
                n_keys = _list_rows(work, len(node.rows))
            else:
                n_keys = _list_bins(limits, work, node, lowest, highest)
            best = _search_column(data, limits, work, node, column, by_row, n_keys, seed, best)
    for place in range(n_drawn):  # Unshuffle, so that a node's draw depends on its seed alone.
        if order[place] >= n_drawn:
            order[order[place]] = order[place]
        order[place] = place
    return Search(best, 0, False)
