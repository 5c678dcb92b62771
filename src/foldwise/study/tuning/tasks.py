"""The unit of threads, clusters and resuming: one grid swept on one fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.data.splits import Split, stratified_sample
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.design import Fit
from foldwise.evaluation.resampling.engine import Experiment, KeepScores, held_out_results
from foldwise.evaluation.resampling.inputs import EstimatorInput
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.runtime.arrays import Floats, Floats32, Ints, softmax
from foldwise.study.objective import Objective
from foldwise.study.planning.grid import Grid
from foldwise.study.problem import Problem

_KEPT_BYTES = 2**20
_FEWEST_KEPT = 2
_QUICK_CALIBRATION_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class Context:
    """What all tasks share. It goes to each worker once."""

    problem: Problem
    fits: tuple[Fit, ...]
    objective: Objective
    seed: int


@dataclass(frozen=True, eq=False)
class Task:
    """One grid to run on one of the design's fits.

    `keep` names the settings whose scores are wanted; by default, the likeliest to win.
    """

    grid: Grid
    fit: int
    keep: tuple[int, ...] = ()
    n_threads: int = 1

    @property
    def identity(self) -> str:
        grid = self.grid
        return repr((grid.method, grid.settings, grid.most_rows, self.fit, self.keep))


@dataclass(frozen=True, eq=False)
class TaskResult:
    """What a task keeps of its held-out scores.

    `losses` is (settings, parts); `gaps` holds some settings' `score_gaps` on the test rows.
    """

    losses: Floats
    gaps: dict[int, Floats32]


def run_task(context: Context, task: Task) -> TaskResult | str:
    """Return the reduced scores, or why the method failed, so that the others can go on."""
    try:
        return _result(context, task)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def held_out_gaps(
    problem: Problem, grid: Grid, split: Split, seed: int, n_threads: int
) -> Iterator[tuple[int, Floats32]]:
    """Yield each setting's position and its `score_gaps` on the split's test rows."""
    data = EstimatorInput(problem.table, problem.labels, problem)
    estimator, reducer = grid.estimator(seed, n_threads), KeepScores(problem.labels.classes)
    experiment = Experiment(estimator, data, [split], reducer, grid.settings)
    for result in held_out_results(experiment, [0], range(len(grid.settings)), n_threads):
        scores, output = result.reduced[0]
        if np.isnan(scores).any():
            raise FloatingPointError("its scores are not all numbers")
        yield result.setting, score_gaps(scores, output).astype(np.float32)


def _result(context: Context, task: Task) -> TaskResult:
    grid, (split, parts), labels = task.grid, context.fits[task.fit], context.problem.labels
    train = stratified_sample(split.train, labels.codes, grid.most_rows, context.seed)
    split = split if train is split.train else Split(train, split.test)
    truth = labels.codes[split.test]
    losses = np.full((len(grid.settings), len(parts)), np.nan)
    kept: dict[int, Floats32] = {}
    for setting, gaps in held_out_gaps(context.problem, grid, split, context.seed, task.n_threads):
        if task.keep and setting not in task.keep:
            continue
        kept[setting] = gaps
        if not task.keep:
            losses[setting] = [_loss(context.objective, gaps[part], truth[part]) for part in parts]
            if len(kept) > max(_FEWEST_KEPT, _KEPT_BYTES // gaps.nbytes):
                del kept[max(kept, key=lambda other: (np.nansum(losses[other]), other))]
    return TaskResult(losses, kept)


def _loss(objective: Objective, gaps: Floats32, truth: Ints) -> float:
    """What settings are chosen by. It reads one fold alone, so it can serve any other's choice."""
    is_binary = len(objective.classes) == 2
    if (
        objective.measure.needs == "labels"
        and objective.decision.is_plain
        and not objective.tunes_decision
    ):
        loss = objective.loss(Predictions(objective.classes, truth, gaps.argmin(axis=1)))
        # Precision, say, is undefined for a setting that never answers yes. That is no merit.
        return (
            np.inf if np.isnan(loss) and len(np.unique(truth)) == len(objective.classes) else loss
        )
    if is_binary and (objective.measure.needs == "scores" or objective.tunes_decision):
        ranked = Predictions(
            objective.classes, truth, gaps.argmin(axis=1), -gaps.astype(np.float64)
        )
        # Whatever threshold is tuned later, it gains from a better ranking.
        auc = (
            measure_named("roc_auc", objective.classes)
            if objective.tunes_decision
            else objective.measure
        )
        return -auc(ranked)
    some = slice(None, None, 1 + gaps.size // _QUICK_CALIBRATION_CELLS)
    few = np.ascontiguousarray(truth[some])
    calibration = Calibration.learn(gaps[some], few, np.ones(len(few)), with_bias=is_binary)
    probabilities = softmax(calibration.logits(gaps))
    decision = objective.decision_for(probabilities, truth)
    return objective.loss(objective.predictions(decision, probabilities, truth))
