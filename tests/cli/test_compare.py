import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.cli.options import parse_costs
from support import mixed_table, shared


@pytest.fixture
def data(tmp_path):
    X, y = mixed_table()
    X.with_columns(label=pl.Series(y)).write_csv(tmp_path / "data.csv")
    return "data.csv"


def test_the_main_job_from_file_to_scored_rows(foldwise, data):
    ran = foldwise("compare", data, "--target", "label", "--out", "run", "--folds", 3)
    results = json.loads(Path("run/results.json").read_text())
    assert ran.status == 0
    assert ran.out.partition("rows/s\n")[2].startswith(results["methods"][0]["name"])
    assert "The winner is" in ran.out
    assert results["command"] == "foldwise compare data.csv --target label --folds 3"
    assert "<svg" in Path("run/report.html").read_text()

    assert foldwise("predict", "run/model.fw", data, "--out", "scored.csv").status == 0
    scored = pl.read_csv("scored.csv")
    assert scored.columns == ["prediction", "p_a", "p_b", "p_c"]
    assert (scored["prediction"] == pl.read_csv(data)["label"]).mean() > 0.7
    assert foldwise("export", "run/model.fw").status == 0
    assert Path("run/model.onnx").stat().st_size > 0


@pytest.mark.parametrize("position", range(13))
def test_every_shared_file_goes_through_compare_and_predict(foldwise, position):
    entry = json.loads(shared("files/index.json").read_text())[position]
    path = shared(f"files/{entry['file']}")
    options = ["--target", entry["target"], "--methods", "bayes,tree", "--folds", 3, "--json"]
    results = json.loads(foldwise("compare", path, *options).out)
    assert (results["data"]["classes"], results["failures"]) == (entry["classes"], [])
    assert foldwise("predict", "run/model.fw", path, "--out", "scored.csv").status == 0
    predicted = pl.read_csv("scored.csv", infer_schema=False)["prediction"]
    assert len(predicted) == entry["rows"]
    assert set(predicted) <= entry["classes"].keys()


def test_group_time_and_dropped_columns_are_not_features(foldwise, data):
    rows = pl.read_csv(data).with_columns(day=pl.int_range(120) // 4, site=pl.int_range(120) // 8)
    rows.write_csv(data)
    flags = ["--group", "site", "--time", "day", "--drop", "weight", "--methods", "bayes", "--json"]
    results = json.loads(foldwise("compare", data, "--target", "label", *flags).out)
    assert results["data"]["columns"] == ["size", "colour"]
    assert results["protocol"]["kind"] == "forward"
    assert results["protocol"]["grouped"]


def test_fit_takes_settings(foldwise):
    flags = ["--method", "svm", "--set", "C=10", "--set", "kernel=poly", "--out", "svm.fw"]
    assert foldwise("fit", "example:iris", *flags).status == 0
    (svm,) = fw.load("svm.fw").estimators_
    assert (svm.C, svm.kernel) == (10, "poly")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare absent.csv --target label", "absent.csv"),
        ("compare empty.csv --target label", "empty"),
        ("compare data.csv --target lable", "Did you mean 'label'"),
        ("compare data.csv --target weight", "continuous"),
        ("compare one.csv --target y", "one class"),
        ("compare infinite.csv --target y", "'x'"),
        ("compare data.csv --target label --methods svn", "Did you mean 'svm'"),
        ("compare data.csv --target label --cost a", "Write it like"),
        ("compare data.csv --target label --out data.csv", "is a file"),
        ("fit data.csv --target label --method svm --set C=-1 --out run/model.fw", "C must be"),
        ("fit data.csv --target label --method svm --set c=1", "Did you mean 'C'"),
        ("fit data.csv --target label --method svm --out data.csv", "overwrite"),
        ("predict one.csv data.csv", "damaged"),
        ("export absent.fw", "no model file"),
    ],
)
def test_a_mistake_gets_one_message_and_destroys_nothing(foldwise, data, arguments, message):
    Path("empty.csv").touch()
    Path("one.csv").write_text("x,y\n1,a\n2,a\n3,a\n")
    Path("infinite.csv").write_text("x,y\n1,a\ninf,b\n3,a\n4,b\n")
    Path("run").mkdir()
    fw.save(fw.NaiveBayes().fit([[0], [1]], [0, 1]), "run/model.fw")
    earlier = Path("run/model.fw").read_bytes()
    ran = foldwise(*arguments.split())
    assert (ran.status, ran.out, ran.err.count("Error: ")) == (1, "", 1)
    assert message in ran.err
    assert Path("run/model.fw").read_bytes() == earlier


def test_costs_may_name_awkward_labels():
    assert parse_costs(["<=50K=2,>50K=5"], ["<=50K", ">50K"]) == {"<=50K": 2, ">50K": 5}
    assert parse_costs(["a,b=2", "c:d:a,b=3"], ["a,b", "c:d"]) == {"a,b": 2, ("c:d", "a,b"): 3}


@pytest.mark.parametrize("command", [[], ["compare"], ["detector", "train"]])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "foldwise", *command, "--help"]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "numpy", "polars"}


def test_the_model_is_saved_before_the_report_and_no_older_report_stays(foldwise, monkeypatch):
    def stopped(diagnostics):
        raise KeyboardInterrupt

    foldwise("compare", "example:iris", "--methods", "bayes", "--folds", 2)
    monkeypatch.setattr("foldwise.report.page.render", stopped)
    assert foldwise("compare", "example:iris", "--methods", "tree", "--folds", 2).status
    assert "tree" in repr(fw.load("run/model.fw"))
    assert json.loads(Path("run/results.json").read_text())["winner"] == "tree"
    assert "Bayes" not in Path("run/report.html").read_text()


def test_one_answer_is_named_for_the_baseline_and_a_text_is_called_text(tmp_path):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(list("abcdefg"), [20, 20, 20, 20, 20, 20, 21]))
    X = pl.DataFrame(
        {"note": [f"my {each}{each} card was lost on day {n}" for n, each in enumerate(y)]}
    )
    study = fw.compare(X, y, ["logistic"], time=np.arange(len(y)), progress=False)
    assert set(re.findall(r"always answering '(\w)'", str(study))) == {"g"}
    assert "1 column (1 text)" in study.report(tmp_path / "report.html").read_text()


def test_the_output_says_how_many_rows_a_model_holds(foldwise, data):
    n_rows = len(pl.read_csv(data))
    ran = foldwise("fit", data, "--target", "label", "--method", "knn")
    assert f"holds {n_rows} training rows" in ran.out
    assert "training row" not in foldwise("fit", data, "--target", "label", "--method", "tree").out
    flags = ["--target", "label", "--methods", "bayes", "--keep-rows", "--json"]
    assert json.loads(foldwise("compare", data, *flags).out)["keep_rows"]
