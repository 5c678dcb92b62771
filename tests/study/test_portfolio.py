import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.data.splits import Split
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.evaluation.resampling.execution import executor
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.objective import Objective
from foldwise.study.planning import budget, plan
from foldwise.study.planning.portfolio import PORTFOLIO, portfolio_grids
from foldwise.study.planning.shape import Kinds, Shape
from foldwise.study.problem import build_problem
from foldwise.study.tuning.deriving import DerivedSplits
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.tasks import Context, held_out_gaps
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_study_without_a_budget_finds_a_ratio():
    random = np.random.default_rng(0)
    y, billed = random.integers(2, size=900), np.exp(3 * random.normal(size=900))
    X = np.column_stack([billed, billed * np.exp(0.01 * (random.normal(size=900) + 4 * y))])
    study = fw.compare(X[:300], y[:300], ["boosting"], folds=3, progress=False)
    assert roc_auc_score(y[300:], study.model.predict_proba(X[300:])[:, 1]) > 0.95


def test_every_entry_runs_on_a_mixed_table():
    problem = build_problem(*mixed_table())
    split = Split(np.arange(80), np.arange(80, 120))
    for entry in PORTFOLIO:
        grid = entry.alternatives(LEARNERS[entry.method], Shape.of(problem))[-1]
        found = dict(held_out_gaps(DerivedSplits(problem, 0), grid, split, 1))
        assert len(found) == len(grid.settings)


def test_an_entry_whose_columns_the_table_lacks_does_not_repeat_the_first_grid():
    logistic = {"logistic": LEARNERS["logistic"]}
    assert not list(portfolio_grids(logistic, Shape(500, 1, 1, 2, kinds=Kinds(numbers=1))))
    assert list(portfolio_grids(logistic, Shape(500, 5, 15, 2, kinds=Kinds(categories=5))))


@pytest.mark.parametrize("seed", range(8))
def test_a_method_gets_the_same_grids_alone_and_the_portfolio_stays_cheap(seed):
    random = np.random.default_rng(seed)
    rows, numbers, categories = (int(10 ** random.uniform(*at)) for at in ((2, 4), (0, 2), (0, 1)))
    shape = Shape(
        rows, numbers + categories, numbers + 4 * categories, 2, kinds=Kinds(numbers, categories)
    )
    scheme = plan.default_scheme(shape, None)
    grids, _ = plan.default_grids(shape, scheme, LEARNERS, True)
    alone, _ = plan.default_grids(shape, scheme, {"boosting": LEARNERS["boosting"]}, True)
    assert [g.identity for g in alone] == [g.identity for g in grids if g.method == "boosting"]
    openings, _ = plan.opening_grids(shape, scheme, LEARNERS.values(), True)
    seconds = [plan.total_seconds(each, shape, scheme) for each in (openings, grids)]
    assert seconds[0] < seconds[1] <= 1.65 * seconds[0]


def test_a_very_wide_table_gets_only_the_first_grids():
    shape = Shape(120, 5000, 5000, 2, kinds=Kinds(5000))
    scheme = plan.default_scheme(shape, None)
    grids, _ = plan.default_grids(shape, scheme, LEARNERS, True)
    assert len(grids) == len(plan.opening_grids(shape, scheme, LEARNERS.values(), True)[0])


def test_an_ample_budget_ends_with_the_portfolio(monkeypatch):
    monkeypatch.setattr(budget.Clock, "seconds", 0.0)
    X, y = mixed_table()
    tasks = [
        fw.compare(X, y, ["logistic"], budget=b, folds=3).to_dict()["tasks"] for b in (60, 6e5)
    ]
    assert tasks[0] == tasks[1]


def test_boosting_is_tuned_by_log_loss_and_still_scored_by_accuracy():
    problem = build_problem(*mixed_table(classes=2))
    design = draw_design(problem, Scheme("nested", 3), 0)
    grid = plan.alternatives(LEARNERS["boosting"], Shape.of(problem))[0]

    def tuned(metric):
        with executor(Context(problem, design.fits, Objective.of(problem, metric), 0)) as pool:
            store = ScoreStore(LEARNERS, design, problem, pool, None, lambda _: None)
            store.enter([grid])
        return [store.best_settings(outer)["boosting"][0] for outer in design.all_folds]

    by_accuracy, by_log_loss = tuned("accuracy"), tuned("log_loss")
    assert [best.position for best in by_accuracy] == [best.position for best in by_log_loss]
    assert all(-1 <= best.loss < -0.5 for best in by_accuracy)
