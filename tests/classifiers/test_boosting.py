import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import support
from foldwise import GradientBoostingClassifier as Boosting
from foldwise.classifiers.boosting import estimator, layout, rounds
from foldwise.classifiers.trees.form import LEAF
from foldwise.runtime.threads import Stopped, stop_when

RANDOM = {"subsample": 0.7, "max_features": 0.7, "max_thresholds": 3, "random_state": 0}


@pytest.fixture(autouse=True, scope="module")
def serial_oracle():
    """scikit-learn's threads spin while they wait, which takes minutes on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


def column(*values):
    return np.array(values)[:, None]


def awkward_table(rows=600, classes=3):
    """Numbers with gaps, few and many levels, and enough constant cells to be skipped."""
    X, y = support.mixed_table(rows, classes)
    random = np.random.default_rng(1)
    codes = np.unique(y, return_inverse=True)[1]
    town = [f"t{code}" if code % 11 else None for code in 7 * codes + random.integers(0, 15, rows)]
    flags = {f"flag{i}": random.random(rows) < 0.03 * (1 + codes) for i in range(10)}
    sign = np.array(["+", "-", "0"])[(codes + random.integers(0, 2, rows)) % 3]
    return X.with_columns(town=pl.Series(town), sign=pl.Series(sign), **flags), y


@pytest.mark.parametrize(("name", "gaps"), [("credit_g", 0), ("credit_g", 0.1), ("satellite", 0)])
def test_agrees_with_scikit_learn(name, gaps):
    X, y = support.real_table(name, 1000)
    X = X.select(pl.selectors.numeric()).to_numpy().astype(float)
    X = X[:, [len(set(values)) < 255 for values in X.T]]  # So that both bin alike.
    random = np.random.default_rng(0)
    X[random.random(X.shape) < gaps] = np.nan
    weights = random.uniform(0.6, 1.4, len(y))  # Unequal weights leave no ties.
    shared = {"learning_rate": 0.05, "max_leaf_nodes": 5, "l2_regularization": 1.0}
    ours = Boosting(n_estimators=6, **shared).fit(X, y, weights)
    theirs = HistGradientBoostingClassifier(max_iter=6, **shared).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("name", ["adult", "soybean", "splice"])
def test_categorical_tables_score_as_well_as_scikit_learn(name):
    X, y = support.real_table(name, 2000)
    X, half = X.with_columns(pl.selectors.string().cast(pl.Categorical)), len(y) // 2
    models = Boosting(n_estimators=30), HistGradientBoostingClassifier(max_iter=30)
    ours, theirs = (m.fit(X[:half], y[:half]).score(X[half:], y[half:]) for m in models)
    assert ours > theirs - 0.02


def test_one_stump_takes_a_newton_step():
    model = Boosting(n_estimators=1, max_depth=1, l2_regularization=0.5, learning_rate=0.3)
    X = column(0, 1, 10, 11)
    assert_allclose(model.fit(X, list("aabb")).decision_function(X), [-0.3, -0.3, 0.3, 0.3])
    assert list(model.predict(column(5.5, 5.6))) == ["a", "b"]


@pytest.mark.parametrize("options", [{}, RANDOM, {"max_leaf_nodes": None, "min_samples_leaf": 2}])
def test_rows_reach_the_same_leaves_in_training_and_prediction(options):
    X, y = awkward_table()
    model = Boosting(n_estimators=10, **options).fit(X, y)
    model._check_loaded()
    trees = model.fitted_.form
    reached = model.apply(X).reshape(len(y), -1) + trees.starts[:-1]
    is_leaf = trees.column == LEAF
    assert_array_equal(np.bincount(reached.ravel())[is_leaf], trees.weight[is_leaf])


def test_limits_on_trees_hold():
    X, y = awkward_table()
    trees = Boosting(n_estimators=5, max_leaf_nodes=6, min_samples_leaf=33).fit(X, y).fitted_.form
    assert np.diff(trees.starts).max() == 11
    assert trees.weight.min() >= 33
    trees = Boosting(n_estimators=5, max_depth=2, min_samples_split=250).fit(X, y).fitted_.form
    assert np.diff(trees.starts).max() <= 7
    assert trees.weight[trees.column != LEAF].min() >= 250


@pytest.mark.parametrize(
    "values",
    [
        (1e-9, 2e-9, 3e-9, 4e-9),
        (16777216, 16777216, 16777217, 16777217),
        (1.5e308, 1.5e308, 1.7e308, 1.7e308),
        (5, 5, np.nan, np.nan),
        ("p", "p", None, None),
    ],
)
def test_separates_awkward_values(values):
    X = column(*values)
    assert list(Boosting(n_estimators=3).fit(X, list("aabb")).predict(X)) == list("aabb")


def test_missing_values_may_go_with_the_low_ones():
    X, y = column(1, 2, np.nan, np.nan, 3, 4), list("aaaabb")
    assert list(Boosting(n_estimators=1, max_depth=1, learning_rate=0.5).fit(X, y).predict(X)) == y


def test_threshold_lies_midway_across_values_that_a_node_lacks():
    X = np.array([[0, 0], [0, 10], *([1, value] for value in range(11))])
    model = Boosting(n_estimators=1, max_depth=2, learning_rate=1).fit(X, list("ab" + "c" * 11))
    trees = model.fitted_.form
    assert set(trees.threshold[trees.column == 1]) == {4.5}


def test_more_bins_than_two_bytes_can_number():
    X = np.random.default_rng(0).normal(size=(300, 270))
    y = X[:, -1] > np.median(X[:, -1])
    model = Boosting(n_estimators=2, max_depth=1).fit(X, y)
    assert model.feature_importances_[-1] == 1
    assert model.score(X, y) > 0.99


def test_unseen_category_is_missing():
    model = Boosting().fit(column("red", "red", "blue"), list("aab"))
    green, missing = model.predict_proba(column("green", None))
    assert_array_equal(green, missing)
    assert green[0] > 0.5


@pytest.mark.parametrize("n_levels", [3, 12, 10_000])
def test_one_split_parts_scattered_levels(n_levels):
    codes = np.arange(60_000) % n_levels
    X, y = pl.DataFrame({"level": codes.astype(str)}), codes % 3 == 1
    assert Boosting(n_estimators=1, max_depth=1, learning_rate=0.5).fit(X, y).score(X, y) == 1


def test_levels_of_pure_noise_do_not_crowd_out_a_weak_signal():
    random = np.random.default_rng(0)
    signal = random.normal(size=6000)
    y = random.random(6000) < 1 / (1 + np.exp(-0.7 * signal))
    X = pl.DataFrame({"signal": signal, "noise": random.integers(0, 500, 6000).astype(str)})
    assert Boosting(n_estimators=20, max_leaf_nodes=4).fit(X, y).feature_importances_[0] > 0.8


def test_huge_learning_rate_stays_finite():
    X = column(0, 1, 2, 3, 4, 5)
    model = Boosting(learning_rate=20, n_estimators=1000).fit(X, list("aababb"))
    assert np.isfinite(model.decision_function(X)).all()


def test_rare_classes_stay_stable():
    X, y = support.real_table("shuttle")
    assert Boosting().fit(X[:43_500], y[:43_500]).score(X[43_500:], y[43_500:]) > 0.995


def test_useless_columns_give_the_priors():
    X = pl.DataFrame({"same": [7.0] * 4, "gaps": [np.nan] * 4, "text": ["p"] * 4})
    model = Boosting().fit(X, list("aaab"))
    assert_allclose(model.predict_proba(X), [[0.75, 0.25]] * 4)
    assert not model.feature_importances_.any()


def test_weights_are_repeats():
    X, y = awkward_table(200)
    weights = np.arange(len(y)) % 4
    rows, model = np.repeat(np.arange(len(y)), weights), Boosting(n_estimators=10)
    expected = clone(model).fit(X[rows], y[rows]).predict_proba(X)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("weight", [1e-200, 1e-3, 1e200])
def test_any_size_of_weights_learns(weight):
    X, y = support.mixed_table()
    assert Boosting(n_estimators=20).fit(X, y, np.full(len(y), weight)).score(X, y) > 0.8


def test_class_of_zero_weight_is_never_predicted():
    X = column(0, 1, 2, 3, 4, 5)
    model = Boosting().fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert list(model.predict(X)) == list("bbbbcc")
    assert next(model.staged_predict_proba(X)).shape == (6, 3)


@pytest.mark.parametrize("classes", [2, 3])
def test_threads_batches_and_cache_change_nothing(classes, monkeypatch):
    X, y = awkward_table(3000, classes)
    model = Boosting(n_estimators=4, **RANDOM)
    expected = clone(model).set_params(n_jobs=1).fit(X, y)._scores(X)
    assert_array_equal(clone(model).set_params(cache_size=1e-6).fit(X, y)._scores(X), expected)
    monkeypatch.setattr(rounds, "usable_cores", lambda: 6)
    for name in ("_WORK_WORTH_A_THREAD", "_WORK_WORTH_WAKING", "_BYTES_A_BATCH"):
        monkeypatch.setattr(rounds, name, 1)
    for n_jobs in (2, 6):
        assert_array_equal(model.set_params(n_jobs=n_jobs).fit(X, y)._scores(X), expected)
    monkeypatch.setattr(rounds, "_WORK_A_CALL", 100)
    assert_array_equal(model.fit(X, y)._scores(X), expected)


def test_threads_that_share_the_rows_of_a_tall_table_change_nothing(monkeypatch):
    monkeypatch.setattr(rounds, "usable_cores", lambda: 3)
    X, y = support.mixed_table(80_000, 2)
    one, three = (Boosting(n_estimators=20, n_jobs=n).fit(X, y)._scores(X) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize(("bins_a_panel", "share_skipped"), [(8, 0), (8, 2), (10**4, 0)])
def test_panels_and_skipped_bins_change_nothing(bins_a_panel, share_skipped, monkeypatch):
    X, y = awkward_table()
    expected = Boosting(n_estimators=5).fit(X, y)._scores(X)
    monkeypatch.setattr(layout, "_BINS_A_PANEL", bins_a_panel)
    monkeypatch.setattr(layout, "_SHARE_WORTH_SKIPPING", share_skipped)
    assert_array_equal(Boosting(n_estimators=5).fit(X, y)._scores(X), expected)


def test_packed_rows_change_nothing(monkeypatch):
    X, y = awkward_table()
    X = X.with_columns(
        *(pl.Series(f"n{at}", np.sin(at * np.arange(len(y)))) for at in range(1, 14))
    )
    expected = Boosting(n_estimators=5).fit(X, y)._scores(X)
    monkeypatch.setattr(layout, "_CELLS_WORTH_PACKING", 0)
    assert_array_equal(Boosting(n_estimators=5).fit(X, y)._scores(X), expected)


@pytest.mark.parametrize("options", [{}, RANDOM, {"min_samples_leaf": 1, "max_bins": 4}])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_and_float32_rows_give_the_model_of_dense_ones(options, is_weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(800, 40)).astype(np.float32)
    X[random.random(X.shape) > np.geomspace(0.003, 1, 40)] = 0
    X[:30, 25], X[:, 5] = np.nan, 0
    y = np.digitize(np.nansum(X[:, 15:], axis=1), [-1, 1])
    weights = random.integers(1, 4, 800) if is_weighted else None
    model = Boosting(n_estimators=5, **options)
    expected = clone(model).fit(X.astype(float), y, weights)._scores(X)
    for rows in (X, sparse.csr_array(X)):
        assert_array_equal(model.fit(rows, y, weights)._scores(X), expected)


def test_sparse_rows_too_wide_to_be_dense():
    y, n_rows = np.arange(20_000) % 2, 20_000
    X = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), 999_998 + y)), (n_rows, 10**6))
    assert Boosting(n_estimators=2).fit(X, y).score(X, y) == 1


def test_columns_that_cannot_split_do_not_use_up_the_draw():
    X = np.zeros((200, 2000))
    X[:, 7] = np.arange(200)
    assert (
        Boosting(n_estimators=3, max_features=1, random_state=0)
        .fit(X, X[:, 7] > 99)
        .score(X, X[:, 7] > 99)
        == 1
    )


def test_rows_used_by_chance_cost_little_accuracy(monkeypatch):
    X, y = support.real_table("satellite")
    is_new = np.arange(len(y)) % 3 == 0

    def loss(**options):
        model = Boosting(n_estimators=40, max_leaf_nodes=8, **options).fit(
            X.filter(~is_new), y[~is_new]
        )
        return log_loss(y[is_new], model.predict_proba(X.filter(is_new)))

    exact = loss()
    assert loss(min_gradient=0.05) == pytest.approx(exact, rel=0.05)
    monkeypatch.setattr(estimator, "_ENOUGH_ROWS", 1500)
    assert exact != loss() == loss(n_jobs=1) == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize("spread", [0, 1, 12])
@pytest.mark.parametrize("options", [{}, {"l2_regularization": 5}, {"learning_rate": 1}])
def test_bounds_rule_out_no_best_split(spread, options):
    """`max_thresholds` turns the bounds off, and this many are all that there are."""
    X, y = awkward_table()
    weights = np.exp(spread * np.random.default_rng(0).normal(size=len(y)))
    models = (Boosting(min_samples_leaf=3, max_thresholds=n, **options) for n in (None, 999))
    screened, searched = (m.set_params(n_estimators=30).fit(X, y, weights) for m in models)
    assert_array_equal(screened._scores(X), searched._scores(X))


def test_of_equal_columns_the_first_wins():
    values = np.random.default_rng(0).normal(size=500)
    X = np.column_stack([values > 1.5] * 12 + [np.round(values)])  # Sparse, so laid out last.
    X[:, -1] = np.where(values > 1.5, 3, np.minimum(X[:, -1], 2))
    assert Boosting(n_estimators=1, max_depth=1).fit(X, values > 1.5).feature_importances_[0] == 1


@pytest.mark.parametrize("option", ["subsample", "max_features", "max_thresholds"])
def test_each_kind_of_sampling_follows_the_seed(option):
    X, y = support.mixed_table()
    model = Boosting(n_estimators=3, **{option: RANDOM[option]})
    first, again, other = (model.set_params(random_state=s).fit(X, y)._scores(X) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_stages_are_shorter_fits():
    X, y = support.mixed_table()
    model, short = (Boosting(n_estimators=n, **RANDOM).fit(X, y) for n in (6, 2))
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 6
        assert_array_equal(stages[1], getattr(short, method)(X))
    assert np.all(np.diff([log_loss(y, stage) for stage in model.staged_predict_proba(X)]) < 0)


@pytest.mark.parametrize("options", [RANDOM, {"n_iter_no_change": 2, "random_state": 0}])
def test_sweep_equals_fits(options):
    settings = [{"n_estimators": n, "max_depth": d} for n in (5, 1, 40) for d in (2, None)]
    support.assert_sweep_equals_fits(Boosting(**options), *support.mixed_table(), settings)


def test_early_stopping_waits_past_the_best_round():
    X, y = support.real_table("credit_g")
    model = Boosting(n_estimators=500, n_iter_no_change=7, tol=0, random_state=0).fit(X, y)
    assert len(model.validation_score_) == model.n_estimators_ + 1
    assert model.validation_score_.argmax() == model.n_estimators_ - 7
    assert model.fitted_.form.weight[0] == 900
    with pytest.raises(ValueError, match="leaves none to stop early by"):
        Boosting(early_stopping=True).fit(column(0, 1), [0, 1])


def test_importances_find_the_informative_column():
    X = np.random.default_rng(0).normal(size=(400, 4))
    importances = Boosting(n_estimators=10).fit(X, X[:, 2] > 0).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[2] > 0.95


@pytest.mark.parametrize(("rows", "classes"), [(300, 3), (20_000, 2), (20_000, 3)])
def test_fit_can_be_stopped(rows, classes):
    asked = itertools.count()  # Only one thread is told, and the others must not wait for it.
    with pytest.raises(Stopped), stop_when(lambda: next(asked) == 8):
        Boosting(n_estimators=10**9).fit(*support.mixed_table(rows, classes))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_train_score_is_the_log_loss_after_each_round(classes, weighted):
    X, y = support.mixed_table(900, classes)
    weights = 1.0 + weighted * (np.arange(900) % 7 // 3)
    model = Boosting(n_estimators=8, subsample=0.7).fit(X, y, weights)
    expected = [log_loss(y, p, sample_weight=weights) for p in model.staged_predict_proba(X)]
    np.testing.assert_allclose(model.train_score_, expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("patience", [None, 50])
def test_a_warm_start_ends_where_one_fit_would(classes, patience):
    X, y = support.mixed_table(300, classes)
    settings = {"subsample": 0.8, "n_iter_no_change": patience, "random_state": 1}
    whole = Boosting(n_estimators=12, **settings).fit(X, y)
    warm = Boosting(warm_start=True, **settings)
    for size in (5, 5, 12):
        warm.set_params(n_estimators=size).fit(X, y).set_params(random_state=None)
    np.testing.assert_allclose(warm.predict_proba(X), whole.predict_proba(X), atol=1e-9)
    for name in ("train_score_", "validation_score_", "feature_importances_"):
        np.testing.assert_allclose(getattr(warm, name), getattr(whole, name), atol=1e-6)
    with pytest.raises(ValueError, match="fewer than the 12"):
        warm.set_params(n_estimators=3).fit(X, y)
