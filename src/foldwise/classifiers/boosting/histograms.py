"""Building the histograms of two siblings, and bounding what each column could gain in them.

Gradients and hessians are fixed-point integers, with a row count in the hessian's low bits. So a
cell costs one addition of a pair, a sibling's histogram is an exact difference, and no sum depends
on its order. An IN_ORDER column's bins end up as running totals.

A column with no allowed cut in a node has none below it either, so each node lists the columns
that are still *live*, and only their bins mean anything.
"""

from typing import Any

import numpy as np
from numba import float32, int32, int64, uint64

from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER, NO_BIN, PACKED_WIDTH
from foldwise.classifiers.boosting.search import may_split
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from, prefetch
from foldwise.runtime.jit.pairs import (
    RUN,
    add_pair,
    first_of,
    load_fields,
    load_pair,
    load_run,
    running_totals,
    store_run,
    zero_run,
)
from foldwise.runtime.jit.simd import LANES, largest, maximum, places, spread, where

_AHEAD, _FAR_AHEAD = 16, 48  # Rows are fetched so many before their turn.
_ONE, _TWO, _THREE, _FOUR = (np.uint64(n) for n in range(1, 5))
_ERROR = 8e-7  # More than the relative error of any float32 here, or of a cut's worth.
_NO_CUT = np.float32(-1)


@inner_kernel
def clear(panel: Any, sums: Any) -> None:
    keep_compact()
    cell, end = panel.first, panel.stop
    while cell < end:
        store_run(sums, cell, zero_run())
        cell += RUN


@inner_kernel
def add_rows(layout: Any, pairs: Any, panel: Any, rows: Any, n_rows: int, sums: Any) -> None:
    """Add the first `n_rows` of `rows` to a panel's bins in the histogram `sums`."""
    keep_compact()
    sums, width = sums[panel.first :], uint64(panel.width)
    if not width:
        entries, row_starts = layout.sparse, layout.row_starts[panel.start :]
        for position in range(uint64(n_rows)):
            row, later = uint64(rows[position]), rows[position + uint64(_AHEAD)]
            prefetch(pairs, later)
            prefetch(entries, row_starts[min(uint64(later), uint64(len(pairs)))])
            pair = load_pair(pairs, row)
            for at in range(uint64(row_starts[row]), uint64(row_starts[row + _ONE])):
                add_pair(sums, entries[at], pair)
        return
    if len(layout.packed):
        packed, offsets = layout.packed[panel.start :], layout.offsets[panel.first_column :]
        _add_packed(packed, width, offsets, pairs, rows, n_rows, sums)
        return
    dense = layout.dense[panel.start :]
    for position in range(uint64(n_rows)):
        row, later = uint64(rows[position]), uint64(rows[position + uint64(_AHEAD)])
        prefetch(pairs, later)
        prefetch(dense, later * width)
        pair, at, last = load_pair(pairs, row), row * width, row * width + width
        while at + _FOUR <= last:
            add_pair(sums, dense[at], pair)
            add_pair(sums, dense[at + _ONE], pair)
            add_pair(sums, dense[at + _TWO], pair)
            add_pair(sums, dense[at + _THREE], pair)
            at += _FOUR
        while at < last:
            add_pair(sums, dense[at], pair)
            at += _ONE


@inner_kernel
def _add_packed(
    packed: Any, width: int, offsets: Any, pairs: Any, rows: Any, n_rows: int, sums: Any
) -> None:
    """A packed panel has so few columns that where their bins begin stays in registers."""
    starts = (
        *(items_from(sums, offsets[0]), items_from(sums, offsets[1]), items_from(sums, offsets[2])),
        *(items_from(sums, offsets[3]), items_from(sums, offsets[4]), items_from(sums, offsets[5])),
        *(items_from(sums, offsets[6]), items_from(sums, offsets[7])),
    )
    for position in range(uint64(n_rows)):
        row, later = uint64(rows[position]), uint64(rows[position + uint64(_FAR_AHEAD)])
        prefetch(pairs, later)
        prefetch(packed, later * width)
        pair, bins = load_pair(pairs, row), items_from(packed, row * width)
        for at in range(PACKED_WIDTH):
            add_pair(starts[at], _TWO * bins[at], pair)
            if uint64(at + 1) == width:
                break


@inner_kernel
def complete(columns: Any, live: Any, node: Any, sums: Any, parent: Any, has_parent: bool) -> None:
    """Finish the `live` columns of the node's `sums`, and take them from its parent's."""
    keep_compact()
    for place in range(len(live)):
        column, before = columns[uint64(live[place].column)], zero_run()
        if column.skipped == NO_BIN:  # Then none is skipped in this panel.
            break
        cell, stop = column.first, column.stop
        while cell < stop:
            before, cell = before + load_run(sums, cell), cell + RUN
        g, h = first_of(running_totals(before)[1])
        skipped = sums[uint64(column.skipped)]
        skipped.g, skipped.h = skipped.g + node.g - g, skipped.h + node.h - h
    for place in range(len(live)):
        column, before = columns[uint64(live[place].column)], zero_run()
        cell, stop, in_order = column.first, column.stop, column.kind == IN_ORDER
        while cell < stop:
            run = load_run(sums, cell)
            if in_order:
                run, total = running_totals(run)
                run, before = run + before, before + total
                store_run(sums, cell, run)
            if has_parent:
                store_run(parent, cell, load_run(parent, cell) - run)
            cell += RUN


@inner_kernel
def screen(columns: Any, chosen: Any, plan: Any, node: Any, sums: Any, live: Any) -> int:
    """List in `live` the `chosen` columns that may have an allowed cut, and return how many.

    Each gets a bound on the worth of its cuts, so few need an exact search. A cut that sends left
    a share x of the curvature, and y more gradient than that share would have, is worth
    y**2 / (x * (1 - x)) more than no cut. Every rounding errs upwards.

    Searching every column exactly takes two to three times as long on satellite and spambase.
    """
    keep_compact()
    mask, curvature = (1 << plan.count_bits) - 1, node.h + 2 * plan.l2
    mean, least = node.g / curvature, max(plan.min_hessian / curvature * (1 - _ERROR), 1e-25)
    scale, l2 = spread(float32(1 / curvature)), spread(float32(plan.l2 / curvature))
    means, slack = spread(float32(mean)), spread(float32(1e3 * (_ERROR * mean) ** 2 + 1e-30))
    lowest, highest = spread(float32(least)), spread(float32(1 + _ERROR - least))
    too_few = spread(int32(plan.min_leaf - 1))
    too_many = spread(int32((node.h & mask) - plan.min_leaf + 1))
    none, whole, tiny = spread(_NO_CUT), spread(float32(1 - _ERROR)), spread(float32(1e-12))
    n_live, n_rows, min_leaf = uint64(0), node.h & mask, plan.min_leaf
    for place in range(len(chosen) * may_split(plan, node)):
        number = chosen[place].column
        column, bound = columns[uint64(number)], np.inf
        if column.stop - column.first == 2:  # One cut does not fill a vector.
            g, h = sums[uint64(column.first)].g, sums[uint64(column.first)].h
            low, high = h + plan.l2 + 1e-9, node.h - h + plan.l2 + 1e-9
            worth = (float(g) ** 2 * high + float(node.g - g) ** 2 * low) / (low * high)
            is_allowed = min(h & mask, n_rows - (h & mask)) >= min_leaf
            bound = worth * (1 + _ERROR) if is_allowed else -1.0
        elif plan.is_screened & (column.kind != GROUPED):
            best, g, h, stop = none, 0, 0, column.stop
            for is_missing_left in range(1 + (column.has_missing & (column.kind == IN_ORDER))):
                if is_missing_left:
                    g, h = sums[stop - 1].g - sums[stop - 2].g, sums[stop - 1].h - sums[stop - 2].h
                    stop -= 2
                cell = column.first
                while cell < stop:
                    left_g, left_h, count = load_fields(sums, cell, g, h, mask)
                    x = left_h * scale + l2
                    y, rest = left_g * scale - means * x, whole - x
                    gain = (y * y + slack) / (x * where(rest < tiny, tiny, rest))
                    gain = where(lowest < x, where(x < highest, gain, none), none)
                    gain = where(too_few < count, where(count < too_many, gain, none), none)
                    gain = where(places() < spread(int32(stop - cell)), gain, none)
                    best, cell = maximum(best, gain), cell + LANES
            most = largest(best)
            bound = curvature * (mean * mean * (1 + _ERROR) + 1.002 * most) if most >= 0 else -1.0
        live[n_live].column, live[n_live].bound = number, bound
        n_live += uint64(bound >= 0)
    return int64(n_live)
