"""Wild cells, such as 9999999 among incomes, harm no method that scales, and are named."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from support import assert_sweep_equals_fits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
METHODS = ["logistic", "linear-svm", "perceptron", "knn", "svm", "kernel-perceptron", "bayes"]
ESTIMATORS = [
    fw.LogisticRegression(scale=True),
    fw.LinearSVC(scale=True),
    fw.KNeighborsClassifier(scale=True),
    fw.SVC(scale=True),
    fw.NaiveBayes(robust=True),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
STORED = Path(__file__).parents[1] / "fixtures" / "0.2.0" / "wild-cells.fw"


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    wealth, age = random.normal(size=(2, n_rows))
    y = (random.random(n_rows) < expit(2.5 * wealth + age)).astype(int)
    return pl.DataFrame({"income": 50_000 + 9000 * wealth, "age": 45 + 8 * age}), y


def spoilt(X, rows, values):
    return X.with_columns(X["income"].clone().scatter(rows, values))


def wild_findings(X):
    return [finding for finding in fw.check_data(X) if finding.kind == "wild_cell"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_wild_cells_in_training_cost_little(method, seed):
    (X, y), (new, truth) = customers(500, seed), customers(1000, 10 + seed)
    random = np.random.default_rng([seed, METHODS.index(method)])
    rows = np.sort(random.choice(500, [1, 5, 20][seed], replace=False))
    values = random.choice([-1, 1], len(rows)) * 10 ** random.uniform(6, 12, len(rows))
    clean, wild = (
        log_loss(truth, fw.fit(each, y, method, n_jobs=1).predict_proba(new))
        for each in (X, spoilt(X, rows, values))
    )
    assert wild < clean + 0.03  # Without the column, the loss is 0.25 more.


@each_estimator
def test_a_scored_wild_cell_counts_as_the_furthest_value_met_or_else_as_missing(estimator):
    X, y = customers(200, 0)
    model = clone(estimator).fit(spoilt(X, [7], [-1e9]), y)
    asked = spoilt(X[:2], [0, 1], [9_999_999, -9_999_999])
    read = spoilt(X[:2], [0, 1], [X["income"].max(), None])
    assert_allclose(model._scores(asked), model._scores(read))


@each_estimator
def test_sweeps_weights_and_saving_keep_the_fences(estimator, tmp_path):
    X, y = customers(120, 1)
    X, counts = spoilt(X, [3, 50], [1e8, 1e8]), np.arange(120) % 3 + 1
    assert_sweep_equals_fits(estimator, X, y, [{}], 1e-2)
    weighted = clone(estimator).fit(X, y, counts)
    repeated = clone(estimator).fit(X[np.arange(120).repeat(counts)], y.repeat(counts))
    fw.save(weighted, tmp_path / "model.fw")
    assert_allclose(fw.load(tmp_path / "model.fw")._scores(X), repeated._scores(X), atol=1e-2)


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_skewed_and_sparse_columns_are_only_standardised(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack(
        [
            random.normal(size=2000),
            random.lognormal(size=2000),
            random.exponential(size=2000) * (random.random(2000) < 0.05),
            random.random(2000) < 0.005,
            np.where(random.random(2000) < 0.97, 999, random.integers(28, size=2000)),
        ]
    )
    y = random.random(2000) < expit(X[:, 0])
    assert not wild_findings(X)
    ours = fw.LogisticRegression(scale=True, tol=1e-10).fit(X, y)
    plain = make_pipeline(StandardScaler(), fw.LogisticRegression(tol=1e-10)).fit(X, y)
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X), atol=1e-7)
    robust, bayes = (fw.NaiveBayes(robust=flag).fit(X, y) for flag in (True, False))
    assert_allclose(robust.predict_proba(X), bayes.predict_proba(X))


def test_a_study_is_unharmed_by_a_date_for_no_end_and_names_it():
    X, y = customers(500, 2)
    ends = [date(2024, 1, 1) + timedelta(round(income / 100)) for income in X["income"]]
    ends[::40] = [date(9999, 12, 31)] * len(ends[::40])
    X = X.drop("income").with_columns(ends=pl.Series(ends))
    study = fw.compare(X, y, ["logistic", "knn", "bayes"], n_jobs=1, progress=False)
    assert study.model.score(X, y) > 0.78
    [finding] = wild_findings(X)
    assert finding.column == "ends"
    assert "'9999-12-31' in 13 rows" in finding.message


def test_a_wild_cell_beside_a_text_leaves_its_column_in_use():
    X, y = customers(400, 3)
    words = np.random.default_rng(0).choice([f"word{n}" for n in range(30)], (400, 6))
    X = X.with_columns(note=pl.Series([" ".join(row) for row in words]))
    model = fw.fit(spoilt(X, [5], [9_999_999]), y, "logistic", text=["note"], n_jobs=1)
    assert model.score(X, y) > 0.78


def test_the_finding_shows_the_cell():
    [finding] = wild_findings(spoilt(customers(500, 0)[0], [9], [9_999_999]))
    assert finding.message.startswith("Column 'income' holds '9999999' in 1 row, far from")


@pytest.mark.parametrize("method", ["logistic", "knn", "svm", "bayes"])
def test_onnx_and_explanations_agree_on_wild_cells(method, tmp_path):
    X, y = customers(200, 4)
    model = fw.fit(spoilt(X, [7, 8], [-1e9, -1e9]), y, method, n_jobs=1)
    asked = spoilt(X[:3], [0, 1], [9_999_999, -9_999_999])
    fw.export_onnx(model, tmp_path / "model.onnx")
    feed = {name: asked[name].to_numpy()[:, None] for name in X.columns}
    [exported] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], feed)
    assert_allclose(exported, model.predict_proba(asked), atol=1e-6)
    read = spoilt(X[:3], [0, 1], [X["income"].max(), None])
    assert_allclose(*(fw.contributions(model, rows).values for rows in (asked, read)), atol=1e-9)
    if method == "logistic":
        assert "so far out that it counts as missing" in str(fw.explain(model, asked, 1))


def test_a_stored_model_keeps_its_fences():
    expected = json.loads(STORED.with_suffix(".json").read_text())
    found = fw.load(STORED).predict_proba(pl.DataFrame(expected["rows"]))
    assert_allclose(found, expected["probabilities"], rtol=1e-6)
