"""Classes on a scale: their order everywhere, their measures, and decisions that serve those."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, get_scorer, log_loss
from sklearn.model_selection import cross_val_score

import foldwise as fw
from foldwise import metrics

ORDER = ["low", "medium", "high"]
KAPPA, DISTANCE = "quadratic_weighted_kappa", "mean_class_distance"


def graded(rows=240, names=ORDER, noise=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    hidden = X[:, 0] + random.normal(0, noise, rows)
    cuts = np.linspace(-1, 1, len(names) - 1) * 0.4 * (len(names) - 1) * np.hypot(1, noise)
    return X, np.array(names)[np.searchsorted(cuts, hidden)]


def study_of(X, y, methods=("logistic",), **options):
    return fw.compare(X, y, list(methods), folds=3, progress=False, **options)


@pytest.fixture(scope="module")
def study():
    return study_of(*graded(), order=ORDER, metric="qwk")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_measures_agree_with_scikit_learn_where_a_step_is_never_met(is_weighted):
    random, order = np.random.default_rng(0), np.array(["none", "low", "mid", "high", "all"])
    true, called = random.choice([0, 1, 3, 4], (2, 80))
    called[:40] = true[:40]
    weights = random.random(80) if is_weighted else None
    card = metrics.score(order[true], order[called], order=order, sample_weight=weights)
    options = {"labels": order, "weights": "quadratic", "sample_weight": weights}
    assert card[KAPPA] == pytest.approx(cohen_kappa_score(order[true], order[called], **options))
    assert card[DISTANCE] == pytest.approx(np.average(abs(true - called), weights=weights))
    assert list(card.contingency().classes) == ["none", "low", "high", "all"]
    assert {KAPPA, DISTANCE} <= card.to_dict()["measures"].keys()


def test_numbers_have_their_own_order_and_words_have_none():
    true, called = [2, 9, 10, 10, 2, 9], [2, 10, 9, 2, 2, 9]
    expected = cohen_kappa_score(true, called, weights="quadratic")
    assert metrics.score([*map(str, true)], [*map(str, called)])["qwk"] == pytest.approx(expected)
    assert "no order" in metrics.score(ORDER, ORDER).estimate(KAPPA).reason
    X, y = graded(names=["2", "9", "10"])
    assert list(study_of(X, y, metric=DISTANCE).model.order_) == ["2", "9", "10"]
    with pytest.raises(ValueError, match=r"needs ordered classes.*order="):
        study_of(*graded(), metric=KAPPA)
    with pytest.raises(ValueError, match="needs ordered classes"):
        fw.GridSearchCV(fw.NaiveBayes(), {"alpha": [1]}, scoring=KAPPA).fit(*graded())


def test_intervals_cover_the_truth():
    random = np.random.default_rng(0)
    true = random.choice(4, 200_000, p=[0.1, 0.4, 0.4, 0.1])
    called = np.clip(true + random.normal(0, 0.9, len(true)).round().astype(int), 0, 3)
    whole = metrics.score(true, called)
    for name in (KAPPA, DISTANCE):
        parts = zip(true.reshape(-1, 100)[:150], called.reshape(-1, 100), strict=False)
        found = [metrics.score(*part).estimate(name) for part in parts]
        value = whole[name]
        assert 0.92 <= np.mean([each.low <= value <= each.high for each in found]) < 1


def test_unnamed_columns_are_sorted_and_refused_if_they_plainly_are_not(study):
    X, y = graded(seed=1)
    chances = study.model.predict_proba(X)
    in_order, expected = chances[:, [1, 2, 0]], pytest.approx(log_loss(y, chances))
    assert metrics.score(y, probabilities=chances, order=ORDER)["log_loss"] == expected
    assert metrics.score(y, probabilities=in_order, classes=ORDER)["log_loss"] == expected
    with pytest.raises(ValueError, match="classes="):
        metrics.score(y, probabilities=in_order, order=ORDER)
    with pytest.raises(ValueError, match="classes="):
        metrics.score(pd.Categorical(y, ORDER, ordered=True), probabilities=in_order)


def test_the_order_reaches_the_model_its_file_and_onnx(study, tmp_path):
    X, _ = graded(seed=1)
    fw.save(study.model, tmp_path / "m.fw")
    model = fw.load(tmp_path / "m.fw")
    assert list(model.order_) == list(study.to_dict()["data"]["classes"]) == ORDER
    assert list(model.classes_) == sorted(ORDER)
    assert model.predict_proba([[-4, 0], [0, 0], [4, 0]]).argmax(axis=1).tolist() == [1, 2, 0]
    runtime = pytest.importorskip("onnxruntime")
    fw.export_onnx(model, tmp_path / "m.onnx")
    session = runtime.InferenceSession(str(tmp_path / "m.onnx"))
    called, chances = session.run(None, {"x0": X[:, :1].copy(), "x1": X[:, 1:].copy()})
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-6)
    assert list(called) == list(model.predict(X))


def test_the_ranking_is_by_kappa_of_held_out_answers_against_a_baseline_of_none(study):
    said = study.predictions()
    kappa = cohen_kappa_score(said.truth, said.predicted, weights="quadratic")
    assert study.estimate.value == pytest.approx(kappa, abs=0.04)  # That is the first repeat.
    assert study.methods[-1].estimate.value == pytest.approx(0, abs=1e-9)
    assert study.methods[-1].is_worse


def test_each_rule_beats_the_likeliest_class_on_its_own_measure():
    names = list("edcba")
    train, (X, y) = graded(600, names, 1.5), graded(20_000, names, 1.5, seed=1)
    for name, sign, gain in ((KAPPA, 1, 0.05), (DISTANCE, -1, 0.003)):
        model = study_of(*train, order=names, metric=name).model
        served, likeliest = (
            metrics.score(y, each.predict(X), order=names)[name]
            for each in (model, model.with_decision())
        )
        assert sign * (served - likeliest) > gain


def test_scorers_and_guests_are_right_inside_and_around_a_study():
    X, y = graded()
    ours, theirs = (
        study_of(X, y, [LogisticRegression()], order=ORDER, metric=metric)
        for metric in ("log_loss", get_scorer("neg_log_loss"))
    )
    assert theirs.estimate.value == pytest.approx(-ours.estimate.value)
    assert ours.model.predict_proba([[-4, 0], [4, 0]]).argmax(axis=1).tolist() == [1, 0]
    auto = fw.AutoClassifier(["bayes"], order=ORDER, folds=2, metric="log_loss")
    assert cross_val_score(auto, X, y, cv=2, scoring="roc_auc_ovr").min() > 0.65
    assert list(auto.fit(X, y).order_) == ORDER


def test_a_categorical_orders_a_model_and_never_a_plain_estimator():
    X, y = graded()
    ordered = pd.Series(pd.Categorical(y, ["none", *ORDER], ordered=True))
    assert list(fw.fit(X, ordered, "bayes").order_) == ORDER
    assert list(fw.NaiveBayes().fit(X, ordered).classes_) == sorted(ORDER)
    assert metrics.score(ordered, y).to_dict()["classes"] == ORDER
    assert metrics.score(ordered, y, costs=1 - np.eye(3)).to_dict()["classes"] == sorted(ORDER)
    assert metrics.score(ordered, ["unsure", *y[1:]])["accuracy"] == 239 / 240
    two = ordered.where(ordered != "medium", "high")
    assert study_of(X, two, ["bayes"]).model.order_ is None
    enum = pl.Series(y, dtype=pl.Enum(ORDER))
    assert fw.fit(X, enum, "bayes").order_ is None
    assert list(study_of(X, enum, ["bayes"], metric=DISTANCE).model.order_) == ORDER


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (["low", "mid", "high"], "lacks 'medium'"),
        ([*ORDER, "low"], "'low' twice"),
        ("low,medium,high", "a list"),
        (set(ORDER), "a list"),
        ([], "lacks"),
    ],
)
def test_a_wrong_order_is_refused(order, cause):
    with pytest.raises(ValueError, match=cause):
        fw.fit(*graded(), "bayes", order=order)


def test_the_command_line_keeps_the_order_from_fit_to_score(foldwise):
    order = ["under 1,000", "medium", "high"]
    X, y = graded(names=order)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).write_csv("t.csv")
    flags = ["--target", "y", "--order", '"under 1,000", medium, high']
    assert foldwise("fit", "t.csv", "--method", "bayes", *flags).status == 0
    foldwise("predict", "model.fw", "t.csv", "--keep", "y", "--out", "p.csv")
    said = pl.read_csv("p.csv")
    assert said.columns[2:] == [f"p_{name}" for name in order]
    kappa = cohen_kappa_score(y, said["prediction"], labels=order, weights="quadratic")
    for arguments in (["model.fw", "t.csv"], ["p.csv", *flags]):
        card = json.loads(foldwise("score", *arguments, "--json").out)
        assert card["classes"] == order
        assert card["measures"][KAPPA]["value"] == pytest.approx(kappa)


def test_a_categorical_alone_does_not_change_what_a_matrix_of_costs_means():
    rows = np.random.default_rng(0).normal(size=(90, 1))
    labels = pd.Series(pd.cut(rows[:, 0], 3, labels=["low", "medium", "high"]))
    missing_high = [[0, 50, 50], [1, 0, 1], [1, 1, 0]]
    answers = [
        fw.fit(rows, given, "bayes", costs=missing_high).predict(rows)
        for given in (labels, labels.astype(object))
    ]
    assert (answers[0] == answers[1]).all()
