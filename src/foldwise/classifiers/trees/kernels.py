"""The compiled search for splits, and the loop that grows classification trees with it.

Weights are whole numbers here, so every sum is exact and equal splits tie exactly. A split's
score is the sum of its branches' *purity*, which is minus weight times impurity, up to a term
that all splits of a node share.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from foldwise.classifiers.trees.form import LEAF
from foldwise.classifiers.trees.workspace import (
    LANES,
    NODES,
    SETS,
    TREES,
    VOTES,
    WAITING,
    Columns,
    Limits,
    Nodes,
    Work,
)
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.compiling import borrowing_kernel, inline_kernel

GINI, ENTROPY, ERROR = range(3)

_LOW_HALF = 2**32 - 1
_LARGEST = np.finfo(np.float64).max
_CELLS_PER_CALL = 2**24
_MOST_ORDERINGS = 16
_GATHER_BITS = np.uint64(0x0102040810204080)  # Times eight bytes of 0 or 1: their bits, on top.


class Split(NamedTuple):
    """Codes to `low` go left and from `high` right; or `work.chosen[:low]` and `[low:high]`."""

    score: float
    column: int
    low: int
    high: int
    left_weight: float
    missing_left: bool


@borrowing_kernel
def _mixed(seed: int) -> int:
    """The next state of a SplitMix-style generator."""
    bits = uint64(seed) + uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return int64(bits ^ (bits >> uint64(27)))


@borrowing_kernel
def _purity(totals: Floats, n_classes: int, criterion: int) -> float:
    weight = squares = largest = logs = 0.0
    for label in range(n_classes):
        total = totals[label]
        weight += total
        squares += total * total
        largest = total if total > largest else largest
        if criterion == ENTROPY and total > 0:
            logs += total * np.log2(total)
    if criterion == ENTROPY:
        return logs - weight * np.log2(weight)
    # Most splits leave the error rate as it was, so Gini decides among them.
    return squares / weight if criterion == GINI else largest + 1e-9 * squares / weight


@borrowing_kernel
def _sort(keys: Ints, n: int, spare: Ints) -> None:
    """Sort `keys[:n]` by their upper halves. `spare` has room for 256 counters and n keys."""
    if n <= 40:
        for i in range(1, n):
            key, place = keys[i], i
            while place > 0 and keys[uint64(place - 1)] > key:
                keys[uint64(place)] = keys[uint64(place - 1)]
                place -= 1
            keys[uint64(place)] = key
        return
    shift, bits = 32, -1
    while shift < 64 and bits >> shift:
        for digit in range(256):
            spare[digit] = 0
        bits = 0
        for i in range(n):
            spare[256 + i] = keys[i]
            spare[(keys[i] >> shift) & 255] += 1
            bits |= keys[i]
        place = 0
        for digit in range(256):
            spare[digit], place = place, place + spare[digit]
        for i in range(n):
            key = spare[256 + i]
            digit = (key >> shift) & 255
            keys[uint64(spare[digit])] = key
            spare[digit] += 1
        shift += 8


@inline_kernel
def _fill_histograms(
    codes: np.ndarray, limits: Limits, work: Work, rows: np.ndarray, k: int, n_lanes: int
) -> None:
    """Add up several columns in one pass, so that rows in the same bin do not wait in line."""
    cells, marks, offsets = work.cells, work.marks, work.offsets
    for i in range(len(rows)):
        row, weight, label = rows[i], work.weights[i], work.labels[i]
        for lane in range(n_lanes):
            code = codes[offsets[lane] + row]
            cells[lane, uint64(code * k + label)] += weight
            marks[lane, code] = 1
            if limits.min_leaf > 1:
                work.bin_rows[lane, code] += 1


@inline_kernel
def _list_bins(words: np.ndarray, n_codes: int, keys: Ints) -> int:
    """Put the marked bins in `keys`, in order, and unmark them. `words` are eight marks each."""
    n_keys = 0
    for group in range((n_codes >> 6) + 1):
        bits = uint64(0)
        for word in range(8):
            place = uint64(8 * group + word)
            bits |= ((words[place] * _GATHER_BITS) >> uint64(56)) << uint64(8 * word)
            words[place] = 0
        while bits:
            code = 64 * group + int64(trailing_zeros(bits))
            keys[uint64(n_keys)] = code << 32 | code
            n_keys += 1
            bits &= bits - uint64(1)
    return n_keys


@inline_kernel
def _order_levels(work: Work, cells: Ints, n_keys: int, k: int, label: int) -> None:
    """Sort a categorical column's bins by their share of one class."""
    for i in range(n_keys):
        code, weight = work.keys[i] & _LOW_HALF, 0
        for other in range(k):
            weight += cells[code * k + other]
        work.keys[i] = int64(cells[code * k + label] / weight * (2**31 - 1)) << 32 | code
    _sort(work.keys, n_keys, work.spare)


@inline_kernel
def _scan(
    limits: Limits, work: Work, lane: int, keys: Ints, node: Any, keep: int, best: Any
) -> tuple[float, int, int, float]:
    """Move `keys` to the left one by one. Return `best` (score, gap), a cut and its left weight.

    The cut counts the keys on the left, and is 0 unless it beats `best`. Keys are bins, or in
    the last lane rows, which are gathered into its first bin. Cells are masked with `keep`.
    """
    n_rows, k, weight, min_weight = node
    cells, bin_rows, totals, left = work.cells[lane], work.bin_rows[lane], work.totals, work.left
    best_score, best_gap = best
    best_cut, best_weight, rows_left = 0, 0.0, 0
    first_left = second_left = 0.0
    for label in range(k):
        left[label] = 0.0
    for i in range(len(keys)):
        item = keys[i] & _LOW_HALF
        is_last = i + 1 == len(keys)
        if lane == LANES:
            cells[work.labels[item]] += work.weights[item]
            rows_left += 1
            if not is_last and keys[i] >> 32 == keys[i + 1] >> 32:
                continue
            item = 0
        elif limits.min_leaf > 1:
            rows_left += bin_rows[item]
            bin_rows[item] &= keep
        if k == 2 and limits.criterion == GINI:  # Most nodes, even among many classes.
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
                cell = uint64(item * k + label)
                on_left = left[label] + cells[cell]
                on_right = totals[label] - on_left
                cells[cell] &= keep
                left[label], work.right[label] = on_left, on_right
                left_weight += on_left
                left_squares += on_left * on_left
                right_squares += on_right * on_right
        right_weight = weight - left_weight
        score = (left_squares * right_weight + right_squares * left_weight) / (
            left_weight * right_weight
        )
        if limits.criterion != GINI:
            score = _purity(left, k, limits.criterion) + _purity(work.right, k, limits.criterion)
        if score >= best_score and not is_last:
            gap = (keys[i + 1] >> 32) - (keys[i] >> 32)
            if (
                gap >= 0
                and (score > best_score or gap > best_gap)
                and min(left_weight, right_weight) >= min_weight
                and (limits.min_leaf == 1 or min(rows_left, n_rows - rows_left) >= limits.min_leaf)
            ):
                best_score, best_gap, best_cut, best_weight = score, gap, i + 1, left_weight
    return best_score, best_gap, best_cut, best_weight


@inline_kernel
def _score_branches(
    limits: Limits, work: Work, lane: int, n_keys: int, k: int, min_weight: float
) -> tuple[float, float]:
    """Return the score of a branch per bin, and the weight of the first half. Clears the bins."""
    score = half_weight = 0.0
    for i in range(n_keys):
        code, weight = work.keys[i] & _LOW_HALF, 0.0
        for label in range(k):
            work.left[label] = work.cells[lane, code * k + label]
            weight += work.left[label]
            work.cells[lane, code * k + label] = 0
        score += _purity(work.left, k, limits.criterion)
        half_weight += weight * (i < n_keys >> 1)
        if weight < min_weight or 0 < work.bin_rows[lane, code] < limits.min_leaf:
            score = -np.inf
        work.bin_rows[lane, code] = 0
    return score, half_weight


@borrowing_kernel
def _best_split(
    data: Columns, limits: Limits, work: Work, rows: Any, node: Any, constant: Any, seed: int,
    forced: int,
) -> Split:  # fmt: skip
    """Search drawn columns, or only the `forced` one. Marks the columns it finds `constant`."""
    n_rows, k, weight, min_weight = node
    keys, order, n_columns = work.keys, work.order, len(work.order)
    best_score, best_gap, best_column = -np.inf, 0, LEAF
    low = high = n_drawn = 0
    left_weight, missing_left, any_varied = 0.0, False, False
    wanted = limits.max_features if forced == LEAF else 1
    while n_drawn < n_columns and (n_drawn < wanted or not any_varied):
        n_group = n_lanes = 0
        stop = max(wanted, n_drawn + 1)
        while n_drawn < stop and n_group < LANES:
            pick = n_drawn if forced == LEAF else forced
            if limits.shuffle and forced == LEAF:
                seed = _mixed(seed)
                pick += ((seed >> 33 & _LOW_HALF >> 1) * (n_columns - n_drawn)) >> 31
            column = order[pick]
            order[pick], order[n_drawn] = order[n_drawn], column
            n_drawn += 1
            if not constant[column]:
                n_codes = data.counts[column]
                # Sorting beats a histogram that is mostly empty, or too large for the cache.
                fits = n_codes <= 64 * n_rows and (n_codes + 1) * k <= work.cells.shape[1]
                lane = n_lanes if fits or data.categorical[column] else LANES
                work.group[n_group, 0], work.group[n_group, 1] = column, lane
                work.offsets[lane] = column * len(data.labels)
                n_group += 1
                n_lanes += lane < LANES
        _fill_histograms(data.codes, limits, work, rows, k, n_lanes)

        for member in range(n_group):
            column, lane = work.group[member, 0], work.group[member, 1]
            missing, by_level = data.counts[column], data.categorical[column]
            if lane < LANES:
                n_keys = _list_bins(work.mark_words[lane], missing, keys)
            else:
                n_keys = n_rows
                for i in range(n_rows):
                    keys[i] = (
                        int64(data.codes[uint64(column * len(data.labels) + rows[i])]) << 32 | i
                    )
                _sort(keys, n_keys, work.spare)
            varies = keys[0] >> 32 != keys[n_keys - 1] >> 32
            any_varied |= varies
            constant[column] = not varies
            # A copy of the present keys after the missing ones gives an order with those first.
            n_present = n_keys
            while varies and keys[n_present - 1] >> 32 == missing:
                n_present -= 1
            n_orders = 1
            if by_level:
                n_orders = (
                    min(k, _MOST_ORDERINGS) if min(k, n_keys) > 2 and not limits.multiway else 1
                )
            elif n_present < n_keys:
                n_orders = 2
                for i in range(n_present):
                    keys[n_keys + i] = keys[i]
            for attempt in range(n_orders):
                first = 0 if by_level else attempt * n_present
                if by_level and limits.multiway:
                    score, weight_left = _score_branches(limits, work, lane, n_keys, k, min_weight)
                    gap, cut = 0, (n_keys >> 1) * (score > best_score)
                else:
                    if by_level:
                        _order_levels(work, work.cells[lane], n_keys, k, attempt * k // n_orders)
                    keep = -1 if attempt + 1 < n_orders and lane < LANES else 0
                    score, gap, cut, weight_left = _scan(
                        limits, work, lane, keys[first : first + n_keys], node, keep,
                        (best_score, _LOW_HALF if by_level else best_gap),
                    )  # fmt: skip
                if not cut:
                    continue
                best_score, best_column, left_weight = score, column, weight_left
                if by_level:
                    best_gap, low, high = 1, cut, n_keys
                    for i in range(n_keys):
                        work.chosen[i] = keys[i] & _LOW_HALF
                else:
                    best_gap, low, high = gap, keys[first + cut - 1] >> 32, keys[first + cut] >> 32
                    missing_left = attempt == 1 if n_orders == 2 else 2 * left_weight > weight
    for place in range(
        n_drawn
    ):  # Undo the shuffle, so that a node's draw depends on its seed alone.
        if order[place] >= n_drawn:
            order[order[place]] = order[place]
        order[place] = place
    return Split(best_score, best_column, low, high, left_weight, missing_left)


@inline_kernel
def _tally(data: Columns, work: Work, rows: np.ndarray, weights: Ints) -> tuple[int, float]:
    """Number the classes among `rows`, which lie in runs by class. Return their count and weight."""
    k, previous, running = -1, -1, 0
    for i in range(len(rows)):
        label, weight = data.labels[rows[i]], weights[rows[i]]
        k += label != previous
        running += weight
        previous = label
        work.weights[i], work.labels[i] = weight, k
        work.classes[uint64(k)], work.spare[uint64(k + 1)] = label, running
    work.spare[0] = 0
    for label in range(k + 1):
        work.totals[label] = work.spare[label + 1] - work.spare[label]
    return k + 1, float(running)


@inline_kernel
def _record_levels(work: Work, out: Nodes, split: Split, lighter_first: bool, missing: int) -> int:
    """Store the lighter side as the next set, which goes left. Return that side's bins."""
    n_bins = 0
    for i in range(split.high):
        code, goes_left = work.chosen[i], (i < split.low) == lighter_first
        work.goes_left[code] = goes_left
        work.keys[n_bins] = code << 32
        n_bins += goes_left
    _sort(work.keys, n_bins, work.spare)
    n_sets = out.used[SETS]
    n_levels = n_bins - (work.keys[n_bins - 1] >> 32 == missing)
    for i in range(n_levels):
        out.set_levels[out.set_starts[n_sets] + i] = work.keys[i] >> 32
    out.set_starts[n_sets + 1] = out.set_starts[n_sets] + n_levels
    out.used[SETS] += 1
    return n_bins


@borrowing_kernel
def grow_trees(
    data: Columns, limits: Limits, work: Work, out: Nodes, tree_weights: Ints, seeds: Ints
) -> bool:
    """Grow a tree for each seed and row of weights. Return False to be called again.

    It pauses after a share of work, and when `out` may lack room for a node's set or vote.
    A waiting node is a row of `work.stack`; its rows are a range of one half of `work.rows`.
    """
    used, stack, effort = out.used, work.stack, 0
    while used[WAITING] or used[TREES] < len(seeds):
        vote, first_entry = used[VOTES], out.vote_starts[used[VOTES]]
        if (
            effort > _CELLS_PER_CALL
            or first_entry + len(work.totals) > len(out.vote_classes)
            or out.set_starts[used[SETS]] + len(work.chosen) > len(out.set_levels)
        ):
            return False
        if not used[WAITING]:
            stop = 0
            for row in data.by_class:
                work.rows[0, stop] = row
                stop += tree_weights[used[TREES], row] > 0
            for column in range(len(data.counts)):
                work.constant[0, column] = False
            _push(stack[0], used[NODES], 0, stop, 0, 0, LEAF, _mixed(seeds[used[TREES]]))
            out.starts[used[TREES]] = used[NODES]
            used[TREES] += 1
            used[NODES] += 1
            used[WAITING] = 1
        used[WAITING] -= 1
        top, root = used[WAITING], out.starts[used[TREES] - 1]
        node, start, stop, half = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        depth, forced, seed = stack[top, 4], stack[top, 5], stack[top, 6]
        rows, n_rows = work.rows[half, start:stop], stop - start
        k, weight = _tally(data, work, rows, tree_weights[used[TREES] - 1])
        out.weight[node], out.n_rows[node], out.depth[node] = weight, n_rows, depth

        split = Split(0.0, LEAF, 0, 0, 0.0, False)
        if forced != LEAF or (k > 1 and depth < limits.max_depth and n_rows >= limits.min_split):
            effort += n_rows * limits.max_features * (k + 2)
            sizes = (n_rows, k, weight, limits.min_weight * out.weight[root])
            split = _best_split(data, limits, work, rows, sizes, work.constant[top], seed, forced)
        column = split.column
        if limits.min_gain > 0 and forced == LEAF:
            gain = split.score - _purity(work.totals, k, limits.criterion)
            column = column if gain + 1e-12 * weight >= limits.min_gain * out.weight[root] else LEAF

        if k > 1 and (column == LEAF or limits.inner_votes):
            for label in range(k):
                out.vote_classes[first_entry + label] = work.classes[label]
                out.vote_amounts[first_entry + label] = work.totals[label] / weight
            out.vote_starts[vote + 1] = first_entry + k
            used[VOTES] += 1
        else:
            vote = work.classes[0]  # The first votes are each wholly for one class.
        out.column[node], out.link[node], out.vote[node] = column, vote, vote
        out.threshold[node], out.missing_left[node] = 0.0, False
        if column == LEAF:
            continue

        missing, by_level = data.counts[column], data.categorical[column]
        forced_left = forced_right = LEAF
        if by_level:
            out.threshold[node], work.goes_left[missing] = used[SETS], False
            n_bins = _record_levels(work, out, split, 2 * split.left_weight <= weight, missing)
            out.missing_left[node] = work.goes_left[missing]
            if limits.multiway:  # Halve the levels until each has its own branch.
                forced_left = column if n_bins > 1 else LEAF
                forced_right = column if split.high - n_bins > 1 else LEAF
        else:
            out.missing_left[node], out.threshold[node] = split.missing_left, _LARGEST
            if split.high < missing:
                below = data.highs[data.starts[column] + split.low]
                above = data.lows[data.starts[column] + split.high]
                middle = below / 2 + above / 2
                out.threshold[node] = middle if below <= middle < above else below

        # The right side fills from the end, so a class's rows still lie together.
        codes, parted = data.codes[column * len(data.labels) :], work.rows[1 - half]
        left_end, right_end = start, stop - 1
        also_left = missing if split.missing_left else -1
        for i in range(n_rows):
            row = rows[i]
            code = codes[row]
            goes_left = (
                work.goes_left[code] if by_level else (code <= split.low) | (code == also_left)
            )
            parted[uint64(left_end)] = parted[uint64(right_end)] = row
            left_end += goes_left
            right_end += goes_left - 1

        # Taking the smaller side first keeps the stack shallow.
        left, left_on_top = used[NODES], 2 * (left_end - start) < n_rows
        _push(
            stack[top + left_on_top], left, start, left_end, 1 - half,
            depth + (forced_left == LEAF), forced_left, _mixed(seed ^ 1),
        )  # fmt: skip
        _push(
            stack[top + 1 - left_on_top], left + 1, left_end, stop, 1 - half,
            depth + (forced_right == LEAF), forced_right, _mixed(seed ^ 2),
        )  # fmt: skip
        for other in range(len(data.counts)):
            work.constant[top + 1, other] = work.constant[top, other]
        out.link[node] = left - root
        used[NODES] += 2
        used[WAITING] += 2
    out.starts[len(seeds)] = used[NODES]
    return True


@inline_kernel
def _push(
    entry: Ints, node: int, start: int, stop: int, half: int, depth: int, forced: int, seed: int
) -> None:
    entry[0], entry[1], entry[2], entry[3] = node, start, stop, half
    entry[4], entry[5], entry[6] = depth, forced, seed
