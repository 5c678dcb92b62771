"""Exact Shapley values of the tree form."""

from functools import cache, partial

import numpy as np
from numpy.polynomial.legendre import leggauss

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.walk import Votes
from foldwise.data.table import Schema, Table
from foldwise.explanation.shapley.tree_kernels import (
    Edges,
    Path,
    Quadrature,
    Splits,
    add_trees,
    describe_edges,
)
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.simd import LANES, aligned
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_MOST_ROWS = 256
_MOST_SCRATCH = 2**22
_NODES_PER_CALL = 20_000


class TreeShapley:
    """An absent column takes both branches of a test, in the shares of the training weight.

    `players` numbers the columns from 0; those with one number are present or absent together.
    """

    def __init__(self, form: Trees, schema: Schema, players: Ints) -> None:
        self._n_players = int(players.max()) + 1
        self._n_levels = int(schema.level_counts.max())
        self._splits = Splits(
            *(form.starts, form.column, form.link, form.threshold, form.missing_left),
            *(form.set_starts, form.set_levels, schema.categorical, players),
        )
        n_nodes, n_classes = len(form.column), len(form.base)
        counts, shares = np.zeros((3, n_nodes), np.int32), np.ones((2, n_nodes))
        self._edges = edges = Edges(np.full(n_nodes, -1), *counts, *shares)
        describe_edges(self._splits, form.weight, edges)
        n_points = (np.maximum.reduceat(edges.n_players, form.starts[:-1]) + 1) // 2
        self._n_points, self._batches = int(n_points.max(initial=0)), []
        per_call = 1 + _NODES_PER_CALL * len(n_points) // max(n_nodes, 1)
        for count in np.unique(n_points[n_points > 0]).tolist():
            roots = form.starts[:-1][n_points == count]
            rule = gauss_legendre(count)
            self._batches += [(roots[some], rule) for some in blocks(len(roots), per_call)]
        self._depth = 1 + int(edges.depth.max(initial=0))

        classes, amounts = form.vote_classes, form.vote_amounts / form.divisor
        leaves = form.column == LEAF
        covers = np.bincount(form.link[leaves], edges.cover[leaves], len(form.vote_starts) - 1)
        expected = amounts * covers.repeat(np.diff(form.vote_starts))
        self.base = form.base + np.bincount(classes, expected, n_classes)
        self._n_outputs = n_classes
        if n_classes == 2:  # Only their difference counts, which halves the work.
            self._n_outputs, classes, amounts = 1, np.zeros_like(classes), amounts * (classes - 0.5)
        self._votes = Votes(form.link, form.vote_starts, classes, amounts)

    def values(self, table: Table, n_threads: int) -> Floats:
        per_row = 1 + self._depth * self._n_outputs * self._n_points
        size = int(np.clip(_MOST_SCRATCH // per_row, LANES, _MOST_ROWS))
        parts = [table.take(rows) for rows in blocks(len(table), size)]
        values = np.concatenate(thread_map(self._of_block, parts, n_threads))
        return np.concatenate([-values, values], axis=2) if self._n_outputs == 1 else values

    def _of_block(self, table: Table) -> Floats:
        depth, n_rows = self._depth, len(table)
        width, floats = n_rows + -n_rows % LANES, partial(aligned, dtype=np.float64)
        cells = floats((len(table.schema), width), make=np.zeros)
        cells[:, :n_rows] = table.values.T
        path = Path(
            share=np.ones(depth),
            passes=floats((depth, width), make=np.ones),
            left=floats((depth, width)),
            products=floats((depth, self._n_points, width), make=np.ones),
            sums=floats((depth, self._n_outputs, self._n_points, width)),
            voted=np.zeros((depth, self._n_outputs), np.bool_),
            in_set=np.zeros(self._n_levels + 1, np.bool_),
        )
        values = floats((self._n_players, self._n_outputs, width), make=np.zeros)
        for roots, rule in self._batches:
            checkpoint()
            add_trees(roots, self._splits, self._edges, self._votes, rule, cells, path, values)
        return values.transpose(2, 0, 1)[:n_rows]


@cache
def gauss_legendre(n_points: int) -> Quadrature:
    """Points and weights that integrate a polynomial of degree 2 n_points - 1 from 0 to 1."""
    points, weights = leggauss(n_points)
    return Quadrature((points + 1) / 2, weights / 2)
