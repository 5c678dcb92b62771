"""The SVM against LIBSVM, a general QP solver and known values."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn import svm
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import euclidean_distances, laplacian_kernel, pairwise_kernels
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

import foldwise as fw
from foldwise.classifiers.sweep import sweep
from foldwise.data.labels import as_labels
from foldwise.data.splits import Split
from foldwise.runtime.messages import DataWarning
from foldwise.runtime.threads import Stopped, stop_when
from foldwise.schema.frames import as_table
from support import assert_sweep_equals_fits, mixed_table, real_table

pytestmark = pytest.mark.filterwarnings("error")

KERNELS = [
    {"kernel": "rbf", "C": 10},
    {"kernel": "rbf", "gamma": "auto", "C": 0.1},
    {"kernel": "linear", "C": 0.5},
    {"kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel": "sigmoid", "gamma": 0.002, "coef0": -0.5, "C": 5},
]


def numbers(name, rows=None):
    X, y = real_table(name, rows)
    return scale(pd.get_dummies(X.to_pandas()).to_numpy(dtype=float)), y


def noisy(rows, classes=2, columns=6):
    return make_classification(
        rows, columns, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0
    )


def assert_matches_libsvm(X, y, sample_weight=None, ours=None, atol=2e-3, **settings):
    """Fit on all but the last 50 rows, and compare each pair's decision on every row."""
    settings = {"tol": 1e-5, "decision_function_shape": "ovo"} | settings
    weights = None if sample_weight is None else sample_weight[:-50]
    model = fw.SVC(**settings, **ours or {}).fit(X[:-50], y[:-50], weights)
    oracle = svm.SVC(**settings).fit(X[:-50], y[:-50], weights)
    np.testing.assert_allclose(model.decision_function(X), oracle.decision_function(X), atol=atol)
    return model, oracle


@pytest.mark.parametrize("name", ["ionosphere", "vehicle", "credit_g"])
@pytest.mark.parametrize("settings", KERNELS, ids=str)
def test_decisions_match_libsvm(name, settings):
    assert_matches_libsvm(*numbers(name, 600), **settings)


@pytest.mark.parametrize("name", ["sonar", "wine"])
def test_attributes_match_libsvm(name):
    X, y = numbers(name)
    model, oracle = assert_matches_libsvm(X + 3, y, kernel="linear", C=0.05, tol=1e-7)
    for attribute in ("support_", "support_vectors_", "n_support_", "class_weight_"):
        np.testing.assert_array_equal(getattr(model, attribute), getattr(oracle, attribute))
    for attribute in ("dual_coef_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(model, attribute), getattr(oracle, attribute), atol=1e-3)
    np.testing.assert_allclose(model.margin_width_, 2 / np.linalg.norm(oracle.coef_, axis=1), 1e-3)


def test_class_scores_and_labels_match_libsvm():
    X, y = numbers("vehicle")
    model, oracle = assert_matches_libsvm(X, y, decision_function_shape="ovr", break_ties=True)
    assert model.predict(X).tolist() == oracle.predict(X).tolist()


def test_weights_match_libsvm():
    X, y = noisy(400, classes=3)
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    assert_matches_libsvm(X, y, weights, gamma=0.2, class_weight={0: 3, 2: 0.5})
    assert_matches_libsvm(X, y, class_weight="balanced")


@pytest.mark.parametrize("cache_size", [1000, 0.5, 0.01])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_cache_does_not_change_the_optimum(classes, cache_size):
    ours = {"cache_size": cache_size}
    assert_matches_libsvm(*noisy(450, classes), ours=ours, C=3)


@pytest.mark.parametrize("cache_size", [1000, 2])
def test_one_hot_and_wide_tables_match_libsvm(cache_size):
    ours = {"cache_size": cache_size}
    assert_matches_libsvm(*numbers("adult", 1300), ours=ours, C=10, tol=1e-3, atol=1e-2)
    assert_matches_libsvm(*noisy(700, columns=80), ours=ours, tol=1e-3, atol=1e-2)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize(
    ("columns", "filled"), [(10, 1), (80, 1), (80, 0.2), (300, 0.3), (400, 0.01)]
)
def test_classes_of_unequal_sizes_match_libsvm(columns, filled, kernel):
    X, y = noisy(900, classes=4, columns=columns)
    X *= np.random.default_rng(0).random(X.shape) < filled
    kept = (y > 0) | (np.arange(len(y)) % 30 == 0)  # One class is shorter than a vector.
    assert_matches_libsvm(X[kept], y[kept], kernel=kernel, tol=1e-4)


@pytest.mark.parametrize("cache_size", [1000, 0.3])
@pytest.mark.parametrize("filled", [1, 0.2])
def test_a_distant_cluster_keeps_its_inner_distances(filled, cache_size):
    X, y = noisy(600, columns=20)
    X *= np.random.default_rng(0).random(X.shape) < filled
    X[::10, 0] += 3000
    assert_matches_libsvm(X, y, ours={"cache_size": cache_size}, gamma=0.1, tol=1e-3, atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_a_column_of_many_levels_acts_as_its_one_hot_features(kernel):
    random = np.random.default_rng(0)
    levels = random.permutation(400) % 100
    X = pd.DataFrame({"size": random.normal(size=400), "town": [f"t{k:02}" for k in levels]})
    y = X["size"] + levels % 2 + random.normal(0, 0.3, 400) > 0.5
    one_hot = pd.get_dummies(X).to_numpy(dtype=float)
    model = fw.SVC(kernel=kernel, tol=1e-5).fit(X, y)
    expected = svm.SVC(kernel=kernel, tol=1e-5).fit(one_hot, y).decision_function(one_hot)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-3)
    np.testing.assert_array_equal(model.support_vectors_.toarray(), one_hot[model.support_])


@pytest.mark.parametrize(("kernel", "C"), [("rbf", 2.0), ("linear", 0.3), ("rbf", np.inf)])
def test_the_dual_matches_a_general_qp_solver(kernel, C):
    X, labels = numbers("sonar", 70)
    y = np.where(labels == max(labels), 1.0, -1.0)
    gram = pairwise_kernels(X, metric=kernel)
    quadratic = gram * np.outer(y, y)
    optimum = minimize(
        lambda alpha: (alpha @ quadratic @ alpha / 2 - alpha.sum(), quadratic @ alpha - 1),
        np.zeros(len(y)),
        jac=True,
        method="SLSQP",
        bounds=[(0, C)] * len(y),
        constraints={"type": "eq", "fun": lambda alpha: alpha @ y, "jac": lambda _: y},
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    model = fw.SVC(kernel=kernel, C=C, gamma="auto").fit(X, labels)
    alpha = np.zeros(len(y))
    alpha[model.support_] = model.dual_coef_[0] * y[model.support_]
    np.testing.assert_allclose(alpha, optimum.x, atol=1e-4)
    # At the optimum the primal, built from the reported width and slacks, equals the dual.
    penalty = C * model.slack_.sum() if np.isfinite(C) else 0.0
    assert 2 / model.margin_width_[0] ** 2 + penalty == pytest.approx(-optimum.fun, rel=1e-5)


def test_slacks_are_the_hinge_losses():
    X, y = noisy(300)
    model = fw.SVC(tol=1e-6).fit(X, y)
    slacks = np.zeros(len(y))
    slacks[model.support_] = model.slack_[0]
    hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    np.testing.assert_allclose(slacks, hinge, atol=1e-4)


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e12])
def test_the_hard_margin_of_two_points(unit):
    model = fw.SVC(kernel="linear", C=np.inf).fit([[-unit], [3 * unit]], ["a", "b"])
    found = model.coef_[0, 0] * unit, model.intercept_[0], model.margin_width_[0] / unit
    assert found == pytest.approx((0.5, -0.5, 4), rel=1e-6)


def test_the_hard_margin_refuses_a_row_with_two_labels():
    with pytest.raises(ValueError, match="'a', 'b' are not separable"):
        fw.SVC(kernel="linear", C=np.inf).fit([[-1], [3], [3]], ["a", "b", "a"])


@pytest.mark.parametrize("cache_size", [1000, 0.02])
def test_the_hard_margin_names_the_classes_that_overlap(cache_size):
    X, y = real_table("iris")
    model = fw.SVC(kernel="linear", C=np.inf, cache_size=cache_size)
    with pytest.raises(ValueError, match=r"versicolor.*virginica.* not separable"):
        model.fit(X, y)
    is_setosa = y == min(y)
    margins = model.fit(X, is_setosa).decision_function(X) * (2 * is_setosa - 1)
    assert margins.min() == pytest.approx(1, abs=1e-3)


def test_precomputed_and_callable_kernels_match_libsvm():
    X, y = numbers("vehicle", 300)
    assert_matches_libsvm(X, y, kernel=laplacian_kernel)
    gram = laplacian_kernel(X, X[:-50])
    assert_matches_libsvm(gram, y, kernel="precomputed")
    weights = np.arange(len(y)) % 3.0
    given = fw.SVC(kernel="precomputed").fit(gram[:-50], y[:-50], weights[:-50])
    called = fw.SVC(kernel=laplacian_kernel).fit(X[:-50], y[:-50], weights[:-50])
    np.testing.assert_allclose(
        given.decision_function(gram), called.decision_function(X), atol=1e-6
    )


def test_a_precomputed_kernel_is_cut_on_both_axes_in_cross_validation():
    X, y = numbers("sonar")
    gram, given = laplacian_kernel(X), fw.SVC(kernel="precomputed")
    expected = cross_val_score(svm.SVC(kernel="precomputed"), gram, y)
    np.testing.assert_allclose(cross_val_score(given, gram, y), expected)
    search = fw.GridSearchCV(given, {"C": [1.0]}).fit(gram, y)
    assert search.best_score_ == pytest.approx(expected.mean())


def test_bad_gram_matrices_are_named():
    X, y = noisy(40)
    model, gram = fw.SVC(kernel="precomputed"), laplacian_kernel(X)
    with pytest.warns(DataWarning, match="not positive semi-definite"):
        model.fit(euclidean_distances(X), y)
    with pytest.warns(DataWarning, match="not positive semi-definite"):
        fw.SVC(kernel=euclidean_distances).fit(X, y)
    for bad, message in [
        (np.triu(gram), "not symmetric"),
        (gram[:, :30], "square matrix, but X is 40 x 30"),
        (np.where(gram < 0.3, np.nan, gram), "a number in every cell"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad, y)
    with pytest.raises(ValueError, match="a finite number for each pair"):
        fw.SVC(kernel=lambda a, b: a).fit(X, y)


def test_an_indefinite_sigmoid_still_ends():
    X, y = noisy(300)
    assert fw.SVC(kernel="sigmoid", gamma=5, coef0=2, C=100).fit(X, y).fit_status_ == 0


def test_a_hopeless_problem_ends_with_advice_to_scale():
    X = [[3e6, k] for k in (1, 2, 3, 4)]
    with pytest.warns(ConvergenceWarning, match="scaling"):
        assert fw.SVC(kernel="poly", gamma="auto").fit(X, list("abab")).fit_status_ == 1


@pytest.mark.parametrize(("rows", "cache_size"), [(60, 1000), (300, 1000), (300, 0.02)])
def test_max_iter_caps_the_steps(rows, cache_size):
    with pytest.warns(ConvergenceWarning, match="after 7 steps"):
        model = fw.SVC(max_iter=7, cache_size=cache_size).fit(*noisy(rows))
    assert model.n_iter_.tolist() == [7]


def test_values_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="scale=True"):
        fw.SVC(kernel="poly", gamma=1, degree=9).fit([[1e30], [2e30]], [0, 1])


def test_weights_act_as_repeated_rows():
    X, y, weights = np.arange(4.0)[:, None], np.array(list("abab")), [3, 1, 1, 2]
    weighted = fw.SVC().fit(X, y, weights)
    repeated = fw.SVC().fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-6)


def test_a_class_of_no_weight_keeps_its_column_and_is_never_predicted():
    X = np.arange(6.0)[:, None]
    model = fw.SVC(probability=True, random_state=0).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.decision_function(X).shape == model.predict_proba(X).shape == (6, 3)
    assert "a" not in model.predict(X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_large_offset_changes_nothing(kernel):
    X, y, asked = np.array([[0.0], [1], [3]]), list("aab"), np.array([[2.75], [0.5]])
    expected = fw.SVC(kernel=kernel).fit(X, y).decision_function(asked)
    moved = fw.SVC(kernel=kernel).fit(X + 1e9, y)
    np.testing.assert_allclose(moved.decision_function(asked + 1e9), expected, atol=1e-9)
    np.testing.assert_allclose(moved.decision_function(asked[:1] + 1e9), expected[:1], atol=1e-9)


def test_the_label_is_the_top_probability():
    few = np.array([[0], [1], [10], [11]]), np.array(list("aabb"))
    for X, y in (few, noisy(300, classes=5)):
        model = fw.SVC(probability=True, random_state=0).fit(X, y)
        top = model.classes_[model.predict_proba(X).argmax(axis=1)]
        assert top.tolist() == model.predict(X).tolist()


def test_probabilities_have_a_low_held_out_loss():
    X, y = load_digits(return_X_y=True)
    model = fw.SVC(C=10, probability=True, random_state=0).fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.15
    assert not hasattr(fw.SVC(), "predict_proba")


@pytest.mark.parametrize("cache_size", [1000, 0.05])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_sweep_equals_separate_fits(classes, cache_size):
    settings = [{"C": C, "gamma_factor": factor} for C in (5, 0.1, 1) for factor in (2, 0.3)]
    settings += [{"gamma": 0.5}, {"C": 5, "gamma_factor": 2}, {"kernel": "linear", "C": 0.1}]
    model = fw.SVC(scale=True, multiclass="margin", tol=1e-5, cache_size=cache_size)
    assert_sweep_equals_fits(model, *mixed_table(180 * classes, classes), settings, 2e-3)


def test_a_sweep_warns_as_a_fit_does():
    with pytest.warns(ConvergenceWarning, match="after 3 steps"):
        fw.evaluate(fw.SVC(max_iter=3), *noisy(200), cv=2)


def test_a_sweep_may_end_in_a_hard_margin():
    settings = [{"C": C} for C in (np.inf, 0.01, 1)]
    assert_sweep_equals_fits(fw.SVC(tol=1e-5), *numbers("sonar"), settings, 1e-3)


@pytest.mark.parametrize(("classes", "cache_size"), [(2, 1000), (2, 2), (3, 1000)])
def test_threads_do_not_change_the_result(classes, cache_size):
    X, y = noisy(1500, classes)
    one, three = (fw.SVC(n_jobs=n, cache_size=cache_size).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.decision_function(X), three.decision_function(X))


@pytest.mark.parametrize(("classes", "columns"), [(2, 6), (3, 6), (3, 80)])
def test_threads_do_not_change_a_sweep(classes, columns):
    X, y = noisy(700, classes, columns)
    table, labels = as_table(X), as_labels(y, len(y), None)
    splits = [Split(np.arange(600), np.arange(600, 700))]
    settings = [{"C": C, "gamma_factor": factor} for C in (1, 10) for factor in (0.3, 1, 3)]
    one, three = (
        [scores for *_, scores in sweep(fw.SVC(n_jobs=n), table, labels, splits, settings)]
        for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


def test_memory_follows_the_cache_size():
    X, y = noisy(3000)  # The whole Gram matrix would take 36 MB.
    model = fw.SVC(cache_size=4, n_jobs=1).fit(X[:800], y[:800])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6


def test_a_long_solve_can_be_stopped():
    X, y = noisy(300)
    calls = iter(range(10**6))
    with pytest.raises(Stopped), stop_when(lambda: next(calls) > 0):
        fw.SVC(kernel="linear", C=1e9, n_jobs=1).fit(X, y)


def test_a_damaged_form_is_refused():
    fitted = fw.SVC().fit(*noisy(60, classes=3)).fitted_
    form, basis = fitted.form, fitted.form.basis
    form.check(fitted.schema, 3)
    for damage in (
        {"coefficients": form.coefficients[:, 1:]},
        {"intercepts": form.intercepts * np.nan},
        {"rule": "direct"},
        {"kernel": replace(form.kernel, degree=-1)},
        {"basis": replace(basis, counts=basis.counts + 1)},
        {"basis": replace(basis, matrix=basis.matrix[:, 1:])},
    ):
        with pytest.raises(ValueError, match="kernel's"):
            replace(form, **damage).check(fitted.schema, 3)
