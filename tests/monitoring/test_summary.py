"""A column summary serves drift and explanations, and gives no training row away."""

import numpy as np
import pytest

from foldwise.data.coarse import coarse_quantiles, coarse_range
from foldwise.monitoring.counts import ColumnCounts
from foldwise.monitoring.summary import ColumnSummary
from foldwise.schema.frames import as_table


def stored_rows(summary):
    return np.vstack([summary.low, summary.high, summary.cuts.T, summary.quantiles])


@pytest.mark.parametrize("n_rows", [4, 9, 20, 33, 400])
@pytest.mark.parametrize("seed", range(5))
def test_columns_that_rise_together_give_no_row(n_rows, seed):
    random = np.random.default_rng(seed)
    X = np.sort(random.lognormal(size=(n_rows, 6)), axis=0) * 10.0 ** random.integers(-3, 6, 6)
    stored = stored_rows(ColumnSummary.of(as_table(random.permutation(X))))
    assert not np.isclose(stored[:, None], X, rtol=1e-9, atol=0).any()
    assert len(np.unique(stored[:, 0])) <= 3 + n_rows // 5


@pytest.mark.parametrize("n_rows", [20, 2000])
@pytest.mark.parametrize("top", [100.5, 9999.0, 1e6])
def test_the_extreme_of_every_column_is_not_told(n_rows, top):
    X = np.random.default_rng(0).uniform(0, 100, (n_rows, 4))
    X[0] = top
    summary = ColumnSummary.of(as_table(X))
    assert (summary.high > 1.02 * top).all()
    seen = set()
    for factor in np.linspace(1, 1.5, 50):
        X[0] = top * factor
        seen.add(stored_rows(ColumnSummary.of(as_table(X))).tobytes())
    assert len(seen) <= 12  # Many different rows give one summary.


@pytest.mark.parametrize("seed", range(20))
def test_the_range_holds_every_value_and_the_quantiles(seed):
    random = np.random.default_rng(seed)
    for scale in (1e-320, 1e-5, 1, 1e15, 1.7e308):
        values = np.sort(random.uniform(-(seed % 2), 1, random.integers(1, 300)).round(seed % 4))
        values *= scale
        low, high = coarse_range(values)
        cuts = coarse_quantiles(values, np.linspace(0.05, 0.95, 19))
        assert np.isfinite([low, high]).all()
        assert low <= values[0] <= values[-1] <= high
        assert (low >= 0) == (values[0] >= 0)
        assert ((low <= cuts) & (cuts <= high)).all()


def test_any_share_of_missing_values_appears_in_proportion():
    shares = np.linspace(0, 1, 201)
    random = np.random.default_rng(0)
    X = np.where(random.random((3000, 201)) < shares, np.nan, random.normal(size=(3000, 201)))
    quantiles = ColumnSummary.of(as_table(X)).quantiles
    np.testing.assert_allclose(np.isnan(quantiles).mean(0), np.isnan(X).mean(0), atol=1 / 60)


def test_values_that_many_rows_share_stay_exact():
    values = np.repeat([0.25, 1.0, 72.0], 40)
    assert coarse_range(values) == (0.25, 72)
    assert coarse_quantiles(values, np.array([0.1, 0.5, 0.9])).tolist() == [0.25, 1, 72]


def test_counts_in_batches_equal_numpys():
    random = np.random.default_rng(0)
    X = np.where(random.random((700, 3)) < 0.1, np.nan, random.integers(9, size=(700, 3)))
    table, limits = as_table(X), random.integers(9, size=(3, 2, 4)).astype(float)
    counts = ColumnCounts(table.schema, limits, is_thorough=True)
    for rows in (slice(1), slice(1, 700)):
        counts.add(table.take(rows))
    np.testing.assert_array_equal(counts.beyond[:, 0], (X[..., None] < limits[:, 0]).sum(axis=0))
    np.testing.assert_array_equal(counts.beyond[:, 1], (X[..., None] > limits[:, 1]).sum(axis=0))
    np.testing.assert_array_equal(counts.n_missing, np.isnan(X).sum(axis=0))
    np.testing.assert_array_equal([counts.low, counts.high], [np.nanmin(X, 0), np.nanmax(X, 0)])
