"""What the linear classifiers share."""

import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.preprocessing import normalize

import foldwise as fw
from estimators import name_of
from foldwise import LinearSVC, LogisticRegression, Perceptron
from support import assert_sweep_equals_fits, mixed_table

CONVEX = [
    LogisticRegression(tol=1e-12),
    LinearSVC(tol=1e-12),
    LinearSVC(loss="hinge", tol=1e-9, max_iter=10**5, random_state=0),
]
every_convex = pytest.mark.parametrize("estimator", CONVEX, ids=name_of)
every_linear = pytest.mark.parametrize("estimator", [*CONVEX, Perceptron()], ids=name_of)


@every_convex
def test_a_weight_counts_as_repeated_rows(estimator):
    X, y, counts = np.arange(4.0)[:, None], np.array(list("abab")), [3, 1, 1, 2]
    weighted = clone(estimator).fit(X, y, counts)
    repeated = clone(estimator).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-6
    )


@every_linear
def test_a_class_without_weight_is_never_predicted(estimator):
    X = np.arange(6.0)[:, None]
    model = clone(estimator).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.decision_function(X).shape == (6, 3)
    assert model.coef_.shape == (3, 1)
    assert "a" not in model.predict(np.r_[X, [[-1e9]]])


@every_linear
@pytest.mark.parametrize("classes", [2, 3])
def test_coefficients_are_in_the_columns_own_units(estimator, classes):
    frame, y = mixed_table(classes=classes)
    model = clone(estimator).set_params(scale=True).fit(frame, y)
    row = pl.DataFrame({"size": [1.5], "colour": ["red"], "weight": [40.0]})
    by_name = dict(zip(model.coef_names_, model.coef_.T, strict=True))
    by_hand = model.intercept_ + 1.5 * by_name["size"] + 40 * by_name["weight"]
    np.testing.assert_allclose(
        model.decision_function(row).ravel(), by_hand + by_name["colour = red"]
    )


@every_convex
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("levels", [5, 30, 700])
def test_categories_sparse_rows_and_dense_rows_agree(estimator, levels, classes):
    random = np.random.default_rng(0)
    codes = np.arange(800) % levels
    y = (codes + (random.random(800) < 0.3)) % classes
    numbers = random.normal(y % 2, 1)
    frame = pl.DataFrame({"x": numbers, "kind": [f"{code:03}" for code in codes]})
    dense = np.column_stack([numbers, np.eye(levels)[codes]])
    model = clone(estimator).set_params(C=0.1)
    expected = model.fit(dense, y).decision_function(dense)
    for X in (frame, sparse.csr_array(dense)):
        np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), LinearSVC(scale=True), LinearSVC(loss="hinge"), Perceptron()],
    ids=name_of,
)
def test_wide_rows_are_never_made_dense(estimator):
    rows = np.arange(20_000)
    words = sparse.csr_array((np.ones(len(rows)), (rows, rows % 10_000)), shape=(20_000, 30_000))
    shops = pl.DataFrame({"shop": [f"s{row % 10_000}" for row in rows]})
    for X in (words, shops):
        clone(estimator).fit(X[:50], rows[:50] % 2).predict(X[:50])  # Compiling allocates too.
        tracemalloc.start()
        accuracy = clone(estimator).fit(X, rows % 2).score(X, rows % 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert accuracy == 1
        assert peak < 50e6


@every_linear
def test_huge_values_are_refused_unless_scaled(estimator):
    X, y = np.array([[1.0], [2], [8], [9]]) * 1e300, list("aabb")
    with pytest.raises(ValueError, match="scale=True"):
        clone(estimator).fit(X, y)
    assert clone(estimator).set_params(scale=True).fit(X, y).predict(X).tolist() == y


def test_damaged_weights_are_refused():
    fitted = LinearSVC().fit(*mixed_table())._fitted
    for weights in (fitted.form.weights[:, 1:], fitted.form.weights * np.nan):
        with pytest.raises(ValueError, match="weights"):
            replace(fitted.form, weights=weights).check(fitted.schema, 3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(tol=1e-12), LinearSVC(tol=1e-12)], ids=name_of
)
def test_short_cuts_on_a_large_table_do_not_move_the_minimum(estimator, classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 120)) + random.normal(size=(2500, 1))
    y = (X[:, :classes] + random.normal(0, 0.1, (2500, classes))).argmax(axis=1)
    model = clone(estimator).fit(X, y)
    truths = (y[:, None] == np.arange(classes))[:, -len(model.coef_) :]
    if isinstance(model, LinearSVC):
        signs = 2 * truths - 1
        slopes = -2 * signs * np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    else:
        slopes = model.predict_proba(X)[:, -len(model.coef_) :] - truths
    np.testing.assert_allclose(slopes.T @ X + model.coef_, 0, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [fw.LogisticRegression(), fw.LinearSVC(), fw.Perceptron(), fw.SVC(kernel="linear")],
    ids=lambda estimator: type(estimator).__name__,
)
def test_selectors_work_on_data_with_gaps(estimator):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4))
    y = X[:, 2] > 0
    X[random.random(X.shape) < [0.05, 0, 0.05, 0.05]] = np.nan
    for rows in (X, pl.DataFrame(X)):
        assert RFE(estimator, n_features_to_select=1).fit(rows, y).get_support(True) == [2]
        assert SelectFromModel(estimator).fit(rows, y).get_support().tolist() == [0, 0, 1, 0]
    model = clone(estimator).fit(X, y)
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    by_hand = filled @ model.coef_[0] + np.isnan(X) @ model.missing_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), by_hand, atol=1e-4)


def documents(classes, rows=500, words=1500):
    """Rows of unit length, over words whose frequencies fall off as in text."""
    random = np.random.default_rng(classes)
    y = np.r_[
        np.arange(3 * classes) % classes, random.binomial(classes - 1, 0.4, rows - 3 * classes)
    ]
    drawn = (random.zipf(1.3, (rows, 12)) + y[:, None] * (random.random((rows, 12)) < 0.4)) % words
    counts = np.array([np.bincount(row, minlength=words) for row in drawn])
    counts[-1] = 0
    return sparse.csr_array(normalize(counts)), y


def objective(model, X, y, weights):
    margins = X @ model.coef_.T + model.intercept_
    if hasattr(model, "predict_proba"):
        losses = -model.predict_log_proba(X)[np.arange(len(y)), y]
        return np.sum(model.coef_**2) / 2 + model.C * weights @ losses
    signs = np.where(y[:, None] == model.classes_[-margins.shape[1] :], 1, -1)
    losses = (np.maximum(0, 1 - signs * margins) ** 2).sum(axis=1)
    penalty = np.sum(model.coef_**2) + np.sum((model.intercept_ / model.intercept_scaling) ** 2)
    return penalty / 2 + model.C * weights @ losses


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 5, 17])
@pytest.mark.parametrize(
    "settings",
    [{}, {"C": 0.002}, {"C": 10, "fit_intercept": False}, {"intercept_scaling": 5}, {"C": 300}],
    ids=str,
)
@pytest.mark.parametrize(
    ("ours", "theirs", "excess"),
    [
        (LogisticRegression(), linear_model.LogisticRegression(solver="newton-cg"), 2e-6),
        (LinearSVC(), svm.LinearSVC(dual=False), 2e-6),
    ],
    ids=["logistic", "svm"],
)
def test_text_reaches_the_minimum(ours, theirs, excess, settings, classes):
    X, y = documents(classes)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    ours = clone(ours).set_params(**settings).fit(X, y, weights)
    theirs = clone(theirs).set_params(tol=1e-8, **settings).fit(X, y, weights)
    assert objective(ours, X, y, weights) <= (1 + excess) * objective(theirs, X, y, weights)


@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC(n_jobs=1)], ids=name_of)
def test_text_obeys_tolerances_limits_and_threads(estimator, classes):
    X, y = documents(classes, rows=200, words=600)
    exact = clone(estimator).set_params(tol=1e-12)
    expected = clone(exact).fit(X.toarray(), y).coef_
    np.testing.assert_allclose(exact.fit(X, y).coef_, expected, atol=1e-6)
    threaded = clone(estimator).set_params(n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(threaded.coef_, clone(estimator).fit(X, y).coef_)
    with pytest.warns(ConvergenceWarning):
        clone(estimator).set_params(C=50, max_iter=1).fit(X, y)
    assert_sweep_equals_fits(estimator, X, y, [{"C": cost} for cost in (1, 0.1, 5)], 2e-2)


@pytest.mark.parametrize("size", [1e-30, 1e30])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_text_in_units_beyond_float32_gives_the_same_model(kind, size):
    X, y = documents(3, rows=200, words=600)
    usual = kind(fit_intercept=False).fit(X, y)
    other = kind(fit_intercept=False, C=size**-2).fit(X * size, y)
    np.testing.assert_allclose(other.coef_ * size, usual.coef_, atol=1e-2)


def test_unsorted_and_repeated_entries_are_read_as_their_sums():
    random = np.random.default_rng(0)
    starts = np.r_[0, 0, np.sort(random.integers(0, 60_000, 398)), 60_000].astype(np.int32)
    columns = random.integers(0, 9000, 60_000, dtype=np.int32)
    X = sparse.csr_array((random.random(60_000), columns.copy(), starts), shape=(400, 9000))
    tidy, y = X.copy(), np.arange(400) % 2
    tidy.sum_duplicates()
    model = LinearSVC(C=0.01)
    np.testing.assert_allclose(model.fit(X, y).coef_, model.fit(tidy, y).coef_, atol=1e-6)
    np.testing.assert_array_equal(X.indices, columns)


def test_a_million_unnamed_columns_cost_little_memory():
    X = sparse.csr_array((np.ones(4), ([0, 1, 2, 3], [0, 0, 5, 5])), shape=(4, 2**20))
    LinearSVC().fit(X[:, :2000], list("aabb")).predict(X[:, :2000])  # Compiling allocates too.
    tracemalloc.start()
    predicted = LinearSVC().fit(X, list("aabb")).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.tolist() == list("aabb")
    assert peak < 150e6
