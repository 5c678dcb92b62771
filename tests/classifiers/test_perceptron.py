from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from foldwise import Perceptron
from support import assert_sweep_equals_fits, mixed_table

IN_ORDER = {"shuffle": False, "tol": None, "pocket": False}
VARIANTS = [{"pocket": False}, {"pocket": True}, {"average": True}]


def noisy(rows=80, columns=3, classes=2, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return random.normal(size=(rows, columns)) + random.normal(size=(classes, columns))[y] / 2, y


def weights_of(model):
    return np.column_stack([model.intercept_, model.coef_])


def textbook(X, y, passes, rate=1.0):
    """The weights, intercept first, after each visit to a row."""
    weights, trail = np.zeros(1 + X.shape[1]), []
    for _ in range(passes):
        for row, sign in zip(np.column_stack([np.ones(len(X)), X]), 2 * y - 1, strict=True):
            if sign * (weights @ row) <= 0:
                weights = weights + rate * sign * row
            trail.append(weights)
    return np.array(trail)


def test_a_known_score():
    model = Perceptron().fit([[0, 0], [1, 1]], [0, 1])
    form = replace(model.fitted_.form, weights=np.array([[2.39, 0.671, -1.365]]))
    model.fitted_ = replace(model.fitted_, form=form)
    assert model.decision_function([[6.0, 4.8]]) == pytest.approx([-0.136])
    assert model.predict([[6.0, 4.8]]).tolist() == [0]


def test_plain_pocket_and_average_follow_the_textbook():
    X, y = noisy()
    trail = textbook(X, y, 7, rate=0.5)
    plain = Perceptron(max_iter=7, eta0=0.5, **IN_ORDER)
    np.testing.assert_allclose(weights_of(plain.fit(X, y))[0], trail[-1])
    averaged = clone(plain).set_params(average=True).fit(X, y)
    np.testing.assert_allclose(weights_of(averaged)[0], trail.mean(axis=0))
    best = max(np.mean((X @ weights[1:] + weights[0] > 0) == y) for weights in trail)
    assert clone(plain).set_params(pocket=True).fit(X, y).score(X, y) == best > plain.score(X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_on_a_larger_table_the_pocket_keeps_the_best_pass(classes):
    X, y = noisy(400, classes=classes)
    ends = [
        Perceptron(max_iter=n, tol=None, pocket=False).fit(X, y).score(X, y) for n in range(1, 41)
    ]
    assert Perceptron(max_iter=40, tol=None).fit(X, y).score(X, y) == max(ends)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_agrees_with_scikit_learn_in_the_same_order(classes, fit_intercept):
    X, y = noisy(200, 5, classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    settings = {"max_iter": 9, "tol": None, "shuffle": False, "fit_intercept": fit_intercept}
    ours = Perceptron(pocket=False, **settings).fit(X, y, weights)
    theirs = linear_model.Perceptron(**settings).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


def test_it_stops_on_separable_rows_and_warns_when_cut_short():
    X, y = load_iris(return_X_y=True)
    model = Perceptron(tol=None).fit(X, y == 0)
    assert model.score(X, y == 0) == 1
    assert model.n_iter_ < 10
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        Perceptron(max_iter=2).fit(X, y == 1)


def test_the_history_replays_to_the_weights():
    X, y = noisy(classes=3)
    counts = np.arange(len(y)) % 5
    model = Perceptron(max_iter=40, tol=None, pocket=False, history=True).fit(X, y, counts)
    history, weights = model.history_, np.zeros((3, 4))
    for step, (row, output) in enumerate(zip(history.row, history.output, strict=True)):
        weights[output] += (1 if y[row] == output else -1) * counts[row] * np.r_[1, X[row]]
        assert np.allclose(weights[output], np.r_[history.intercept[step], history.coef[step]])
    np.testing.assert_allclose(weights, weights_of(model), atol=1e-9)
    assert np.unique(history.epoch).tolist() == list(range(40))
    assert not hasattr(Perceptron().fit(X, y), "history_")


@pytest.mark.parametrize("average", [False, True])
def test_batches_add_up_to_a_fit(average):
    X, y = noisy(90, classes=3)
    whole = Perceptron(max_iter=2, average=average, **IN_ORDER).fit(X, y)
    model = clone(whole)
    for rows in 2 * [slice(1), slice(1, 50), slice(50, 90)]:
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    np.testing.assert_allclose(weights_of(model), weights_of(whole))


def test_batches_must_keep_to_their_classes():
    X, y = noisy()
    with pytest.raises(ValueError, match="first call"):
        Perceptron().partial_fit(X, y)
    model = Perceptron().partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match="cannot go on"):
        model.partial_fit(X, y, [0, 1, 2])
    with pytest.raises(ValueError, match="'2', which is not a class"):
        model.partial_fit(X, y + 1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_sparse_rows_and_threads_change_nothing_but_the_seed_does(variant):
    X, y = load_digits(return_X_y=True)
    model = Perceptron(max_iter=4, tol=None, n_jobs=1, **variant).fit(X, y)
    assert model.score(X, y) > 0.9
    for same in (
        clone(model).fit(sparse.csr_array(X), y),
        clone(model).set_params(n_jobs=3).fit(X, y),
    ):
        np.testing.assert_array_equal(same.coef_, model.coef_)
    assert (clone(model).set_params(random_state=1).fit(X, y).coef_ != model.coef_).any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_sweep_equals_separate_fits(variant, classes):
    settings = [{"max_iter": n} for n in (3, 1, 70, 10)]
    model = Perceptron(scale=True, **variant)
    assert_sweep_equals_fits(model, *mixed_table(classes=classes), settings)
