"""Exact Shapley values of the tree form."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.walk import Votes
from foldwise.data.table import Schema, Table
from foldwise.explanation.shapley.tree_kernels import Edges, Path, Splits, add_tree, describe_edges
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import blocks, checkpoint, thread_map

_MOST_ROWS = 256
_MOST_SCRATCH = 2**22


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
        most_players = np.maximum.reduceat(edges.n_players, form.starts[:-1])
        self._trees = [
            (int(root), _quadrature((int(count) + 1) // 2))
            for root, count in zip(form.starts[:-1], most_players, strict=True)
            if count
        ]
        self._depth = 1 + int(edges.depth.max(initial=0))
        self._n_points = (int(most_players.max(initial=0)) + 1) // 2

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
        size = int(np.clip(_MOST_SCRATCH // per_row, 1, _MOST_ROWS))
        parts = [table.take(rows) for rows in blocks(len(table), size)]
        values = np.concatenate(thread_map(self._of_block, parts, n_threads))
        return np.concatenate([-values, values], axis=2) if self._n_outputs == 1 else values

    def _of_block(self, table: Table) -> Floats:
        depth, n_rows, cells = self._depth, len(table), table.values.T.copy()
        path = Path(
            share=np.ones(depth),
            passes=np.ones((depth, n_rows)),
            left=np.empty((depth, n_rows)),
            products=np.ones((depth, self._n_points, n_rows)),
            sums=np.empty((depth, self._n_outputs, self._n_points, n_rows)),
            voted=np.zeros((depth, self._n_outputs), np.bool_),
            in_set=np.zeros(self._n_levels, np.bool_),
        )
        values = np.zeros((self._n_players, self._n_outputs, n_rows))
        for root, rule in self._trees:
            checkpoint()
            add_tree(root, self._splits, self._edges, self._votes, rule, cells, path, values)
        return values.transpose(2, 0, 1)


@cache
def _quadrature(n_points: int) -> Floats:
    """Points and weights that integrate a polynomial of degree 2 n_points - 1 from 0 to 1."""
    points, weights = leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])
