import numpy as np
import pytest
from numpy.testing import assert_array_equal

from foldwise.classifiers.boosting.binning import binned_columns
from foldwise.data import edges
from foldwise.data.edges import MISSING_BIN, dense_edges
from foldwise.schema.frames import as_table


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_a_cell_is_in_the_first_bin_whose_top_it_does_not_exceed(max_bins):
    X = np.random.default_rng(0).normal(size=(4000, 4))
    X[:2000, 1], X[:500, 2], X[:, 3] = 0, np.nan, X[:, 3].round()
    columns, found = binned_columns(as_table(X), np.ones(4000), max_bins, 1, 1)
    for at, (cells, codes) in enumerate(zip(X.T, columns.matrix, strict=True)):
        expected = np.where(np.isnan(cells), MISSING_BIN, found.of(at).searchsorted(cells))
        assert_array_equal(codes, expected)
    counts = np.bincount(columns.matrix[0])
    assert (len(counts), np.ptp(counts) <= 1) == (max_bins, True)
    assert max_bins == 2 or np.bincount(columns.matrix[1]).max() == 2000


def test_weights_count_as_repeated_rows():
    random = np.random.default_rng(0)
    X, times = random.normal(size=(600, 2)), random.integers(1, 3, 600)
    X[40:, 1] = 0
    weighted = dense_edges(as_table(X), times.astype(float), 30)
    repeated = dense_edges(as_table(X.repeat(times, axis=0)), np.ones(times.sum()), 30)
    assert_array_equal(weighted.tops, repeated.tops)


def test_a_flag_that_the_sample_misses_keeps_its_bin(monkeypatch):
    monkeypatch.setattr(edges, "_SAMPLED_ROWS", 20)
    X = np.zeros((5000, 1))
    X[1234] = 1
    assert dense_edges(as_table(X), np.ones(5000), 255).of(0)[0] == 0.5
