"""A quick look at which columns differ between the classes, for when not all can be probed."""

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints

_BINS = 8
_MOST_ROWS = 2000


def columns_by_association(table: Table, labels: Labels) -> Ints:
    """Column positions, first those whose values say most about the class on their own."""
    rows = slice(None, None, -(-len(table) // _MOST_ROWS))
    cells, codes = table.take(rows).values, labels.codes[rows]
    strengths = [
        _excess_chi_squared(values if is_categorical else _binned(values), codes)
        for values, is_categorical in zip(cells.T, table.schema.categorical, strict=True)
    ]
    return np.argsort(np.negative(strengths), kind="stable")


def _binned(values: Floats) -> Ints:
    """Bins of about equal size. Gaps sort last, so they share a bin."""
    return np.searchsorted(np.sort(values), values) * _BINS // len(values)


def _excess_chi_squared(values: np.ndarray, codes: Ints) -> float:
    """Pearson's statistic less its mean by chance, which would favour columns of many levels."""
    groups = np.unique(values, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, codes.max() + 1))
    np.add.at(counts, (groups, codes), 1)
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    chance = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(((counts - expected) ** 2 / expected).sum() - chance)
