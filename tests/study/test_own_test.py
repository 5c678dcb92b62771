"""The user's own test rows are scored once, and held_out.csv lists the labels to check."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.api import run_folder
from support import mixed_table

X, y = mixed_table(150, 2)
X_test, y_test = mixed_table(90, 2, seed=1)
QUICK = {"methods": ["logistic"], "folds": 3, "progress": False}
FLAGS = ("--target", "label", "--methods", "logistic", "--folds", 3)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(fw.Study, "_page", lambda self: "")


def test_the_test_rows_change_nothing_else(tmp_path, no_report):
    plain = fw.compare(X, y, out=tmp_path / "a", **QUICK)
    tested = fw.compare(X, y, test=(X_test, y_test), out=tmp_path / "b", **QUICK)
    for name in ("model.fw", "held_out.csv"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    found = tested.to_dict()
    assert found | {"test": None} == plain.to_dict() and plain.test is None
    assert (found["test"]["rows"], found["test"]["in_training"]) == (90, [])
    assert found["test"]["estimate"]["value"] == pytest.approx(plain.model.score(X_test, y_test))
    assert f"90 test rows, which took part in nothing else, it has {tested.test}" in str(tested)


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [("roc_auc", metrics.roc_auc_score), ("log_loss", metrics.log_loss)],
)
def test_it_is_measured_as_the_study_was_with_weights(metric, oracle):
    weights = np.random.default_rng(0).integers(1, 9, 150)
    test = X_test, y_test, weights[:90]
    study = fw.compare(X, y, metric=metric, sample_weight=weights, test=test, **QUICK)
    chances = study.model.predict_proba(X_test)[:, 1]
    assert study.test.value == pytest.approx(oracle(y_test, chances, sample_weight=weights[:90]))


def test_a_scorer_a_guest_and_a_panel():
    scorer = metrics.make_scorer(metrics.cohen_kappa_score)
    rows, new = (each.select("weight", "size").fill_nan(0).to_pandas() for each in (X, X_test))
    for options in ({"methods": [GaussianNB()]}, {"max_columns": 1}):
        study = fw.compare(rows, y, metric=scorer, test=(new, y_test), **QUICK | options)
        assert study.test.value == pytest.approx(scorer(study.model, new, y_test))


def test_rows_in_training_are_named_and_unknown_labels_are_mistakes():
    rows, labels = pl.concat([X_test[:40], X[[5, 9]]]), np.r_[y_test[:40], y[[5, 9]]]
    labels[:4] = "z"
    study = fw.compare(X, y, test=(rows, labels), **QUICK)
    assert study.to_dict()["test"]["in_training"] == [41, 42]
    assert str(study).count("2 of the 42 test rows are also in training") == 1
    assert study.test.value == pytest.approx(np.mean(study.model.predict(rows) == labels))


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (X_test, "takes rows and labels"),
        ((X_test.drop("size"), y_test), "test rows cannot be used.*lack column 'size'"),
        ((X_test, y_test[1:]), "test rows cannot be used.*89 labels"),
        ((X_test, np.arange(90) % 2), "No test row has one of the classes"),
    ],
)
def test_bad_test_rows_are_refused_before_any_work(test, message, monkeypatch):
    monkeypatch.setattr(run_folder, "run_study", None)
    with pytest.raises(ValueError, match=message):
        fw.compare(X, y, test=test, **QUICK)


def test_on_the_command_line(foldwise):
    rows = X.with_columns(label=y).fill_nan(None)
    rows.write_csv("rows.csv")
    flipped = X_test.with_columns(label=np.roll(y_test, 1)).fill_nan(None)
    pl.concat([rows[:1], flipped]).select(rows.columns[::-1]).write_csv("test.csv")
    ran = foldwise("compare", "rows.csv", *FLAGS, "--test", "test.csv", "--title", "A <b> test")
    assert "worse than luck can explain" in ran.out and "label: line 2." in ran.err
    page = Path("run/report.html").read_text()
    assert "On your 91 test rows" in page and "A &lt;b&gt; test</h1>" in page
    found = json.loads(Path("run/results.json").read_text())["test"]
    scored = json.loads(foldwise("score", "run/model.fw", "test.csv", "--json").out)
    assert found["estimate"]["value"] == pytest.approx(scored["measures"]["accuracy"]["value"])
    held_out = pl.read_csv("run/held_out.csv")
    assert held_out["truth"].to_list() == y[held_out["row"] - 2].tolist()  # Line 1 is the header.
    assert fw.compare("rows.csv", "label", test="test.csv", **QUICK).to_dict()["test"] == found
    ran = foldwise("fit", "rows.csv", *FLAGS[:2], "--method", "tree", "--test", "test.csv")
    assert "On your 91 test rows" in ran.out


def test_the_same_cells_on_a_later_day_are_another_row(foldwise, no_report):
    rows = X.with_columns(label=y, day=np.datetime64("2024-01-01") + np.arange(150)).fill_nan(None)
    rows.write_csv("rows.csv")
    rows[:20].with_columns(day=np.datetime64("2024-05-30") + np.arange(20)).write_csv("later.csv")
    rows[:20].drop("day").write_csv("undated.csv")
    start = "compare", "rows.csv", *FLAGS, "--time", "day", "--gap", "7d", "--test"
    said = foldwise(*start, "later.csv").err
    assert "7 of the 20 test rows come before" in said and "in training" not in said
    assert "20 of the 20 test rows are also in training" in foldwise(*start, "undated.csv").err


def test_the_test_rows_may_be_another_table_of_the_database(foldwise, no_report):
    with closing(sqlite3.connect("rows.db")) as database, database:
        for name, rows, labels in (("past", X, y), ("later", X_test, y_test)):
            database.execute(f"CREATE TABLE {name} (weight REAL, label TEXT)")
            cells = zip(rows["weight"], labels.tolist(), strict=True)
            database.executemany(f"INSERT INTO {name} VALUES (?, ?)", cells)
    ran = foldwise("compare", "rows.db", "--table", "past", "--test-table", "later", *FLAGS)
    assert "On your 90 test rows" in ran.out


def test_held_out_lists_flipped_labels_first_and_keeps_text_as_text(tmp_path, no_report):
    random = np.random.default_rng(0)
    codes, names = np.arange(300) % 3, np.array(["-1", "=1+1", 'a,"b"'])
    rows, flipped = random.normal(size=(300, 3)) + 6 * np.eye(3)[codes], np.arange(0, 300, 20)
    codes[flipped] = (codes[flipped] + 1) % 3
    study = fw.compare(rows, names[codes], out=tmp_path, **QUICK)
    with (tmp_path / "held_out.csv").open(newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["row", "truth", "prediction", *(f"p_{name}" for name in names)]
    assert {line[1] for line in lines} == {"-1", "'=1+1", 'a,"b"'}
    order, chances = [int(line[0]) - 1 for line in lines], np.array(lines)[:, 3:].astype(float)
    assert sorted(order[:15]) == flipped.tolist()
    assert np.allclose(chances, study.predictions().probabilities[order])
    assert (np.diff(chances[np.arange(300), codes[order]]) >= 0).all()


def test_a_held_out_file_with_the_users_notes_is_never_replaced(tmp_path):
    notes = "row,truth,prediction,p_a,p_b,checked\n1,a,b,0.1,0.9,yes\n"
    (tmp_path / "held_out.csv").write_text(notes)
    with pytest.raises(FileExistsError, match=r"held_out\.csv"):
        fw.compare(X, y, out=tmp_path, **QUICK)
    assert (tmp_path / "held_out.csv").read_text() == notes


def test_groups_that_are_also_in_training_are_named(foldwise, no_report):
    trained, tested = np.arange(150) // 3, np.arange(90) // 3 + 48
    study = fw.compare(X, y, groups=trained, test=(X_test, y_test, None, tested * 1.0), **QUICK)
    said = "6 of the 90 test rows are in groups that are also in training: '48', '49'."
    assert said in str(study) and said in study.to_dict()["test"]["summary"]
    apart = fw.compare(X, y, groups=trained, test=(X_test, y_test, None, tested + 2), **QUICK)
    assert "also in training" not in str(apart)
    X.with_columns(label=y, who=trained).fill_nan(None).write_csv("rows.csv")
    X_test.with_columns(label=y_test).fill_nan(None).write_csv("nobody.csv")
    X_test.with_columns(label=y_test, who=tested).fill_nan(None).write_csv("test.csv")
    flags = ("rows.csv", "--target", "label", "--method", "tree", "--group", "who", "--test")
    assert said in foldwise("fit", *flags, "test.csv").err
    assert foldwise("fit", *flags, "nobody.csv").status == 0


@pytest.mark.parametrize("command", [["fit", "--method", "tree"], ["compare"]], ids=str)
def test_a_dash_is_no_name_for_an_output(foldwise, command):
    ran = foldwise(*command, "example:iris", "--out", "-")
    assert ran.status == 1 and "/dev/stdout" in ran.err and not Path("-").exists()
