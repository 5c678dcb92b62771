"""The explicit polynomial features against their kernel."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.utils.estimator_checks import check_estimator

import foldwise as fw


def test_the_textbook_map():
    mapper = fw.PolynomialMap(2).fit(pd.DataFrame({"u": [2.0], "v": [3.0]}))
    features = mapper.transform(pd.DataFrame({"u": [2.0], "v": [3.0]}))
    np.testing.assert_allclose(features, [[4, np.sqrt(2) * 6, 9]])
    assert mapper.get_feature_names_out().tolist() == ["u^2", "u v", "v^2"]
    assert mapper.powers_.tolist() == [[2, 0], [1, 1], [0, 2]]


@pytest.mark.parametrize("degree", [1, 2, 5])
@pytest.mark.parametrize(("gamma", "coef0"), [(1.0, 0.0), (0.3, 2.0)])
def test_dot_products_equal_the_kernel(degree, gamma, coef0):
    X = np.random.default_rng(0).normal(size=(12, 4))
    features = fw.PolynomialMap(degree, gamma=gamma, coef0=coef0).fit_transform(X)
    expected = polynomial_kernel(X, degree=degree, gamma=gamma, coef0=coef0)
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-9)


def test_a_linear_svm_on_the_features_is_the_kernel_svm():
    X, y = make_circles(80, noise=0.15, factor=0.5, random_state=0)
    features = fw.PolynomialMap(2).fit_transform(X)
    linear = fw.SVC(kernel="linear").fit(features, y)
    kernel = fw.SVC(kernel="poly", degree=2, gamma=1).fit(X, y)
    np.testing.assert_allclose(
        linear.decision_function(features), kernel.decision_function(X), atol=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"degree": 9}, "kernel='poly'"), ({"coef0": -1}, "coef0 must be"), ({"degree": 0}, "degree")],
)
def test_impossible_maps_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fw.PolynomialMap(**settings).fit(np.ones((2, 50)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks():
    check_estimator(fw.PolynomialMap())
