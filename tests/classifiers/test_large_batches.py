"""A large batch goes by blocks, and a long frame by its own codes. Neither changes an answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import foldwise as fw
from foldwise.classifiers import fitted
from foldwise.classifiers.linear import newton
from foldwise.data.labels import as_labels
from foldwise.schema.frames import as_table

METHODS = [
    fw.LogisticRegression,
    fw.NaiveBayes,
    fw.KNeighborsClassifier,
    fw.SVC,
    fw.KernelRidgeClassifier,
]
INPUTS = {
    "float32": lambda X: X.astype(np.float32),
    "columns": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "frame": lambda X: pd.DataFrame(X).assign(kind=pd.Categorical(X[:, 0] > 0)),
}


def table(n_classes=3):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 30)) * (random.random((400, 30)) < 0.08)
    X[::17, 3] = np.nan
    return X, np.arange(400) % n_classes


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("method", METHODS)
def test_blocks_give_the_answers_of_the_whole(method, kind, monkeypatch):
    X, y = table()
    X = INPUTS[kind](X)
    model = method().fit(X, y)
    score = getattr(model, "predict_proba", None) or model.decision_function
    labels, scores = model.predict(X), score(X)
    monkeypatch.setattr(fitted, "_CELLS_PER_BLOCK", 500)
    np.testing.assert_allclose(score(X), scores, atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("kind", ["float32", "csr"])
def test_a_bad_cell_is_named_by_its_row_in_the_whole(kind, monkeypatch):
    X, y = table()
    model = fw.LogisticRegression().fit(X, y)
    monkeypatch.setattr(fitted, "_CELLS_PER_BLOCK", 500)
    X[333, 7] = np.inf
    with pytest.raises(ValueError, match="'x7' holds infinity in row 334"):
        model.predict(INPUTS[kind](X))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_margins_of_many_classes_are_the_weights_products(convert):
    X, y = table(n_classes=20)
    X = np.nan_to_num(X)
    model = fw.LinearSVC().fit(convert(X), y)
    expected = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(convert(X)), expected, atol=1e-12)


WORDS = ["b", None, "a", " ", "c"] * 120
SERIES = [
    pd.Series(pd.Categorical(WORDS, ["unused", "c", "b", "a", " "])),
    pd.Series(WORDS, dtype="string"),
    pl.Series(WORDS, dtype=pl.Categorical),
    pl.Series(WORDS, dtype=pl.Enum(["unused", "c", "b", "a", " "])),
]


@pytest.mark.parametrize("series", SERIES, ids=lambda series: str(series.dtype)[:11])
def test_coded_columns_and_labels_read_as_their_values(series):
    frame = series.to_frame("word")
    table = as_table(frame)
    assert table.schema.columns[0].levels == ("a", "b", "c")
    for found in (table, as_table(frame, table.schema).recoded(table.schema)):
        np.testing.assert_array_equal(found.cells[:, 0], [1, np.nan, 0, np.nan, 2] * 120)
    labels = as_labels(
        series[::5].append(series[2::5])
        if hasattr(series, "append")
        else pd.concat([series[::5], series[2::5]]),
        240,
    )
    assert labels.classes.tolist() == ["a", "b"]
    assert labels.codes.tolist() == [1] * 120 + [0] * 120
    with pytest.raises(ValueError, match="NaN or None in 120 rows, first in row 2"):
        as_labels(series, 600)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", [fw.LogisticRegression, fw.LinearSVC])
def test_parts_and_a_sampled_start_reach_the_same_minimum(method, n_classes, monkeypatch):
    random = np.random.default_rng(0)
    y = np.arange(40_000) % n_classes
    X = random.normal(size=(len(y), 4)) + y[:, None] * [1, 0.5, 0, 0]
    X[:, 3] = (np.arange(len(y)) < 12) * y  # So rare that a sample may not meet it.
    monkeypatch.setattr(newton, "_LEAST_PART_CELLS", 2**14)
    alone, shared = (method(n_jobs=n_jobs, tol=1e-8).fit(X, y).coef_ for n_jobs in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    monkeypatch.setattr(newton, "_LEAST_PART_CELLS", 2**40)
    monkeypatch.setattr(newton, "_LEAST_SAMPLED_ROWS", 2**40)
    np.testing.assert_allclose(alone, method(tol=1e-8).fit(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize("C", [0.001, 0.3, 3])
def test_a_lasso_of_many_weights_meets_the_conditions_for_a_minimum(C):
    X = sparse.random_array((400, 3000), density=0.02, format="csr", rng=0) * 4
    y = X @ np.random.default_rng(0).normal(size=3000) > 0
    model = fw.LogisticRegression(penalty="l1", C=C, tol=1e-6).fit(X, y)
    slopes, weights = C * (model.predict_proba(X)[:, 1] - y) @ X, model.coef_[0]
    assert np.abs(slopes).max() < 1.001
    np.testing.assert_allclose(slopes[weights != 0], -np.sign(weights[weights != 0]), atol=1e-3)
