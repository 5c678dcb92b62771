"""However slow a guest is, the report asks little more of it than its study did."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.data.user_rows import take_rows, with_columns_from
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.page import render
from foldwise.runtime import progress


class Counting(GaussianNB):
    calls = []  # noqa: RUF012

    def predict_proba(self, X):
        self.calls.append(len(X))
        return super().predict_proba(X)


def arrow(cells):
    return pa.table(list(cells.T), names=list("abc"))


def study_of(width, kind):
    X = np.random.default_rng(0).normal(size=(120, width))
    y = np.arange(120) % 2
    X[:, 1] += 9 * y
    return fw.compare(kind(X), y, [Counting()], folds=3, progress=False)


@pytest.mark.parametrize(
    ("width", "kind"), [(5, pd.DataFrame), (60, pd.DataFrame), (900, np.array)]
)
def test_a_guest_is_asked_seldom_and_about_few_rows(width, kind, tmp_path):
    study = study_of(width, kind)
    Counting.calls.clear()
    page = study.report(tmp_path / "report.html").read_text()
    assert "It relies most on &#39;x1&#39;" in page
    assert len(Counting.calls) < 60
    assert sum(Counting.calls) <= 70 * 120


def test_the_report_shows_progress(monkeypatch, capsys):
    outcome = study_of(5, np.array)._outcome
    monkeypatch.setenv("FOLDWISE_PROGRESS", "json")
    monkeypatch.setattr(progress, "_LIVE_SECONDS", 0)
    render(Diagnostics(outcome, progress.Progress(shown=True)))
    stages = {json.loads(line)["stage"] for line in capsys.readouterr().err.splitlines()}
    assert stages == {"Report: refitting", "Report: shuffling columns", "Report: learning curve"}


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, pd.DataFrame, pl.DataFrame, arrow])
@pytest.mark.parametrize("columns", [1, np.array([2, 0]), np.arange(3), np.arange(0)])
def test_columns_are_shuffled_in_any_container(kind, columns):
    cells, rows = np.arange(12.0).reshape(4, 3), np.array([2, 0, 3, 1])
    twice = np.array([0, 1, 1, 2])  # Which repeats pandas' row labels.
    given, expected = take_rows(kind(cells), twice), cells[twice]
    expected[:, columns] = expected[rows][:, columns]
    moved = with_columns_from(given, columns, rows)
    assert type(moved) is type(given)
    np.testing.assert_array_equal(moved.toarray() if sparse.issparse(moved) else moved, expected)


def test_shuffling_keeps_pandas_dtypes():
    X = pd.DataFrame({"n": [1, None, 3], "kind": list("aba"), "tags": [[1], [], [2, 3]], "k": 1})
    X, rows = X.astype({"n": "Int8", "kind": "category"}), np.array([2, 0, 1])
    moved = with_columns_from(X, np.arange(4), rows)
    pd.testing.assert_frame_equal(moved, X.take(rows).reset_index(drop=True))


def test_a_column_that_changed_no_answer_is_not_surely_harmless():
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = (X[:, 0] > 0) ^ (np.arange(120) % 10 == 0)
    study = fw.compare(X, y, [fw.DecisionTreeClassifier(max_depth=1)], progress=False)
    importance = Diagnostics(study._outcome).importance
    assert importance.harms[1] == 0 < importance.half_widths[1]
