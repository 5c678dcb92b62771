"""The search of a node's histogram for its best split."""

from typing import Any

import numpy as np
from numba import float32, int64, uint64

from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER
from foldwise.classifiers.boosting.state import N_GROUPS
from foldwise.classifiers.trees.drawing import split_mix
from foldwise.runtime.arrays import Bytes, Ints
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact

_ROUNDING = 1e-6
_G, _H, _CUT = range(3)


@inner_kernel
def search_node(layout: Any, plan: Any, space: Any, node: Any, seed: int) -> None:
    """Record the node's best split, or the first of equals. Its gain stays 0 if none helps.

    The live column with the highest bound is searched first, which rules out most others.
    """
    keep_compact()
    columns, sums, offers = layout.columns, space.pool[node.slot], space.offers
    live, drawn, tried = space.live[node.slot], space.drawn, space.tried
    n_wanted, n_cuts = plan.n_tried_columns, plan.n_tried_cuts
    unsplit = _worth(float32(node.g), float32(node.h) + float32(plan.l2), float32(plan.max_value))
    to_beat = (1 + _ROUNDING) * unsplit
    if plan.is_monotone:  # Bounds can force a step that is worth less than nothing.
        to_beat = bounded_step(plan, node, node.g, node.h)[1]
        to_beat += _ROUNDING * abs(to_beat)
    for number in range(len(columns) if n_wanted < len(columns) else 0):
        drawn[number] = (random_bits(seed, number) * (len(columns) - number)) >> 31 < n_wanted
        n_wanted -= drawn[number]
    n_tried, top, highest, luckiest = 0, 0, -np.inf, -1
    for panel in range(len(layout.panels)):
        first = layout.panels[panel].first_column
        for place in range(uint64(first), uint64(first + space.n_live[node.slot, panel])):
            tried[uint64(n_tried)] = each = live[place]
            is_drawn = drawn[uint64(each.column)]
            if is_drawn & (each.bound > highest):
                top, highest = n_tried, each.bound
            n_tried += is_drawn
    for panel in range(0 if n_tried else len(layout.panels)):  # Most columns may have no cut.
        first = layout.panels[panel].first_column
        for at in range(first, first + space.n_live[node.slot, panel]):
            luck = random_bits(seed, live[at].column)
            if luck > luckiest:
                tried[0] = live[at]
                n_tried, luckiest = 1, luck
    for turn in range(n_tried):
        each = tried[uint64(turn - (turn <= top) if turn else top)]
        if each.bound - to_beat < node.gain:
            continue
        number = each.column
        column, n_free = columns[number], 0
        if column.kind == GROUPED:
            n_offers, n_free = offer_groups(plan, column, node, sums, offers, space.marks)
        else:
            n_offers = _offer_bins(column, sums, offers)
            if n_offers > n_cuts and column.kind == IN_ORDER:
                stride, shift = n_offers / n_cuts, random_bits(~seed, number) / 2**31
                for kept in range(n_cuts):
                    at = uint64((kept + shift) * stride)
                    offers[_G, kept], offers[_H, kept] = offers[_G, at], offers[_H, at]
                    offers[_CUT, kept] = offers[_CUT, at]
                n_offers = n_cuts
        if plan.is_monotone:
            best, worth, direction = _best_bounded_offer(plan, column, node, sums, offers, n_offers)
        else:
            best, worth = _best_offer(plan, node.g, node.h, offers, n_offers)
            direction = 0
        gain = worth - to_beat - space.progress[0].level_penalty * n_free
        if (gain > node.gain) | ((gain == node.gain) & (number < node.column)):
            node.gain, node.column, node.cut = gain, number, offers[_CUT, best]
            node.left_g, node.left_h = offers[_G, best], offers[_H, best]
            node.direction = direction


@inner_kernel
def _offer_bins(column: Any, sums: Any, offers: Ints) -> int:
    """Offer a cut at each bin that has rows; return how many.

    Cut b sends left bin b, with those before it if the column is IN_ORDER. Cut ~b also sends
    missing values left.
    """
    keep_compact()
    n_offers, before = uint64(0), 0
    carried = -1 if column.kind == IN_ORDER else 0
    for cell in range(uint64(column.first), uint64(column.stop)):
        g, h = sums[cell].g, sums[cell].h
        offers[_G, n_offers], offers[_H, n_offers], offers[_CUT, n_offers] = g, h, cell
        n_offers, before = n_offers + uint64(h != before), h & carried
    n_plain = int64(n_offers) - (column.kind == IN_ORDER)  # The last would send all rows left.
    last, known = sums[column.stop - 1], sums[column.stop - 2]
    g, h = last.g - known.g, last.h - known.h
    n_more = max(n_plain - 1, 0) if column.has_missing & carried and h else 0
    for plain in range(n_more):
        more = uint64(n_plain + plain)
        offers[_G, more], offers[_H, more] = offers[_G, plain] + g, offers[_H, plain] + h
        offers[_CUT, more] = ~offers[_CUT, plain]
    return n_plain + n_more


@inner_kernel
def offer_groups(
    plan: Any, column: Any, node: Any, sums: Any, offers: Ints, groups: Bytes
) -> tuple[int, int]:
    """Put a column's levels in `groups` by their smoothed pull, which spares a sort.

    Even groups pull down and odd ones up, strongest first. Cut c sends left the groups c, c - 2,
    and so on. Rare levels are in no group. Return the number of offers, and of levels beyond two
    that were free to move.
    """
    keep_compact()
    n_sides = min(N_GROUPS // 2, column.stop - column.first)
    mean, mask = node.g / node.h, (1 << plan.count_bits) - 1
    strongest, n_free = 1e-30, -2
    for group in range(2 * n_sides):
        offers[_G, group], offers[_H, group], offers[_CUT, group] = 0, 0, group
    for is_placing in range(2):
        for cell in range(uint64(column.first), uint64(column.stop)):
            g, h, groups[cell] = sums[cell].g, sums[cell].h, N_GROUPS
            if h & mask >= plan.min_level:
                pull = (g - mean * h) / (h + plan.level_smoothing)
                strongest = max(strongest, abs(pull))
                if is_placing:
                    group = 2 * int64((n_sides - 0.5) * (1 - abs(pull) / strongest)) + (pull > 0)
                    groups[cell] = group
                    offers[_G, uint64(group)] += g
                    offers[_H, uint64(group)] += h
                    n_free += 1
    for group in range(2, 2 * n_sides):
        offers[_G, group] += offers[_G, group - 2]
        offers[_H, group] += offers[_H, group - 2]
    return 2 * n_sides, max(n_free, 0)


@inner_kernel
def _best_offer(plan: Any, g: int, h: int, offers: Ints, n_offers: int) -> tuple[int, Any]:
    """The first best offer and the worth of its two sides, which is 0 if none is allowed."""
    keep_compact()
    l2, limit, least = float32(plan.l2), float32(plan.max_value), float32(plan.min_hessian)
    best, best_worth, mask = 0, float32(0), (1 << plan.count_bits) - 1
    fewest, most = plan.min_leaf, (h & mask) - plan.min_leaf
    for offer in range(n_offers):
        left_g, left_h = offers[_G, offer], offers[_H, offer]
        left, right, count = float32(left_h), float32(h - left_h), left_h & mask
        worth = _worth(float32(left_g), left + l2, limit)
        worth += _worth(float32(g - left_g), right + l2, limit)
        allowed = (count >= fewest) & (count <= most) & (left >= least) & (right >= least)
        is_better = allowed & (worth > best_worth)
        best, best_worth = (offer, worth) if is_better else (best, best_worth)
    return best, best_worth


@inner_kernel
def _best_bounded_offer(
    plan: Any, column: Any, node: Any, sums: Any, offers: Ints, n_offers: int
) -> tuple[int, Any, int]:
    """As `_best_offer`, under monotone constraints. Also return the direction that it keeps."""
    keep_compact()
    best, best_worth, best_direction, mask = 0, -np.inf, 0, (1 << plan.count_bits) - 1
    missing_h = missing_hessian(column, sums)
    for offer in range(n_offers):
        g, h = offers[_G, offer], offers[_H, offer]
        left, left_worth = bounded_step(plan, node, g, h)
        right, right_worth = bounded_step(plan, node, node.g - g, node.h - h)
        parts_off_missing = (offers[_CUT, offer] >= 0) & (node.h - h == missing_h)
        direction = 0 if parts_off_missing else column.direction
        if (
            (left_worth + right_worth > best_worth)
            & ((right - left) * direction >= 0)
            & (min(h & mask, (node.h - h) & mask) >= plan.min_leaf)
            & (min(h, node.h - h) >= plan.min_hessian)
        ):
            best, best_worth, best_direction = offer, left_worth + right_worth, direction
    return best, float32(best_worth), best_direction


@inner_kernel
def missing_hessian(column: Any, sums: Any) -> int:
    known = sums[column.stop - 2].h * (column.kind == IN_ORDER)
    return (sums[column.stop - 1].h - known) * column.has_missing


@inner_kernel
def bounded_step(plan: Any, node: Any, g: int, h: int) -> tuple[float, float]:
    """The Newton step for some of a node's rows, held within its bounds, and that step's worth."""
    curvature = h + plan.l2 + plan.min_hessian * _ROUNDING
    step = min(max(g / curvature, node.low), node.high)
    return step, step * (2.0 * g - step * curvature)


@inner_kernel
def bound_children(plan: Any, node: Any, left: Any, right: Any) -> None:
    """A constrained split holds each side's descendants to its own side of their midpoint."""
    left.low, left.high, right.low, right.high = node.low, node.high, node.low, node.high
    if node.direction:
        both = (
            bounded_step(plan, node, left.g, left.h)[0]
            + bounded_step(plan, node, right.g, right.h)[0]
        )
        if node.direction > 0:
            left.high = right.low = both / 2
        else:
            left.low = right.high = both / 2


@inner_kernel
def may_split(plan: Any, node: Any) -> bool:
    has_rows = node.h & ((1 << plan.count_bits) - 1) >= plan.min_split
    return has_rows & (node.h >= 2 * plan.min_hessian) & (node.depth < plan.max_depth)


@inner_kernel
def _worth(g: Any, h: Any, limit: Any) -> Any:
    """Twice the fall in loss from a Newton step of at most `limit`."""
    size = abs(g)
    step = size / h
    step = step if step < limit else limit
    return step * (size + size - step * h)


@inner_kernel
def random_bits(seed: int, number: int) -> int:
    """31 random bits."""
    return int64(uint64(split_mix(seed, number + 1)) >> uint64(33))
