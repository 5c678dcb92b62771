"""Estimators of other libraries are explained on the rows as the user gave them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS = np.random.default_rng(0).normal(size=(90, 2))
y = np.where(NUMBERS[:, 1] > 0, "yes", "no")
TEXTS = [f"ticket number{row} says {label}" for row, label in enumerate(y)]
COLUMNS = {"same": ["a"] * 90, "noise": NUMBERS[:, 0], "dose": NUMBERS[:, 1]}
RIDGE = make_pipeline(make_column_transformer(("passthrough", ["dose"])), RidgeClassifier())


def endings(texts):
    return texts.str.endswith("yes").to_frame()


def first_line(images):
    return images[:, 0, :]


@pytest.mark.parametrize(
    ("X", "guest", "column"),
    [
        (NUMBERS, RidgeClassifier(), "x1"),
        (pd.DataFrame(COLUMNS, index=range(500, 590)), RIDGE, "dose"),
        (pl.DataFrame(COLUMNS), RIDGE, "dose"),
        (TEXTS, make_pipeline(CountVectorizer(), MultinomialNB()), "x0"),
        (pd.Series(TEXTS), make_pipeline(FunctionTransformer(endings), RidgeClassifier()), "x0"),
        (NUMBERS[:, None], make_pipeline(FunctionTransformer(first_line), RidgeClassifier()), "x1"),
    ],
    ids=["array", "pandas", "polars", "texts", "series", "images"],
)
def test_a_guest_adds_up_and_names_its_column(X, guest, column):
    model, rows = fw.compare(X, y, [guest], folds=3, progress=False).model, X[5:8]
    found = fw.contributions(model, rows)
    logits = found.base + found.values.sum(axis=1)
    np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(rows), atol=1e-9)
    assert found.columns[np.abs(found.values).sum(axis=(0, 2)).argmax()] == column
    # The plainest yes, since a text is set against an empty one, which reads as no.
    plainest = NUMBERS[:, 1].argmax()
    assert fw.reasons(model, X[plainest : plainest + 1], 1)[0][0].startswith(f"{column} is ")
    explanation = fw.explain(model, rows, 1)
    assert explanation.contributions[1].source == explanation.members[0].terms[1].source == column


def test_our_member_of_a_blend_is_credited_to_the_guests_columns():
    X = pl.DataFrame(COLUMNS)
    guests = fw.compare(X, y, [RIDGE], folds=3, progress=False).model._predictor
    ours = fw.fit(X, y, "bayes")
    blend = fw.Model(replace(guests, members=(*guests.members, *ours._predictor.members)))
    both, alone = (fw.contributions(model, X[:3]) for model in (blend, ours))
    assert (both.columns, alone.columns) == (["same", "noise", "dose"], ["noise", "dose"])
    np.testing.assert_allclose(both.values[:, 1], alone.values[:, 0], atol=1e-12)
    logits = both.base + both.values.sum(axis=1)
    np.testing.assert_allclose(softmax(logits, axis=1), blend.predict_proba(X[:3]), atol=1e-9)
