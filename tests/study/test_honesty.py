"""Nothing learnt from a held-out fold may reach what is fitted or chosen for it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.evaluation.resampling.execution import executor
from foldwise.schema.frames import as_table
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.objective import Objective
from foldwise.study.planning import budget, portfolio
from foldwise.study.planning.plan import alternatives
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import build_problem
from foldwise.study.tuning import tasks
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import FoldCandidates, predictions_on
from support import assert_sweep_equals_fits, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, y = mixed_table(90, classes=2)
PROBLEM = build_problem(X, y)
DESIGN = draw_design(PROBLEM, Scheme("nested", 3), 0)
OUTER = DESIGN.outer_folds[0]
HELD_OUT = DESIGN.rows(OUTER.test)
GRIDS = {name: alternatives(LEARNERS[name], Shape.of(PROBLEM))[-1] for name in LEARNERS}


def candidates(store, problem, objective):
    fold = FoldCandidates(store, OUTER, problem, objective)
    return fold.methods | {"blend": fold.blend(fold.methods.keys() - {"baseline"})}


def choices(table, labels, objective):
    """For each candidate: all that was chosen for the outer fold, and its probabilities there."""
    problem = replace(PROBLEM, table=table, labels=labels)
    with executor(tasks.Context(problem, DESIGN.fits, objective, 0)) as pool:
        store = ScoreStore(LEARNERS, DESIGN, problem, pool, None, lambda _: None)
        store.enter(list(GRIDS.values()))
    found = candidates(store, problem, objective)
    assert len(found) == len(LEARNERS) + 1
    return {
        name: (
            repr(candidate),
            predictions_on(store, [OUTER.test], candidate, problem).probabilities,
        )
        for name, candidate in found.items()
    }


@pytest.mark.parametrize(
    "options", [{}, {"metric": "log_loss"}, {"metric": "f1", "threshold": "auto"}]
)
def test_held_out_labels_and_features_change_nothing_for_their_fold(options):
    objective = Objective.of(PROBLEM, **options)
    codes = PROBLEM.labels.codes.copy()
    codes[HELD_OUT] = 1 - codes[HELD_OUT]
    is_changed = pl.int_range(len(X)).is_in(HELD_OUT[5:].tolist())
    changed = X.with_columns(
        size=pl.when(is_changed).then(None).otherwise("size"),
        colour=pl.when(is_changed).then(pl.lit("amber")).otherwise("colour"),
        weight=pl.when(is_changed).then(pl.col("weight") * 1000).otherwise("weight"),
    )
    before = choices(PROBLEM.table, PROBLEM.labels, objective)
    after = choices(as_table(changed), replace(PROBLEM.labels, codes=codes), objective)
    for name in before:
        assert after[name][0] == before[name][0], name
        np.testing.assert_allclose(after[name][1][:5], before[name][1][:5], atol=1e-6, err_msg=name)
    assert not np.allclose(after["logistic"][1][5:], before["logistic"][1][5:])


def test_held_out_labels_change_nothing_for_their_fold_under_a_budget(monkeypatch):
    monkeypatch.setattr(budget.Clock, "seconds", 0.0)
    monkeypatch.setattr(portfolio, "PORTFOLIO", portfolio.PORTFOLIO[:8])
    random = np.random.default_rng(0)
    more = {f"n{i}": random.normal(size=90) for i in range(4)}
    more |= {f"c{i}": random.choice(list("abc"), 90) for i in range(2)}
    given = build_problem(X.with_columns(**more), y)
    learners = {name: LEARNERS[name] for name in ("baseline", "logistic", "boosting")}

    def chosen(codes):
        problem = replace(given, labels=replace(given.labels, codes=codes))
        objective = Objective.of(given, "log_loss")
        with executor(tasks.Context(problem, DESIGN.fits, objective, 0)) as pool:
            store = ScoreStore(learners, DESIGN, problem, pool, None, lambda _: None)
            clock = budget.Clock(None, 0)
            search = budget.BudgetedSearch(store, Shape.of(problem), 60, clock, 1, 0)
            search.open()
            search.widen()
        tried = store.best_settings(OUTER)["boosting"]
        assert len({best.grid.learner.recipe for best in tried}) >= 3
        assert len(tried) >= 5
        found = candidates(store, problem, objective)
        return repr(found), repr(store.best_settings(DESIGN.final))

    flipped = given.labels.codes.copy()
    flipped[HELD_OUT] = 1 - flipped[HELD_OUT]
    before, after = chosen(given.labels.codes), chosen(flipped)
    assert after[0] == before[0]
    assert after[1] != before[1]


@pytest.mark.parametrize("name", LEARNERS)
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
