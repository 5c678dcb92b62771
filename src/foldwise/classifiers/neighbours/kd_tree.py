"""Searching in few dimensions, where boxes around the points rule out nearly all of them.

Without it, the shuttle table takes four times as long.
"""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.neighbours.metric import Points
from foldwise.classifiers.neighbours.ranking import UNDERFLOW, Nearest, offer
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit import simd
from foldwise.runtime.jit.compiling import borrowing_kernel, inline_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import trailing_zeros
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.threads import blocks, checkpoint

_LEAF_POINTS = 96
_SAMPLE_POINTS = 12
_PAIRS_PER_CALL = 10**8
_FAR = 1e305  # Beyond every point, but short of the infinities that pad a leaf.


class _Tree(NamedTuple):
    """A `KdTree` as its search reads it. `columns` holds the points in `order`, transposed."""

    points: Points
    power: float
    nodes: Ints
    boxes: Floats
    order: Ints
    columns: Floats


class KdTree:
    """A node is (start, stop, left child or 0, column cut): a range of `order`.

    The right child follows the left. A node's box is each column's least and greatest value.
    """

    def __init__(self, points: Points, members: Ints, power: float) -> None:
        n_points, n_dense = len(members), points.matrix.shape[1]
        order, nodes = members.copy(), np.zeros((1 + 8 * n_points // _LEAF_POINTS, 4), np.int64)
        self._pivots = np.empty(len(nodes))
        nodes = nodes[: _split(points.matrix, order, nodes, self._pivots)]
        self._largest_leaf = int((nodes[:, 1] - nodes[:, 0])[nodes[:, 2] == 0].max())
        checkpoint()
        columns, boxes = np.zeros((n_dense, n_points + LANES)), np.empty((len(nodes), 2, n_dense))
        _fill_boxes(points.matrix, order, nodes, columns, boxes)
        self._tree = _Tree(points, power, nodes, boxes, order, columns)

    def search(self, queries: Points, nearest: Nearest) -> int:
        """Fill each query's list, and return how many points that took reading."""
        n_nodes, room = len(self._tree.nodes), self._largest_leaf + 2 * LANES
        scratch = (
            np.empty(n_nodes, np.int64),
            np.empty(n_nodes),
            np.empty(room),
            np.empty(room, np.int64),
        )
        # Memory is the bottleneck, and queries in the order of their leaves find it in cache.
        leaves = np.empty(len(queries.matrix), np.int64)
        _find_leaves(queries.matrix, self._tree.nodes, self._pivots, leaves)
        by_leaf, n_read = leaves.argsort(), 0
        for block in blocks(len(leaves), 1 + _PAIRS_PER_CALL // len(self._tree.order)):
            checkpoint()
            n_read += _offer_leaves(queries, by_leaf[block], self._tree, scratch, nearest)
        return n_read


@borrowing_kernel
def _split(dense: Floats, order: Ints, nodes: Ints, pivots: Floats) -> int:
    """Cut nodes at a sample's mean along its widest column, while there is room. Count them."""
    keep_compact()
    nodes[0, 1], n_nodes, node = len(order), 1, 0
    while node < n_nodes and n_nodes + 2 <= len(nodes):
        start, stop = nodes[node, 0], nodes[node, 1]
        if stop - start > _LEAF_POINTS:
            widest, axis, pivot = -1.0, 0, 0.0
            step = (stop - start) // _SAMPLE_POINTS
            for col in range(dense.shape[1]):
                first, total, squares = dense[order[start], col], 0.0, 0.0
                for sample in range(_SAMPLE_POINTS):
                    offset = dense[order[start + sample * step], col] - first
                    total += offset
                    squares += offset * offset
                spread = squares - total * total / _SAMPLE_POINTS
                if spread > widest:
                    widest, axis, pivot = spread, col, first + total / _SAMPLE_POINTS
            middle = start
            for place in range(np.uint64(start), np.uint64(stop)):
                point = order[place]
                order[place] = order[np.uint64(middle)]
                order[np.uint64(middle)] = point
                middle += dense[np.uint64(point), np.uint64(axis)] < pivot
            if not start < middle < stop:  # Any cut is valid, since boxes may overlap.
                middle = (start + stop) // 2
            nodes[node, 2], nodes[node, 3], pivots[node] = n_nodes, axis, pivot
            nodes[n_nodes, 0], nodes[n_nodes, 1] = start, middle
            nodes[n_nodes + 1, 0], nodes[n_nodes + 1, 1] = middle, stop
            n_nodes += 2
        node += 1
    return n_nodes


@borrowing_kernel
def _find_leaves(dense: Floats, nodes: Ints, pivots: Floats, starts: Ints) -> None:
    for row in range(len(dense)):
        node = np.uint64(0)
        while nodes[node, 2]:
            goes_right = dense[row, np.uint64(nodes[node, 3])] >= pivots[node]
            node = np.uint64(nodes[node, 2] + goes_right)
        starts[row] = nodes[node, 0]


@borrowing_kernel
def _fill_boxes(dense: Floats, order: Ints, nodes: Ints, columns: Floats, boxes: Floats) -> None:
    """Also fill `columns` with the points in `order`, transposed."""
    keep_compact()
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, 2]
        for col in range(dense.shape[1]):
            if left:
                low = min(boxes[left, 0, col], boxes[left + 1, 0, col])
                high = max(boxes[left, 1, col], boxes[left + 1, 1, col])
            else:
                low, high = np.inf, -np.inf
                for place in range(np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])):
                    columns[col, place] = value = dense[np.uint64(order[place]), col]
                    low, high = min(low, value), max(high, value)
            boxes[node, 0, col], boxes[node, 1, col] = low, high


@borrowing_kernel
def _offer_leaves(
    queries: Points,
    chosen: Ints,
    tree: _Tree,
    scratch: tuple[Ints, Floats, Floats, Ints],
    nearest: Nearest,
) -> int:
    """Walk the tree for each `chosen` query, nearer child first. Count the points read.

    Bounds on lengths come from the dense part: squared for power 2, and for a power other than
    1 and 2 the largest along any axis.
    """
    keep_compact()
    points, power, nodes, boxes, order, _ = tree
    stack, stack_bounds, sizes, candidates = scratch
    asked, lengths, n_read = queries.matrix, nearest.lengths, 0
    depth = lengths.shape[1]
    for query in chosen:
        row = np.uint64(query)
        stack[0], stack_bounds[0], height, reach = 0, 0.0, 1, _FAR
        while height:
            height -= 1
            if stack_bounds[height] > reach:
                continue
            node, size = np.uint64(stack[height]), 0.0
            for col in range(asked.shape[1] if reach < _FAR else 0):
                offset = _outside(asked[row, col], boxes[node, 0, col], boxes[node, 1, col])
                offset = offset * offset if power == 2 else offset
                size = size + offset if power == 2 or power == 1 else max(size, offset)
            if size > reach:
                continue
            while nodes[node, 2]:
                # One axis is enough to choose a side, and often to skip the other.
                left, axis = np.uint64(nodes[node, 2]), np.uint64(nodes[node, 3])
                right, value = left + np.uint64(1), asked[row, axis]
                goes_right = np.uint64(value - boxes[left, 1, axis] > boxes[right, 0, axis] - value)
                node, other = left + goes_right, right - goes_right
                offset = _outside(value, boxes[other, 0, axis], boxes[other, 1, axis])
                stack[height], stack_bounds[height] = (
                    other,
                    offset * offset if power == 2 else offset,
                )
                height += 1
            start, n_points = nodes[node, 0], nodes[node, 1] - nodes[node, 0]
            n_read += n_points
            level = _fill_sizes(asked, row, tree, (start, n_points), reach, depth, sizes)
            done = -1.0
            while done < level:
                n_candidates = np.int64(0)
                for place in range(0, n_points, LANES):
                    some = simd.load(sizes, place)
                    hits = simd.as_bits(simd.spread(done) < some)
                    hits &= ~simd.as_bits(simd.spread(level) < some)
                    while hits:
                        candidates[n_candidates] = order[start + place + trailing_zeros(hits)]
                        n_candidates += 1
                        hits &= hits - 1
                offer(queries, (query, query + 1), points, power, candidates, n_candidates, nearest)
                reach = lengths[row, depth - 1] * (1 + 1e-12)
                reach = min(reach * reach + UNDERFLOW if power == 2 else reach, _FAR)
                done, level = level, reach
    return n_read


@inner_kernel
def _fill_sizes(
    asked: Floats,
    row: np.uint64,
    tree: _Tree,
    leaf: tuple[int, int],
    reach: float,
    depth: int,
    sizes: Floats,
) -> float:
    """Bound a leaf's points. Return the level under which to measure them first, or -1 for none.

    While a list has room, that is a level with a list's worth of the lanes' minima under it.
    """
    keep_compact()
    (start, n_points), columns, power, zeros = leaf, tree.columns, tree.power, simd.spread(0.0)
    least = padding = simd.spread(np.inf)
    for place in range(0, n_points, LANES):
        total = simd.where(simd.places() < simd.spread(n_points - place), zeros, padding)
        for col in range(asked.shape[1]):
            offsets = simd.load(columns, col * columns.shape[1] + start + place)
            offsets = offsets - simd.spread(asked[row, col])
            if power == 2:
                total = total + offsets * offsets
            else:
                offsets = simd.where(offsets < zeros, zeros - offsets, offsets)
                total = total + offsets if power == 1 else simd.maximum(total, offsets)
        simd.store(sizes, place, total)
        least = simd.where(total < least, total, least)
    if reach < _FAR:
        return reach if simd.as_bits(simd.spread(reach) < least) + 1 < 2**LANES else -1.0
    spare, ranks = n_points + LANES, zeros
    simd.store(sizes, spare, least)
    for lane in range(spare, spare + LANES):
        ranks = simd.where(simd.spread(sizes[lane]) < least, ranks + simd.spread(1.0), ranks)
    level = simd.largest(simd.where(ranks < simd.spread(1.0 * depth), least, zeros))
    return min(level * (1 + 1e-11) + UNDERFLOW, _FAR)


@inline_kernel
def _outside(value: float, low: float, high: float) -> float:
    offset = max(low - value, value - high)
    return 0.5 * (offset + abs(offset))
