"""Landmarks: points that stand in for the training rows of a kernel method, and their form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from foldwise.classifiers.form import as_scores
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.sparse_rows import squared_lengths
from foldwise.data.encoding import Encoding, with_data
from foldwise.data.inverted_index import add_products, by_row, written_out
from foldwise.data.table import Schema, Table, as_array
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, thread_map

ROWS_PER_CENTRE = 10
_SCATTER = 0.35  # A landmark's distance from its centre, over that of the centre's rows.
_FEWEST_DRAWS = 4
_WIDEST_UNSKETCHED, _SKETCH_WIDTH = 256, 48
_CACHED_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Distances:
    """Measures rows against some `points`."""

    points: Floats

    def products(self, rows: Any) -> Floats:
        """(rows, points) values of -|row - point|^2 / 2, which `Kernel.values` takes."""
        ends = np.column_stack([-0.5 * squared_lengths(rows), np.ones(rows.shape[0])])
        if not sparse.issparse(rows):
            return np.hstack([rows, ends]) @ self._partner
        products = ends @ self._partner[-2:]
        add_products(by_row(rows), 0, written_out(self._partner), products)
        return products

    @cached_property
    def _partner(self) -> Floats:
        partner = np.ones((self.points.shape[1] + 2, len(self.points)))
        partner[:-2], partner[-1] = self.points.T, -0.5 * squared_lengths(self.points)
        return partner


@stored("Landmarks")
class Landmarks:
    """Output o is `intercepts[o]` plus the sum of `coefficients[p, o] exp(-gamma |x - p|^2)`.

    p runs over `points`. x is a row's encoded `features`, each times its entry in `scales`.
    There is an output per class, which is its score; or for two classes one output f, and the
    scores are -f/2, f/2.
    """

    encoding: Encoding
    features: Ints
    scales: Floats
    points: Floats
    gamma: float
    coefficients: Floats
    intercepts: Floats
    scores_by_block: ClassVar[bool] = True

    def coordinates(self, table: Table) -> Floats:
        return as_array(self._rows(table))

    def scores(self, table: Table, n_threads: int) -> Floats:
        return as_scores(self.outputs(table, n_threads))

    def outputs(self, table: Table, n_threads: int) -> Floats:
        rows, kernel = self._rows(table), Kernel("rbf", self.gamma)
        parts = thread_map(
            lambda block: kernel.values(self._distances.products(rows[block])) @ self.coefficients,
            blocks(max(len(table), 1), 1 + _CACHED_VALUES // len(self.points)),
            n_threads,
        )
        return np.concatenate(parts) + self.intercepts

    def check(self, schema: Schema, n_classes: int) -> None:
        self.encoding.check(schema)
        width = len(self.features)
        require(
            self.features.shape == self.scales.shape == self.points.shape[1:] == (width,)
            and all_within(self.features, 0, self.encoding.n_features)
            and (np.diff(self.features) > 0).all()
            and self.intercepts.shape == (1 if n_classes == 2 else n_classes,)
            and self.coefficients.shape == (len(self.points), len(self.intercepts))
            and len(self.points),
            "the landmarks do not match the columns and classes",
        )
        numbers = self.scales, self.points, self.gamma, self.coefficients, self.intercepts
        require(
            self.gamma > 0 and all((np.abs(each) < 1e30).all() for each in numbers),
            "the landmarks are out of range",
        )

    def _rows(self, table: Table) -> Any:
        return scaled(encoded(self.encoding, self.features, table), self.scales)

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.points)


def encoded(encoding: Encoding, features: Ints, table: Table) -> Any:
    """Some features of the rows: as CSR if the table is mostly zero, and they are not centred."""
    if table.is_mostly_zero and not encoding.centre.any():
        rows = encoding.csr(table)
        return rows if len(features) == encoding.n_features else rows[:, features]
    if len(features) == encoding.n_dense and all_within(features, 0, encoding.n_dense):
        return encoding.features(table).matrix
    return encoding.csr(table)[:, features].toarray()


def scaled(rows: Any, scales: Floats) -> Any:
    if sparse.issparse(rows):
        return with_data(rows, rows.data * scales[rows.indices])
    return rows * scales


def draw_landmarks(rows: Any, classes: Ints, n: int, random: np.random.Generator) -> Floats:
    """Up to `n` points, scattered about centres that each average ten or more distinct rows.

    The scatter lets a small table have more landmarks than centres. A centre gets no more of them
    than a row has features, or four, so their coefficients are too few to solve for the rows.
    """
    width, sketch = rows.shape[1], _sketch(rows, random)
    # Sorting by a random projection drops the copies of a row, and shuffles the rest.
    keys = np.sin(1e3 * np.einsum("ij,j->i", sketch.round(6), random.normal(size=sketch.shape[1])))
    distinct = np.unique(keys, return_index=True)[1]
    cells = [
        cell
        for group in _groups(distinct, classes[distinct], n)
        for cell in _cells(sketch, group, random.normal(size=sketch.shape[1:]))
    ]
    sizes, members = np.array([len(cell) for cell in cells]), rows[np.concatenate(cells)]
    places, starts = np.arange(sizes.sum()), np.append(0, sizes.cumsum())
    centres = sparse.csr_array(((1 / sizes).repeat(sizes), places, starts)) @ members
    residuals = members - centres[np.arange(len(cells)).repeat(sizes)]
    n = min(n, len(cells) * max(width, _FEWEST_DRAWS))
    noise = random.normal(size=(n, width))
    noise *= _SCATTER * np.sqrt((residuals * residuals).mean(axis=0))
    noise += as_array(centres[np.resize(random.permutation(len(cells)), n)])
    return noise


def _sketch(rows: Any, random: np.random.Generator) -> Floats:
    """Wide rows along a few of their main axes, which is enough to group them."""
    if rows.shape[1] <= _WIDEST_UNSKETCHED:
        return as_array(rows)
    rough = rows @ random.normal(size=(rows.shape[1], _SKETCH_WIDTH))
    axes = rows.T @ (rough - rough.mean(axis=0))
    return rows @ (axes / np.linalg.norm(axes, axis=0).clip(min=1e-300))


def _groups(rows: Ints, classes: Ints, n_centres: int) -> list[Ints]:
    """Enough of each class's rows for its share of the centres. Small classes join others."""
    counts = np.bincount(classes)
    shares = np.sqrt(counts) / np.sqrt(counts).sum()  # Rare classes need more than their due.
    quotas = ROWS_PER_CENTRE * np.ceil(n_centres * shares).astype(int)
    groups = [rows[:0]]
    for code in np.argsort(counts, kind="stable"):
        own = rows[classes == code][: quotas[code]]
        if min(len(groups[-1]), len(own)) < ROWS_PER_CENTRE:
            own = np.concatenate([groups.pop(), own])
        groups.append(own)
    return groups


def _cells(points: Floats, rows: Ints, direction: Floats) -> list[Ints]:
    """Halve some rows of `points` along their main axis, until one more cut would leave too few."""
    n_cells = len(rows) // ROWS_PER_CENTRE
    if n_cells < 2:
        return [rows]
    centred = points.take(rows, axis=0)
    centred -= np.add.reduce(centred) / len(rows)
    along = centred @ direction
    for _ in range(2):  # Power iteration.
        along = centred @ (along @ centred)
    rows, cut = rows[along.argsort(kind="stable")], len(rows) * (n_cells // 2) // n_cells
    return _cells(points, rows[:cut], direction) + _cells(points, rows[cut:], direction)
