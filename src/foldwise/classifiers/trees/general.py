"""The search of a column under any criterion and limits, of categories and missing values too.

Weights are whole numbers here, so every sum is exact and equal splits tie exactly. A split's
score is the sum of its branches' *purity*, which is minus weight times impurity, up to a term
that all splits of a node share. Of equal splits, the one across the most ranks wins.

A *key* holds what to sort by in its upper half, and a bin, row or class in its lower.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.trees.coding import CodedRows
from foldwise.classifiers.trees.drawing import split_mix
from foldwise.classifiers.trees.rough_scores import (
    GINI_SHARE,
    empty_branch,
    joined,
    may_score,
    term,
)
from foldwise.classifiers.trees.sorting import sort_keys
from foldwise.classifiers.trees.workspace import (
    COPIES,
    ENTROPY,
    GINI,
    CodeRange,
    Limits,
    Node,
    NodeSplit,
    Work,
)
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from, trailing_zeros, word_at

_LOW_HALF = 2**32 - 1
_CACHED_CELLS = 2**13
_CELLS_PER_SORTED_ROW = 16  # Scanning so many takes as long as sorting a row.
_MOST_ORDERINGS = 16
_GATHER_BITS = 0x0102040810204080  # Times eight bytes of 0 or 1: their bits, on top.


@inner_kernel
def purity(work: Work, totals: Any, k: int, criterion: int) -> float:
    keep_compact()
    weight = terms = largest = 0.0
    for label in range(k):
        weight += totals[label]
        terms += term(work, totals[label], criterion)
        largest = max(largest, totals[label])
    if criterion == ENTROPY:
        return terms - term(work, weight, criterion)
    return terms / weight if criterion == GINI else largest + GINI_SHARE * terms / weight


@inner_kernel
def list_weights(work: Work, of_row: Ints, first: int, k: int) -> float:
    """Fill `work.weights` and `work.totals` for a node's k classes, and return its weight."""
    keep_compact()
    rows, source = items_from(work.rows, 2 * first), items_from(of_row, 0)
    weights, start, whole = items_from(work.weights, 0), 0, 0.0
    for label in range(k):
        stop, total = work.ends[label], 0
        for i in range(start, stop):
            weights[i] = weight = source[rows[2 * i]]
            total += weight
        work.totals[label], start = total, stop
        whole += total
    return whole


@inner_kernel
def _list_rows(work: Work, node: Node) -> int:
    """Put the rows' classes in `work.keys`, in order of code, and their weights in `work.spare`."""
    keep_compact()
    keys, codes, n_rows = items_from(work.keys, 0), items_from(work.codes, 0), node.n_rows
    for i in range(n_rows):
        keys[i] = codes[i] << 32 | i
    sort_keys(work, n_rows)
    labels, weights = items_from(work.labels, 0), items_from(work.weights, 0)
    spare = items_from(work.spare, 0)
    for i in range(n_rows):  # Apart from the scan, these cache misses overlap.
        place = keys[i] & _LOW_HALF
        keys[i], spare[i] = keys[i] - place + labels[place], weights[place]
    return n_rows


@inner_kernel
def _list_bins(limits: Limits, work: Work, node: Node, lowest: int, highest: int) -> int:
    """Fill the histogram. Put the bins in use in `work.keys`, in order, and return their number."""
    keep_compact()
    keys, codes, n_keys = items_from(work.keys, 0), items_from(work.codes, 0), 0
    labels, weights = items_from(work.labels, 0), items_from(work.weights, 0)
    cells, marks, k = items_from(work.cells, 0), items_from(work.marks, 0), node.k
    for i in range(node.n_rows):
        code = codes[i]
        cells[code * k + labels[i]] += weights[i]
        marks[code] = 1
    bin_rows, words = items_from(work.bin_rows, 0), items_from(work.mark_words, 0)
    for i in range(node.n_rows * (limits.min_leaf > 1)):
        bin_rows[codes[i]] += 1
    for group in range(lowest >> 6, (highest >> 6) + 1):
        bits = 0
        for word in range(8):
            bits |= (words[8 * group + word] * _GATHER_BITS >> 56 & 255) << 8 * word
            words[8 * group + word] = 0
        while bits:
            code = 64 * group + trailing_zeros(bits)
            keys[n_keys] = code << 32 | code
            n_keys += 1
            bits &= bits - 1
    return n_keys


@inner_kernel
def is_crowded(data: CodedRows, limits: Limits, work: Work, node: Node, column: int) -> bool:
    """Whether the node has so many rows for the column's bins that it need not be gathered."""
    n_cells = (data.counts[column] + 1) * node.k
    has_room = (n_cells <= node.n_rows) & (COPIES * n_cells <= len(work.cells))
    return has_room & (data.categorical[column] | (not limits.random_cuts))


@inner_kernel
def _list_crowded(limits: Limits, work: Work, node: Node, column: int, n_codes: int) -> int:
    """As `_list_bins`, from the table itself. Rows take turns among copies of the histogram."""
    keep_compact()
    source = items_from(node.codes, column * node.column_step)
    rows, weights = items_from(work.rows, 2 * node.first), items_from(work.weights, 0)
    cells, step, mask, k = items_from(work.cells, 0), node.code_bytes, node.mask, node.k
    i, apart = 0, n_codes * k
    for label in range(k):
        own, end = items_from(work.cells, label), work.ends[label]
        while i + COPIES <= end:  # Unrolled here, since the kernel is kept compact.
            own[(word_at(source, rows[2 * i] * step) & mask) * k] += weights[i]
            own[(word_at(source, rows[2 * i + 2] * step) & mask) * k + apart] += weights[i + 1]
            own[(word_at(source, rows[2 * i + 4] * step) & mask) * k + 2 * apart] += weights[i + 2]
            own[(word_at(source, rows[2 * i + 6] * step) & mask) * k + 3 * apart] += weights[i + 3]
            i += COPIES
        while i < end:
            own[(word_at(source, rows[2 * i] * step) & mask) * k] += weights[i]
            i += 1
    keys, bin_rows, n_keys = items_from(work.keys, 0), items_from(work.bin_rows, 0), 0
    for i in range(node.n_rows * (limits.min_leaf > 1)):
        bin_rows[word_at(source, rows[2 * i] * step) & mask] += 1
    for code in range(n_codes):
        held = 0
        for cell in range(code * k, code * k + k):
            cells[cell] += cells[cell + apart] + cells[cell + 2 * apart] + cells[cell + 3 * apart]
            cells[cell + apart] = cells[cell + 2 * apart] = cells[cell + 3 * apart] = 0
            held |= cells[cell]
        keys[n_keys] = code << 32 | code
        n_keys += held != 0
    for label in range(k * (n_keys == 1)):  # No scan will clear these.
        cells[(keys[0] >> 32) * k + label] = bin_rows[keys[0] >> 32] = 0
    return n_keys


@inner_kernel
def _order_levels(work: Work, n_keys: int, k: int, label: int) -> None:
    """Sort a categorical column's bins by their share of one class."""
    keep_compact()
    keys, cells = items_from(work.keys, 0), items_from(work.cells, 0)
    for i in range(n_keys):
        code, weight = keys[i] & _LOW_HALF, 0
        for other in range(k):
            weight += cells[code * k + other]
        keys[i] = int64(cells[code * k + label] / weight * (2**31 - 1)) << 32 | code
    sort_keys(work, n_keys)


@inner_kernel
def _list_sides(data: CodedRows, work: Work, node: Node, span: CodeRange) -> int:
    """As `_list_bins`, with a bin for each side of a random threshold, and one for the missing.

    The threshold is drawn evenly between the extremes. A side's code is its nearest to that.
    """
    keep_compact()
    column, lowest, highest = span
    codes, weights = items_from(work.codes, 0), items_from(work.weights, 0)
    values, missing, k = items_from(data.lows, data.starts[column]), data.counts[column], node.k
    if highest == missing:
        highest = lowest
        for i in range(node.n_rows):
            highest = max(highest, codes[i] * (codes[i] != missing))
    share = (split_mix(node.seed, -1 - column) & _LOW_HALF) / 2**32
    threshold = (1 - share) * values[lowest] + share * values[highest]
    cut, length = lowest, highest - lowest
    while length > 1:
        half = length >> 1
        cut += half * (values[cut + half] <= threshold)
        length -= half
    cells, start, n_left, n_missing = items_from(work.cells, 0), 0, 0, 0
    below = above = ~uint64(0)  # Distances from the cut, which wrap on the wrong side.
    for label in range(k):
        stop, left, absent = work.ends[label], 0, 0
        for i in range(start, stop):
            below, above = min(below, uint64(cut - codes[i])), min(above, uint64(codes[i] + ~cut))
            left += weights[i] * (codes[i] <= cut)
            n_left += codes[i] <= cut
        for i in range(start, stop * (span.highest == missing)):
            absent += weights[i] * (codes[i] == missing)
            n_missing += codes[i] == missing
        cells[label], cells[2 * k + label], start = left, absent, stop
        cells[k + label] = int64(work.totals[label]) - left - absent
    keys, bin_rows = items_from(work.keys, 0), items_from(work.bin_rows, 0)
    bin_rows[0], bin_rows[1], bin_rows[2] = n_left, node.n_rows - n_left - n_missing, n_missing
    keys[0], keys[1] = cut - int64(below) << 32, cut + 1 + int64(above) << 32 | 1
    keys[1 + (lowest < highest)] = missing << 32 | 2
    return 1 + (lowest < highest) + (n_missing > 0)


class _Order(NamedTuple):
    """The `n_keys` keys from `first`, which are rows if `by_row` and otherwise bins.

    Cells are masked with `keep` once read; they are all zero if the keys are rows. The second
    class's share may change only in a non-zero `direction`, except across the cut before `missing`.
    """

    by_row: bool
    first: int
    n_keys: int
    keep: int
    direction: int
    missing: int


@inner_kernel
def _scan(
    limits: Limits, work: Work, node: Node, order: _Order, to_beat: NodeSplit
) -> tuple[float, int, int, float]:
    """Move keys left one by one. Return the best score, width, cut and left weight.

    The cut counts the keys on the left, and is 0 if none is better than `to_beat`.
    """
    keep_compact()
    by_row, first, n_keys, keep, direction, missing = order
    cells, bin_rows = items_from(work.cells, 0), items_from(work.bin_rows, 0)
    keys, weights = items_from(work.keys, first), items_from(work.spare, first)
    left, right = items_from(work.left, 0), items_from(work.right, 0)
    totals, k, criterion = items_from(work.totals, 0), node.k, limits.criterion
    whole, min_leaf = node.weight, limits.min_leaf
    best_score, best_width, best_cut, best_weight = to_beat.score, to_beat.width, 0, 0.0
    is_pair = k == 2 and criterion == GINI  # Most nodes, even among many classes.
    x_log_x = items_from(work.x_log_x, 0)
    is_listed = (criterion == ENTROPY) & (whole < len(work.x_log_x))
    first_left, second_left, rows_left = 0.0, 0.0, 0
    sums = empty_branch(limits, work, node)
    for i in range(n_keys):
        item, is_last = keys[i] & _LOW_HALF, i + 1 == n_keys
        if by_row:
            if is_pair:
                first_left += weights[i] * (1 - item)
                second_left += weights[i] * item
            else:
                sums = joined(limits, work, sums, item, weights[i])
            rows_left += 1
            if not is_last and keys[i] >> 32 == keys[i + 1] >> 32:
                continue
            if not (is_pair or may_score(limits, work, node, sums, best_score)):
                continue
            item = 0
        else:
            rows_left += bin_rows[item]
            bin_rows[item] &= keep
        if is_pair:
            first_left += cells[2 * item]
            second_left += cells[2 * item + 1]
            cells[2 * item] &= keep
            cells[2 * item + 1] &= keep
            left_weight = first_left + second_left
            left_squares = first_left * first_left + second_left * second_left
            first_right, second_right = totals[0] - first_left, totals[1] - second_left
            right_squares = first_right * first_right + second_right * second_right
        else:
            left_weight = left_squares = right_squares = 0.0
            for label in range(k):
                cell = item * k + label
                on_left = left[label] + cells[cell]
                on_right = totals[label] - on_left
                cells[cell] &= keep
                left[label], right[label] = on_left, on_right
                left_weight += on_left
                left_squares += on_left * on_left
                right_squares += on_right * on_right
        if is_last:
            break
        right_weight = whole - left_weight
        if criterion == GINI:
            score = left_squares * right_weight + right_squares * left_weight
            score /= left_weight * right_weight
        elif is_listed:  # Entropy as in `purity`, without its tests.
            logs_left = logs_right = 0.0
            for label in range(k):
                logs_left += x_log_x[int64(left[label])]
                logs_right += x_log_x[int64(right[label])]
            score = logs_left - x_log_x[int64(left_weight)]
            score += logs_right - x_log_x[int64(right_weight)]
        else:
            score = purity(work, left, k, criterion) + purity(work, right, k, criterion)
        if score >= best_score:
            low, high = keys[i] >> 32, keys[i + 1] >> 32
            has_rows = (rows_left >= min_leaf) & (node.n_rows - rows_left >= min_leaf)
            fall = (first_left if is_pair else left[0]) * whole - totals[0] * left_weight
            rise = fall * (1 - 2 * work.classes[0])  # The node's first class may be either.
            if (
                (low <= high)
                & ((rise * direction >= 0) | (high == missing))
                & ((score > best_score) | (high - low > best_width))
                & (left_weight >= node.min_weight)
                & (right_weight >= node.min_weight)
                & ((min_leaf == 1) | has_rows)
            ):
                best_score, best_width, best_cut, best_weight = (
                    score,
                    high - low,
                    i + 1,
                    left_weight,
                )
    return best_score, best_width, best_cut, best_weight


@inner_kernel
def _score_branches(limits: Limits, work: Work, node: Node, n_keys: int) -> tuple[float, float]:
    """Return the score of a branch per bin, and the weight of the first half. Clears the bins."""
    keep_compact()
    left, bin_rows = items_from(work.left, 0), items_from(work.bin_rows, 0)
    score = half_weight = 0.0
    for i in range(n_keys):
        code, weight = work.keys[i] & _LOW_HALF, 0.0
        cells = items_from(work.cells, code * node.k)
        for label in range(node.k):
            left[label], cells[label] = cells[label], 0
            weight += left[label]
        score += purity(work, left, node.k, limits.criterion)
        half_weight += weight * (i < n_keys >> 1)
        if (weight < node.min_weight) | (0 < bin_rows[code] < limits.min_leaf):
            score = -np.inf
        bin_rows[code] = 0
    return score, half_weight


@inner_kernel
def search_generally(
    data: CodedRows, limits: Limits, work: Work, node: Node, span: CodeRange, best: NodeSplit
) -> tuple[NodeSplit, bool]:
    """Return the better of `best` and the column's splits, and whether it varies.

    Unless it is crowded, it must have been gathered and found to vary.

    Levels are scanned in order of each class's share. Numbers are scanned with the missing last,
    then first: a copy of the present keys after the missing ones gives that order.
    """
    keep_compact()
    column, lowest, highest = span
    by_level, missing, k = data.categorical[column], data.counts[column], node.k
    # Sorting beats a histogram that is mostly empty, and sooner if that outgrows the cache.
    n_cells = (missing + 1) * k
    most_codes = 64 * node.n_rows if n_cells <= _CACHED_CELLS else node.n_rows >> 1
    by_row = (not by_level) & ((n_cells > len(work.cells)) | (missing >= most_codes))
    by_row |= (not by_level) & (min(missing, node.n_rows) * k > _CELLS_PER_SORTED_ROW * node.n_rows)
    if limits.random_cuts & (not by_level):
        by_row, n_keys = False, _list_sides(data, work, node, span)
    elif is_crowded(data, limits, work, node, column):
        by_row, n_keys = False, _list_crowded(limits, work, node, column, missing + 1)
    elif by_row:
        n_keys = _list_rows(work, node)
    else:
        n_keys = _list_bins(limits, work, node, lowest, highest)
    if n_keys == 1:
        return best, False
    keys, spare = items_from(work.keys, 0), items_from(work.spare, 0)
    n_present, n_orders = n_keys * (not by_level), 1
    if not by_level:
        while keys[n_present - 1] >> 32 == missing:
            n_present -= 1
        n_orders += n_present < n_keys
        for i in range(n_present * (n_orders - 1)):
            keys[n_keys + i], spare[n_keys + i] = keys[i], spare[i]
    elif (k > 2) & (n_keys > 2) & (not limits.multiway):
        n_orders = k if k < _MOST_ORDERINGS else _MOST_ORDERINGS
    for order in range(n_orders):
        first = order * n_present
        if by_level & limits.multiway:
            score, weight = _score_branches(limits, work, node, n_keys)
            width, cut = 0, n_keys >> 1
        else:
            if by_level:
                _order_levels(work, n_keys, k, order * k // n_orders)
            keep, direction = 0 - (order + 1 < n_orders), data.directions[column]
            scanned = _Order(by_row, first, n_keys, keep, direction, missing)
            score, width, cut, weight = _scan(limits, work, node, scanned, best)
        if (cut > 0) & (not by_level):
            missing_left = order == 1 if n_orders == 2 else 2 * weight > node.weight
            low, high = keys[first + cut - 1] >> 32, keys[first + cut] >> 32
            best = NodeSplit(score, width, column, low, high, weight, missing_left)
        elif (cut > 0) & (score > best.score):
            for i in range(n_keys):
                work.chosen[i] = keys[i] & _LOW_HALF
            best = NodeSplit(score, 1, column, cut, n_keys, weight, False)
    return best, True
