import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale

from foldwise import LogisticRegression
from support import assert_sweep_equals_fits, is_older, mixed_table, real_table

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)


@pytest.mark.parametrize("table", ["spambase", "satellite", "letter"])
@pytest.mark.parametrize(
    "settings", [{}, {"C": 0.02, "fit_intercept": False}, {"class_weight": "balanced"}]
)
def test_agrees_with_scikit_learn(table, settings):
    frame, y = real_table(table, 400)
    X = scale(frame.to_numpy())
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **settings).fit(X, y)
    ours = LogisticRegression(**settings).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    ours.set_params(tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_unscaled_columns_converge_too(load):
    X, y = load(return_X_y=True)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    ours = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_l1_penalty_agrees_with_saga(l1_ratio, classes):
    X, y = load_wine(return_X_y=True)
    X, y, settings = scale(X), y % classes, {"C": 0.1, "l1_ratio": l1_ratio}
    ours = LogisticRegression(**settings).fit(X, y)
    if is_older("scikit-learn", (1, 8)):
        settings["penalty"] = "elasticnet"
    theirs = linear_model.LogisticRegression(
        solver="saga", tol=1e-9, max_iter=10**5, random_state=0, **settings
    ).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert (ours.coef_ == 0).any()


@pytest.mark.parametrize("settings", [{"penalty": None}, {"C": np.inf}, {"alpha": 0}])
def test_without_a_penalty_it_gives_the_log_odds(settings):
    model = LogisticRegression(**settings).fit([[0], [0], [1], [1]], list("abab"), [3, 1, 1, 2])
    assert model.intercept_[0] == pytest.approx(np.log(1 / 3), abs=1e-5)
    assert model.coef_[0, 0] == pytest.approx(np.log(6), abs=1e-5)


@pytest.mark.parametrize("labels", ["aabbbb", "aabbcc"])
def test_separable_rows_without_a_penalty_end_with_finite_weights(labels):
    X = np.arange(6.0)[:, None]
    model = LogisticRegression(penalty=None).fit(X, list(labels))
    assert model.predict_proba(X).max(axis=1).min() > 0.999
    assert np.isfinite(model.coef_).all()


def test_a_large_offset_moves_only_the_intercept():
    X, y = np.array([[0.0], [1], [10], [11]]), list("aabb")
    near, far = LogisticRegression().fit(X, y), LogisticRegression().fit(X + 1e9, y)
    np.testing.assert_allclose(far.predict_proba(X + 1e9), near.predict_proba(X), atol=1e-6)


def test_alpha_is_the_inverse_of_c_and_not_given_with_it():
    X, y = mixed_table()
    by_alpha, by_cost = LogisticRegression(alpha=4).fit(X, y), LogisticRegression(C=0.25).fit(X, y)
    np.testing.assert_array_equal(by_alpha.coef_, by_cost.coef_)
    with pytest.raises(ValueError, match="only one"):
        LogisticRegression(C=2, alpha=4).fit(X, y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("tol", "tolerance"), [(1e-4, 2e-2), (1e-12, 1e-6)])
def test_a_sweep_equals_separate_fits(classes, tol, tolerance):
    settings = [{"C": cost} for cost in (1, 0.01, 100, 1)]
    model = LogisticRegression(scale=True, tol=tol)
    assert_sweep_equals_fits(model, *mixed_table(classes=classes), settings, tolerance)


@pytest.mark.parametrize("n_classes", [5, 19])
def test_long_sparse_rows_of_many_classes_fit_as_dense_ones_do(n_classes, monkeypatch):
    monkeypatch.setattr("foldwise.classifiers.linear.small_newton._MOST_PRODUCTS", 0)
    random = np.random.default_rng(0)
    X, y = (
        random.normal(size=(200, 30)) * (random.random((200, 30)) < 0.4),
        np.arange(200) % n_classes,
    )
    dense, thin = (LogisticRegression(tol=1e-10).fit(rows, y) for rows in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(thin.coef_, dense.coef_, atol=1e-5)
