"""One method with given settings, calibrated on cross-validated scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.classifiers.sweep import sweep
from foldwise.data.splits import Split
from foldwise.evaluation.folds import assign_folds, before
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Floats, softmax
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import thread_count, thread_map
from foldwise.study.goal import Goal
from foldwise.study.grid import Grid
from foldwise.study.methods import BASELINE, BLEND, method_name
from foldwise.study.problem import Problem
from foldwise.study.run import Options, working

_FOLDS = 5
_ENOUGH_HELD_OUT_ROWS = 10_000


def fit_one(
    problem: Problem,
    goal: Goal,
    method: str,
    settings: Mapping[str, Any],
    options: Options,
    progress: Progress,
) -> Predictor:
    if method == BLEND:
        raise ValueError("A blend is weighed inside a study. Use compare with the method blend.")
    name, table, labels = method_name(method), problem.table, problem.labels
    n_threads, grid = thread_count(options.n_jobs), Grid(name, [settings])
    estimator = grid.estimator(options.seed, n_threads)._with(settings)
    estimator._check_parameters()
    splits = _splits(problem, options.seed)

    def held_out_gaps(split: Split) -> Floats:
        alone = grid.estimator(options.seed, max(1, n_threads // len(splits)))
        ((_, _, scores),) = sweep(alone, table, labels, [split], [settings])
        return score_gaps(scores, estimator._output)

    with working(progress, quiet=False):
        estimator.fit(table, labels)
    if hasattr(estimator, "n_jobs"):
        estimator.n_jobs = settings.get("n_jobs")
    calibration, decision = None, goal.decision
    if name != BASELINE:
        with working(progress):
            gaps = np.concatenate(thread_map(held_out_gaps, splits, n_threads)).astype(np.float32)
            # Unweighted calibration would undo the class weights that were asked for.
            held_out = labels.reweighted(settings.get("class_weight"))
            held_out = held_out.take(np.concatenate([split.test for split in splits]))
            weights = held_out.weights / held_out.weights.mean()
            calibration = Calibration.learn(gaps, held_out.codes, weights)
        decision = goal.decision_for(softmax(calibration.logits(gaps)), held_out.codes)
    return Predictor(
        table.schema, (Member(name, estimator, calibration),), decision, problem.origin
    )


def _splits(problem: Problem, seed: int) -> list[Split]:
    """Folds, from the last, until they hold enough rows to calibrate on."""
    folds = assign_folds(problem.labels, _FOLDS, seed, problem.groups, problem.times)
    splits: list[Split] = []
    for fold in range(folds.max(), -1 if problem.times is None else 0, -1):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        splits.append(
            Split(train if problem.times is None else before(train, test, problem.times), test)
        )
        if sum(len(split.test) for split in splits) >= _ENOUGH_HELD_OUT_ROWS:
            break
    return splits
