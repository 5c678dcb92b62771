"""`foldwise score`, with a model and without one."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import foldwise as fw
from support import mixed_table


@pytest.fixture
def scored(foldwise):
    def run(*arguments):
        ran = foldwise("score", *arguments, "--json")
        assert ran.status == 0, ran.err
        found = json.loads(ran.out)
        return found | {name: each["value"] for name, each in found["measures"].items()}

    return run


@pytest.fixture
def table(foldwise):
    """A labelled file and a model of it, in the current folder."""
    X, y = mixed_table(classes=2)
    frame = X.with_columns(label=pl.Series(y))
    frame.write_csv("rows.csv")
    ran = foldwise("fit", "rows.csv", "--target", "label", "--method", "bayes", "--cost", "b=5")
    assert ran.status == 0, ran.err
    return frame


def written(text):
    Path("said.csv").write_text(text.replace(" ", "\n") + "\n")
    return "said.csv"


def test_a_models_measures_are_those_of_its_predictions(foldwise, scored, table):
    model, y = fw.load("model.fw"), table["label"].to_numpy()
    called, chances = model.predict(table), model.predict_proba(table)
    expected = {
        "accuracy": metrics.accuracy_score(y, called),
        "f1": metrics.f1_score(y, called, pos_label="b"),
        "roc_auc": metrics.roc_auc_score(y, chances[:, 1]),
        "log_loss": metrics.log_loss(y, chances),
        "cost": np.mean((y != called) * np.where(y == "b", 5, 1)),
    }
    table.write_parquet("rows.parquet")
    foldwise("predict", "model.fw", "rows.csv", "--keep", "label", "--out", "said.csv")
    for arguments in (
        ["model.fw", "rows.csv"],
        ["model.fw", "rows.parquet", "--target", 4],
        ["said.csv", "--target", "label", "--cost", "b=5"],
    ):
        found = scored(*arguments)
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
        assert found["contingency"]["counts"] == metrics.confusion_matrix(y, called).tolist()
    text = foldwise("score", "model.fw", "rows.csv", "--positive", "a").out
    assert "F1 for 'a'" in text
    assert "predicted b" in text


def test_unknown_labels_are_mistakes_and_unlabelled_rows_are_left_out(foldwise, scored, table):
    table.with_columns(label=pl.Series(["z", None, *table["label"][2:]])).write_csv("odd.csv")
    found = scored("model.fw", "odd.csv")
    assert (found["rows"], found["per_class"]["z"]["recall"]) == (119, 0)
    assert {"unknown_label", "unlabelled"} <= {each["kind"] for each in found["warnings"]}
    assert 0.5 < found["roc_auc"] < 1
    ran = foldwise("score", "model.fw", "rows.csv", "--target", "colour")
    assert (ran.status, ran.out) == (1, "")
    assert "the model's classes are 'a', 'b'" in ran.err


def test_a_saved_estimators_margins_are_not_taken_for_probabilities(scored, table):
    estimator = fw.LinearSVC(scale=True).fit(table.drop("label"), table["label"])
    fw.save(estimator, "bare.fw")
    found = scored("bare.fw", "rows.csv", "--target", "label")
    expected = metrics.roc_auc_score(table["label"], estimator.decision_function(table))
    assert found["roc_auc"] == pytest.approx(expected)
    assert "log_loss" not in found


def test_labels_stay_as_spelt(scored):
    found = scored(
        written("t,guess 01,1 1,1 NA,1 None,None"), "--target", "t", "--predicted", "guess"
    )
    assert (found["classes"], found["rows"]) == (["01", "1", "None"], 3)
    assert found["accuracy"] == pytest.approx(2 / 3)
    found = scored(written("t,prediction 0,0.0 1,1.0"), "--target", "t")
    assert "none match" in found["warnings"][0]["message"]
    pl.DataFrame({"t": [0, 1], "prediction": [0.0, 1.0]}).write_parquet("said.parquet")
    assert scored("said.parquet", "--target", "t")["accuracy"] == 1


def test_one_column_of_numbers(scored):
    file = written("t,s,p_no no,-2,.9 no,1,.4 yes,3,.2 yes,.5,.45 yes,2,.1")
    by_score = scored(file, "--target", "t", "--score", "s")
    assert by_score["contingency"]["counts"] == [[1, 1], [0, 3]]
    assert by_score["roc_auc"] == pytest.approx(5 / 6)
    assert "log_loss" not in by_score
    by_chance = scored(file, "--target", "t")
    assert by_chance["measures"]["recall"]["title"] == "recall for 'no'"
    assert by_chance["log_loss"] == pytest.approx(-np.log([0.9, 0.4, 0.8, 0.55, 0.9]).mean())
    other_way = scored(file, "--target", "t", "--positive", "yes")
    assert (other_way["recall"], other_way["roc_auc"]) == pytest.approx((1, 5 / 6))


def test_batches_add_up_also_when_a_class_comes_late(scored, monkeypatch):
    monkeypatch.setattr("foldwise.io.sources._BLOCK_LENGTH", 20_000)
    monkeypatch.setattr("foldwise.evaluation.metrics.score_totals._MOST_WAITING_CELLS", 1_000)
    y = np.repeat([0, 1], 3000)
    chances = np.random.default_rng(0).beta(2 + y, 3 - y)
    pl.DataFrame({"t": y, "p": chances}).write_csv("said.csv")
    found = scored("said.csv", "--target", "t", "--probability", "p", "--positive", 1)
    assert found["classes"] == ["0", "1"]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, chances), abs=1e-12)
    assert found["brier_score_loss"] == pytest.approx(metrics.brier_score_loss(y, chances))
    assert found["f1"] == pytest.approx(metrics.f1_score(y, chances > 0.5))


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("t,guess a,a b,a", "", "named by --target"),
        ("t,guess a,a b,a", "--target t", "--predicted"),
        ("t,guess a,a b,a", "--target t --predicted t", "both name 't'"),
        ("t,prediction a,a b,", "--target t", "no prediction in line 3"),
        ("t,prediction ,a ,b", "--target t", "nothing to score"),
        ("t,prediction a,a b,a", "--target t --positive c", "not a class"),
        ("t,p a,.1 b,1.7", "--target t --probability p", "line 3"),
        ("t,p a,.1 b,high", "--target t --probability p", "'high' in line 3"),
        ("t,p a,.1 b,.7", "--target t --probability p --positive c", "No row is of class 'c'"),
        ("t,p a,.1 b,.2 c,.7", "--target t --probability p", "with --positive"),
        ("t,p a,.1 b,.2 c,.7", "--target t --probability p --positive c", "cannot choose"),
        ("t,p_a,p_b a,.1,.2 b,.5,.5", "--target t", "sum to 1"),
        ("t,guess a,a", "other.csv --predicted guess", "Leave out"),
    ],
)
def test_mistakes_are_explained(foldwise, text, arguments, message):
    ran = foldwise("score", written(text), *arguments.split())
    assert (ran.status, ran.out) == (1, "")
    assert message in ran.err
