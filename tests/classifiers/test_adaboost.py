import numpy as np
import polars as pl
import pytest
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import support
from foldwise import AdaBoostClassifier, DecisionTreeClassifier
from foldwise.classifiers.adaboost.stumps import StumpSearch
from foldwise.runtime.messages import DataWarning
from foldwise.runtime.threads import Workers


def column(*values):
    return np.array(values, dtype=float)[:, None]


def numbers(name, rows=None):
    frame, y = support.real_table(name, rows)
    return frame.to_numpy().astype(np.float32), y  # scikit-learn's trees see only float32.


@pytest.mark.parametrize("name", ["spambase", "vehicle", "letter", "satellite"])
@pytest.mark.parametrize("learning_rate", [1.0, 0.3])
def test_stumps_agree_with_scikit_learn(name, learning_rate):
    X, y = numbers(name, 1500)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = {"n_estimators": 30, "learning_rate": learning_rate, "random_state": 0}
    ours = AdaBoostClassifier(**settings).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(**settings).fit(X, y, weights)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for name in ("decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
        staged = [list(getattr(model, f"staged_{name}")(X[:50])) for model in (ours, theirs)]
        np.testing.assert_allclose(*staged, atol=1e-9)
    np.testing.assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert list(ours.staged_score(X, y)) == pytest.approx(list(theirs.staged_score(X, y)))


@pytest.mark.parametrize("kind", [tree.DecisionTreeClassifier, DecisionTreeClassifier])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 2},
        {"max_depth": 1, "criterion": "entropy"},
        {"max_depth": 1, "min_samples_leaf": 400},
        {"max_depth": 3, "criterion": "entropy", "min_samples_leaf": 60},
    ],
)
def test_described_trees_agree_with_scikit_learn(kind, settings):
    X, y = numbers("spambase", 1500)
    ours = AdaBoostClassifier(kind(**settings), n_estimators=10).fit(X, y)
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(**settings), n_estimators=10)
    theirs.fit(X, y)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_stump_search_finds_the_first_best_cut(seed):
    random = np.random.default_rng(seed)
    n_rows, n_classes = random.integers(2, 40), random.integers(2, 5)
    counts = random.integers(2, 12, 4)
    codes = random.integers(counts[:, None], size=(4, n_rows)).astype(np.uint16)
    labels, weights = random.integers(n_classes, size=n_rows), random.integers(1, 3, n_rows)
    weights = weights / weights.sum()

    def purity(left):
        sides = [np.bincount(labels[side], weights[side]) for side in (left, ~left) if side.any()]
        return sum((side**2).sum() / side.sum() for side in sides)

    cuts = [codes[j] <= cut for j in range(4) for cut in range(counts[j])]
    purities = np.array([purity(left) for left in cuts])
    with Workers(1) as workers:
        stump, wrong = StumpSearch(codes, counts, labels, n_classes, workers).grow(weights)
    left = codes[stump.column].astype(int) <= stump.cut
    assert purity(left) == pytest.approx(purities.max())
    if np.ptp(purities) > 1e-9:
        np.testing.assert_array_equal(left, cuts[np.argmax(purities > purities.max() - 1e-12)])
    np.testing.assert_array_equal(wrong, labels != np.where(left, *stump.classes))


def test_each_round_makes_the_last_tree_useless():
    X, y = support.mixed_table()
    model = AdaBoostClassifier(n_estimators=6).fit(X, y)
    weights = model._round_weights(X, y)
    assert weights.shape == (7, len(y))
    for number, member in enumerate(model.estimators_):
        wrong = member.predict(X) != y
        assert weights[number] @ wrong == pytest.approx(model.estimator_errors_[number])
        assert weights[number + 1] @ wrong == pytest.approx(2 / 3)


@pytest.mark.parametrize("max_depth", [1, 2])
def test_weights_count_as_repeated_rows(max_depth):
    X, y, repeats = column(0, 1, 2, 3), np.array(list("abab")), [3, 1, 1, 2]
    model = AdaBoostClassifier(max_depth=max_depth)
    weighted = clone(model).fit(X, y, repeats)
    repeated = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_rows_beyond_sixteen_bits_are_read():
    X, y = column(0, 1, 2, 3), np.array(list("abab"))
    repeats = [40_000, 20_000, 5_000, 7_000]
    weighted = AdaBoostClassifier(n_estimators=5).fit(X, y, repeats)
    repeated = AdaBoostClassifier(n_estimators=5).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(weighted.estimator_errors_, repeated.estimator_errors_)


def test_a_class_of_no_weight_is_never_predicted():
    X = column(*range(6))
    model = AdaBoostClassifier().fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert list(model.predict(X)) == list("bbbbcc")
    assert model.predict_proba(X).shape == next(model.staged_predict_proba(X)).shape == (6, 3)


@pytest.mark.parametrize("learning_rate", [20, 1e6, 1e-300])
@pytest.mark.parametrize("max_depth", [1, 2])
def test_extreme_learning_rates_stay_finite(learning_rate, max_depth):
    X = column(*range(6))
    model = AdaBoostClassifier(learning_rate=learning_rate, max_depth=max_depth)
    assert np.isfinite(model.fit(X, list("aababb")).decision_function(X)).all()


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ((0, 1), "ab"),
        ((0, 1, 10, 11), (0, 0, 2, 2)),
        ((1e-9, 2e-9, 3e-9, 4e-9), "aabb"),
        ((16777216, 16777217), "ab"),
        ((1.5e308, 1.7e308), "ab"),
        ((5, 5, np.nan, np.nan), "aabb"),
    ],
)
def test_a_perfect_first_tree_is_the_only_one(values, labels):
    X = column(*values)
    model = AdaBoostClassifier().fit(X, list(labels))
    assert len(model.estimators_) == model.estimator_weights_.sum() == 1
    assert list(model.predict(X)) == list(labels)
    assert list(model.classes_[model.predict_proba(X).argmax(axis=1)]) == list(labels)


def test_a_useless_first_tree_gives_the_priors_and_a_warning():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), list("abba")
    with pytest.warns(DataWarning, match="max_depth"):
        model = AdaBoostClassifier().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), 0.5)
    assert not model.feature_importances_.any()
    assert list(AdaBoostClassifier(max_depth=2).fit(X, y).predict(X)) == y


def test_one_stump_parts_any_set_of_categories():
    X = pl.DataFrame({"letter": list("pqrs")})
    model = AdaBoostClassifier(n_estimators=1).fit(X, list("abab"))
    assert list(model.predict(X)) == list("abab")
    unseen = model.predict_proba(pl.DataFrame({"letter": ["z", None]}))
    np.testing.assert_array_equal(*unseen)


@pytest.mark.parametrize("table", ["numeric", "mixed"])
def test_sweep_equals_fits(table):
    X, y = numbers("vehicle", 200) if table == "numeric" else support.mixed_table()
    settings = [{"n_estimators": n, "max_depth": depth} for n in (12, 1, 5) for depth in (1, 2)]
    support.assert_sweep_equals_fits(AdaBoostClassifier(), X, y, settings)


def test_sweep_reaches_a_described_tree():
    model = AdaBoostClassifier(tree.DecisionTreeClassifier(max_features=2), random_state=0)
    settings = [{"n_estimators": n, "estimator__max_depth": d} for n in (2, 5) for d in (1, 3)]
    support.assert_sweep_equals_fits(model, *support.mixed_table(), settings)
    assert model.estimator.max_depth is None


@pytest.mark.parametrize("settings", [{"max_features": 1}, {"splitter": "random"}])
def test_random_trees_follow_the_seed_and_differ_from_round_to_round(settings):
    X, y = numbers("vehicle", 200)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1, **settings), n_estimators=8)
    fits = [clone(model).set_params(random_state=seed).fit(X, y) for seed in (0, 0, 1)]
    first, again, other = (fit.estimator_errors_.tolist() for fit in fits)
    assert first == again != other
    assert np.count_nonzero(fits[0].feature_importances_) > 1


@pytest.mark.parametrize("max_depth", [1, 3])
def test_quick_ways_grow_the_trees_of_the_general_one(max_depth):
    # A limit that never binds is enough to take the general way.
    for X, y in (numbers("vehicle"), support.real_table("credit_g")):
        weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
        quick = AdaBoostClassifier(max_depth=max_depth, n_estimators=8).fit(X, y, weights)
        slow = clone(quick).set_params(min_weight_fraction_leaf=1e-300).fit(X, y, weights)
        np.testing.assert_allclose(quick.predict_proba(X), slow.predict_proba(X))
        np.testing.assert_allclose(quick.feature_importances_, slow.feature_importances_)


def test_threads_change_nothing():
    random = np.random.default_rng(0)
    X = random.integers(0, 30, (8000, 100))
    y = X[:, ::9].sum(axis=1) % 200 // 70
    one, three = (AdaBoostClassifier(n_jobs=n).fit(X, y).decision_function(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": LogisticRegression()}, "DecisionTreeClassifier"),
        ({"estimator": DecisionTreeClassifier(max_depth=3), "max_depth": 2}, "max_depth"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth"),
        ({"estimator": tree.DecisionTreeClassifier(monotonic_cst=[1, 1])}, "monotonic_cst"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"algorithm": "SAMME.R"}, "'SAMME'"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**settings).fit(column(0, 1), [0, 1])
