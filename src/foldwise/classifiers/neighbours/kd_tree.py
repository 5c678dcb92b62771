"""Searching in few dimensions, where boxes around the points rule out nearly all of them."""

import numpy as np

from foldwise.classifiers.neighbours.metric import Points
from foldwise.classifiers.neighbours.ranking import offer_leaves
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.threads import blocks, checkpoint

_LEAF_POINTS = 32
_SAMPLE_POINTS = 12
_PAIRS_PER_CALL = 10**8


class KdTree:
    """A node is (start, stop, left child or 0, column cut): a range of `order`.

    The right child follows the left. A node's box is each column's least and greatest value.
    """

    def __init__(self, points: Points, power: float) -> None:
        self._points, self._power = points, power
        n_points, n_dense = points.dense.shape
        self._order = np.arange(n_points)
        nodes = np.zeros((1 + 8 * n_points // _LEAF_POINTS, 4), np.int64)
        self._pivots = np.empty(len(nodes))
        self._nodes = nodes[: _split(points.dense, self._order, nodes, self._pivots)]
        checkpoint()
        self._ordered = points.dense.take(self._order, axis=0)
        self._boxes = np.empty((len(self._nodes), 2, n_dense))
        _fill_boxes(self._ordered, self._nodes, self._boxes)

    def search(self, queries: Points, lengths: Floats, found: Ints) -> int:
        """Fill each query's heap, and return how many points that took reading."""
        n_nodes, n_points = len(self._nodes), len(self._order)
        tree = self._nodes, self._boxes, self._order, self._ordered
        scratch = np.empty(n_nodes, np.int64), np.empty(n_nodes), np.empty(n_points, np.int64)
        # Memory is the bottleneck, and queries in the order of their leaves find it in cache.
        leaves = np.empty(len(lengths), np.int64)
        _find_leaves(queries.dense, self._nodes, self._pivots, leaves)
        by_leaf, n_read = leaves.argsort(), 0
        for block in blocks(len(lengths), 1 + _PAIRS_PER_CALL // n_points):
            checkpoint()
            asked = by_leaf[block]
            heaps = lengths[asked], found[asked]
            n_read += offer_leaves(
                queries.take(asked), self._points, self._power, *tree, *scratch, *heaps
            )
            lengths[asked], found[asked] = heaps
        return n_read


@borrowing_kernel
def _split(dense: Floats, order: Ints, nodes: Ints, pivots: Floats) -> int:
    """Cut nodes at a sample's mean along its widest column, while there is room. Count them."""
    nodes[0, 1], n_nodes, node = len(order), 1, 0
    while node < n_nodes and n_nodes + 2 <= len(nodes):
        start, stop = nodes[node, 0], nodes[node, 1]
        if stop - start > _LEAF_POINTS:
            widest, axis, pivot = -1.0, 0, 0.0
            step = (stop - start) // _SAMPLE_POINTS
            for col in range(dense.shape[1]):
                first, total, squares = dense[order[start], col], 0.0, 0.0
                for sample in range(_SAMPLE_POINTS):
                    gap = dense[order[start + sample * step], col] - first
                    total += gap
                    squares += gap * gap
                spread = squares - total * total / _SAMPLE_POINTS
                if spread > widest:
                    widest, axis, pivot = spread, col, first + total / _SAMPLE_POINTS
            middle = start
            for place in range(start, stop):
                point = order[place]
                order[place] = order[middle]
                order[middle] = point
                middle += dense[point, axis] < pivot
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
        node = 0
        while nodes[node, 2]:
            node = nodes[node, 2] + (dense[row, nodes[node, 3]] >= pivots[node])
        starts[row] = nodes[node, 0]


@borrowing_kernel
def _fill_boxes(ordered: Floats, nodes: Ints, boxes: Floats) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, 2]
        for col in range(ordered.shape[1]):
            if left:
                low = min(boxes[left, 0, col], boxes[left + 1, 0, col])
                high = max(boxes[left, 1, col], boxes[left + 1, 1, col])
            else:
                low, high = np.inf, -np.inf
                for place in range(nodes[node, 0], nodes[node, 1]):
                    low, high = min(low, ordered[place, col]), max(high, ordered[place, col])
            boxes[node, 0, col], boxes[node, 1, col] = low, high
