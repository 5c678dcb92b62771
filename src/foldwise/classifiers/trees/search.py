"""The compiled search for one node's best split: drawing columns, and choosing how to read each."""

from numba import int64

from foldwise.classifiers.trees.bits import score_bit
from foldwise.classifiers.trees.coding import NO_BIT, CodedRows
from foldwise.classifiers.trees.direct import (
    COUNTING,
    NO_WAY,
    RANKING,
    cheapest_way,
    count_codes,
    count_ranks,
    gather,
    screen_cuts,
    settle_cuts,
)
from foldwise.classifiers.trees.drawing import drawn_below
from foldwise.classifiers.trees.general import is_crowded, list_weights, search_generally
from foldwise.classifiers.trees.rough_scores import RoughSums, empty_branch
from foldwise.classifiers.trees.sparse_columns import (
    list_entries,
    may_match,
    spread_entries,
)
from foldwise.classifiers.trees.walk import LEAF
from foldwise.classifiers.trees.workspace import (
    EFFORT_PER_CALL,
    NO_SPLIT,
    CodeRange,
    Limits,
    Node,
    NodeSplit,
    Search,
    Work,
)
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from

_GATHER_COST = 2  # Rough cycles for a row.


@inner_kernel
def search_node(data: CodedRows, limits: Limits, work: Work, node: Node, paused: Search) -> Search:
    """Search drawn columns, or only the forced one, and note those that are constant.

    Drawing goes on past `max_features` until some column varies.
    """
    keep_compact()
    order, n_columns = items_from(work.order, 0), len(work.order)
    n_drawn, any_varied = paused.n_drawn, paused.any_varied
    best, effort = paused.best if n_drawn else NO_SPLIT, 0
    is_free, has_weights = node.forced == LEAF, not node.is_usual
    wanted = limits.max_features if is_free else 1
    is_sparse = len(data.entry_codes) > 0
    empty = empty_branch(limits, work, node) if is_sparse else RoughSums(0.0, 0.0, 0.0)
    for label in range(node.k * is_sparse):
        work.place_of[work.classes[label]] = label
    while (n_drawn < n_columns) & ((n_drawn < wanted) | (not any_varied)):
        if effort > EFFORT_PER_CALL:
            return Search(best, n_drawn, any_varied)
        pick = n_drawn if is_free else node.forced
        if limits.shuffle & is_free:
            pick += drawn_below(n_columns - n_drawn, node.seed, 1 + n_drawn)
        column = order[pick]
        order[pick], order[n_drawn] = order[n_drawn], column
        n_drawn += 1
        if (node.bit_sums != NO_BIT) & (items_from(data.bit_of, 0)[column] != NO_BIT):
            score, left = score_bit(data, work, node, column)
            any_varied |= score > 0
            if score > best.score:
                best = NodeSplit(score, 1, column, 0, 1, left, 2 * left > node.weight)
            continue
        if is_sparse:
            n_listed = list_entries(data, work, node, column)
            any_varied |= n_listed > 0
            effort += n_listed
            if not (
                n_listed
                and may_match(data, limits, work, node, column, n_listed, empty, best.score)
            ):
                continue
            spread_entries(data, work, node, column, n_listed)
        constant = items_from(work.constant, 2 * column)
        # Of the nodes that lie within another's rows, only its descendants come after it.
        if (constant[0] <= node.start) & (node.start < constant[1]):
            continue
        effort += node.n_rows * (node.k + 2)
        # Counting and a crowded node read the table. All else gathers first, and learns the range.
        missing, way = data.counts[column], int64(NO_WAY)
        is_direct = node.is_usual & (not data.categorical[column]) & (data.directions[column] == 0)
        if is_direct & (not data.has_missing[column]):
            way = cheapest_way(work, node, missing, int64(_GATHER_COST))
        lowest, highest = int64(0), missing - (way == COUNTING)
        if (way != COUNTING) & (is_direct or not is_crowded(data, limits, work, node, column)):
            lowest, highest = gather(work, node, column)
            way = cheapest_way(work, node, highest - lowest + 1, int64(0))
        span, varies = CodeRange(column, lowest, highest), lowest < highest
        if varies & is_direct & (way != NO_WAY) & (highest < missing):
            n_cuts = node.n_rows
            if way == COUNTING:
                n_cuts = count_codes(work, node, column, lowest, highest)
            elif way == RANKING:
                n_cuts = count_ranks(work, node, lowest, highest)
            bar = screen_cuts(work, node, way, n_cuts, best.score)
            varies = bar != 0
            if bar > 0:
                best = settle_cuts(work, node, way, n_cuts, bar, span, best)
        elif varies:
            if not has_weights:
                list_weights(work, node.of_row, node.first, node.k)
                has_weights = True
            best, varies = search_generally(data, limits, work, node, span, best)
            if is_sparse:  # The search has used the same space.
                empty_branch(limits, work, node)
        any_varied |= varies
        if not varies:
            constant[0], constant[1] = node.start, node.start + node.n_rows
    for place in range(n_drawn):  # Unshuffle, so that a node's draw depends on its seed alone.
        if order[place] >= n_drawn:
            order[order[place]] = order[place]
        order[place] = place
    return Search(best, 0, False)
