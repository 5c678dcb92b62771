"""One method with given settings, calibrated on cross-validated scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.data.splits import Split
from foldwise.evaluation.resampling.protocols import k_fold
from foldwise.model.conformal import SetCutoffs
from foldwise.model.kept_rows import rows_to_learn
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Floats32
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import thread_map
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.methods.registry import LEARNERS, method_name
from foldwise.study.monotone import constrained
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.planning.derived import with_text_and_dates
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import Problem
from foldwise.study.results.promise import with_promise
from foldwise.study.results.single_forecast import calibrated_forecast
from foldwise.study.run import working
from foldwise.study.tuning.deriving import DerivedSplits, fit_member
from foldwise.study.tuning.refit import baseline_cutoffs
from foldwise.study.tuning.tasks import held_out_gaps

_FOLDS = 5
_ENOUGH_HELD_OUT_ROWS = 10_000


def fit_one(
    problem: Problem,
    objective: Objective,
    method: str,
    settings: Mapping[str, Any],
    options: Options,
    progress: Progress,
) -> Predictor:
    if method == BLEND:
        raise ValueError("A blend is weighed inside a study. Use compare with the method blend.")
    name, table, labels = method_name(method), problem.table, problem.labels
    learners, _ = constrained(
        {name: with_text_and_dates(LEARNERS[name], Shape.of(problem))},
        problem.monotone,
        table.schema,
        objective.decision.positive,
    )
    n_threads, grid = options.n_threads, Grid(learners[name], [settings])
    estimator = grid.estimator(options.seed, n_threads)._with(settings)
    estimator._check_parameters()
    splits, derived = _splits(problem, options), DerivedSplits(problem, options.seed)

    def gaps_of(split: Split) -> Floats32 | None:
        threads = max(1, n_threads // len(splits))
        try:
            return dict(held_out_gaps(derived, grid, split, threads))[0]
        except ValueError:
            if split is splits[0]:
                raise
            return None  # An early period may have too few rows for these settings.

    with working(progress, quiet=False):
        rows = np.arange(len(table)) if name == BASELINE else rows_to_learn(estimator, labels)
        transformer = fit_member(estimator, grid.learner.recipe, derived, rows)
    if hasattr(estimator, "n_jobs"):
        estimator.n_jobs = settings.get("n_jobs")
    calibration, decision = None, objective.decision
    if name == BASELINE:
        sets = baseline_cutoffs(problem)
    else:
        with working(progress):
            found = zip(splits, thread_map(gaps_of, splits, n_threads), strict=True)
            scored = [(split.test, gaps) for split, gaps in found if gaps is not None]
            # Unweighted calibration would undo the class weights that were asked for.
            weights = labels.reweighted(settings.get("class_weight")).weights
            calibration, decision, forecast = calibrated_forecast(
                problem, objective, grid.learner, scored, weights
            )
        sets = SetCutoffs.learn((forecast.as_delivered or forecast.tested).predictions)
    member = Member(name, estimator, calibration, transformer=transformer)
    predictor = Predictor(table.schema.without_texts(), (member,), decision, problem.origin, sets)
    if name == BASELINE:
        return predictor
    with working(progress):
        return with_promise(predictor, problem, objective, forecast)


def _splits(problem: Problem, options: Options) -> list[Split]:
    """The user's splits, or folds from the last until they hold enough rows to calibrate on."""
    if problem.splits:
        return list(problem.splits[::-1])
    splits = k_fold(problem, (options.folds or _FOLDS - (problem.times is not None)), options.seed)[
        ::-1
    ]
    held_out = np.cumsum([len(split.test) for split in splits])
    return splits[: 1 + np.searchsorted(held_out, _ENOUGH_HELD_OUT_ROWS)]
