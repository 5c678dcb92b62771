"""A sparse table gives the very trees that its dense copy does, and is never made dense."""

import tracemalloc
from dataclasses import fields

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import foldwise as fw

Tree, Forest, AdaBoost = fw.DecisionTreeClassifier, fw.RandomForestClassifier, fw.AdaBoostClassifier
MODELS = [
    Tree(),
    Tree(criterion="entropy", min_samples_leaf=3),
    Tree(criterion="error", max_depth=5),
    Tree(splitter="random", max_features=0.3),
    Tree(min_weight_fraction_leaf=0.05, ccp_alpha=0.002),
    Forest(6),
    Forest(6, criterion="entropy", bootstrap=False, max_features=1),
    Forest(6, max_bins=4, min_impurity_decrease=0.002),
    Forest(30, max_leaf_nodes=9, oob_score=True),
    AdaBoost(n_estimators=15),
    AdaBoost(n_estimators=8, max_depth=3),
    AdaBoost(Tree(max_depth=2, criterion="entropy"), n_estimators=5),
]


def odd_table(seed):
    """Columns from empty to full, with negatives, ties, twins, stored zeros and missing values."""
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers(40, 400), random.integers(8, 60)
    X = random.normal(random.integers(3), size=(n_rows, n_columns)).round(seed % 3)
    is_stored = random.random(X.shape) < random.choice([0, 0.01, 0.05, 0.3, 1], n_columns)
    X[:, 1], is_stored[:, 1] = X[:, 0], is_stored[:, 0]
    X[random.random(X.shape) < 0.05 * (seed % 4 == 3)] = np.nan
    X = sparse.csr_array((X[is_stored], is_stored.nonzero()), X.shape)
    y = random.integers(random.choice([2, 3, 20]), size=n_rows)
    return X, y, random.lognormal(size=n_rows, sigma=3) if seed % 2 else None


def assert_same_fit(model, X, y, weights, monkeypatch):
    model = clone(model).set_params(random_state=0)
    expected = model.fit(X.toarray(), y, weights).fitted_.form
    with monkeypatch.context() as patch:
        patch.setattr("foldwise.data.table.as_array", None)
        found = model.fit(X, y, weights).fitted_.form
    for field in fields(found):
        np.testing.assert_array_equal(getattr(found, field.name), getattr(expected, field.name))


@pytest.mark.filterwarnings("ignore:The first tree", "ignore:Every tree drew")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_trees_are_those_of_the_dense_table(model, monkeypatch):
    for seed in range(12):
        assert_same_fit(model, *odd_table(seed), monkeypatch)


def test_constraints_hold_alike(monkeypatch):
    for seed in range(6):
        X, y, weights = odd_table(seed)
        model = Forest(4, monotonic_cst=np.arange(X.shape[1]) % 3 - 1)
        assert_same_fit(model, X, y % 2, weights, monkeypatch)


@pytest.mark.filterwarnings("ignore:The first tree")
@pytest.mark.parametrize("model", [Tree(), Forest(2), AdaBoost()], ids=str)
def test_a_table_with_nothing_stored(model, monkeypatch):
    assert_same_fit(model, sparse.csr_array((9, 4)), np.arange(9) % 2, None, monkeypatch)


@pytest.mark.parametrize("model", [Tree(max_depth=9), Forest(2), AdaBoost(n_estimators=3)], ids=str)
def test_memory_follows_the_stored_cells_and_the_model_is_saved(model, tmp_path):
    X = sparse.random_array((2000, 50_000), density=2e-4, format="csr", rng=0)  # 800 MB if dense.
    y = X[:, :3000].sum(axis=1) > 0
    expected = model.set_params(random_state=0).fit(X, y).predict_proba(X)
    tracemalloc.start()
    model.fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    fw.save(model, tmp_path / "model.fw")
    np.testing.assert_array_equal(fw.load(tmp_path / "model.fw").predict_proba(X), expected)
