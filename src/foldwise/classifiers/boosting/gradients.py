"""The passes over all rows that begin and end a tree."""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.row_sets import CHUNK, list_rows
from foldwise.classifiers.boosting.search import bounded_step, random_bits
from foldwise.classifiers.boosting.state import FIXED_POINT
from foldwise.runtime.arrays import Floats, softmax
from foldwise.runtime.jit.compiling import borrowing_vector_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact

_LONGEST_ODDS = 1e150
_LEAST_PRODUCT = 1e-150
_ROWS_A_LOGARITHM = 64


def prior_scores(class_totals: Floats) -> Floats:
    scores = np.log(np.maximum(class_totals / class_totals.sum(), 1e-100))
    return scores - scores.mean()


def odds_of(scores: Floats) -> Floats:
    """(rows, classes) scores as the `odds` of `Rows`."""
    shares = np.maximum(softmax(scores).T, 1 / _LONGEST_ODDS)
    return shares if len(shares) > 2 else shares[1:] / shares[0]


@inner_kernel
def start_round(plan: Any, rows: Any, number: int) -> None:
    """Set the `scales` that turn `odds` into probabilities, and record the loss so far."""
    odds, scales, weights, labels = rows.odds, rows.scales, rows.weights, rows.labels
    for label in range(len(odds)):
        for row in range(len(scales)):
            total = odds[label, row] + (scales[row] if label else 0.0)
            scales[row] = 1 / total if label == len(odds) - 1 else total
    loss, start, n_rows = 0.0, 0, len(labels) * (len(rows.losses) > 0)
    while start < n_rows:  # Rows of one weight multiply their probabilities, and share a logarithm.
        stop, weight = min(start + _ROWS_A_LOGARITHM, n_rows), weights[start * plan.is_weighted]
        for row in range(start + 1, stop * plan.is_weighted):
            if weights[row] != weight:
                stop = row
                break
        product = _likelihood(odds, scales, labels, start, stop)
        while product < _LEAST_PRODUCT and stop > start + 1:
            stop = (start + stop) // 2
            product = _likelihood(odds, scales, labels, start, stop)
        loss, start = loss - weight * np.log(max(product, _LEAST_PRODUCT)), stop
    if n_rows:
        rows.losses[number] = loss / plan.total_weight


@borrowing_vector_kernel
def _likelihood(odds: Any, scales: Any, labels: Any, start: int, stop: int) -> float:
    """The product of some rows' probabilities of their own classes."""
    product, seconds = 1.0, odds[0]
    if len(scales):
        for row in range(uint64(start), uint64(stop)):
            product *= odds[labels[row], row] * scales[row]
    else:
        for row in range(uint64(start), uint64(stop)):
            is_second = float(labels[row])
            product *= (seconds[row] * is_second + (1 - is_second)) / (1 + seconds[row])
    return product


@inner_kernel
def start_tree(plan: Any, rows: Any, space: Any, root: Any, output: int, seed: int) -> float:
    """Find the gradients, sample the rows and make the root.

    Return the squared gradients over the hessians, which scales the gain that chance would give.
    """
    odds, n_rows, bits, pairs = rows.odds[output], len(rows.labels), plan.count_bits, space.pairs
    scales, weights, labels = rows.scales, rows.weights, rows.labels
    is_binary, is_weighted, is_sampled = not len(scales), plan.is_weighted, plan.is_sampled
    total_weight, most_count, most_boost = plan.total_weight, plan.most_count, plan.most_boost
    label, subsample, least = output + is_binary, plan.subsample * 2**31, plan.min_gradient
    g = h = squares = 0
    for row in range(n_rows):
        share = odds[row] / (1 + odds[row]) if is_binary else odds[row] * scales[row]
        error, unit, count = (labels[row] == label) - share, FIXED_POINT / total_weight, 1
        if is_weighted:
            unit = weights[row] / total_weight * FIXED_POINT
            count = int64(min(max(np.rint(weights[row]), 1.0), most_count)) * (weights[row] > 0)
        if is_sampled:
            boost = min(max(least / (abs(error) + _LEAST_PRODUCT), 1.0), most_boost)
            is_kept = (random_bits(~seed, row) + 0.5) * boost < subsample
            unit, count = unit * boost * is_kept, count * is_kept
        row_g = int64(error * unit)
        row_h = (((int64(abs(share - share**2) * unit) >> bits) + (count > 0)) << bits) + count
        pairs[row].g, pairs[row].h = row_g, row_h
        g, h, squares = g + row_g, h + row_h, squares + int64(error * error * unit)
    root.g, root.h, root.stop, root.n_rows = g, h, len(space.sampled), n_rows
    root.low, root.high = -plan.max_value, plan.max_value
    _list_root(space, is_sampled)
    return squares / h


@inner_kernel
def _list_root(space: Any, is_sampled: bool) -> None:
    """Give the root every row, and mark those that have a hessian as sampled."""
    for place in range(len(space.sampled)):
        word, pairs, sampled = space.words[place], space.pairs[64 * place :][:64], uint64(0)
        word.bits, word.first = ~uint64(0) >> uint64(64 - len(pairs)), 64 * place
        for bit in range(uint64(len(pairs) * is_sampled)):
            sampled |= uint64(pairs[bit].h != 0) << bit
        space.sampled[place] = sampled


@inner_kernel
def finish_tree(plan: Any, odds: Any, weights: Any, space: Any, tree: Any, n_nodes: int) -> None:
    """Give each leaf its value, and scale its rows' odds: one `exp` a leaf, not one a row."""
    keep_compact()
    listed = space.listed[0]
    for number in range(n_nodes - 1, -1, -1):
        node = tree[number]
        node.used = True
        if node.link:
            node.weight = tree[node.link].weight + tree[node.link + 1].weight
            continue
        node.value = plan.learning_rate * bounded_step(plan, node, node.g, node.h)[0]
        factor, weight, place = np.exp(node.value), 0.0, node.start
        while place < node.stop:
            place, n_listed = list_rows(space, 0, place, node.stop, CHUNK, False)
            for at in range(uint64(n_listed)):
                row = listed[at]
                odds[row] = min(max(odds[row] * factor, 1 / _LONGEST_ODDS), _LONGEST_ODDS)
            for row in listed[: n_listed * plan.is_weighted]:
                weight += weights[row]
        node.weight = weight if plan.is_weighted else node.n_rows
