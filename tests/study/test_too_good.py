"""A label that a few columns define gets a question, and an honest easy table gets its "Yes"."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import foldwise as fw
from support import real_table

RANDOM = np.random.default_rng(0)
X = pl.DataFrame(RANDOM.normal(size=(2000, 8)), schema=list("abcdefgh")).with_columns(
    **{name: RANDOM.choice(list("wxyz"), 2000) for name in ("plan", "region", "shop")},
    **{name: RANDOM.integers(0, 4, 2000) for name in ("calls", "visits")},
)
SUM = pl.col("a") + pl.col("c") + pl.col("f") > 0.5
RULES = {
    "sum": (SUM, "logistic", {}, "'a', 'c', 'f'"),
    "rare": (pl.col("b") + pl.col("h") > 2.2, "logistic", {"metric": "roc_auc"}, "'b', 'h'"),
    "comparison": (pl.col("d") > pl.col("e"), "logistic", {"costs": {True: 50}}, "'d', 'e'"),
    "xor": ((pl.col("calls") > 0) ^ (pl.col("visits") > 1), "boosting", {}, "'calls', 'visits'"),
    "categories": (
        (pl.col("plan") < "y") & (pl.col("shop") != "z"),
        "tree",
        {"metric": "log_loss"},
        "'plan', 'shop'",
    ),
}


def study_of(X, y, method, **options):
    return fw.compare(X, y, [method], folds=3, progress=False, **options)


def questions(study):
    return [finding.message for finding in study.warnings if finding.kind == "too_good"]


@pytest.mark.parametrize(("rule", "method", "options", "names"), RULES.values(), ids=RULES)
def test_the_columns_of_a_rule_are_named(rule, method, options, names):
    study = study_of(X, X.select(rule).to_series(), method, **options)
    [message] = questions(study)
    assert f"rests on {names} alone" in message
    assert "Not until you have checked" in str(study)


def test_a_guests_columns_are_named():
    study = study_of(X[:, :8], X.select(SUM).to_series(), LogisticRegression(C=100))
    assert "'a', 'c', 'f' alone" in questions(study)[0]


def test_every_output_asks(foldwise):
    X.with_columns(y=SUM).write_csv("d.csv")
    ran = foldwise("compare", "d.csv", "--target", "y", "--methods", "logistic", "--folds", 3)
    results = json.loads(Path("run/results.json").read_text())
    for text in (ran.out, json.dumps(results), Path("run/report.html").read_text()):
        assert "known before the label" in " ".join(text.split())


def test_a_noisy_rule_is_not_questioned():
    y = X.select(SUM).to_series().to_numpy() ^ (np.arange(len(X)) % 12 == 0)
    assert not questions(study_of(X, y, "logistic"))


@pytest.mark.parametrize("method", ["logistic", "svm"])
@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer", "digits"])
def test_honest_easy_tables_keep_their_yes(name, method):
    rows = fw.read_table(f"example:{name}")
    assert "Yes, on rows like these" in str(study_of(rows[:, :-1], rows[:, -1], method))


@pytest.mark.parametrize("name", ["house_votes", "soybean"])
def test_tables_with_rows_alike_keep_their_yes(name):
    assert "Yes, on rows like these" in str(study_of(*real_table(name), "logistic"))
