"""The kernel perceptron against the textbook loop, and against the linear perceptron."""

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_classification
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel

import foldwise as fw
from foldwise.classifiers.kernel import perceptron
from support import assert_sweep_equals_fits, mixed_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["whole", "in blocks"])
def either_way(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(perceptron, "_WHOLE_ROWS", 0)
        monkeypatch.setattr(perceptron, "_BLOCK_ROWS", 32)


def noisy(rows, classes):
    return make_classification(rows, 6, n_informative=4, n_classes=classes, random_state=0)


def textbook(gram, steps, passes, average):
    """The coefficients of one class against the rest, visiting the rows in order."""
    coefficients, history = np.zeros(len(steps)), []
    for _ in range(passes):
        for row, step in enumerate(steps):
            if step * (coefficients @ (gram[row] + 1)) <= 0:
                coefficients[row] += step
            history.append(coefficients.copy())
    return np.mean(history, axis=0) if average else coefficients


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_matches_the_textbook_loop(kernel, classes, average, either_way):
    X, y = noisy(150, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shape = {"gamma": 0.1, "degree": 2, "coef0": 0.5}
    model = fw.KernelPerceptron(kernel=kernel, **shape, max_iter=4, shuffle=False, average=average)
    model.fit(X, y, weights)
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, **shape)
    expected = np.array(
        [
            textbook(gram, np.where(y == label, weights, -weights), 4, average)
            for label in ([1] if classes == 2 else range(classes))
        ]
    )
    assert sorted(model.support_) == np.flatnonzero(expected.any(axis=0)).tolist()
    np.testing.assert_allclose(model.dual_coef_, expected[:, model.support_])
    decisions = np.squeeze((gram + 1) @ expected.T)
    np.testing.assert_allclose(model.decision_function(X), decisions, atol=1e-9)


def test_stops_on_data_that_its_kernel_separates(either_way):
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    model = fw.KernelPerceptron().fit(X, y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < 20
    assert fw.KernelPerceptron(kernel="linear", max_iter=20).fit(X, y).n_iter_ == 20


def test_agrees_with_the_linear_perceptron_on_the_kernels_features():
    X, y = make_circles(100, noise=0.2, factor=0.5, random_state=0)
    features = fw.PolynomialMap(2).fit_transform(X)
    kernel = fw.KernelPerceptron(kernel="poly", degree=2, gamma=1, max_iter=5, shuffle=False)
    linear = fw.Perceptron(max_iter=5, shuffle=False, pocket=False, tol=None).fit(features, y)
    np.testing.assert_allclose(
        kernel.fit(X, y).decision_function(X), linear.decision_function(features), atol=1e-9
    )


def test_precomputed_and_callable_kernels_match_the_built_in_one():
    X, y = noisy(120, 3)
    gram = rbf_kernel(X, X[:90])
    expected = fw.KernelPerceptron(gamma="auto").fit(X[:90], y[:90]).decision_function(X)
    called = fw.KernelPerceptron(kernel=rbf_kernel).fit(X[:90], y[:90])
    given = fw.KernelPerceptron(kernel="precomputed").fit(gram[:90], y[:90])
    np.testing.assert_allclose(called.decision_function(X), expected, atol=1e-9)
    np.testing.assert_allclose(given.decision_function(gram), expected, atol=1e-9)


def test_the_seed_decides_the_order_and_threads_do_not(either_way):
    X, y = noisy(1100, 2)
    one, three, other = (
        fw.KernelPerceptron(max_iter=2, random_state=seed, n_jobs=n).fit(X, y).decision_function(X)
        for seed, n in [(1, 1), (1, 3), (2, 1)]
    )
    np.testing.assert_array_equal(one, three)
    assert not np.allclose(one, other)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_sweep_equals_separate_fits(classes, average, either_way):
    settings = [{"max_iter": n, "gamma_factor": factor} for n in (40, 1, 3) for factor in (9, 0.3)]
    settings += [{"kernel": laplacian_kernel, "max_iter": 2}]
    model = fw.KernelPerceptron(scale=True, average=average)
    assert_sweep_equals_fits(model, *mixed_table(90, classes), settings, 1e-4)


def test_a_class_of_no_weight_keeps_its_column_and_is_never_predicted():
    X = np.arange(6.0)[:, None]
    model = fw.KernelPerceptron().fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.decision_function(X).shape == (6, 3)
    assert model.predict(X)[2:].tolist() == list("bbcc")
    assert "a" not in model.predict(X)
