"""The decision tree: known values, scikit-learn and brute force as oracles, and its rules."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

from foldwise import DecisionTreeClassifier
from foldwise.data.ranks import ranked
from foldwise.runtime.threads import stop_when
from foldwise.schema.frames import as_table
from support import assert_sweep_equals_fits, mixed_table, real_table

CRITERIA = ["gini", "entropy", "error"]


def column(*values):
    return np.array(values, dtype=float)[:, None]


def smooth_table(rows=600, classes=3, seed=0):
    """Values that float32 holds exactly, and weights under which splits seldom tie."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)).astype(np.float32).astype(float)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(0, 0.5, rows)
    y = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    return X, y, random.uniform(0.5, 2, rows)


def impurity(y, weights, criterion):
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    return {
        "gini": 1 - (shares**2).sum(),
        "entropy": -(shares * np.log2(shares)).sum(),
        "error": 1 - shares.max(),
    }[criterion]


def split_cost(left, y, weights, criterion):
    return sum(weights[s].sum() * impurity(y[s], weights[s], criterion) for s in (left, ~left))


def every_numeric_split(values):
    gaps = np.isnan(values)
    for threshold in np.unique(values[~gaps]):
        yield from (values <= threshold, (values <= threshold) | gaps)


@pytest.mark.parametrize(
    ("counts", "error", "gini", "entropy"),
    [
        ((10, 0, 0, 10), 0, 0, 0),
        ((0, 10, 10, 0), 0, 0, 0),
        ((9, 1, 1, 9), 0.1, 0.18, 0.469),
        ((7, 3, 3, 7), 0.3, 0.42, 0.881),
        ((5, 5, 5, 5), 0.5, 0.5, 1),
        ((5, 2, 5, 8), 0.35, 0.451, 0.927),
        ((7, 2, 3, 8), 0.25, 0.374, 0.809),
    ],
)
def test_split_measures_have_their_known_values(counts, error, gini, entropy):
    X, y = np.repeat([0.0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    for criterion, expected in {"error": error, "gini": gini, "entropy": entropy}.items():
        model = DecisionTreeClassifier(criterion=criterion).fit(X, y)
        nodes = model.tree_
        measure = nodes.impurity[1:] @ nodes.weighted_n_node_samples[1:] / 20
        assert measure == pytest.approx(expected, abs=5e-4)
        assert model._candidate_splits(X, y, 0).impurities == pytest.approx([measure])
        assert nodes.impurity[0] == pytest.approx(1 if criterion == "entropy" else 0.5)


def test_golf_gives_quinlans_tree():
    X, y = real_table("golf_nominal")
    model = DecisionTreeClassifier(criterion="entropy", categorical_split="multiway").fit(X, y)
    assert model.rules().splitlines() == [
        "outlook = overcast: yes (100% of 4 rows)",
        "outlook = rainy",
        "|   windy = FALSE: yes (100% of 3 rows)",
        "|   windy = TRUE: no (100% of 2 rows)",
        "outlook = sunny",
        "|   humidity = high: no (100% of 3 rows)",
        "|   humidity = normal: yes (100% of 2 rows)",
    ]
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)
    assert model.rules(max_depth=1).splitlines()[1] == "outlook = rainy: yes (60% of 5 rows)"


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3},
        {"criterion": "entropy", "min_samples_leaf": 20},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.008},
        {"criterion": "log_loss", "min_impurity_decrease": 0.03},
        {"max_leaf_nodes": 9},
        {"ccp_alpha": 0.008},
        {"max_depth": 3, "class_weight": {0: 3}},
    ],
    ids=str,
)
def test_the_tree_is_scikit_learns(settings, classes):
    X, y, weights = smooth_table(classes=classes)
    ours = DecisionTreeClassifier(**settings).fit(X, y, weights)
    theirs = sklearn_tree.DecisionTreeClassifier(**settings, random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    if ours.get_n_leaves() == theirs.get_n_leaves():  # Rounding has theirs split some pure nodes.
        np.testing.assert_allclose(
            ours.feature_importances_, theirs.feature_importances_, atol=1e-9
        )
        np.testing.assert_allclose(np.sort(ours.tree_.threshold), np.sort(theirs.tree_.threshold))
        assert (ours.decision_path(X).sum(axis=1) == theirs.decision_path(X).sum(axis=1)).all()


@pytest.mark.parametrize("name", ["spambase", "satellite", "letter", "vehicle"])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_real_tables_give_scikit_learns_upper_levels_and_accuracy(name, criterion):
    X, y = real_table(name, 4000)
    X, kinds = (
        X.to_numpy().astype(np.float32),
        (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier),
    )
    ours, theirs = (kind(criterion=criterion, max_depth=3).fit(X, y) for kind in kinds)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    ours, theirs = (kind(criterion=criterion, random_state=0).fit(X[::2], y[::2]) for kind in kinds)
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - 0.03


def test_the_pruning_path_is_scikit_learns_and_each_step_cuts_a_link():
    X, y, weights = smooth_table()
    model = DecisionTreeClassifier(max_depth=4)
    path = model.cost_complexity_pruning_path(X, y, weights)
    theirs = sklearn_tree.DecisionTreeClassifier(max_depth=4, random_state=0)
    expected = theirs.cost_complexity_pruning_path(X, y, weights)
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities)
    sizes = [
        model.set_params(ccp_alpha=a).fit(X, y, weights).get_n_leaves() for a in path.ccp_alphas
    ]
    assert sizes[-1] == 1
    assert (np.diff(sizes) < 0).all()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("min_leaf", [1, 3])
def test_every_node_takes_the_best_numeric_split(criterion, min_leaf):
    random = np.random.default_rng(1)
    X = np.column_stack([random.normal(size=150), random.integers(0, 4, (150, 2))])
    X[random.random(X.shape) < [0.2, 0.2, 0]] = np.nan
    y, weights = random.integers(0, 3, 150), random.uniform(0.1, 3, 150)
    model = DecisionTreeClassifier(criterion=criterion, min_samples_leaf=min_leaf).fit(
        X, y, weights
    )
    passes, nodes = model.decision_path(X).toarray().T > 0, model.tree_
    np.testing.assert_array_equal(passes.sum(axis=1), nodes.n_node_samples)
    for rows, left in zip(passes, nodes.children_left, strict=True):
        costs = [
            split_cost(side, y[rows], weights[rows], criterion)
            for values in X[rows].T
            for side in every_numeric_split(values)
            if min(side.sum(), (~side).sum()) >= min_leaf
        ]
        if left < 0:
            assert not costs or len(set(y[rows])) == 1
        else:
            taken = split_cost(passes[left][rows], y[rows], weights[rows], criterion)
            assert taken == pytest.approx(min(costs), abs=1e-9)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_two_classes_get_the_best_subset_of_levels(criterion):
    levels, weights = np.array([*"abcde", None]), np.ones(80)
    for seed in range(5):
        random = np.random.default_rng(seed)
        codes, y = random.integers(0, 6, 80), random.integers(0, 2, 80)
        X = pd.DataFrame({"kind": levels[codes]})
        left = DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(X, y).apply(X) == 1
        subsets = list(itertools.product([False, True], repeat=6))[1:-1]
        least = min(split_cost(np.array(s)[codes], y, weights, criterion) for s in subsets)
        assert split_cost(left, y, weights, criterion) == pytest.approx(least)


@pytest.mark.parametrize(("kind", "leaves"), [("binary", 3), ("multiway", 10_000)])
def test_ten_thousand_levels(kind, leaves):
    codes = np.arange(20_000) % 10_000
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    y = np.random.default_rng(0).integers(0, 3, 10_000)[codes]
    model = DecisionTreeClassifier(categorical_split=kind).fit(X, y)
    assert model.score(X, y) == 1
    assert model.get_n_leaves() == leaves


def test_a_large_node_is_searched_in_parts_that_can_be_stopped():
    random = np.random.default_rng(0)
    X = random.integers(0, 200, (20_000, 40)).astype(float)
    X[:, 5], X[:, 30] = np.arange(20_000) % 200, np.arange(20_000) % 200 // 50
    table, checks = as_table(X), []
    ranked(table)
    with stop_when(lambda: checks.append(None)):
        model = DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(table, X[:, 5])
    assert len(checks) >= 5
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (5, 99.5)


@pytest.mark.parametrize("n_values", [255, 256, 257])
@pytest.mark.parametrize("last", [np.nan, 0])
def test_values_at_the_limit_of_one_byte(n_values, last):
    X = np.append(np.arange(n_values), last)[:, None]
    y = np.nan_to_num(X[:, 0], nan=1) % 2
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_cuts_that_float32_cannot_tell_apart():
    X, y = column(0, 1, 2, 3), [0, 1, 0, 1]
    for weights, threshold in (([1, 0, 0, 0], 0.5), ([0, 0, 0, 1], 2.5)):
        model = DecisionTreeClassifier(max_depth=1).fit(X, y, 10**8 + np.array(weights))
        assert model.tree_.threshold[0] == threshold


def test_more_distinct_values_than_two_bytes_hold():
    X = np.random.default_rng(0).permutation(70_000)[:, None] / 2
    model = DecisionTreeClassifier().fit(X, (X[:, 0] > 100) & (X[:, 0] <= 34_000))
    assert model.tree_.threshold[model.tree_.feature == 0].tolist() == [34_000.25, 100.25]


@pytest.mark.parametrize(
    "values",
    [
        (1e-9, 2e-9, 3e-9, 4e-9),
        (16777216, 16777216, 16777217, 16777217),
        (1.5e308, 1.5e308, 1.7e308, 1.7e308),
        (-1.7e308, -1.7e308, 1.7e308, 1.7e308),
        (-0.0, 0.0, 5e-324, 5e-324),
        (1, 1, np.nextafter(1, 2), 2),
        (5, 5, np.nan, np.nan),
    ],
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_awkward_values_are_parted_at_a_finite_threshold(values, splitter):
    model = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(
        column(*values), [*"aabb"]
    )
    assert model.predict(column(*values)).tolist() == [*"aabb"]
    assert np.isfinite(model.tree_.threshold).all()
    assert model.get_n_leaves() == 2 or splitter == "random"


def test_a_split_on_missingness_reads_as_one():
    model = DecisionTreeClassifier().fit(column(5, 5, np.nan, np.nan), [*"aabb"])
    assert model.rules() == "x0 is present: a (100% of 2 rows)\nx0 is missing: b (100% of 2 rows)"
    assert model.predict([[1e308]]).tolist() == ["a"]


def test_what_training_never_met_follows_the_heavier_branch():
    for labels in ("aaab", "abbb"):
        model = DecisionTreeClassifier().fit(column(1, 2, 3, 4), [*labels])
        assert model.predict([[np.nan]])[0] == labels[1]
    model.fit(pd.DataFrame({"colour": ["red", "red", "blue"]}), [*"aab"])
    assert model.predict(pd.DataFrame({"colour": ["green", None]})).tolist() == ["a", "a"]


def test_weights_count_as_repeated_rows():
    X, y = mixed_table()
    times = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = np.repeat(np.arange(len(y)), times)
    expected = DecisionTreeClassifier(max_depth=4).fit(X[repeated], y[repeated]).predict_proba(X)
    for scale in (1, 2.0**-1070, 2.0**1020):
        model = DecisionTreeClassifier(max_depth=4).fit(X, y, times * scale)
        np.testing.assert_allclose(model.predict_proba(X), expected)
        assert model.feature_importances_.sum() == pytest.approx(1)


def test_limits_beyond_any_table_limit_nothing():
    X, y = mixed_table()
    model = DecisionTreeClassifier(max_depth=10**30, max_leaf_nodes=10**30).fit(X, y)
    assert model.rules() == DecisionTreeClassifier().fit(X, y).rules()


def test_a_class_of_no_weight_keeps_its_column():
    model = DecisionTreeClassifier().fit(column(*range(6)), [*"aabbcc"], [0, 0, 1, 1, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    assert model.tree_.value.shape == (3, 1, 3)


def test_the_order_of_rows_does_not_matter():
    X, y = mixed_table(400)
    order = np.random.default_rng(0).permutation(len(y))
    one, other = (
        DecisionTreeClassifier().fit(X, y),
        DecisionTreeClassifier().fit(X[order], y[order]),
    )
    assert one.rules() == other.rules()


def test_random_thresholds_fall_evenly_over_the_range():
    X, y = column(0, 1, 10), [0, 1, 0]
    stumps = [
        DecisionTreeClassifier(splitter="random", max_depth=1, random_state=s) for s in range(300)
    ]
    thresholds = [stump.fit(X, y).tree_.threshold[0] for stump in stumps]
    assert set(thresholds) == {0.5, 5.5}
    assert thresholds.count(0.5) / 300 == pytest.approx(0.1, abs=0.05)


def test_rules_use_names_and_dates_and_escape_control_characters():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-03"])})
    assert DecisionTreeClassifier().fit(X, [0, 1]).rules().startswith("day <= 2024-03-02: 0")
    X = pd.DataFrame({"pet\n": ["cat", "dog", "\x1beel", "cat"]})
    assert DecisionTreeClassifier().fit(X, [*"abba"]).rules().splitlines() == [
        r"pet\n in {\x1beel, dog}: b (100% of 2 rows)",
        r"pet\n = cat: a (100% of 2 rows)",
    ]
    assert DecisionTreeClassifier().fit([[7]] * 4, [*"aaab"]).rules() == "always: a (75% of 4 rows)"


@pytest.mark.parametrize(
    "fixed",
    [{}, {"categorical_split": "multiway"}, {"max_features": 1, "splitter": "random"}],
    ids=str,
)
def test_a_sweep_gives_what_separate_fits_give(fixed):
    settings = [
        {},
        *({"max_depth": depth} for depth in (1, 3)),
        *({"ccp_alpha": alpha, "max_depth": 5} for alpha in (0.004, 0.02, 1.0)),
        *({"max_leaf_nodes": leaves} for leaves in (2, 7)),
        {"min_samples_split": 30},
        {"criterion": "entropy", "ccp_alpha": 0.02},
    ]
    model = DecisionTreeClassifier(random_state=0, **fixed)
    assert_sweep_equals_fits(model, *mixed_table(300), settings)
