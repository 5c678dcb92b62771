from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import support
from foldwise import AdaBoostClassifier, CascadeClassifier
from foldwise.classifiers.cascade.stages import Stage, cascade_margins
from foldwise.classifiers.cascade.training import held_out
from foldwise.classifiers.trees.form import Trees
from foldwise.runtime.messages import DataWarning


def rare_ball(rows, seed):
    """One row in about twenty lies near the origin."""
    X = np.random.default_rng(seed).normal(size=(rows, 5))
    return X, (X[:, :4] ** 2).sum(axis=1) < 0.7


@pytest.fixture(scope="module")
def model():
    return CascadeClassifier(random_state=0).fit(*rare_ball(20_000, 0))


def test_stages_meet_their_goals_and_hold_on_new_rows(model):
    assert len(model.stages_) >= 5
    for stage in model.stages_:
        assert stage.recall >= 0.99
        assert stage.false_alarm_rate <= 0.5 or stage.size == 100
    X, y = rare_ball(20_000, 1)
    passed = model.predict(X)
    assert passed[y].mean() > 0.9
    assert passed[~y].mean() < 0.01
    assert roc_auc_score(y, model.decision_function(X)) > 0.99


def test_reported_rates_are_those_of_the_predictions(model):
    X, y = rare_ball(20_000, 0)
    held = np.flatnonzero(y)[held_out(y.sum(), 0.3, np.random.default_rng(0))]
    passed = model.predict(X)
    assert passed[held].mean() == pytest.approx(np.prod([s.recall for s in model.stages_]))
    assert passed[~y].mean() == pytest.approx(np.prod([s.false_alarm_rate for s in model.stages_]))


def test_the_first_stage_is_adaboost_without_the_held_out_rows():
    X, y = rare_ball(3000, 0)
    model = CascadeClassifier(max_stages=1, stage_false_alarm_rate=0.05, random_state=0).fit(X, y)
    held = np.flatnonzero(y)[held_out(y.sum(), 0.3, np.random.default_rng(0))]
    booster = AdaBoostClassifier(n_estimators=model.stages_[0].size, class_weight="balanced")
    booster.fit(np.delete(X, held, axis=0), np.delete(y, held))
    votes = booster.decision_function(X) * booster.estimator_weights_.sum() / 2
    np.testing.assert_array_equal(model.predict(X), votes > model.stages_[0].threshold)
    assert "max_stages" in model.stop_reason_


def test_rejected_rows_leave_early(model, monkeypatch):
    reached, add_votes = [], Trees.add_votes

    def counting(trees, table, *rest):
        reached.append(len(table))
        add_votes(trees, table, *rest)

    monkeypatch.setattr(Trees, "add_votes", counting)
    model.predict(rare_ball(1000, 2)[0])
    assert reached[0] == 1000
    assert reached[1] < 600
    assert reached[-1] < 100


def test_margins_rank_by_stage_and_then_by_shortfall():
    votes = np.array([[-3.0, 99], [-1, 99], [1, -9], [1, 0], [1, 2]])
    stages = (Stage(1, 0.0, 1, 0.5), Stage(1, 2.0, 1, 0.5))
    margins = cascade_margins(stages, 5, lambda rows, rounds: votes[rows, rounds].sum(axis=1))
    np.testing.assert_allclose(margins, [-1.75, -1.5, -10 / 11, -0.5, 0.5])


def test_either_class_can_be_the_positive_one(model):
    X, y = rare_ball(20_000, 0)
    named = CascadeClassifier(pos_label="ball", random_state=0).fit(X, np.where(y, "ball", "rest"))
    np.testing.assert_array_equal(named.predict(X) == "ball", model.predict(X))
    np.testing.assert_array_equal(named.decision_function(X), -model.decision_function(X))


@pytest.mark.parametrize("max_depth", [1, 2])
def test_categories_and_gaps_need_no_preparation(max_depth):
    X, y = support.real_table("adult", 6000)
    model = CascadeClassifier(max_depth=max_depth, max_stages=4, max_stage_size=30, random_state=0)
    model.fit(X[:4000], y[:4000])._check_loaded()
    positive = y[4000:] == ">50K"
    assert (model.predict(X[4000:])[positive] == ">50K").mean() > 0.9
    assert roc_auc_score(positive, model.decision_function(X[4000:])) > 0.85


def test_levels_keep_their_meaning_as_rows_leave():
    random = np.random.default_rng(0)
    first, second = random.integers(8, size=(2, 4000))
    X = pl.DataFrame({"first": [f"f{i}" for i in first], "second": [f"s{i}" for i in second]})
    # The first stage rejects whole levels, so later ones are grown without them.
    y = (first == 7) | ((first == 6) & (second > 5))
    model = CascadeClassifier(random_state=0).fit(X, y)
    assert len(model.stages_) > 1
    np.testing.assert_array_equal(model.predict(X), y)


def test_positives_can_be_held_out_in_runs():
    held = held_out(100, 0.2, np.random.default_rng(0), run=10).reshape(10, 10)
    assert sorted(held.sum(axis=1)) == [0] * 8 + [10] * 2


def test_it_says_when_the_negatives_run_out():
    model = CascadeClassifier().fit([[0], [1], [8], [9], [10]], [0, 0, 1, 1, 1])
    assert len(model.stages_) == 1
    assert "negatives ran out" in model.stop_reason_


def test_it_warns_when_nothing_can_be_rejected():
    with pytest.warns(DataWarning, match="cannot be told"):
        model = CascadeClassifier().fit(np.ones((8, 1)), [0, 1] * 4)
    assert model.predict([[1]]) == 1


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        ("aabc", {}, "Only binary"),
        ("aaab", {}, "1 positive"),
        ("aabb", {"pos_label": "z"}, "pos_label names 'z'"),
        ("aabb", {"stage_recall": 0}, "stage_recall"),
    ],
)
def test_bad_input_is_named(y, settings, message):
    with pytest.raises(ValueError, match=message):
        CascadeClassifier(**settings).fit(np.eye(4), list(y))


def test_stages_that_overrun_the_trees_are_refused(model):
    form = model.fitted_.form
    with pytest.raises(ValueError, match="miscount"):
        replace(form, stages=form.stages * 2).check(model.fitted_.schema, 2)
