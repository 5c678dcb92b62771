"""The passes over all rows that begin and end a tree."""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.row_sets import list_rows
from foldwise.classifiers.boosting.search import bounded_step, random_bits
from foldwise.classifiers.boosting.state import FIXED_POINT
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact

_LONGEST_ODDS = 1e150
_LEAST_PRODUCT = 1e-150


@inner_kernel
def start_round(rows: Any, number: int) -> None:
    """Set the `scales` that turn `odds` into probabilities, and record the loss so far."""
    odds, scales, units, labels = rows.odds, rows.scales, rows.units, rows.labels
    for label in range(len(odds)):
        for row in range(len(scales)):
            total = odds[label, row] + (scales[row] if label else 0.0)
            scales[row] = 1 / total if label == len(odds) - 1 else total
    if len(rows.losses):  # Rows of one weight multiply their probabilities, and share a logarithm.
        loss, product, unit = 0.0, 1.0, 0.0
        for row in range(len(scales)):
            if (units[row] != unit) | (product < _LEAST_PRODUCT):
                loss, product, unit = loss - unit * np.log(product), 1.0, units[row]
            product *= max(odds[uint64(labels[row]), row] * scales[row], _LEAST_PRODUCT)
        rows.losses[number] = (loss - unit * np.log(product)) / FIXED_POINT


@inner_kernel
def start_tree(plan: Any, rows: Any, space: Any, root: Any, label: int, seed: int) -> float:
    """Find the gradients, sample the rows and make the root.

    Return the squared gradients over the hessians, which scales the gain that chance would give.
    """
    odds, n_rows, bits, pairs = rows.odds[label], len(rows.labels), plan.count_bits, space.pairs
    scales, units, counts, labels = rows.scales, rows.units, rows.counts, rows.labels
    g = h = squares = 0
    for row in range(n_rows):
        share, unit, count = odds[row] * scales[row], units[row], counts[row]
        error = (labels[row] == label) - share
        row_g = int64(error * unit)
        row_h = (((int64(abs(share - share**2) * unit) >> bits) + (count > 0)) << bits) + count
        pairs[row].g, pairs[row].h = row_g, row_h
        g, h, squares = g + row_g, h + row_h, squares + int64(error * error * unit)
    root.g, root.h, root.stop, root.n_rows = g, h, len(space.sampled), n_rows
    root.low, root.high = -plan.max_value, plan.max_value
    _sample(space, root, plan.subsample, seed)
    return squares / h


@inner_kernel
def _sample(space: Any, root: Any, share: float, seed: int) -> None:
    """Give the root every row, but take those that are not sampled out of its totals."""
    keep_compact()
    pairs, g, h = space.pairs, root.g, root.h
    for place in range(root.stop):
        word, first, sampled = space.words[place], 64 * place, uint64(0)
        n_bits = min(len(pairs) - first, 64)
        word.bits, word.first = ~uint64(0) >> uint64(64 - n_bits), first
        for bit in range(n_bits if share < 1 else 0):
            is_out, pair = (
                random_bits(~seed, first + bit) >= share * 2**31,
                pairs[uint64(first + bit)],
            )
            sampled |= uint64(not is_out) << uint64(bit)
            g, h = g - pair.g * is_out, h - pair.h * is_out
        space.sampled[place] = sampled
    root.g, root.h = g, h


@inner_kernel
def finish_tree(plan: Any, odds: Any, weights: Any, space: Any, tree: Any, n_nodes: int) -> None:
    """Give each leaf its value, and scale its rows' odds: one `exp` a leaf, not one a row."""
    keep_compact()
    for number in range(n_nodes - 1, -1, -1):
        node = tree[number]
        node.used = True
        if node.link:
            node.weight = tree[node.link].weight + tree[node.link + 1].weight
            continue
        node.value = plan.learning_rate * bounded_step(plan, node, node.g, node.h)[0]
        factor, weight = np.exp(node.value), 0.0
        rows = space.listed[: list_rows(space, node, n_nodes < 0)]
        for row in rows:
            odds[row] = min(max(odds[row] * factor, 1 / _LONGEST_ODDS), _LONGEST_ODDS)
        for row in rows[: len(rows) * plan.is_weighted]:
            weight += weights[row]
        node.weight = weight if plan.is_weighted else len(rows)
