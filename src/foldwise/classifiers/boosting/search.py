"""The search of a node's histogram for its best split."""

from typing import Any

import numpy as np
from numba import float32, int64, uint64

from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER
from foldwise.classifiers.boosting.state import N_GROUPS, Offers, Plan
from foldwise.runtime.arrays import Bytes, Ints
from foldwise.runtime.jit.compiling import inner_kernel

_ROUNDING = 1e-6


@inner_kernel
def search_node(
    columns: Any,
    plan: Plan,
    sums: Any,
    offers: Offers,
    groups: Bytes,
    node: Any,
    seed: int,
    level_penalty: float,
) -> None:
    """Record the node's best split. Its gain stays 0 if none helps."""
    n_wanted, n_cuts = plan.n_tried_columns, plan.n_tried_cuts
    unsplit = _worth(float32(node.g), float32(node.h) + float32(plan.l2), float32(plan.max_value))
    to_beat = (1 + _ROUNDING) * unsplit
    if plan.is_monotone:  # Bounds can force a step that is worth less than nothing.
        to_beat = bounded_step(plan, node, node.g, node.h)[1]
        to_beat += _ROUNDING * abs(to_beat)
    for number in range(len(columns)):
        if (mixed(seed, number) * (len(columns) - number)) >> 31 >= n_wanted:
            continue
        n_wanted -= 1
        column, n_free = columns[number], 0
        if column.kind == GROUPED:
            n_offers, n_free = offer_groups(plan, column, node, sums, offers, groups)
        else:
            n_offers = _offer_bins(column, sums, offers)
            if n_offers > n_cuts and column.kind == IN_ORDER:
                stride, shift = n_offers / n_cuts, mixed(~seed, number) / 2**31
                for kept in range(n_cuts):
                    at = uint64((kept + shift) * stride)
                    offers.g[kept], offers.h[kept] = offers.g[at], offers.h[at]
                    offers.cuts[kept] = offers.cuts[at]
                n_offers = n_cuts
        if plan.is_monotone:
            best, worth, direction = _best_bounded_offer(plan, column, node, sums, offers, n_offers)
        else:
            best, worth = _best_offer(plan, node.g, node.h, offers.g, offers.h, n_offers)
            direction = 0
        gain = worth - to_beat - level_penalty * n_free
        if gain > node.gain:
            node.gain, node.column, node.cut = gain, number, offers.cuts[best]
            node.left_g, node.left_h = offers.g[best], offers.h[best]
            node.direction = direction


@inner_kernel
def _offer_bins(column: Any, sums: Any, offers: Offers) -> int:
    """Offer a cut at each bin that has rows; return how many.

    Cut b sends left bin b, with those before it if the column is IN_ORDER. Cut ~b also sends
    missing values left.
    """
    n_offers, g, h = uint64(0), 0, 0
    carried = -1 if column.kind == IN_ORDER else 0
    for cell in range(uint64(column.first), uint64(column.stop)):
        cell_h = sums[cell].h
        g, h = (g & carried) + sums[cell].g, (h & carried) + cell_h
        offers.g[n_offers], offers.h[n_offers], offers.cuts[n_offers] = g, h, cell
        n_offers += uint64(cell_h != 0)
    n_plain = int64(n_offers) - (column.kind == IN_ORDER)  # The last would send all rows left.
    g, h = sums[column.stop - 1].g, sums[column.stop - 1].h
    n_more = max(n_plain - 1, 0) if column.has_missing & carried and h else 0
    for plain in range(n_more):
        more = uint64(n_plain + plain)
        offers.g[more], offers.h[more] = offers.g[plain] + g, offers.h[plain] + h
        offers.cuts[more] = ~offers.cuts[plain]
    return n_plain + n_more


@inner_kernel
def offer_groups(
    plan: Plan, column: Any, node: Any, sums: Any, offers: Offers, groups: Bytes
) -> tuple[int, int]:
    """Put a column's levels in `groups` by their smoothed pull, which spares a sort.

    Even groups pull down and odd ones up, strongest first. Cut c sends left the groups c, c - 2,
    and so on. Rare levels are in no group. Return the number of offers, and of levels beyond two
    that were free to move.
    """
    n_sides = min(N_GROUPS // 2, column.stop - column.first)
    mean, mask = node.g / node.h, (1 << plan.count_bits) - 1
    strongest, n_free = 1e-30, -2
    for group in range(2 * n_sides):
        offers.g[group], offers.h[group], offers.cuts[group] = 0, 0, group
    for is_placing in range(2):
        for cell in range(uint64(column.first), uint64(column.stop)):
            g, h, groups[cell] = sums[cell].g, sums[cell].h, N_GROUPS
            if h & mask >= plan.min_level:
                pull = (g - mean * h) / (h + plan.level_smoothing)
                strongest = max(strongest, abs(pull))
                if is_placing:
                    group = 2 * int64((n_sides - 0.5) * (1 - abs(pull) / strongest)) + (pull > 0)
                    groups[cell] = group
                    offers.g[uint64(group)] += g
                    offers.h[uint64(group)] += h
                    n_free += 1
    for group in range(2, 2 * n_sides):
        offers.g[group] += offers.g[group - 2]
        offers.h[group] += offers.h[group - 2]
    return 2 * n_sides, max(n_free, 0)


@inner_kernel
def _best_offer(
    plan: Plan, g: int, h: int, left_g: Ints, left_h: Ints, n_offers: int
) -> tuple[int, Any]:
    """The first best offer and the worth of its two sides, which is 0 if none is allowed."""
    l2, limit, least = float32(plan.l2), float32(plan.max_value), float32(plan.min_hessian)
    best, mask = 0, (1 << plan.count_bits) - 1
    fewest, most = plan.min_leaf, (h & mask) - plan.min_leaf
    for offer in range(n_offers):
        left, right, count = (
            float32(left_h[offer]),
            float32(h - left_h[offer]),
            left_h[offer] & mask,
        )
        worth = _worth(float32(left_g[offer]), left + l2, limit)
        worth += _worth(float32(g - left_g[offer]), right + l2, limit)
        allowed = (count >= fewest) & (count <= most) & (left >= least) & (right >= least)
        # Positive floats sort as their bits do, and a maximum of integers vectorises.
        key = (int64(np.float32(worth).view(np.int32)) << 32) - offer
        best = max(best, key if allowed else 0)
    return -best & 0xFFFFFFFF, np.int32((best + 0xFFFFFFFF) >> 32).view(np.float32)


@inner_kernel
def _best_bounded_offer(
    plan: Plan, column: Any, node: Any, sums: Any, offers: Offers, n_offers: int
) -> tuple[int, Any, int]:
    """As `_best_offer`, under monotone constraints. Also return the direction that it keeps."""
    best, best_worth, best_direction, mask = 0, -np.inf, 0, (1 << plan.count_bits) - 1
    missing_h = sums[column.stop - 1].h if column.has_missing else 0
    for offer in range(n_offers):
        g, h = offers.g[offer], offers.h[offer]
        left, left_worth = bounded_step(plan, node, g, h)
        right, right_worth = bounded_step(plan, node, node.g - g, node.h - h)
        parts_off_missing = (offers.cuts[offer] >= 0) & (node.h - h == missing_h)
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
def bounded_step(plan: Plan, node: Any, g: int, h: int) -> tuple[float, float]:
    """The Newton step for some of a node's rows, held within its bounds, and that step's worth."""
    curvature = h + plan.l2 + plan.min_hessian * _ROUNDING
    step = min(max(g / curvature, node.low), node.high)
    return step, step * (2.0 * g - step * curvature)


@inner_kernel
def bound_children(plan: Plan, node: Any, left: Any, right: Any) -> None:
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
def _worth(g: Any, h: Any, limit: Any) -> Any:
    """Twice the fall in loss from a Newton step of at most `limit`."""
    size = abs(g)
    step = size / h
    step = step if step < limit else limit
    return step * (size + size - step * h)


@inner_kernel
def mixed(seed: int, number: int) -> int:
    """31 random bits, from the SplitMix generator."""
    bits = uint64(seed) + uint64(number + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    return int64(((bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)) >> uint64(33))
