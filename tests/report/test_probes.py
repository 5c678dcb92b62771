"""The refits behind the learning curve and the importances."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.inspection import permutation_importance

import foldwise as fw
from foldwise.report import diagnostics as diagnostics
from foldwise.report.diagnostics import Diagnostics

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def study_of(method, labels_of, rows=400, **options):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return fw.compare(X, labels_of(X), [method], folds=3, progress=False, **options)


def test_importance_agrees_with_scikit_learns():
    study = study_of("logistic", lambda X: 2 * X[:, 2] + X[:, 0] > 0)
    found, problem = Diagnostics(study._outcome).importance, study._outcome.problem
    X, y = problem.table.values, problem.labels.codes
    expected = permutation_importance(fw.LogisticRegression().fit(X, y), X, y, random_state=0)
    assert found.names == ["x2", "x0", "x1"]
    assert found.is_clear.tolist() == [True, True, False]
    assert found.harms == pytest.approx(expected.importances_mean[found.columns], abs=0.04)


def test_a_rise_in_cost_is_a_harm(costed_study):
    found = Diagnostics(costed_study._outcome).importance
    clear = set(np.array(found.names)[found.is_clear])
    assert "size" in clear
    assert "noise" not in clear


def test_a_memorised_column_is_not_important():
    labels = np.random.default_rng(1).normal(size=400)
    outcome = study_of("knn", lambda X: X[:, 0] + labels > 0)._outcome
    assert Diagnostics(outcome).importance.is_clear.tolist() == [True, False, False]


def test_no_refit_sees_the_rows_that_test_it(monkeypatch):
    groups, trained, refitted = np.arange(400) // 5, [], diagnostics.refitted
    found = Diagnostics(study_of("bayes", lambda X: X[:, 0] > 0, groups=groups)._outcome)

    def watched(problem, candidate, options, n_threads, rows):
        trained.append((candidate, rows))
        return refitted(problem, candidate, options, n_threads, rows)

    monkeypatch.setattr(diagnostics, "refitted", watched)
    n_sizes = len(found.learning_curve.sizes)
    assert len(trained) == n_sizes * len(found.folds) > 0
    for candidate, rows in trained:
        (fold,) = [fold for fold in found.folds if fold.candidate is candidate]
        assert not set(groups[rows]) & set(groups[fold.test])


def test_a_model_that_memorises_noise_is_called_overfitting():
    labels = np.random.default_rng(1).normal(0, 0.7, 400)
    outcome = study_of("tree", lambda X: X[:, 0] + labels > 0)._outcome
    assert Diagnostics(outcome).learning_curve.diagnosis.verdict != "overfitting"

    def unpruned(candidate):
        (part,) = candidate.parts
        grid = replace(part.best_setting.grid, settings=[{}] * len(part.best_setting.grid.settings))
        return replace(
            candidate, parts=(part._replace(best_setting=part.best_setting._replace(grid=grid)),)
        )

    grown = replace(outcome, outer_candidates=list(map(unpruned, outcome.outer_candidates)))
    diagnosis = Diagnostics(grown).learning_curve.diagnosis
    assert (diagnosis.verdict, diagnosis.more_rows_help) == ("overfitting", True)


def test_a_line_through_a_curved_class_is_called_underfitting():
    outcome = study_of("logistic", lambda X: X[:, 0] + X[:, 1] ** 2 > 1)._outcome
    assert Diagnostics(outcome).learning_curve.diagnosis.verdict == "underfitting"


def test_a_curve_too_costly_to_finish_ends_with_the_study(monkeypatch):
    outcome = study_of("bayes", lambda X: X[:, 0] > 0, rows=900)._outcome
    monkeypatch.setattr(diagnostics, "_FITTING", 0.0)
    curve = Diagnostics(outcome).learning_curve
    assert curve.sizes.tolist() == [25, 50, 100, 200, 600]
    assert curve.test[-1] == pytest.approx(outcome.objective.measure(outcome.held_out[0]))
    with pytest.raises(ValueError, match="time budget"):
        _ = Diagnostics(
            replace(outcome, options=replace(outcome.options, budget=0.01))
        ).learning_curve
