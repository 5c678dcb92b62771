"""Reasons name the columns that favour a row's decision, in the row's own values."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_reasons_are_the_columns_that_favour_the_decision_strongest_first():
    X, y = mixed_table(classes=2)
    model = fw.fit(X, y, "boosting", threshold=0.1)
    decided = model.predict(X)
    assert ((decided == "b") & (model.predict_proba(X)[:, 1] < 0.5)).any()
    log_odds = np.diff(fw.contributions(model, X).values)[..., 0]
    for label, amounts, found in zip(decided, log_odds, fw.reasons(model, X, 2), strict=True):
        favour = amounts if label == "b" else -amounts
        expected = [X.columns[i] for i in np.argsort(-favour)[:2] if favour[i] > 0]
        assert [reason.split(" is ")[0] for reason in found] == expected


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        ("One year", "Month-to-month", "Month-to-month"),
        (1.0, 123456.78, "123456.78"),
        (np.float32(0), np.float32(0.1), "0.1"),
        (1, 20_000_001, "20000001"),
        (date(2020, 1, 1), date(2024, 2, 29), "2024-02-29"),
        (1.0, None, "missing"),
        ("a", "two\nlines\x1b", "two\\nlines\\x1b"),
    ],
)
def test_a_reason_gives_the_rows_value(low, high, words):
    X = pl.DataFrame({"it": [low, low, high, high]})
    tree = fw.DecisionTreeClassifier().fit(X, list("aabb"))
    assert fw.reasons(tree, X[3]) == [[f"it is {words}"]]


def test_an_unseen_category_is_marked():
    X = pl.DataFrame({"town": ["Ayr", "Ayr", None, None]})
    tree = fw.DecisionTreeClassifier().fit(X, list("aabb"))
    found = fw.reasons(tree, pl.DataFrame({"town": ["Ely", "Ayr"]}))
    assert found == [["town is Ely (not seen in training)"], ["town is Ayr"]]


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", " =a"])
def test_a_reason_never_starts_as_a_formula_does(name):
    X = pl.DataFrame({name: [1.0, 2, 8, 9]})
    assert fw.reasons(fw.NaiveBayes().fit(X, list("aabb")), X[0]) == [[f"Column {name} is 1"]]


def test_a_model_that_reads_no_column_has_no_reasons():
    X, y = mixed_table()
    assert fw.reasons(fw.fit(X, y, "baseline"), X[:2]) == [[], []]


def test_the_number_of_reasons_is_checked():
    X, y = mixed_table()
    model = fw.NaiveBayes().fit(X, y)
    assert fw.reasons(model, X[:2], 0) == [[], []]
    with pytest.raises(ValueError, match="n must be a whole number of 0 or more"):
        fw.reasons(model, X, -1)
