"""One method or a blend with given settings, calibrated on cross-validated scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.data.splits import Split, stratified_sample
from foldwise.evaluation.resampling.protocols import k_fold
from foldwise.model.conformal import SetCutoffs
from foldwise.model.constraint import unmet
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Floats, Floats32
from foldwise.runtime.messages import DataWarning, warn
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
from foldwise.study.results.single_forecast import ScoredFold, calibrated_forecast
from foldwise.study.run import working
from foldwise.study.tuning.deriving import DerivedSplits
from foldwise.study.tuning.refit import RefitError, baseline_cutoffs, refitted
from foldwise.study.tuning.score_store import BestSetting
from foldwise.study.tuning.selection import Candidate, CandidateMember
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
    learner = with_text_and_dates(LEARNERS[method_name(method)], Shape.of(problem))
    settings = {name.removeprefix(f"{method}."): value for name, value in settings.items()}
    learner.estimator._with(settings)._check_parameters()
    # Unweighted calibration would undo the class weights that were asked for.
    weights = problem.labels.reweighted(settings.get("class_weight")).weights
    return fit_members(
        problem, objective, {Grid(learner, [settings]): 1.0}, options, progress, weights
    )


def fit_members(
    problem: Problem,
    objective: Objective,
    members: Mapping[Grid, float],
    options: Options,
    progress: Progress,
    row_weights: Floats,
) -> Predictor:
    """`members` are grids of one setting, with their weights in a blend."""
    schema, positive, parts = problem.table.schema, objective.decision.positive, []
    for grid, weight in members.items():
        learners, _ = constrained({grid.method: grid.learner}, problem.monotone, schema, positive)
        setting = BestSetting(replace(grid, learner=learners[grid.method]), 0, np.nan)
        parts.append(CandidateMember(setting, None, weight))
    candidate = Candidate(tuple(parts), objective.decision, np.nan, np.nan)
    splits = _splits(problem, options)
    with working(progress, quiet=False):
        try:
            predictor = refitted(problem, candidate, options, options.n_threads)
        except RefitError as error:
            raise error.__cause__ or error from None
    if predictor.members[0].method == BASELINE:
        return replace(predictor, sets=baseline_cutoffs(problem))
    with working(progress):
        scored = _scored(problem, candidate, splits, options)
        candidate, forecast = calibrated_forecast(
            problem, objective, candidate, scored, row_weights
        )
        pairs = zip(predictor.members, candidate.parts, strict=True)
        predictor = replace(
            predictor,
            members=tuple(replace(member, calibration=part.calibration) for member, part in pairs),
            decision=candidate.decision,
            sets=SetCutoffs.learn((forecast.as_delivered or forecast.tested).predictions),
        )
        predictor = with_promise(predictor, problem, objective, forecast)
    if predictor.decision.shortfall:
        warn(unmet(predictor.decision), DataWarning, stacklevel=4)
    return predictor


def _scored(
    problem: Problem, candidate: Candidate, splits: list[Split], options: Options
) -> list[ScoredFold]:
    derived, seed = DerivedSplits(problem, options.seed), options.seed
    n_threads = 1 if candidate.has_guests else options.n_threads

    def gaps_of(grid: Grid, split: Split) -> Floats32:
        train = stratified_sample(split.train, problem.labels.codes, grid.most_final_rows, seed)
        threads = max(1, n_threads // len(splits))
        return dict(held_out_gaps(derived, grid, Split(train, split.test), threads))[0]

    def fold(split: Split) -> ScoredFold | None:
        try:
            gaps = [gaps_of(part.best_setting.grid, split) for part in candidate.parts]
        except ValueError:
            if split is splits[0]:
                raise
            return None  # An early period may have too few rows for these settings.
        return split.test, np.stack(gaps, axis=1)

    return [each for each in thread_map(fold, splits, n_threads) if each]


def _splits(problem: Problem, options: Options) -> list[Split]:
    """The user's splits, or folds from the last until they hold enough rows to calibrate on."""
    if problem.splits:
        return list(problem.splits[::-1])
    n_folds = options.folds or _FOLDS - (problem.times is not None)
    splits = k_fold(problem, n_folds, options.seed)[::-1]
    held_out = np.cumsum([len(split.test) for split in splits])
    return splits[: 1 + np.searchsorted(held_out, _ENOUGH_HELD_OUT_ROWS)]
