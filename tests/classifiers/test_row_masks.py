"""Many rows are scored by masks, and get exactly the scores that walking the trees gives."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import foldwise as fw
from foldwise.classifiers.trees import form, mask_plans

MODELS = [
    fw.GradientBoostingClassifier(n_estimators=20),
    fw.RandomForestClassifier(5, random_state=0),
    fw.RandomForestClassifier(5, min_samples_leaf=20, random_state=0),
    fw.DecisionTreeClassifier(min_impurity_decrease=1.0),
    fw.DecisionTreeClassifier(categorical_split="multiway"),
    fw.AdaBoostClassifier(max_depth=3, n_estimators=9),
]


def mixed_rows(n_rows, random):
    numbers = random.normal(size=(n_rows, 3)).round(1)
    numbers[random.random(numbers.shape) < 0.1] = np.nan
    kinds = [
        None if code < 5 else f"k{code}" for code in random.integers(n_rows // 20, size=n_rows)
    ]
    return pl.DataFrame(numbers).with_columns(kind=pl.Series(kinds))


def scored(score, by_masks, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(form, "_FEWEST_MASKED", 1)
        patch.setattr(mask_plans.Planner, "_saving", lambda *_: 1e18 * by_masks)
        patch.setattr(form, "walk_rows" if by_masks else "add_masked_votes", None)
        patch.setattr(mask_plans, "_MOST_NODES", 300)
        patch.setattr(mask_plans, "_NODES_PER_PLAN", 700)
        return score()


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_masks_give_the_scores_of_the_walk(model, n_classes, monkeypatch):
    random = np.random.default_rng(n_classes)
    X, new = mixed_rows(1500, random), mixed_rows(2001, random)
    model.fit(X, random.integers(n_classes, size=len(X)))
    masked, walked = (scored(lambda: model.predict_proba(new), m, monkeypatch) for m in (1, 0))
    np.testing.assert_array_equal(masked, walked)


@pytest.mark.parametrize("by_masks", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_sparse_rows_get_the_scores_of_dense_ones(model, by_masks, monkeypatch):
    random = np.random.default_rng(0)
    X = random.choice([0, -2, -1, 1, 3, np.nan], (1300, 30), p=[0.8, *[0.04] * 5])
    model.fit(X[:600], random.integers(3, size=600))
    expected = scored(lambda: model.predict_proba(X / 2), False, monkeypatch)
    monkeypatch.setattr("foldwise.data.table.as_array", None)
    found = scored(lambda: model.predict_proba(sparse.csr_array(X / 2)), by_masks, monkeypatch)
    np.testing.assert_array_equal(found, expected)


def test_masks_serve_stages_and_pruned_trees(monkeypatch):
    random = np.random.default_rng(0)
    X, y = mixed_rows(1200, random), random.integers(3, size=1200)
    boosted = fw.GradientBoostingClassifier(n_estimators=4).fit(X, y)
    search = fw.GridSearchCV(fw.DecisionTreeClassifier(), {"max_depth": [2, 6, None]}, cv=2)
    for score in (
        lambda: list(boosted.staged_predict_proba(X)),
        lambda: search.fit(X, y).cv_results_["mean_test_score"],
    ):
        np.testing.assert_array_equal(*(scored(score, m, monkeypatch) for m in (True, False)))


def test_small_batches_earn_a_plan_which_is_kept_but_not_pickled(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 4))
    model = fw.RandomForestClassifier(50, max_depth=8).fit(X, random.integers(2, size=len(X)))
    size, made, plan = len(pickle.dumps(model)), [], mask_plans._plan
    monkeypatch.setattr(mask_plans, "_plan", lambda *given: made.append(1) or plan(*given))
    monkeypatch.setattr(mask_plans, "_PLAN_COST", 2e6)
    expected = model.predict_proba(X[:1000])
    assert not made
    for _ in range(20):
        np.testing.assert_array_equal(model.predict_proba(X[:1000]), expected)
    assert len(made) == 1
    assert len(pickle.dumps(model)) == size
