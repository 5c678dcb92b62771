import errno
import json
import subprocess
import sys
import time

import numpy as np
import pytest
from filelock import FileLock
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw
from foldwise.report import page
from foldwise.study.tuning import journal
from support import mixed_table

X, y = mixed_table()
METHODS = ["bayes", "tree"]


@pytest.fixture(autouse=True)
def quick_report(monkeypatch):
    monkeypatch.setattr(page, "render", lambda diagnostics: f"<p>{diagnostics.outcome.seed}")


def results(out, X=X, y=y, **options):
    fw.compare(X, y, METHODS, folds=3, out=out, **options)
    return json.loads((out / "results.json").read_text())


def outputs(out):
    return {path.name: path.read_bytes() for path in out.glob("[!.]*")}


@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_study_resumes_to_the_results_of_an_unbroken_one(tmp_path, monkeypatch, mishap):
    write, written = journal.Journal.write, []

    def failing(self, task, swept):
        write(self, task, swept)
        written.append(task)
        if len(written) == 11:
            self._path(task).write_bytes(self._path(task).read_bytes()[:300])
            raise mishap

    monkeypatch.setattr(journal.Journal, "write", failing)
    with pytest.raises(type(mishap)):
        results(tmp_path / "broken")
    assert not outputs(tmp_path / "broken")
    resumed, unbroken = results(tmp_path / "broken"), results(tmp_path / "whole")
    assert (resumed.pop("reused_tasks"), unbroken.pop("reused_tasks")) == (10, 0)
    assert resumed == unbroken
    assert outputs(tmp_path / "broken")["model.fw"] == outputs(tmp_path / "whole")["model.fw"]


def test_a_killed_command_resumes(tmp_path):
    command = [sys.executable, "-m", "foldwise", "compare", "example:wine", "--json"]
    command += ["--methods", "forest,svm", "--jobs", "1", "--out", tmp_path]
    with subprocess.Popen(command) as first:
        while first.poll() is None and len(list(tmp_path.rglob("*.task"))) < 3:
            time.sleep(0.005)
        first.kill()
    resumed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    rows = fw.read_table("example:wine")
    target = resumed["data"]["target"]
    unbroken = fw.compare(rows.drop(target), rows[target], ["forest", "svm"]).to_dict()
    assert 0 < resumed["reused_tasks"] < resumed["tasks"]
    assert (resumed["methods"], resumed["estimate"]) == (unbroken["methods"], unbroken["estimate"])


@pytest.mark.parametrize(
    "change",
    [
        {"X": X.with_columns(X["weight"].clone().scatter(7, 0.5))},
        {"y": np.roll(y, 1)},
        {"random_state": 1},
        {"metric": "log_loss"},
        {"costs": {"a": 2}},
        {"groups": np.arange(120) // 2},
    ],
    ids=lambda change: next(iter(change)),
)
def test_changed_input_reuses_nothing(tmp_path, change):
    results(tmp_path)
    assert results(tmp_path, **change)["reused_tasks"] == 0


def test_only_the_same_version_reuses_work(tmp_path, monkeypatch):
    n_tasks = results(tmp_path)["tasks"]
    assert results(tmp_path, n_jobs=1)["reused_tasks"] == n_tasks
    monkeypatch.setattr(journal, "_code_version", lambda: "another")
    assert results(tmp_path)["reused_tasks"] == 0


def helper(values):
    return values


def calls_helper(values):
    return helper(values)


def accuracy_by_helper(model, X, y):
    return helper(np.mean(model.predict(X) == y))


def pull_by_helper(distances):
    return helper(1 / (1 + distances)) + 1e-9


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (make_pipeline(FunctionTransformer(calls_helper), GaussianNB()), {}),
        (fw.KNeighborsClassifier(40, weights=pull_by_helper), {}),
        ("tree", {"metric": accuracy_by_helper}),
    ],
    ids=["guest", "parameter", "scorer"],
)
def test_edited_code_is_run_again_while_our_methods_resume(tmp_path, monkeypatch, method, options):
    def run(out, methods):
        numbers = X.select("size", "weight").fill_nan(0).to_numpy() / [1, 100]
        return fw.compare(numbers, y, methods, folds=3, out=tmp_path / out, **options).to_dict()

    before = run("used", ["bayes", method])
    monkeypatch.setitem(globals(), "helper", lambda values: np.abs(np.sin(50 * values)))
    again, fresh = run("used", ["bayes", method]), run("new", ["bayes", method])
    assert again["methods"] == fresh["methods"] != before["methods"]
    assert again["reused_tasks"] == (0 if options else run("ours", ["bayes"])["tasks"])


def test_our_estimator_resumes_until_a_parameter_changes(tmp_path):
    def share_reused(depth):
        tree = fw.DecisionTreeClassifier(max_depth=depth)
        found = fw.compare(X, y, [tree], folds=3, out=tmp_path).to_dict()
        return found["reused_tasks"] / found["tasks"]

    assert [share_reused(depth) for depth in (2, 2, 3)] == [0, 1, 0.5]  # Half are the baseline's.


def test_a_new_folder_resumes_nothing(tmp_path, capsys):
    study = fw.compare(X, y, ["forest", "svm", "boosting"], budget=3, folds=3, out=tmp_path)
    assert study.to_dict()["reused_tasks"] == 0
    assert "Resumed" not in capsys.readouterr().err


def test_a_second_study_or_a_failed_save_leaves_earlier_outputs_whole(tmp_path, monkeypatch):
    results(tmp_path)
    earlier = outputs(tmp_path)
    with FileLock(tmp_path / ".lock"), pytest.raises(OSError, match="Another study"):
        results(tmp_path, random_state=1)
    monkeypatch.setattr(fw.Study, "to_dict", lambda _: 1 / 0)  # After the model's draft.
    with pytest.raises(ZeroDivisionError):
        results(tmp_path, random_state=1)
    assert outputs(tmp_path) == earlier
    assert not list(tmp_path.glob("*.partial"))
