import numpy as np
import pytest
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from foldwise import LinearSVC
from support import assert_sweep_equals_fits, mixed_table, real_table

every_loss = pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def standardised(name, rows):
    frame, y = real_table(name, rows)
    return scale(frame.to_numpy()), y


def objectives(model, X, y):
    """What each class's problem minimises, at the model's weights."""
    margins = model.decision_function(X).reshape(len(X), -1)
    signs = np.where(y[:, None] == model.classes_[-margins.shape[1] :], 1, -1)
    slacks = np.maximum(0, 1 - signs * margins) ** (1 if model.loss == "hinge" else 2)
    weights = np.column_stack([model.coef_, model.intercept_])
    penalties = np.abs(weights) if model.penalty == "l1" else weights**2 / 2
    return penalties.sum(axis=1) + model.C * slacks.sum(axis=0)


@every_loss
@pytest.mark.parametrize("table", ["spambase", "satellite"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"fit_intercept": False, "C": 0.01}, {"intercept_scaling": 3, "class_weight": "balanced"}],
)
def test_agrees_with_liblinear(table, loss, settings):
    X, y = standardised(table, 300)
    settings = {
        "C": 0.3,
        "loss": loss,
        "tol": 1e-7,
        "max_iter": 10**5,
        "random_state": 0,
    } | settings
    if table == "satellite":  # LIBLINEAR weights only the positive side of each problem.
        settings["class_weight"] = None
    ours, theirs = LinearSVC(**settings).fit(X, y), svm.LinearSVC(**settings).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-2)


@pytest.mark.parametrize("settings", [{}, {"loss": "hinge"}, {"penalty": "l1", "C": 0.05}])
def test_the_default_tolerance_reaches_the_minimum(settings):
    X, y = standardised("spambase", 500)
    ours = LinearSVC(random_state=0, **settings).fit(X, y)
    theirs = svm.LinearSVC(tol=1e-6, max_iter=10**6, random_state=0, **settings).fit(X, y)
    np.testing.assert_allclose(objectives(ours, X, y), objectives(theirs, X, y), rtol=1e-4)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_a_large_cost_gives_the_hard_margin():
    model = LinearSVC(loss="hinge", C=1e6, tol=1e-9).fit([[-1], [3]], ["a", "b"])
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((0.5, -0.5))


@every_loss
def test_threads_change_nothing(loss):
    X, y = standardised("satellite", 4000)
    model = LinearSVC(loss=loss, C=0.01, random_state=0, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(clone(model).set_params(n_jobs=3).fit(X, y).coef_, model.coef_)


@every_loss
def test_a_fit_cut_short_warns(loss):
    with pytest.warns(ConvergenceWarning, match="scale=True"):
        LinearSVC(loss=loss, max_iter=1).fit(*standardised("spambase", 300))


def test_the_hinge_has_no_l1_penalty():
    with pytest.raises(ValueError, match="needs loss='squared_hinge'"):
        LinearSVC("l1", "hinge").fit([[0], [1]], [0, 1])


@every_loss
@pytest.mark.parametrize("classes", [2, 3])
def test_a_sweep_equals_separate_fits(loss, classes):
    model = LinearSVC(loss=loss, scale=True, tol=1e-9, max_iter=10**5, random_state=0)
    settings = [{"C": cost} for cost in (1, 0.01, 10, 1)]
    assert_sweep_equals_fits(model, *mixed_table(classes=classes), settings, 1e-5)
