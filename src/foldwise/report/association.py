"""A quick look at which columns differ between the classes, for when not all can be probed."""

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints

_BINS = 8
MOST_ROWS = 2000


def columns_by_association(table: Table, labels: Labels) -> Ints:
    """Column positions, first those whose values say most about the class on their own."""
    rows = slice(None, None, -(-len(table) // MOST_ROWS))
    columns, codes = table.take(rows).values.T.copy(), labels.codes[rows]
    codes = np.unique(codes, return_inverse=True)[1]
    strengths = [
        _excess_chi_squared(_levels(cells) if is_categorical else _binned(cells), codes)
        for cells, is_categorical in zip(columns, table.schema.categorical, strict=True)
    ]
    return np.argsort(np.negative(strengths), kind="stable")


def _levels(cells: Floats) -> Ints:
    return np.unique(cells, return_inverse=True)[1]


def _binned(cells: Floats) -> Ints:
    """Bins of about equal size. Gaps have their own."""
    edges = np.sort(cells)[(len(cells) * np.arange(1, _BINS) - 1) // _BINS]
    return np.where(np.isnan(cells), _BINS, (cells > edges[:, None]).sum(axis=0))


def _excess_chi_squared(groups: Ints, codes: Ints) -> float:
    """Pearson's statistic less its mean by chance, which would favour columns of many levels."""
    n_classes = codes.max() + 1
    counts = np.bincount(groups * n_classes + codes, minlength=(groups.max() + 1) * n_classes)
    counts = counts.reshape(-1, n_classes)
    counts = counts[counts.any(axis=1)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    chance = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(((counts - expected) ** 2 / expected).sum() - chance)
