"""Landmarks: points that stand in for the training rows of a kernel method, and their form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.classifiers.form import two_sided
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.data.encoding import Encoding
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import all_within, require, stored
from foldwise.runtime.threads import blocks, thread_map

ROWS_PER_CENTRE = 10
_SCATTER = 0.35  # A landmark's distance from its centre, over that of the centre's rows.
_FEWEST_DRAWS = 4
_CACHED_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Distances:
    """Measures rows against some `points`."""

    points: Floats

    def products(self, rows: Floats) -> Floats:
        """(rows, points) values of -|row - point|^2 / 2, which `Kernel.values` takes."""
        halves = -0.5 * np.einsum("ij,ij->i", rows, rows)
        return np.column_stack([rows, halves, np.ones(len(rows))]) @ self._partner

    @cached_property
    def _partner(self) -> Floats:
        halves = -0.5 * np.einsum("ij,ij->i", self.points, self.points)
        return np.vstack([self.points.T, np.ones(len(halves)), halves])


@stored("Landmarks")
class Landmarks:
    """Output o is `intercepts[o]` plus the sum of `coefficients[p, o] exp(-gamma |x - p|^2)`.

    p runs over `points`. x is a row's encoded `features`, each times its entry in `scales`; those
    are all the dense ones, then some levels of the wide columns. There is an output per class,
    which is its score; or for two classes one output f, and the scores are -f/2, f/2.
    """

    encoding: Encoding
    features: Ints
    scales: Floats
    points: Floats
    gamma: float
    coefficients: Floats
    intercepts: Floats

    def coordinates(self, table: Table) -> Floats:
        return encoded(self.encoding, self.features, table) * self.scales

    def scores(self, table: Table, n_threads: int) -> Floats:
        return as_scores(self.outputs(table, n_threads))

    def outputs(self, table: Table, n_threads: int) -> Floats:
        rows, kernel = self.coordinates(table), Kernel("rbf", self.gamma)
        parts = thread_map(
            lambda block: kernel.values(self._distances.products(rows[block])) @ self.coefficients,
            blocks(max(len(rows), 1), 1 + _CACHED_VALUES // len(self.points)),
            n_threads,
        )
        return np.concatenate(parts) + self.intercepts

    def check(self, schema: Schema, n_classes: int) -> None:
        self.encoding.check(schema)
        n_dense, width = self.encoding.n_dense, len(self.features)
        require(
            self.features.shape == self.scales.shape == self.points.shape[1:] == (width,)
            and np.array_equal(self.features[:n_dense], np.arange(n_dense))
            and all_within(self.features[n_dense:], n_dense, self.encoding.n_features)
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

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.points)


def as_scores(outputs: Floats) -> Floats:
    return two_sided(outputs[:, 0]) if outputs.shape[1] == 1 else outputs


def encoded(encoding: Encoding, features: Ints, table: Table) -> Floats:
    if len(features) == encoding.n_dense:
        return encoding.features(table).dense
    return encoding.csr(table)[:, features].toarray()


def draw_landmarks(rows: Floats, classes: Ints, n: int, random: np.random.Generator) -> Floats:
    """Up to `n` points, scattered about centres that each average ten or more distinct rows.

    The scatter lets a small table have more landmarks than centres. A centre gets no more of them
    than a row has features, or four, so their coefficients are too few to solve for the rows.
    """
    # Sorting by a random projection drops the copies of a row, and shuffles the rest.
    keys = np.sin(1e3 * np.einsum("ij,j->i", rows.round(6), random.normal(size=rows.shape[1])))
    distinct = np.unique(keys, return_index=True)[1]
    cells = [
        cell
        for group in _groups(distinct, classes[distinct], n)
        for cell in _cells(rows[group], random.normal(size=rows.shape[1:]))
    ]
    centres = np.array([cell.mean(axis=0) for cell in cells])
    residuals = np.concatenate(cells) - centres.repeat([len(cell) for cell in cells], axis=0)
    n = min(n, len(centres) * max(rows.shape[1], _FEWEST_DRAWS))
    noise = random.normal(size=(n, rows.shape[1])) * residuals.std(axis=0)
    return np.resize(random.permutation(centres), noise.shape) + _SCATTER * noise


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


def _cells(rows: Floats, direction: Floats) -> list[Floats]:
    """Halve the rows along their main axis, until one more cut would leave too few."""
    n_cells = len(rows) // ROWS_PER_CENTRE
    if n_cells < 2:
        return [rows]
    centred = rows - rows.mean(axis=0)
    along = centred @ direction
    for _ in range(2):  # Power iteration.
        along = centred @ (along @ centred)
    rows, cut = rows[along.argsort(kind="stable")], len(rows) * (n_cells // 2) // n_cells
    return _cells(rows[:cut], direction) + _cells(rows[cut:], direction)
