"""Nothing learnt from a held-out fold may reach what is fitted or chosen for it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.ingest import as_table
from foldwise.evaluation.execution import executor
from foldwise.study import tasks
from foldwise.study.design import Scheme, drawn
from foldwise.study.goal import Goal
from foldwise.study.ledger import Ledger
from foldwise.study.methods import METHODS
from foldwise.study.plan import alternatives
from foldwise.study.problem import posed
from foldwise.study.selection import recipes, trial_predictions
from foldwise.study.shape import Shape
from support import assert_sweep_equals_fits, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, y = mixed_table(90, classes=2)
PROBLEM = posed(X, y)
DESIGN = drawn(PROBLEM, Scheme("nested", 3), 0)
TRIAL = DESIGN.trials[0]
HELD_OUT = DESIGN.rows(TRIAL.outer)
GRIDS = {name: alternatives(name, Shape.of(PROBLEM))[-1] for name in METHODS}


def choices(table, labels, goal):
    """For each candidate: all that was chosen for the trial, and its held-out probabilities."""
    with executor(tasks.Context(table, labels, DESIGN.fits, goal, 0)) as pool:
        ledger = Ledger(DESIGN, Shape.of(PROBLEM), pool, None, lambda _: None)
        ledger.enter(list(GRIDS.values()), [TRIAL])
    found = recipes(ledger, TRIAL, labels, goal, blend=True)
    assert len(found) == len(METHODS) + 1
    return {
        name: (repr(recipe), trial_predictions(ledger, TRIAL, recipe, labels, goal).probabilities)
        for name, recipe in found.items()
    }


@pytest.mark.parametrize(
    "options", [{}, {"metric": "log_loss"}, {"metric": "f1", "threshold": "auto"}]
)
def test_held_out_labels_and_features_change_nothing_for_their_fold(options):
    goal = Goal.of(PROBLEM.labels.classes, **options)
    codes = PROBLEM.labels.codes.copy()
    codes[HELD_OUT] = 1 - codes[HELD_OUT]
    is_changed = pl.int_range(len(X)).is_in(HELD_OUT[5:].tolist())
    changed = X.with_columns(
        size=pl.when(is_changed).then(None).otherwise("size"),
        colour=pl.when(is_changed).then(pl.lit("amber")).otherwise("colour"),
        weight=pl.when(is_changed).then(pl.col("weight") * 1000).otherwise("weight"),
    )
    before = choices(PROBLEM.table, PROBLEM.labels, goal)
    after = choices(as_table(changed), replace(PROBLEM.labels, codes=codes), goal)
    for name in before:
        assert after[name][0] == before[name][0], name
        np.testing.assert_allclose(after[name][1][:5], before[name][1][:5], atol=1e-6, err_msg=name)
    assert not np.allclose(after["logistic"][1][5:], before["logistic"][1][5:])


@pytest.mark.parametrize("name", METHODS)
def test_each_methods_grid_equals_separate_fits(name):
    has_solver = name in ("svm", "linear-svm", "logistic", "kernel-perceptron")
    grid = GRIDS[name]
    assert_sweep_equals_fits(
        grid.estimator(0, 1), *mixed_table(), grid.settings, 0.02 if has_solver else 1e-9
    )


def test_tasks_that_keep_few_scores_give_the_same_study(monkeypatch):
    def study():
        return fw.compare(X, y, ["knn", "svm", "blend"], folds=3).to_dict()

    roomy = study()
    monkeypatch.setattr(tasks, "_KEPT_BYTES", 0)
    tight = study()
    assert tight.pop("tasks") > roomy.pop("tasks")
    assert tight == roomy


def test_the_estimate_on_noise_is_near_chance_where_the_best_setting_is_not():
    estimates, flattering = [], []
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(size=(100, 5))
        study = fw.compare(noise, np.arange(100) % 2, ["knn", "tree"], folds=3, random_state=seed)
        estimates.append(study.estimate.value)
        flattering.append(max(v for tried in study._outcome.tuning.values() for _, v in tried))
    assert abs(np.mean(estimates) - 0.5) < 0.035
    assert np.mean(flattering) > np.mean(estimates) + 0.035
