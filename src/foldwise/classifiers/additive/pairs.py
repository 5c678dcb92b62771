"""Choosing the pairs of columns whose interplay the single shapes miss."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from foldwise.classifiers.additive.kernels import QUADRANT_SMOOTHING
from foldwise.classifiers.additive.shapes import Binning, ShapeFunction
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import checkpoint

_MOST_COLUMNS = 32
_MOST_BINS = 16
_CAUTION = 0.85  # The tries are far from independent, so chance reaches less than if they were.


def strongest_pairs(
    shapes: Sequence[ShapeFunction], table: Table, g: Floats, h: Floats, weights: Floats
) -> list[tuple[Binning, ...]]:
    """Pairs of the `shapes`' columns, by the gain of their best cut into quadrants.

    `g` and `h` are (outputs, rows). A pair whose gain chance would often reach is left out: all
    rows choose the pairs, so the held-out folds could not tell that it is noise.
    """
    shapes = sorted(shapes, key=lambda shape: -shape.importance)[:_MOST_COLUMNS]
    binnings = [_coarse(shape) for shape in shapes if np.count_nonzero(shape.weights) > 1]
    bins = [binning.bins(table.values[:, binning.column]) for binning in binnings]
    found, dispersion = [], np.sum(h * weights) / np.sum(h)
    for a, b in combinations(range(len(binnings)), 2):
        checkpoint()
        height, width = binnings[a].size, binnings[b].size
        cells = bins[a] * width + bins[b]
        sums = np.array([np.bincount(cells, each, height * width) for each in (*g, *h)], float)
        gain = _best_gain(sums.reshape(2, len(g), height, width)) / dispersion
        n_tries = len(binnings) ** 2 / 2 * max(height - 2, 1) * max(width - 2, 1)
        found.append((gain - _CAUTION * (len(g) - 1 + 2 * np.log(n_tries)), a, b))
    return [(binnings[a], binnings[b]) for lead, a, b in sorted(found, reverse=True) if lead > 0]


def _best_gain(sums: Floats) -> float:
    totals = sums.cumsum(axis=2).cumsum(axis=3)
    top, left, whole = totals[..., -1:], totals[..., -1:, :], totals[..., -1:, -1:]
    quadrants = totals, top - totals, left - totals, whole - top - left + totals
    gains = [g * g / (np.abs(h) + QUADRANT_SMOOTHING) for g, h in quadrants]
    return float(np.sum(gains, axis=(0, 1)).max())


def _coarse(shape: ShapeFunction) -> Binning:
    """Few bins of about equal weight. Levels are put in order of their own scores."""
    (fine,), weights, scores = shape.binnings, shape.weights[:-1], shape.scores[:-1]
    order = np.arange(len(weights))
    if len(fine.level_bins):
        order = np.argsort(scores[:, np.argmax(weights @ scores**2)], kind="stable")
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    groups = np.arange(len(order))
    if len(order) > _MOST_BINS:
        groups = np.unique(np.floor(middles * _MOST_BINS), return_inverse=True)[1]
    size = int(groups[-1]) + 2
    if len(fine.level_bins):
        return Binning(fine.column, size, fine.edges, groups[np.argsort(order)])
    return Binning(fine.column, size, fine.edges[np.diff(groups) > 0], fine.level_bins)
