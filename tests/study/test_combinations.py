"""Options that were built apart work together."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.evaluation.metrics.measures import measure_for
from foldwise.evaluation.resampling.protocols import RowMetadata

random = np.random.default_rng(0)
X = pl.DataFrame(random.normal(size=(400, 2)), schema=["a", "b"])
y = (2 * X["a"] + X["b"] + random.normal(size=400) > 1).to_numpy().astype(int)
QUICK = {"folds": 3, "progress": False}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(fw.Study, "_page", lambda self: "")


def test_a_scorecard_takes_a_file_and_a_capacity(tmp_path):
    X.with_columns(label=y).write_csv(tmp_path / "rows.csv")
    study = fw.scorecard(tmp_path / "rows.csv", "label", capacity="20%", against=None, **QUICK)
    assert study.to_dict()["metric"] == "recall_at_20%" and "reviewing 20%" in str(study)
    assert "The model is a scorecard; expect" in str(study)
    assert 0.1 < np.mean(study.model.predict(X) == "1") < 0.25


def test_a_folder_refits_for_a_scorer_that_has_a_name(tmp_path):
    study = fw.compare(X, y, ["logistic"], "jaccard", threshold="auto", out=tmp_path, **QUICK)
    live, saved = (fw.refit(each, X, y)._predictor for each in (study, tmp_path))
    assert saved.origin.promise.scorer == "jaccard"
    assert saved.decision.threshold == live.decision.threshold


def test_a_folder_says_when_it_refits_another_model_than_the_winner(tmp_path):
    study = fw.compare(X, y, [LogisticRegression(), "tree"], "roc_auc", out=tmp_path, **QUICK)
    assert study.winner == "LogisticRegression"
    with pytest.warns(UserWarning, match="cannot hold the winner.* refits tree"):
        fw.refit(tmp_path, X, y)


def test_the_summary_gives_the_winners_settings_whole():
    study = fw.compare(X, y, ["tree"], settings={"tree.max_depth": 2}, **QUICK)
    line = next(line for line in str(study).splitlines() if line.startswith("Settings of tree"))
    assert "max_depth=2" in line and "..." not in line


def test_held_out_answers_flag_the_share_that_can_be_reviewed():
    settings = {"logistic.C": 0.001}  # Its scores grow with the rows, so folds differ in scale.
    study = fw.compare(X, y, ["logistic"], capacity=0.05, settings=settings, progress=False)
    assert "new.csv --limit 5% --out" in study._text(Path("run"))
    assert 0.04 < study.predictions().predicted.mean() <= 0.05


def test_a_scorecard_warns_only_of_the_test_columns_that_it_reads():
    rows, later = (X.with_columns(flat=np.arange(400) % 2 + shift) for shift in (0, 99))
    later = later.with_columns(pl.col("a") * 50)
    study = fw.scorecard(rows, y, test=(later, y), max_columns=2, against=None, **QUICK)
    assert {each.column for each in study.warnings if each.kind == "out_of_range"} == {"a"}


def test_fit_takes_settings_as_compare_does_and_test_rows_without_weights(foldwise):
    X.with_columns(label=y, w=1 + np.arange(400) % 3)[:300].write_csv("rows.csv")
    X.with_columns(label=y)[300:].write_csv("test.csv")
    flags = "--target", "label", "--method", "tree", "--weight", "w", "--test", "test.csv"
    ran = foldwise("fit", "rows.csv", *flags, "--set", "tree.max_depth=2")
    assert "The test rows have no weights" in ran.err and "On your 100 test rows" in ran.out
    assert fw.load("model.fw").estimators_[0].max_depth == 2


def test_a_folder_knows_that_a_constraint_was_tuned_by_auc(tmp_path):
    study = fw.compare(X, y, ["logistic"], capacity=0.05, out=tmp_path, **QUICK)
    assert study._outcome.objective.tunes_by_auc
    assert fw.load_study(tmp_path)._outcome.objective.tunes_by_auc


def test_a_scorers_learning_curve_is_diagnosed_as_the_same_measures_is():
    rows = RowMetadata(as_labels(y, len(y)))
    right = rows.truths(np.arange(400))
    erring = replace(right, predicted=np.where(np.arange(400) % 3, y, 1 - y))
    for metric in ("accuracy", get_scorer("accuracy")):
        curve = fw.LearningCurve.of(measure_for(metric, right), [400], [[right]], [[erring]], 0.6)
        assert curve.diagnosis.verdict == "overfitting"
