"""`--debug`, and errors that nobody foresaw."""

import numpy as np
import pytest


@pytest.mark.parametrize("at", [0, 1, 2])
def test_debug_shows_the_traceback_and_versions_wherever_it_stands(foldwise, at):
    words = ["inspect", "absent.csv"]
    assert "Traceback" not in foldwise(*words).err
    ran = foldwise(*words[:at], "--debug", *words[at:])
    assert ran.status == 1 and not ran.out
    assert "Traceback (most recent call last)" in ran.err and f"numpy {np.__version__}" in ran.err
    assert ran.err.splitlines()[-1] == foldwise(*words).err.strip()


def test_an_unforeseen_error_points_to_debug(foldwise, monkeypatch):
    monkeypatch.setattr("foldwise.export.model_file.load", lambda path: {}["oops"])
    ran = foldwise("export", "m.fw")
    assert ran.status == 1 and "KeyError" in ran.err and "--debug" in ran.err
    assert "Traceback" not in ran.err


def test_debug_shows_an_error_that_the_report_survives(foldwise, monkeypatch):
    monkeypatch.setattr("foldwise.report.page.methodology", lambda _: (1 / n for n in [0]))
    ran = foldwise("compare", "example:iris", "--methods", "bayes", "--folds", 2, "--debug")
    assert ran.status == 0 and "ZeroDivisionError" in ran.err
