"""However slow a guest is, the report asks little more of it than its study did."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.page import render
from foldwise.runtime import progress


class Counting(GaussianNB):
    calls = []  # noqa: RUF012

    def predict_proba(self, X):
        self.calls.append(len(X))
        return super().predict_proba(X)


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
