"""The unit of threads, clusters and resuming: one grid swept on one fit."""

from dataclasses import dataclass

import numpy as np

from foldwise.classifiers.sweep import sweep
from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Table
from foldwise.evaluation.measures import measure_named
from foldwise.evaluation.predictions import Predictions
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.runtime.arrays import Floats, Floats32, Ints, softmax
from foldwise.study.design import Fit
from foldwise.study.goal import Goal
from foldwise.study.grid import Grid, sampled

_KEPT_BYTES = 2**20
_FEWEST_KEPT = 2
_QUICK_CALIBRATION_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class Context:
    """What all tasks share. It goes to each worker once."""

    table: Table
    labels: Labels
    fits: tuple[Fit, ...]
    goal: Goal
    seed: int


@dataclass(frozen=True, eq=False)
class Task:
    """`keep` names the settings whose scores are wanted; by default, the likeliest to win."""

    grid: Grid
    fit: int
    keep: tuple[int, ...] = ()
    n_threads: int = 1

    @property
    def identity(self) -> str:
        grid = self.grid
        return repr((grid.method, grid.settings, grid.most_rows, self.fit, self.keep))


@dataclass(frozen=True, eq=False)
class Swept:
    """`losses` is (settings, parts); `gaps` holds some settings' `score_gaps` on the test rows."""

    losses: Floats
    gaps: dict[int, Floats32]


def run_task(context: Context, task: Task) -> Swept | str:
    """Return the reduced scores, or why the method failed, so that the others can go on."""
    try:
        return _swept(context, task)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _swept(context: Context, task: Task) -> Swept:
    grid, (split, parts), labels = task.grid, context.fits[task.fit], context.labels
    train = sampled(split.train, labels, grid.most_rows, context.seed)
    split = split if train is split.train else Split(train, split.test)
    estimator = grid.estimator(context.seed, task.n_threads)
    truth = labels.codes[split.test]
    losses = np.full((len(grid.settings), len(parts)), np.nan)
    kept: dict[int, Floats32] = {}
    for _, setting, scores in sweep(estimator, context.table, labels, [split], grid.settings):
        if task.keep and setting not in task.keep:
            continue
        if np.isnan(scores).any():
            raise FloatingPointError("its scores are not all numbers")
        gaps = kept[setting] = score_gaps(scores, estimator._output).astype(np.float32)
        if not task.keep:
            losses[setting] = [_loss(context.goal, gaps[part], truth[part]) for part in parts]
            if len(kept) > max(_FEWEST_KEPT, _KEPT_BYTES // gaps.nbytes):
                del kept[max(kept, key=lambda other: (np.nansum(losses[other]), other))]
    return Swept(losses, kept)


def _loss(goal: Goal, gaps: Floats32, truth: Ints) -> float:
    """What settings are chosen by. It reads one fold alone, so it can serve any other's choice."""
    is_binary = len(goal.classes) == 2
    if goal.measure.needs == "labels" and goal.decision.is_plain and not goal.tunes_decision:
        loss = goal.loss(Predictions(goal.classes, truth, gaps.argmin(axis=1)))
        # Precision, say, is undefined for a setting that never answers yes. That is no merit.
        return np.inf if np.isnan(loss) and len(np.unique(truth)) == len(goal.classes) else loss
    if is_binary and (goal.measure.needs == "scores" or goal.tunes_decision):
        ranked = Predictions(goal.classes, truth, gaps.argmin(axis=1), -gaps.astype(np.float64))
        # Whatever threshold is tuned later, it gains from a better ranking.
        auc = measure_named("roc_auc", goal.classes) if goal.tunes_decision else goal.measure
        return -auc(ranked)
    some = slice(None, None, 1 + gaps.size // _QUICK_CALIBRATION_CELLS)
    few = np.ascontiguousarray(truth[some])
    calibration = Calibration.learn(gaps[some], few, np.ones(len(few)), with_bias=is_binary)
    probabilities = softmax(calibration.logits(gaps))
    decision = goal.decision_for(probabilities, truth)
    return goal.loss(goal.predictions(decision, probabilities, truth))
