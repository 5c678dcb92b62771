"""The random forest."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score

from foldwise import DecisionTreeClassifier, RandomForestClassifier
from foldwise.data.labels import as_labels
from foldwise.runtime import memory
from foldwise.schema.frames import as_table
from support import assert_sweep_equals_fits, mixed_table, real_table


def forest(n_estimators=20, **settings):
    return RandomForestClassifier(n_estimators, random_state=0, **settings)


def bag_counts(model, X, y, weights=None):
    bagging = model._bagging(as_table(X), as_labels(y, len(y), weights))
    return bagging.counts(range(model.n_estimators))


@pytest.mark.parametrize("name", ["spambase", "satellite"])
def test_scores_and_importances_are_close_to_scikit_learns(name):
    X, y = real_table(name, 4000)
    X, settings = X.to_numpy(), {"n_estimators": 80, "oob_score": True, "random_state": 0}
    ours = RandomForestClassifier(**settings).fit(X[:1500], y[:1500])
    theirs = ensemble.RandomForestClassifier(**settings).fit(X[:1500], y[:1500])
    assert ours.score(X[1500:], y[1500:]) > theirs.score(X[1500:], y[1500:]) - 0.008
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.015)
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.03
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.8
    sizes = [np.mean([tree.get_n_leaves() for tree in m.estimators_]) for m in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)


def test_it_is_the_mean_of_its_trees():
    X, y = mixed_table()
    model = forest(min_samples_leaf=3).fit(X, y)
    trees = model.estimators_
    mean = np.mean([tree.predict_proba(X) for tree in trees], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), mean)
    importances = np.mean([tree.feature_importances_ for tree in trees], axis=0)
    np.testing.assert_allclose(model.feature_importances_, importances)
    np.testing.assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in trees])
    paths, starts = model.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != trees[3].decision_path(X)).nnz == 0


def test_each_tree_is_the_plain_tree_of_its_draw():
    X, y = real_table("vehicle")
    model = forest(3, max_features=None, max_depth=2).fit(X, y)
    for tree, counts in zip(model.estimators_, bag_counts(model, X, y), strict=True):
        alone = DecisionTreeClassifier(max_depth=2).fit(X, y, counts)
        np.testing.assert_allclose(
            tree.predict_proba(X)[counts > 0], alone.predict_proba(X)[counts > 0]
        )


def test_rows_are_drawn_with_replacement_in_proportion_to_weight():
    X, y = mixed_table(200)
    counts = bag_counts(forest(500), X, y)
    assert set(counts.sum(axis=1)) == {200}
    assert (counts == 0).mean() == pytest.approx(1 / np.e, abs=0.01)
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.2)
    weighted = bag_counts(forest(500), X, y, np.tile([1, 3], 100))
    assert weighted[:, 1::2].mean() == pytest.approx(1.5, abs=0.02)
    for wanted, draws in ((0.25, 50), (30, 30), (1000, 1000)):
        trees = forest(2, max_samples=wanted).fit(X, y).estimators_
        assert [tree.tree_.weighted_n_node_samples[0] for tree in trees] == [draws, draws]


def test_columns_are_drawn_evenly_until_one_varies():
    X = np.column_stack([np.tile(np.arange(40.0)[:, None], 4), np.zeros((40, 8))])
    model = forest(600, max_features=1).fit(X, X[:, 0] > 20)
    np.testing.assert_allclose(model.feature_importances_, [0.25] * 4 + [0] * 8, atol=0.06)
    assert np.diff(model._fitted.form.starts).tolist() == [3] * 600


def test_out_of_bag_votes_come_from_the_trees_that_did_not_draw_a_row():
    X, y = mixed_table()
    model = forest(30, oob_score=True).fit(X, y)
    votes = np.array([tree.predict_proba(X) for tree in model.estimators_])
    unseen = (bag_counts(model, X, y) == 0)[:, :, None]
    expected = (votes * unseen).sum(axis=0) / unseen.sum(axis=0)
    np.testing.assert_allclose(model.oob_decision_function_, expected)
    guesses = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    assert model.oob_score_ == np.mean(guesses == y)
    model.set_params(oob_score=balanced_accuracy_score).fit(X, y)
    assert model.oob_score_ == balanced_accuracy_score(y, guesses)


def test_the_out_of_bag_score_of_noise_is_chance():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1000, 4)), random.integers(0, 2, 1000)
    weights = random.integers(0, 3, 1000)
    assert forest(60, oob_score=True).fit(X, y, weights).oob_score_ == pytest.approx(0.5, abs=0.06)


def test_rows_that_every_tree_drew_are_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="Raise n_estimators"):
        model = forest(2, oob_score=True).fit(*mixed_table())
    assert np.isnan(model.oob_decision_function_).any()
    assert 0 < model.oob_score_ < 1
    assert not hasattr(forest(2).fit(*mixed_table()), "oob_score_")


def test_threads_do_not_change_the_result():
    X, y = real_table("adult", 6000)
    one, many = (forest(30, n_jobs=n, min_samples_leaf=2).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))
    np.testing.assert_array_equal(one.predict_proba(X[7:8]), one.predict_proba(X)[7:8])


def test_a_warm_start_adds_the_trees_of_a_larger_forest():
    X, y = mixed_table()
    model = forest(7, warm_start=True).fit(X, y).set_params(n_estimators=70).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), forest(70).fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="fewer than the 70 that"):
        model.set_params(n_estimators=5).fit(X, y)
    with pytest.raises(ValueError, match="columns, categories and classes"):
        model.set_params(n_estimators=80).fit(X.drop("size"), y)


def test_bins_limit_the_cuts_and_change_nothing_where_they_suffice():
    X, y = mixed_table(600)
    model = forest(max_bins=8).fit(X, y)
    nodes = [tree.tree_ for tree in model.estimators_]
    thresholds = np.concatenate([tree.threshold[tree.feature == 2] for tree in nodes])
    assert 7 <= len(set(thresholds)) <= 28  # One between each pair of bins.
    assert model.score(*mixed_table(600, seed=1)) > 0.7
    X, y = mixed_table(200)
    binned, exact = (forest(max_bins=bins).fit(X, y).predict_proba(X) for bins in (255, None))
    np.testing.assert_array_equal(binned, exact)


def test_class_weights_favour_the_rare_class():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.05
    X = random.normal(y[:, None], 1, (2000, 2))
    recalls = [
        forest(max_depth=3, class_weight=weights).fit(X, y).predict(X)[y].mean()
        for weights in (None, "balanced", "balanced_subsample")
    ]
    assert recalls[0] < 0.3 < 0.6 < min(recalls[1:])


def test_pruning_applies_to_every_tree():
    X, y = mixed_table()
    assert {t.get_n_leaves() for t in forest(max_leaf_nodes=5).fit(X, y).estimators_} == {5}
    assert {t.get_n_leaves() for t in forest(ccp_alpha=1.0).fit(X, y).estimators_} == {1}


@pytest.mark.parametrize("option", [{"oob_score": True}, {"max_samples": 5}], ids=str)
def test_options_that_need_a_bootstrap_say_so(option):
    with pytest.raises(ValueError, match="Set bootstrap=True"):
        forest(bootstrap=False, **option).fit(*mixed_table())


@pytest.mark.parametrize(
    ("limit", "message"),
    [(1e4, "Growing trees on a 2,000 x 3 table"), (1e8, "A forest of 100,000 trees.*Lower")],
)
def test_what_cannot_fit_is_refused_early(monkeypatch, limit, message):
    monkeypatch.setattr(memory, "memory_limit", lambda: limit)
    with pytest.raises(memory.TooLargeError, match=message):
        forest(100_000, n_jobs=2).fit(*mixed_table(2000))


@pytest.mark.parametrize(
    "fixed",
    [
        {},
        {"n_jobs": 1, "criterion": "entropy", "bootstrap": False},
        {"class_weight": {"a": 2}, "max_features": 0.7, "min_samples_leaf": 3, "max_bins": 16},
        {"max_leaf_nodes": 6},
    ],
    ids=str,
)
def test_a_sweep_gives_what_separate_fits_give(fixed):
    sizes = (3, 7) if "max_leaf_nodes" in fixed else (53, 3, 50)
    settings = [{"n_estimators": n, "max_depth": d} for n in sizes for d in (None, 1, 4)]
    assert_sweep_equals_fits(forest(**fixed), *mixed_table(200), settings, tolerance=0)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("n_values", [2, 16, 17, 18, 33, 300, 10**6])
def test_the_direct_search_grows_the_trees_of_the_general_one(n_values, n_classes):
    random = np.random.default_rng(n_values)
    X = random.integers(n_values, size=(1500, 6)).astype(float)
    X[:, 1] *= random.random(len(X)) < 0.1
    X[random.random(len(X)) < 0.02, 2] = np.nan
    y = (X[:, 0] / n_values * n_classes + random.normal(size=len(X))).astype(int) % n_classes
    assert_the_general_search_agrees(X, y)


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize(("n_columns", "max_features"), [(5, None), (33, 1), (400, "sqrt")])
def test_columns_of_two_values_grow_the_trees_of_the_general_search(
    n_columns, n_classes, max_features
):
    random = np.random.default_rng(n_columns)
    X = 3.0 * (random.random((1500, n_columns)) < random.random(n_columns) ** 3) - 1
    y = (X[:, ::3] > 0).sum(axis=1) % n_classes
    X = np.column_stack([random.normal(y), X, np.where(y, X[:, 0], np.nan)])
    assert_the_general_search_agrees(X, y, max_features=max_features)


def assert_the_general_search_agrees(X, y, **settings):
    direct = forest(3, **settings).fit(X, y).fitted_.form
    # A least weight that binds nowhere still rules the direct search out.
    general = forest(3, min_weight_fraction_leaf=1e-12, **settings).fit(X, y).fitted_.form
    for name in ("column", "link", "threshold", "missing_left", "weight"):
        np.testing.assert_array_equal(getattr(direct, name), getattr(general, name))


def test_extra_trees_are_as_accurate_as_scikit_learns():
    X, y = make_classification(3000, 12, n_informative=6, n_classes=3, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < 0.03] = np.nan
    ours = forest(100, splitter="random", bootstrap=False)
    theirs = ensemble.ExtraTreesClassifier(random_state=0)
    scores = [m.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for m in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    assert len({tree.tree_.threshold[0] for tree in ours.estimators_}) > 80
