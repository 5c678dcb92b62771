"""The search of a column in the usual case, which scores a whole vector of cuts at a time.

That case is Gini, on numbers with none missing, with no constraint or least size for a branch, and
weights whose sum fits int32. Cuts are screened in float32, and those that rounding could put first
are scored again exactly. So the split is the very one that the general search would find.

A *cut* is the last code on the left. The weights on its left come by one of three ways: COUNTING
in a histogram with a bin for each code, RANKING the node's codes to leave out the empty bins, or
COMPARING each row with the codes of all.

Without this search a forest takes half as long again on satellite and spambase. On columns whose
values all differ, it takes as much longer without RANKING, and nearly a fifth without COMPARING.
"""

from numba import float32, int64

from foldwise.classifiers.trees.workspace import (
    COPIES,
    MOST_COMPARED,
    CodeRange,
    Node,
    NodeSplit,
    Work,
)
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import count_ones, items_from, trailing_zeros, word_at
from foldwise.runtime.jit.simd import (
    LANES,
    as_bits,
    as_floats,
    largest,
    load,
    maximum,
    running_sum,
    spread,
    store,
    where,
)

COUNTING, RANKING, COMPARING, NO_WAY = range(4)

_ROUNDING = 2.0**-22  # More than two scores can lose to one step in float32.
_SHORT_RUN = 24  # Of a class's rows, for which a loop of its own does not pay.
# Rough cycles.
_SCORING_COST = 16  # For a class in a vector of cuts.
_COUNTING_COST = 2  # For a row.
_RANKING_COST = 9
_SORTING_COST = 100


@inner_kernel
def cheapest_way(work: Work, node: Node, n_codes: int, gathering_cost: int) -> int:
    """For a range of `n_codes`. All ways but counting cost `gathering_cost` more for each row."""
    n_rows, scoring = node.n_rows, _SCORING_COST * (node.k + 1)
    by_code, by_row = (n_codes + LANES - 1) // LANES, (n_rows + LANES - 1) // LANES  # Vectors.
    room = len(work.bins) // COPIES
    way, least = NO_WAY, _SORTING_COST * n_rows + by_row * scoring // 4
    cost = by_row * scoring + _RANKING_COST * n_rows + (n_codes >> 4)
    if (cost < least) & (by_row * LANES * node.k <= room):
        way, least = RANKING, cost
    cost = by_row * (scoring + n_rows)
    if (cost < least) & (n_rows <= MOST_COMPARED):
        way, least = COMPARING, cost
    cost = by_code * scoring + (_COUNTING_COST - gathering_cost) * n_rows
    return COUNTING if (cost <= least) & (by_code * LANES * node.k <= room) else way


@inner_kernel
def gather(work: Work, node: Node, column: int) -> tuple[int, int]:
    """Copy the node's codes for a column to `work.codes`. Return the lowest and the highest."""
    keep_compact()
    source = items_from(node.codes, column * node.column_step)
    rows = items_from(work.rows, 2 * node.first)
    codes, step, mask = items_from(work.codes, 0), node.code_bytes, node.mask
    for i in range(node.n_rows):
        codes[i] = word_at(source, rows[2 * i] * step) & mask
    lowest = highest = spread(codes[0])
    store(work.codes, node.n_rows, lowest)  # So the last vector holds only codes of the node.
    for first in range(0, node.n_rows, LANES):
        some = load(work.codes, first)
        lowest, highest = where(some < lowest, some, lowest), maximum(highest, some)
    return -int64(largest(spread(0) - lowest)), int64(largest(highest))


@inner_kernel
def count_codes(work: Work, node: Node, column: int, lowest: int, highest: int) -> int:
    """Fill `work.bins` by (class, code), and return the number of a class's bins.

    Many rows take turns among copies of the histogram, so that none waits for the last.
    """
    keep_compact()
    source = items_from(node.codes, column * node.column_step)
    rows = items_from(work.rows, 2 * node.first)
    bins, step, mask, i = items_from(work.bins, 0), node.code_bytes, node.mask, 0
    n_bins = (highest - lowest + LANES) & -LANES
    n_cells = n_bins * node.k
    if node.n_rows < _SHORT_RUN * node.k:
        labels = items_from(work.labels, 0)
        for j in range(node.n_rows):
            code = word_at(source, rows[2 * j] * step) & mask
            bins[labels[j] * n_bins - lowest + code] += rows[2 * j + 1]
        return n_bins
    apart = n_cells * (COPIES * node.n_rows > n_cells)
    for label in range(node.k):
        own, end = label * n_bins - lowest, 2 * work.ends[label]
        while i + 2 * COPIES <= end:  # Unrolled here, since the kernel is kept compact.
            bins[own + (word_at(source, rows[i] * step) & mask)] += rows[i + 1]
            bins[own + apart + (word_at(source, rows[i + 2] * step) & mask)] += rows[i + 3]
            bins[own + 2 * apart + (word_at(source, rows[i + 4] * step) & mask)] += rows[i + 5]
            bins[own + 3 * apart + (word_at(source, rows[i + 6] * step) & mask)] += rows[i + 7]
            i += 2 * COPIES
        while i < end:
            bins[own + (word_at(source, rows[i] * step) & mask)] += rows[i + 1]
            i += 2
    copies = work.bins
    for first in range(0, apart, LANES):
        total = spread(0)
        for copy in range(COPIES):
            total = total + load(copies, copy * n_cells + first)
            store(copies, copy * n_cells + first, spread(0))
        store(copies, first, total)
    return n_bins


@inner_kernel
def count_ranks(work: Work, node: Node, lowest: int, highest: int) -> int:
    """As `count_codes`, with bins only for the gathered codes, which it lists in `work.code_of`."""
    keep_compact()
    codes, held, n_held = items_from(work.codes, 0), items_from(work.held, 0), 0
    before, code_of = items_from(work.held_before, 0), items_from(work.code_of, 0)
    labels, rows = items_from(work.labels, 0), items_from(work.rows, 2 * node.first)
    for i in range(node.n_rows):
        held[codes[i] >> 6] |= 1 << (codes[i] & 63)
    for word in range(lowest >> 6, (highest >> 6) + 1):
        before[word] = n_held
        n_held += count_ones(held[word])
    bins, n_bins = items_from(work.bins, 0), (n_held + LANES - 1) & -LANES
    for i in range(node.n_rows):
        code = codes[i]
        rank = before[code >> 6] + count_ones(held[code >> 6] & (1 << (code & 63)) - 1)
        code_of[rank] = code
        bins[labels[i] * n_bins + rank] += rows[2 * i + 1]
    for word in range(lowest >> 6, (highest >> 6) + 1):
        held[word] = 0
    return n_bins


@inner_kernel
def screen_cuts(work: Work, node: Node, way: int, n_cuts: int, to_match: float) -> float:
    """Fill `work.sums`, `filled` and `scores`, and clear the bins.

    Return a bar that the best cuts' rough scores pass. It is 0 if no cut parts the rows, and
    negative if none can reach `to_match`.
    """
    keep_compact()
    codes, rows = items_from(work.codes, 0), items_from(work.rows, 2 * node.first)
    totals, ends = items_from(work.whole_totals, 0), items_from(work.ends, 0)
    bins, sums, k, zeros = work.bins, work.sums, node.k, spread(0)
    place = LANES * len(work.classes)  # The sums before this stay zero.
    carried, whole = items_from(sums, 0), spread(int64(node.weight))
    top = nothing = as_floats(zeros)
    for first in range(0, n_cuts, LANES):
        left, filled, left_squares, right_squares, i = zeros, zeros, nothing, nothing, 0
        for label in range(k):
            if way == COMPARING:
                cuts, on_left, filled = load(work.codes, first), zeros, whole
                while i < ends[label]:
                    on_left = where(
                        cuts < spread(codes[i]), on_left, on_left + spread(rows[2 * i + 1])
                    )
                    i += 1
            else:
                on_left = load(bins, label * n_cuts + first)
                store(bins, label * n_cuts + first, zeros)
                filled = filled | on_left
                on_left = running_sum(on_left) + spread(carried[place - LANES * (k - 1) - 1])
            store(sums, place, on_left)
            place += LANES
            left = left + on_left
            rough_left = as_floats(on_left)
            rough_right = as_floats(spread(totals[label]) - on_left)
            left_squares = left_squares + rough_left * rough_left
            right_squares = right_squares + rough_right * rough_right
        rough_left, rough_right = as_floats(left), as_floats(whole - left)
        scores = (left_squares * rough_right + right_squares * rough_left) / (
            rough_left * rough_right
        )
        scores = where(zeros < filled, where(left < whole, scores, nothing), nothing)
        store(work.scores, first, scores)
        store(work.filled, first, filled)
        top = maximum(top, scores)
    highest, slack = largest(top), 1 - _ROUNDING * (k + 12)
    return slack * highest if highest >= slack * to_match else -highest


@inner_kernel
def settle_cuts(
    work: Work, node: Node, way: int, n_cuts: int, bar: float, span: CodeRange, best: NodeSplit
) -> NodeSplit:
    """Return the better of `best` and the screened cuts that pass the bar.

    Of equal splits the widest wins, then that of the column drawn first, then the lowest.
    """
    keep_compact()
    column, lowest, _ = span
    totals, filled = items_from(work.totals, 0), items_from(work.filled, 0)
    for first in range(0, n_cuts, LANES):
        lanes = as_bits(spread(float32(bar)) < load(work.scores, first))
        while lanes:
            lane = trailing_zeros(lanes)
            lanes &= lanes - 1
            sums = items_from(work.sums, LANES * len(work.classes) + first * node.k + lane)
            left = left_squares = right_squares = 0.0
            for label in range(node.k):
                on_left = float(sums[LANES * label])
                left += on_left
                left_squares += on_left * on_left
                right_squares += (totals[label] - on_left) * (totals[label] - on_left)
            right = node.weight - left
            score = (left_squares * right + right_squares * left) / (left * right)
            if score < best.score:
                continue
            low, high = first + lane, first + lane + 1
            if way == COMPARING:
                low, above = int64(work.codes[low]), spread(-(2**31))
                lanes &= ~as_bits(load(work.codes, first) == spread(low))
                for others in range(0, n_cuts, LANES):
                    negated = spread(0) - load(work.codes, others)
                    above = where(negated < spread(-low), maximum(above, negated), above)
                high = -int64(largest(above))
            elif way == RANKING:
                low, high = int64(work.code_of[low]), int64(work.code_of[high])
            else:
                while not filled[high]:
                    high += 1
                low, high = lowest + low, lowest + high
            is_lower = (high - low == best.width) & (column == best.column) & (low < best.low)
            if (score > best.score) | (high - low > best.width) | is_lower:
                best = NodeSplit(score, high - low, column, low, high, left, 2 * left > node.weight)
    return best
