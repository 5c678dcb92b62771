"""Kernel ridge on landmarks: its solution, what it holds of the rows, and its Shapley values."""

from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise.classifiers.kernel import landmarks, ridge
from foldwise.classifiers.sweep import sweep
from foldwise.data.labels import as_labels
from foldwise.data.splits import Split
from foldwise.schema.frames import as_table


def rings(n_rows=300, n_columns=4, n_classes=2):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    radii = np.square(X[:, :3]).sum(axis=1)
    return X, radii.argsort().argsort() * n_classes // n_rows


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_pass_is_ridge_regression_on_nystrom_features(n_classes):
    X, y = rings(1500, n_classes=n_classes)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    ours = fw.KernelRidgeClassifier(alpha=2, n_landmarks=20, n_passes=1, random_state=0)
    form = ours.fit(X, y, weights).fitted_.form
    mapping = Nystroem(gamma=form.gamma, n_components=20).fit(form.points)
    features = mapping.transform(form.coordinates(as_table(X)))
    theirs = RidgeClassifier(alpha=2).fit(features, y, weights).decision_function(features)
    np.testing.assert_allclose(ours.decision_function(X), theirs, atol=1e-3)


@pytest.mark.parametrize("most_double_values", [0, 10**9])
def test_many_passes_reach_the_squared_hinge_optimum(most_double_values, monkeypatch):
    monkeypatch.setattr(ridge, "_MOST_DOUBLE_VALUES", most_double_values)
    X, y = rings(600)
    ours = fw.KernelRidgeClassifier(alpha=1, n_landmarks=20, n_passes=300, random_state=0).fit(X, y)
    form = ours.fitted_.form
    mapping = Nystroem(gamma=form.gamma, n_components=20).fit(form.points)
    features = mapping.transform(form.coordinates(as_table(X)))
    theirs = LinearSVC(C=0.5, intercept_scaling=100, tol=1e-9).fit(features, y)
    np.testing.assert_allclose(
        ours.decision_function(X), theirs.decision_function(features), atol=0.01
    )


def test_a_sweep_gives_the_scores_of_separate_fits():
    X, y = rings(n_classes=3)
    settings = [{"gamma_factor": g, "alpha": a} for g, a in [(1, 1), (1, 0.1), (3, 1), (1, 5)]]
    model, split = fw.KernelRidgeClassifier(random_state=0), Split(*np.split(np.arange(300), [200]))
    swept = list(sweep(model, as_table(X), as_labels(y, 300), [split], settings))
    assert len(swept) == len(settings)
    for _, at, scores in swept:
        alone = model._with(settings[at]).fit(X[:200], y[:200])
        np.testing.assert_allclose(scores, alone.decision_function(X[200:]), atol=1e-7)


@pytest.mark.parametrize("counts", [(10, 10), (1, 2, 40), (9, 9, 9), (3, 3, 3, 3), (500, 11, 4)])
def test_every_centre_averages_ten_distinct_rows_whatever_the_copies(counts, monkeypatch):
    monkeypatch.setattr(landmarks, "_SCATTER", 0.0)
    classes = np.repeat(np.arange(len(counts)), counts)
    rows = np.eye(len(classes)).repeat(12, axis=0)  # So a centre's cells are its rows' shares.
    centres = landmarks.draw_landmarks(rows, classes.repeat(12), 200, np.random.default_rng(0))
    assert centres.max() <= 0.1 + 1e-12
    assert (np.unique(centres, axis=0) > 0).sum(axis=0).max() == 1  # No row is in two.


def test_no_landmark_is_near_a_row_however_heavy():
    X, y = rings(200, 12)
    X[0] += 5
    weights = np.where(np.arange(200) == 0, 100.0, 1.0)
    form = fw.KernelRidgeClassifier(random_state=0).fit(X, y, weights).fitted_.form
    rows = form.coordinates(as_table(X))
    between_rows = np.sort(cdist(rows, rows), axis=1)[:, 1]
    assert cdist(rows, form.points).min() > 0.3 * np.median(between_rows)


def test_it_tells_apart_the_common_levels_of_a_wide_column():
    levels = np.concatenate([np.arange(600) % 20, np.arange(20, 120)])
    X = pl.DataFrame({"shop": [f"shop {level}" for level in levels]})
    model = fw.KernelRidgeClassifier(random_state=0).fit(X, levels % 2)
    assert model.score(X[:600], levels[:600] % 2) == 1


def test_contributions_are_the_shapley_values_over_all_coalitions():
    X, y = rings(n_columns=3)
    model = fw.fit(X, y, "kernel-ridge")
    predictor, row = model._predictor, np.array([0.3, -2.0, 1.0])
    estimator = predictor.members[0].estimator

    def worth(known):
        axes = [
            row[[j]] if j in known else predictor.origin.summary.quantiles[:, j] for j in range(3)
        ]
        return estimator.decision_function(np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)).mean()

    expected = [
        sum(
            (worth({*others, j}) - worth(others)) / (3 * comb(2, size))
            for size in range(3)
            for others in combinations({0, 1, 2} - {j}, size)
        )
        for j in range(3)
    ]
    explained = fw.explain(model, row[None])
    found = {term.source: term.contribution for term in explained.members[0].terms}
    sign = 1 if model.predict(row[None])[0] else -1
    np.testing.assert_allclose([sign * found[f"x{j}"] for j in range(3)], expected, atol=1e-9)
    assert fw.contributions(model, row[None]).sampled == []


@pytest.mark.parametrize("gamma_factor", [0.3, 10])
def test_contributions_of_many_columns_add_up(gamma_factor):
    X, y = rings(n_columns=150)
    model = fw.KernelRidgeClassifier(gamma_factor=gamma_factor, random_state=0).fit(X, y)
    rows = np.vstack([X[:3], 4 * X[:3], 50 * X[:1]])
    found = fw.contributions(model, rows)
    totals = found.base + found.values.sum(axis=1)
    np.testing.assert_allclose(
        totals[:, 1] - totals[:, 0], model.decision_function(rows), atol=1e-7
    )
