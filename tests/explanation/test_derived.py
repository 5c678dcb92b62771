"""Through derived columns, explanations speak of the user's columns and of a text's words."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.data.table import Table
from foldwise.features.recipe import FeatureRecipe, fit_features
from foldwise.features.training import TrainingRows
from foldwise.model.decision import Decision
from foldwise.model.model import Model
from foldwise.model.predictor import Member, Origin, Predictor
from foldwise.monitoring.summary import ColumnSummary
from foldwise.schema.frames import as_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MOODS = np.array(["dreadful", "lovely", "passable"])
BOOSTER = fw.GradientBoostingClassifier(n_estimators=10, min_samples_leaf=5, n_jobs=1)


def model_of(X, y, estimator, **recipe):
    """The column named "note" is text."""
    table = as_table(X)
    columns = tuple(replace(c, is_text=c.name == "note") for c in table.schema.columns)
    table = Table(replace(table.schema, columns=columns), table.cells)
    rows = TrainingRows(table, as_labels(y, len(y)))
    transformer, derived = fit_features(FeatureRecipe(**recipe), rows, BOOSTER._with({}).fit)
    member = Member("it", estimator._with({}).fit(derived, y), transformer=transformer)
    origin = Origin(X.width, np.arange(X.width), summary=ColumnSummary.of(table))
    return Model(Predictor(transformer.schema, (member,), Decision(0), origin))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("estimator", "sparse"),
    [
        (fw.LogisticRegression(), True),
        (fw.NaiveBayes(distribution="multinomial"), True),
        (BOOSTER, False),
        (fw.KNeighborsClassifier(), False),
    ],
)
def test_a_text_is_explained_by_its_telling_word(estimator, sparse, n_classes):
    random, y = np.random.default_rng(0), np.arange(150) % n_classes
    notes = [f"Item {random.integers(9)}: it is {mood.upper()}, thanks!" for mood in MOODS[y]]
    X = pl.DataFrame({"price": random.normal(size=150), "note": notes})
    model = model_of(X, y, estimator, sparse=sparse)
    rows = pl.concat([X[:6], pl.DataFrame({"price": [0.0, 0.0], "note": [None, "zzz"]})])

    found = fw.contributions(model, rows)
    assert found.columns == ["price", "note"]
    logits = found.base + found.values.sum(axis=1)
    np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(rows), atol=1e-9)
    np.testing.assert_array_equal(fw.contributions(model, rows[4]).values[0], found.values[4])
    for mood, reasons in zip(MOODS[y[:6]], fw.reasons(model, rows), strict=False):
        assert reasons[0].startswith(f'note has "{mood}"')
    (member,) = fw.explain(model, rows, 1).members
    assert len(member.terms) < 10
    assert sum(term.contribution for term in member.terms) == pytest.approx(member.score)


def test_a_ratio_is_shared_by_its_two_columns():
    random = np.random.default_rng(0)
    X = pl.DataFrame(np.exp(random.normal(size=(200, 3))), schema=["debt", "age", "income"])
    y = (X["debt"] / X["income"] > 2).to_numpy()
    model = model_of(X, y, fw.AdaBoostClassifier(n_estimators=1), ratios=True)
    debt, age, income = fw.contributions(model, X).values[:, :, 1].T
    np.testing.assert_array_equal(debt, income)
    np.testing.assert_array_equal(debt > 0, model.predict(X))
    assert debt.all() and not age.any()
    assert {term.source for term in fw.explain(model, X).members[0].terms} == {"start", *X.columns}
