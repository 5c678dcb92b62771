"""The search of a column in the usual case, which scores a whole vector of cuts at a time.

That case is Gini, on numbers with none missing, with no constraint or least size for a branch.
The split is the very one that the general search would find. A *cut* is the first code on the
right. One that no row holds scores as the next that some row does, and loses by its narrower gap.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.trees.workspace import COPIES, GINI, Limits, Node, NodeSplit, Work
from foldwise.runtime.jit.compiling import inline_kernel
from foldwise.runtime.jit.simd import (
    LANES,
    as_floats,
    largest,
    last,
    load,
    places,
    running_largest,
    running_sum,
    spread,
    store,
    where,
)

_FEW_ROWS = 256
# Rough counts of instructions.
_SORTING_COST = 100  # For a row in the general search.
_COMPARING_COST = 4  # For a row against a vector of cuts.
_SCORING_COST = 20  # For a class in a vector of cuts.


@inline_kernel
def is_usual(limits: Limits, node: Node) -> bool:
    """Sums of weights must also fit the vectors' whole numbers."""
    is_plain = (limits.criterion == GINI) & (limits.min_leaf == 1) & (not limits.random_cuts)
    return is_plain & (node.min_weight == 0) & (node.weight < 2**31)


@inline_kernel
def gather(work: Work, node: Node, column: int) -> tuple[int, int]:
    """Copy the node's codes for a column to `work.codes`. Return the lowest and the highest."""
    codes, n_rows = node.codes[column * node.column_step :], len(node.rows)
    for four in range(n_rows >> 2):  # Unrolled here, since the kernel is kept compact.
        for place in range(4):
            i = uint64(4 * four + place)
            work.codes[i] = codes[uint64(node.rows[i] * node.row_step)]
    for place in range(n_rows & 3):
        i = uint64(n_rows - 1 - place)
        work.codes[i] = codes[uint64(node.rows[i] * node.row_step)]
    lowest = highest = filler = spread(work.codes[0])
    for first in range(0, n_rows, LANES):
        some = where(places() < spread(n_rows - first), load(work.codes, first), filler)
        lowest, highest = where(some < lowest, some, lowest), where(highest < some, some, highest)
    return -int64(largest(spread(0) - lowest)), int64(largest(highest))


@inline_kernel
def search_directly(
    work: Work, node: Node, column: int, lowest: int, highest: int, best: NodeSplit
) -> tuple[bool, NodeSplit]:
    """Whether this search suits the gathered column, and the better of its splits and `best`.

    It tries every code, through a histogram; or compares each row with the codes that rows hold.
    """
    n_rows, n_cuts, n_listed = len(node.rows), highest - lowest, highest - lowest
    n_vectors, per_vector = n_cuts // LANES + 1, _SCORING_COST * (node.k + 2)
    is_binned = n_cuts > LANES
    is_listed = is_binned & (n_rows <= _FEW_ROWS) & (n_cuts > n_rows)
    cost, n_cells = n_vectors * per_vector, n_vectors * LANES * node.k
    if is_listed:
        n_listed = 0
        for i in range(n_rows):
            work.cuts[uint64(n_listed)] = work.codes[i]
            n_listed += work.codes[i] > lowest
        is_listed = (n_listed // LANES + 1) * (_COMPARING_COST * n_rows + per_vector) < cost
    if is_listed:
        is_binned, n_cuts = False, n_listed
    elif is_binned:
        if cost > _SORTING_COST * n_rows or COPIES * n_cells > len(work.bins):
            return False, best
        _fill_bins(work, node, lowest, n_vectors * LANES)

    lows = spread(0)
    for first in range(0, n_cuts + is_binned, LANES):
        cuts = load(work.cuts, first) if is_listed else places() + spread(lowest + 1 + first)
        weights = left_squares = right_squares = spread(0.0)
        lows, in_bins, i = spread(last(lows) * is_binned), spread(0), uint64(0)
        for label in range(node.k):
            if is_binned:
                place = label * n_vectors * LANES + first
                of_class = load(work.bins, place)
                store(work.bins, place, spread(0))
                in_bins = in_bins + of_class
                of_class = running_sum(of_class) + spread(work.carried[label])
                work.carried[label] = last(of_class)
            else:
                of_class = spread(0)
                while i < uint64(work.ends[label]):
                    code = spread(work.codes[i])
                    of_class = where(code < cuts, of_class + spread(work.weights[i]), of_class)
                    lows = where(code < cuts, where(lows < code, code, lows), lows)
                    i += uint64(1)
            on_left = as_floats(of_class)
            on_right = spread(work.totals[label]) - on_left
            weights = weights + on_left
            left_squares = left_squares + on_left * on_left
            right_squares = right_squares + on_right * on_right
        if is_binned:
            lows = running_largest(where(spread(0) < in_bins, cuts - spread(1), lows))
        others = spread(node.weight) - weights
        scores = (left_squares * others + right_squares * weights) / (weights * others)
        scores = where(places() < spread(n_cuts - first), scores, spread(-np.inf))
        if largest(scores) >= best.score:
            best = _better(best, column, scores, cuts, lows, weights, node.weight)
    return True, best


@inline_kernel
def _fill_bins(work: Work, node: Node, lowest: int, n_bins: int) -> None:
    """Many rows take turns among copies of the histogram, so that none waits for the last."""
    bins, n_cells, i = work.bins, n_bins * node.k, 0
    has_copies = 8 * len(node.rows) > n_cells + 256
    for label in range(node.k):
        offset, end = label * n_bins - lowest, work.ends[label]
        while has_copies & (i + COPIES <= end):
            for copy in range(COPIES):
                cell = uint64(offset + copy * n_cells + work.codes[uint64(i + copy)])
                bins[cell] += work.weights[uint64(i + copy)]
            i += COPIES
        while i < end:
            bins[uint64(offset + work.codes[uint64(i)])] += work.weights[uint64(i)]
            i += 1
        work.carried[label] = 0
    for first in range(0, n_cells * has_copies, LANES):
        total = spread(0)
        for copy in range(COPIES):
            total = total + load(bins, copy * n_cells + first)
            store(bins, copy * n_cells + first, spread(0))
        store(bins, first, total)


@inline_kernel
def _better(
    best: NodeSplit, column: int, scores: Any, cuts: Any, lows: Any, weights: Any, whole: float
) -> NodeSplit:
    """Of equal splits the widest wins, then that of the column drawn first, then the lowest."""
    score = largest(scores)
    gaps = where(scores == spread(score), cuts - lows, spread(0))
    gap = int64(largest(gaps))
    high = -int64(largest(where(gaps == spread(gap), spread(0) - cuts, spread(-(2**31)))))
    is_lower = (gap == best.gap) & (column == best.column) & (high < best.high)
    if (score > best.score) | (gap > best.gap) | is_lower:
        weight = largest(where(cuts == spread(high), weights, spread(0.0)))
        best = NodeSplit(score, gap, column, high - gap, high, weight, 2 * weight > whole)
    return best
