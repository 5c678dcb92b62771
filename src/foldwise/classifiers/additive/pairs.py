"""Choosing the pairs of columns whose interplay the single shapes miss."""

from collections.abc import Sequence

import numpy as np

from foldwise.classifiers.additive.kernels import QUADRANT_SMOOTHING
from foldwise.classifiers.additive.shapes import Binning, ShapeFunction
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import blocks, checkpoint

_MOST_COLUMNS = 32
_MOST_BINS = 16
_CELLS_A_BLOCK = 2**15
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
    if len(binnings) < 2:
        return []
    bins = np.array([binning.bins(table.values[:, binning.column]) for binning in binnings])
    sizes = np.array([binning.size for binning in binnings])
    side, (firsts, seconds) = int(sizes.max()), np.triu_indices(len(binnings), 1)
    at_once = min(1 + _CELLS_A_BLOCK // max(len(table), len(g) * side**2), len(firsts))
    repeated, gains = np.tile(np.concatenate([g, h]), at_once), np.empty(len(firsts))
    for some in blocks(len(firsts), at_once):
        checkpoint()
        n_pairs = some.stop - some.start
        cells = (bins[firsts[some]] * side + bins[seconds[some]]) * n_pairs
        cells = (cells + np.arange(n_pairs)[:, None]).ravel()
        sums = [np.bincount(cells, each[: len(cells)], side**2 * n_pairs) for each in repeated]
        gains[some] = _best_gains(np.reshape(sums, (2, len(g), side, side, n_pairs)))
    n_cuts, dispersion = np.maximum(sizes - 2, 1), np.sum(h * weights) / np.sum(h)
    n_tries = len(binnings) ** 2 / 2 * n_cuts[firsts] * n_cuts[seconds]
    leads = gains / dispersion - _CAUTION * (len(g) - 1 + 2 * np.log(n_tries))
    order = np.argsort(leads, kind="stable")[::-1]
    return [(binnings[firsts[i]], binnings[seconds[i]]) for i in order[leads[order] > 0]]


def _best_gains(sums: Floats) -> Floats:
    """`sums` is (g and h, outputs, bins, bins, pairs). Empty bins at the end change nothing."""
    totals = sums.cumsum(axis=2).cumsum(axis=3)
    top, left, whole = totals[:, :, :, -1:], totals[:, :, -1:], totals[:, :, -1:, -1:]
    quadrants = totals, top - totals, left - totals, whole - top - left + totals
    gains = [g * g / (np.abs(h) + QUADRANT_SMOOTHING) for g, h in quadrants]
    return np.sum(gains, axis=(0, 1)).max(axis=(0, 1))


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
