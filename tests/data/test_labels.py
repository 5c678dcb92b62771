"""Labels keep their type, their meaning and their rows."""

import json
import sys
import warnings
from datetime import time, timedelta
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore:Column .x. alone predicts")
X = pd.DataFrame({"x": np.arange(40) % 2 * 10 + np.random.default_rng(0).random(40)})
CODES = np.arange(40) % 2


@pytest.mark.parametrize(
    ("written", "given"),
    [
        (["0", "1"], [0, 1]),
        (["0", "1"], [0.0, 1.0]),
        (["-1", "+1"], [-1, 1]),
        (["0.50", "1.50"], [0.5, 1.5]),
        (["FALSE", "TRUE"], [False, True]),
        (["2024-01-01", "2024-02-01"], pd.to_datetime(["2024-01-01", "2024-02-01"])),
    ],
)
def test_a_model_from_a_text_file_scores_typed_labels(foldwise, written, given):
    X.assign(y=np.array(written)[CODES]).to_csv("d.csv", index=False)
    assert foldwise("fit", "d.csv", "--target", "y", "--method", "bayes").status == 0
    model, y = fw.load("model.fw"), pd.Series(np.array(given)[CODES])
    assert model.score(X, y) == model.estimators_[0].score(X, y) == 1
    assert model.score(X, y[::-1].to_numpy()) == 0
    assert model.predict(X[:2]).tolist() == written


def test_labels_that_match_no_class_are_warned_of():
    model = fw.fit(X, CODES, "bayes")
    assert model.score(X, CODES.astype(str)) == 1
    with pytest.warns(fw.DataWarning, match="None of the labels 'no', 'yes'"):
        assert model.score(X, np.array(["no", "yes"])[CODES]) == 0


def test_labels_that_are_both_classes_stay_apart():
    y = np.array(["1", "1.0"])[CODES]
    assert fw.NaiveBayes().fit(X, y).score(X, y[::-1]) == 0


@pytest.mark.parametrize("labels", [["-1", "+1"], ["2", "10"], ["-2", "-1"], ["9.5", "10.5"]])
def test_the_greater_number_is_the_positive_class(foldwise, monkeypatch, labels):
    monkeypatch.setattr("foldwise.report.page.render", lambda outcome: "")
    y = np.array(labels)[CODES]
    X.assign(y=y, share=0.1 + 0.8 * CODES).to_csv("d.csv", index=False)
    ran = foldwise("compare", "d.csv", "--target", "y", "--methods", "bayes", "--folds", 2)
    assert f"The positive class is {labels[1]!r}" in ran.out
    assert json.loads(Path("run/results.json").read_text())["decision"]["positive"] == labels[1]

    ran = foldwise("score", "d.csv", "--target", "y", "--probability", "share", "--json")
    assert json.loads(ran.out)["measures"]["roc_auc"]["value"] == 1
    assert fw.metrics.score(y, probabilities=0.1 + 0.8 * CODES)["roc_auc"] == 1


def test_an_order_of_classes_that_the_user_gives_is_kept():
    card = fw.metrics.score(["1", "0"], probabilities=[0.1, 0.9], classes=["1", "0"])
    assert card["accuracy"] == 1


def test_libsvm_labels_are_numbers(tmp_path):
    (path := tmp_path / "d.svm").write_text("+1 1:1\n1 1:2\n-1 1:3\n1.0 1:4\n-1.0 1:5\n")
    assert fw.read_table(path)[:, 0].to_list() == ["+1", "+1", "-1", "+1", "-1"]


@pytest.mark.parametrize(
    "labels",
    [
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.period_range("2024Q1", periods=2, freq="Q-MAR"),
        pd.IntervalIndex.from_breaks([2, 10, 20]),
        pd.cut([3.0, 15.0], [2.5, 10, 20]),
        pd.interval_range(pd.Timestamp("2024-01-01"), periods=2),
        pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
        pd.date_range("2024-01-01", periods=2, unit="ns"),
        pd.to_timedelta([2, 10], unit="D"),
        pd.array([2, 10], dtype="Int64"),
        pd.array([False, True], dtype="boolean"),
        [time(8, 30), time(17)],
        [b"a", b"b"],
        [UUID(int=1), UUID(int=2)],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_of_pandas_types_fit_save_and_predict(foldwise, labels):
    y = pd.Series(labels).iloc[CODES].reset_index(drop=True)
    for model in (fw.fit(X, y, "bayes"), fw.NaiveBayes().fit(X, y)):
        fw.save(model, "m.fw")
        loaded = fw.load("m.fw")
        assert pd.Series(loaded.predict(X)).tolist() == y.tolist()
        assert pd.Series(loaded.classes_).tolist() == y[:2].tolist()
        assert loaded.score(X, y) == 1
    X.to_csv("d.csv", index=False)
    assert len(foldwise("predict", "m.fw", "d.csv").out.splitlines()) == 41


@pytest.mark.parametrize("labels", [[time(8), time(9)], [timedelta(2), timedelta(10)]])
def test_a_study_of_polars_times_is_written(labels, tmp_path):
    y = pl.Series(labels).gather(CODES)
    fw.compare(X, y, ["bayes"], folds=2, out=tmp_path, progress=False)
    assert fw.load(tmp_path / "model.fw").score(X, y) == 1


def test_periods_load_as_text_without_pandas(tmp_path, monkeypatch):
    y = pd.period_range("2024-01", periods=2, freq="M")[CODES]
    fw.save(fw.NaiveBayes().fit(X, y), tmp_path / "m.fw")
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert fw.load(tmp_path / "m.fw").classes_.tolist() == ["2024-01", "2024-02"]


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fw.NaiveBayes().fit(X, y),
        lambda X, y: fw.Perceptron().partial_fit(X, y, classes=[0, 1]),
        lambda X, y: fw.LogisticRegression().fit(X, y),
        lambda X, y: fw.LogisticRegression().fit(X, CODES, sample_weight=y + 1),
        lambda X, y: fw.NaiveBayes().fit(X, CODES).score(X, y),
        lambda X, y: fw.fit(X, y, "bayes"),
        lambda X, y: fw.fit(X, CODES, "bayes").score(X, y),
        lambda X, y: fw.compare(X, y, ["bayes"], folds=2, progress=False),
        lambda X, y: fw.evaluate(fw.NaiveBayes(), X, y, cv=2),
        lambda X, y: fw.GridSearchCV(fw.LogisticRegression(), {"C": [1]}, cv=2).fit(X, y),
    ],
)
def test_an_index_in_another_order_is_warned_of(call):
    with pytest.warns(fw.DataWarning, match="paired by position"):
        call(X.sort_values("x"), pd.Series(CODES))


def test_rows_stay_paired_by_position_and_a_reset_index_is_no_warning():
    rows, y = X.sort_values("x"), pd.Series(np.sort(CODES))
    with pytest.warns(fw.DataWarning):
        assert fw.NaiveBayes().fit(rows, y).score(X, CODES) == 1
    assert "index_mismatch" in [finding.kind for finding in fw.check_data(rows, y)]
    some = X.assign(y=CODES).sample(30, random_state=0)
    with warnings.catch_warnings(action="error"):
        fw.NaiveBayes().fit(some[["x"]], some["y"])
        fw.NaiveBayes().fit(some[["x"]].reset_index(drop=True), some["y"])
