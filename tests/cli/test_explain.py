import io
import json
from pathlib import Path

import polars as pl
import pytest

import foldwise as fw
from support import mixed_table

METHODS = (
    "baseline knn tree bayes perceptron kernel-perceptron linear-svm svm logistic adaboost "
    "boosting forest additive kernel-ridge"
)


@pytest.fixture
def saved(foldwise):
    """Write rows.csv, and return a function that fits a method on it into model.fw."""
    X, y = mixed_table(rows=60)
    X.write_csv("rows.csv")
    return lambda method: fw.save(fw.fit(X, y, method), "model.fw")


@pytest.mark.parametrize("method", METHODS.split())
def test_every_saved_method_is_explained_as_it_predicts(foldwise, saved, method):
    saved(method)
    predicted = pl.read_csv(io.StringIO(foldwise("predict", "model.fw", "rows.csv").out))
    ran = foldwise("explain", "model.fw", "rows.csv", "--row", 17, "--json")
    assert ran.status == 0, ran.err
    told = json.loads(ran.out)
    (member,) = told["members"]
    assert (told["row"], member["method"]) == (17, method)
    assert told["prediction"] == predicted["prediction"][16]
    assert told["probabilities"]["a"] == pytest.approx(predicted["p_a"][16], abs=1e-5)
    assert sum(term["contribution"] for term in member["terms"]) == pytest.approx(member["score"])


def test_a_row_beyond_the_first_batch_is_found(foldwise, saved, monkeypatch):
    saved("bayes")
    whole = foldwise("explain", "model.fw", "rows.csv", "--row", 42)
    monkeypatch.setattr("foldwise.model.batch._MOST_SCORES", 21)
    assert foldwise("explain", "model.fw", "rows.csv", "--row", 42) == whole
    assert whole.out.startswith("Row 42. The prediction is")


@pytest.mark.parametrize(("row", "cause"), [(0, "counted from 1"), (61, "has 60 rows")])
def test_a_row_that_is_not_there_is_refused(foldwise, saved, row, cause):
    saved("bayes")
    ran = foldwise("explain", "model.fw", "rows.csv", "--row", row)
    assert (ran.status, ran.out) == (1, "")
    assert cause in ran.err


def test_an_unseen_category_is_warned_of(foldwise, saved):
    saved("bayes")
    Path("new.csv").write_text("weight,colour,size\n3,teal,1\n")
    ran = foldwise("explain", "model.fw", "new.csv")
    assert "teal" in ran.err
    assert "teal (unseen" in ran.out


def test_users_text_stays_text(foldwise):
    rows = [
        f"{i % 2 * 9 + i % 5},{'=1+1' if i % 2 else '猫'},{i % 2 and '[/b]'}" for i in range(40)
    ]
    Path("odd.csv").write_text("\n".join(["<script>,$x^{$,y", *rows]), encoding="utf-8")
    assert (
        foldwise("fit", "odd.csv", "--target", "y", "--method", "bayes", "--out", "m").status == 0
    )
    shown = "".join(foldwise("explain", "m", "odd.csv", "--row", row).out for row in (1, 2))
    for text in ("<script>", "$x^{$", "=1+1", "猫", "'[/b]'"):
        assert text in shown
