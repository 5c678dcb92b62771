"""`monotonic_cst` holds exactly, whatever else is asked of a fit."""

import numpy as np
import polars as pl
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss

import foldwise as fw
from estimators import name_of
from support import assert_sweep_equals_fits, mixed_table

CONSTRAINED = [
    fw.DecisionTreeClassifier(),
    fw.DecisionTreeClassifier(criterion="entropy", ccp_alpha=0.004, categorical_split="multiway"),
    fw.DecisionTreeClassifier(criterion="error", max_leaf_nodes=9, class_weight="balanced"),
    fw.DecisionTreeClassifier(splitter="random", min_samples_leaf=3, random_state=0),
    fw.RandomForestClassifier(8, random_state=0),
    fw.RandomForestClassifier(4, max_bins=8, ccp_alpha=0.002, random_state=0),
    fw.GradientBoostingClassifier(n_estimators=15, learning_rate=0.5, min_samples_leaf=1),
    fw.GradientBoostingClassifier(
        subsample=0.5, max_thresholds=2, l2_regularization=1, n_iter_no_change=20, random_state=0
    ),
    fw.AdditiveClassifier(),
]
FAMILIES = list({type(estimator): estimator for estimator in reversed(CONSTRAINED)}.values())
SIGNS = {"up": 1, "down": -1}
STEPS = np.linspace(-3, 3, 41)


def wavy_table(seed, rows=300):
    """The truth breaks both constraints, and gaps tell of the class."""
    random = np.random.default_rng(seed)
    up, down, free = random.normal(size=(3, rows)).round(1 + seed % 2)
    kind = random.integers(0, 6, rows)
    logit = up + 2 * np.sin(3 * up) - down * (1 + 2 * free) + kind % 2
    y = logit + random.logistic(size=rows) > 0
    up[random.random(rows) < 0.2 * (y == seed % 2)] = np.nan
    down[random.random(rows) < 0.1 * (seed % 3)] = np.nan
    X = pl.DataFrame({"up": up, "down": down, "free": free, "kind": kind.astype(str)})
    return X, y, random.exponential(size=rows) if seed % 4 > 1 else None


def changes(model, X, column):
    """How the scores of 40 rows move with each step up a column."""
    rows = X.head(40).drop(column).join(pl.DataFrame({column: STEPS}), how="cross")
    scores = getattr(model, "decision_function", lambda X: model.predict_proba(X)[:, 1])(rows)
    return np.diff(scores.reshape(40, len(STEPS)))


@pytest.mark.parametrize("estimator", CONSTRAINED, ids=name_of)
def test_the_constraints_hold_exactly(estimator):
    moves = []
    for seed in range(12):
        X, y, weights = wavy_table(seed)
        model = clone(estimator).set_params(monotonic_cst=SIGNS).fit(X, y, weights)
        moves.append([sign * changes(model, X, name) for name, sign in SIGNS.items()])
    assert np.min(moves) == 0
    assert (np.max(moves, axis=(0, 2, 3)) > 0).all()
    assert changes(clone(estimator).fit(X, y, weights), X, "up").min() < 0


def test_adaboost_keeps_the_constraints_of_its_trees():
    X, y, _ = wavy_table(0)
    tree = fw.DecisionTreeClassifier(max_depth=2, monotonic_cst=np.array([1, -1, 0, 0]))
    assert changes(fw.AdaBoostClassifier(tree).fit(X, y), X, "up").min() == 0


@pytest.mark.parametrize("estimator", FAMILIES, ids=name_of)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_gap_is_free_to_fall_on_either_side(estimator, sign):
    X, y = np.tile([[0.0], [1], [2], [np.nan]], (50, 1)), np.tile([True, True, True, False], 50)
    assert clone(estimator).set_params(monotonic_cst=[sign]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("estimator", FAMILIES, ids=name_of)
def test_a_list_a_dict_and_a_saved_model_agree_and_zeros_change_nothing(estimator, tmp_path):
    X, y, _ = wavy_table(1)
    listed, named, zeros, plain = (
        clone(estimator).set_params(monotonic_cst=given).fit(X, y)
        for given in (np.array([1, -1, 0, 0]), SIGNS, [0] * 4, None)
    )
    fw.save(named, tmp_path / "model.fw")
    for one, other in ((listed, named), (named, fw.load(tmp_path / "model.fw")), (zeros, plain)):
        np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (CONSTRAINED[0], [{"max_depth": 3}, {"ccp_alpha": 0.01}, {"max_leaf_nodes": 6}, {}]),
        (CONSTRAINED[4], [{"max_depth": 3}, {"n_estimators": 3}, {}]),
        (CONSTRAINED[6], [{"n_estimators": 3}, {}]),
    ],
)
def test_a_sweep_equals_separate_fits(estimator, settings):
    X, y, _ = wavy_table(2)
    assert_sweep_equals_fits(clone(estimator).set_params(monotonic_cst=SIGNS), X, y, settings)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fw.RandomForestClassifier(30), ensemble.RandomForestClassifier(30)),
        (
            fw.GradientBoostingClassifier(n_estimators=30),
            ensemble.HistGradientBoostingClassifier(max_iter=30),
        ),
    ],
)
def test_it_predicts_as_well_as_scikit_learn(ours, theirs):
    X, y, _ = wavy_table(0, rows=5000)
    X, losses = X.drop("kind").fill_nan(0).to_numpy(), []
    for model in (ours, theirs):
        model.set_params(monotonic_cst=[1, -1, 0], random_state=0).fit(X[:1000], y[:1000])
        losses.append(log_loss(y[1000:], model.predict_proba(X[1000:])))
    assert losses[0] < 1.03 * losses[1]


@pytest.mark.parametrize("estimator", FAMILIES, ids=name_of)
@pytest.mark.parametrize(
    ("given", "classes", "message"),
    [
        ({"colour": 1}, 2, "'colour', but categories have no order"),
        ({"size": 1}, 3, "needs two classes, and there are 3"),
        ({"sise": 1}, 2, "Did you mean 'size'"),
        ([1, 0], 2, "2 entries for 3 columns"),
        ([2, 0, 0], 2, "-1, 0 or 1 for each column"),
        ("size", 2, "-1, 0 or 1 for each column"),
    ],
)
def test_what_cannot_be_promised_is_refused(estimator, given, classes, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).set_params(monotonic_cst=given).fit(*mixed_table(classes=classes))
