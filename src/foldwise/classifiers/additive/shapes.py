"""An additive model's terms as tables of scores, and the same as trees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import int64

from foldwise.classifiers.trees.form import LEAF, Trees, joined
from foldwise.classifiers.trees.walk import ALL_PRESENT
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.stored import all_within, require, stored


@stored("Binning")
class Binning:
    """How a term reads a column: as one of `size` bins, of which the last is for missing values.

    A number is in bin b if it exceeds `edges[b - 1]` but not `edges[b]`. A category's level l is in
    bin `level_bins[l]`.
    """

    column: int
    size: int
    edges: Floats
    level_bins: Ints

    def bins(self, cells: Floats) -> Ints:
        known = ~np.isnan(cells)
        bins = np.full(len(cells), self.size - 1)
        if len(self.level_bins):
            bins[known] = self.level_bins[cells[known].astype(np.int64)]
        else:
            bins[known] = self.edges.searchsorted(cells[known])
        return bins

    def check(self, schema: Schema) -> None:
        require(0 <= self.column < len(schema), "a shape is of an unknown column")
        require(
            self.edges.ndim == 1
            and self.level_bins.shape == (schema.level_counts[self.column],)
            and all_within(self.level_bins, 0, self.size - 1)
            and (schema.categorical[self.column] or len(self.edges) == self.size - 2),
            "a shape's bins do not match its column",
        )


@stored("ShapeFunction")
class ShapeFunction:
    """What a column, or a pair of them, adds to the scores.

    `weights` has an axis for each binning, and holds the training weight in each cell. `scores` has
    one more, for the outputs: the second of two classes, or else every class.
    """

    binnings: tuple[Binning, ...]
    scores: Floats
    weights: Floats

    @property
    def importance(self) -> float:
        """The mean size of what it adds to a training row's scores."""
        sizes = np.abs(self.scores).sum(axis=-1) / self.scores.shape[-1]
        return float((sizes * self.weights).sum() / self.weights.sum())

    def at(self, table: Table) -> Floats:
        """The (rows, outputs) scores that it adds."""
        return self.scores[*(each.bins(table.values[:, each.column]) for each in self.binnings)]

    def merged(self) -> "ShapeFunction":
        """The same function, without a number's edges that have equal scores on both sides."""
        binning = self.binnings[0]
        if len(self.binnings) > 1 or not len(binning.edges):
            return self
        matters = (self.scores[1:-1] != self.scores[:-2]).any(axis=1)
        if matters.all():
            return self
        firsts = np.flatnonzero(np.concatenate([[True], matters, [True]]))
        binning = replace(binning, size=len(firsts), edges=binning.edges[matters])
        return ShapeFunction((binning,), self.scores[firsts], np.add.reduceat(self.weights, firsts))

    def name(self, schema: Schema) -> str:
        return " & ".join(schema.names[binning.column] for binning in self.binnings)

    def check(self, schema: Schema, n_outputs: int) -> None:
        for binning in self.binnings:
            binning.check(schema)
        sizes = tuple(binning.size for binning in self.binnings)
        require(
            len(sizes) in (1, 2)
            and (self.weights.shape, self.scores.shape) == (sizes, (*sizes, n_outputs))
            and self.weights.sum() > 0,
            "a shape does not match its bins",
        )


def as_trees(shapes: Sequence[ShapeFunction], schema: Schema, intercept: Floats) -> Trees:
    """A balanced tree for each shape, with a leaf for each cell."""
    base = np.append(0.0, intercept) if len(intercept) == 1 else intercept
    return joined([_as_tree(shape, schema, base) for shape in shapes], schema, base)


def _as_tree(shape: ShapeFunction, schema: Schema, base: Floats) -> Trees:
    n_cells, n_outputs = shape.weights.size, shape.scores.shape[-1]
    weights = shape.weights.reshape(len(shape.weights), -1)
    boxes, weight = np.zeros((2 * n_cells - 1, 2, 2), np.int64), np.empty(2 * n_cells - 1)
    axis, link = np.empty((2, len(boxes)), np.int32)
    boxes[0, :, 1] = weights.shape
    _halve(weights.ravel(), boxes.reshape(-1), axis, link, weight)
    column, threshold = np.full(len(boxes), LEAF, np.int32), np.zeros(len(boxes))
    sets: list[Ints] = []
    for number, binning in enumerate(shape.binnings):
        nodes = np.flatnonzero(axis == number)
        column[nodes], lefts = binning.column, boxes[link[nodes], number]
        if schema.categorical[binning.column]:
            order = np.argsort(binning.level_bins, kind="stable")
            threshold[nodes] = len(sets) + np.arange(len(nodes))
            spans = binning.level_bins[order].searchsorted(lefts)
            sets += [np.sort(order[start:stop]) for start, stop in spans]
        else:
            threshold[nodes] = np.append(binning.edges, ALL_PRESENT)[lefts[:, 1] - 1]
    return Trees(
        starts=np.array([0, len(boxes)]),
        column=column,
        link=link,
        threshold=threshold,
        missing_left=np.zeros(len(boxes), np.bool_),
        weight=weight,
        set_starts=np.cumsum([0, *map(len, sets)]),
        set_levels=np.concatenate([np.empty(0, np.int64), *sets]).astype(np.int32),
        vote_starts=np.arange(n_cells + 1) * n_outputs,
        vote_classes=np.tile(np.arange(len(base), dtype=np.int32)[-n_outputs:], n_cells),
        vote_amounts=shape.scores.ravel(),
        base=base,
    )


@borrowing_kernel
def _halve(
    weights: Floats, boxes: Ints, axis: np.ndarray, link: np.ndarray, weight: Floats
) -> None:
    """Halve a flattened grid down to its cells, from the root's box.

    `boxes` is (nodes, axes, 2) flattened: each node's start and stop on each axis.
    """
    keep_compact()
    n_nodes = 1
    for node in range(len(weight)):
        at = 4 * node
        side = int64(boxes[at + 3] - boxes[at + 2] > boxes[at + 1] - boxes[at])
        start, stop = boxes[at + 2 * side], boxes[at + 2 * side + 1]
        if stop - start == 1:
            axis[node], link[node] = LEAF, boxes[at] * boxes[3] + boxes[at + 2]
            continue
        axis[node], link[node], left = side, n_nodes, 4 * n_nodes
        for place in range(8):
            boxes[left + place] = boxes[at + (place & 3)]
        boxes[left + 2 * side + 1] = boxes[left + 2 * side + 4] = (start + stop) >> 1
        n_nodes += 2
    for node in range(len(weight) - 1, -1, -1):
        at = link[node]
        weight[node] = weights[at] if axis[node] == LEAF else weight[at] + weight[at + 1]
