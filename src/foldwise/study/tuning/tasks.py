"""The unit of threads, clusters and resuming: one grid swept on one fit."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from foldwise.data.splits import Split, stratified_sample
from foldwise.evaluation.metrics.measure_kinds import RankMeasure
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.evaluation.resampling.design import Fit
from foldwise.evaluation.resampling.engine import Experiment, KeepScores, held_out_results
from foldwise.evaluation.resampling.inputs import input_for
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.runtime.arrays import Floats, Floats32, softmax
from foldwise.runtime.messages import quiet_warnings
from foldwise.study.objective import Objective, decided
from foldwise.study.planning.grid import Grid
from foldwise.study.problem import Problem
from foldwise.study.tuning.deriving import DerivedSplits

_KEPT_BYTES = 2**20
_FEWEST_KEPT = 2
_REMEMBERED_ANSWERS = 8
_QUICK_CALIBRATION_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class Context:
    """What all tasks share. It goes to each worker once."""

    problem: Problem
    fits: tuple[Fit, ...]
    objective: Objective
    seed: int
    configuration: dict[str, Any] = field(default_factory=get_config)  # Threads do not inherit it.

    @cached_property
    def derived(self) -> DerivedSplits:
        return DerivedSplits(self.problem, self.seed)


@dataclass(frozen=True, eq=False)
class Task:
    """One grid to run on one of the design's fits.

    `keep` names the settings whose scores are wanted; by default, the likeliest to win.
    """

    grid: Grid
    fit: int
    keep: tuple[int, ...] = ()
    n_threads: int = 1

    @cached_property
    def identity(self) -> str | None:
        """What tells it from a study's other tasks. None if it may run code that is not ours."""
        grid = self.grid
        return grid.identity and repr((grid.identity, self.fit, self.keep))


@dataclass(frozen=True, eq=False)
class TaskResult:
    """What a task keeps of its held-out scores.

    `losses` is (settings, parts, 2): the study's loss, and the one that chooses among the settings.
    `gaps` holds some settings' `score_gaps` on the test rows.
    `errors` says why each setting that failed did.
    """

    losses: Floats
    gaps: dict[int, Floats32]
    errors: dict[int, str] = field(default_factory=dict)


def run_task(context: Context, task: Task) -> TaskResult:
    """Return the reduced scores. A failure is a result too, so that other work can go on."""
    with quiet_warnings(), config_context(**context.configuration):
        try:
            return _result(context, task)
        except Exception as error:
            n_settings, n_parts = len(task.grid.settings), len(context.fits[task.fit].parts)
            errors = dict.fromkeys(range(n_settings), _reason(task.grid, error))
            return TaskResult(np.full((n_settings, n_parts, 2), np.nan), {}, errors)


def _reason(grid: Grid, error: Exception) -> str:
    logging.getLogger(__name__).debug("%s failed", grid.method, exc_info=error)
    return f"{type(error).__name__}: {error}"


def held_out_gaps(
    splits: DerivedSplits, grid: Grid, split: Split, n_threads: int, only: Sequence[int] = ()
) -> Iterator[tuple[int, Floats32]]:
    """Yield each setting's position and its `score_gaps` on the split's test rows."""
    problem, estimator = splits.problem, grid.estimator(splits.seed, n_threads)
    data, settings = problem.input_for(estimator), grid.settings
    if grid.learner.recipe is not None:
        derived, settings = splits.of(grid.learner.recipe, split, estimator, settings)
        rows, split = problem.take(derived.rows), derived.split
        data = input_for(estimator, derived.table, rows)
    experiment = Experiment(estimator, data, [split], KeepScores(problem.labels.classes), settings)
    # A sweep's scores can depend in their last bits on the settings beside them.
    positions = only if only and experiment.groups is None else range(len(grid.settings))
    for result in held_out_results(experiment, 0, positions, n_threads):
        if only and result.setting not in only:
            continue
        scores, output = result.reduced[0]
        if np.isnan(scores).any():
            raise FloatingPointError("its scores are not all numbers")
        yield result.setting, score_gaps(scores, output).astype(np.float32)


def _gaps_or_reasons(
    context: Context, task: Task, split: Split
) -> Iterator[tuple[int, Floats32 | str]]:
    """As `held_out_gaps`, but a setting that these rows cannot support fails alone."""
    grid, labels = task.grid, context.problem.labels
    left = set(task.keep or range(len(grid.settings)))
    try:
        for setting, gaps in held_out_gaps(context.derived, grid, split, task.n_threads, task.keep):
            left.remove(setting)
            yield setting, gaps
    except Exception as error:
        if labels.weights[split.train].sum() < 1 and not grid.learner.is_guest:
            # Less than one row's weight supports no setting, and says nothing of any class.
            for setting in sorted(left):
                yield setting, np.zeros((len(split.test), labels.n_classes), np.float32)
        elif len(grid.settings) == 1:
            yield 0, _reason(grid, error)
        else:
            for setting in sorted(left):
                alone = replace(
                    task, grid=replace(grid, settings=[grid.settings[setting]]), keep=()
                )
                yield setting, dict(_gaps_or_reasons(context, alone, split))[0]


def _result(context: Context, task: Task) -> TaskResult:
    problem, (split, parts) = context.problem, context.fits[task.fit]
    grid = context.derived.on_panel(task.grid, split.train)
    task = replace(task, grid=grid)
    train = stratified_sample(split.train, problem.labels.codes, grid.most_rows, context.seed)
    split = split if train is split.train else Split(train, split.test)
    objective, truths = context.objective, [problem.truths(split.test[part]) for part in parts]
    loss_of = [_loss_on(objective, each) for each in truths]
    by_log_loss = grid.learner.tunes_by_log_loss and objective.measure.name == "accuracy"
    by_log_loss &= objective.decision.is_plain and not objective.tunes_decision
    losses = np.full((len(grid.settings), len(parts), 2), np.nan)
    kept: dict[int, Floats32] = {}
    errors: dict[int, str] = {}
    for setting, gaps in _gaps_or_reasons(context, task, split):
        if isinstance(gaps, str):
            errors[setting] = gaps
            continue
        kept[setting] = gaps
        if not task.keep:
            for at, part in enumerate(parts):
                losses[setting, at] = loss_of[at](gaps[part])
                if by_log_loss:
                    losses[setting, at, 1] = _log_loss(truths[at], gaps[part])
            if len(kept) > max(_FEWEST_KEPT, _KEPT_BYTES // gaps.nbytes):
                del kept[max(kept, key=lambda other: (np.nansum(losses[other, :, 1]), other))]
    return TaskResult(losses, kept, errors)


def _loss_on(objective: Objective, truths: Predictions) -> Callable[[Floats32], float]:
    """A setting's loss. It reads one fold alone, so it can serve any other's choice."""
    is_plain = objective.decision.is_plain and not objective.tunes_decision
    if objective.measure.needs != "labels" or not is_plain:
        return partial(_loss_of_scores, objective, truths)

    @lru_cache(maxsize=_REMEMBERED_ANSWERS)  # On small tables, many settings answer alike.
    def of_answers(answers: bytes) -> float:
        loss = objective.loss(replace(truths, predicted=np.frombuffer(answers, np.intp)))
        # Precision, say, is undefined for a setting that never answers yes. That is no merit.
        is_whole = np.isnan(loss) and len(np.unique(truths.truth)) == len(objective.classes)
        return np.inf if is_whole else loss

    return lambda gaps: of_answers(gaps.argmin(axis=1).tobytes())


def _loss_of_scores(objective: Objective, truths: Predictions, gaps: Floats32) -> float:
    classes, measure, is_tuned = objective.classes, objective.measure, objective.tunes_decision
    held_out = replace(truths, predicted=gaps.argmin(axis=1))
    if len(classes) == 2 and (isinstance(measure, RankMeasure) or is_tuned):
        # Whatever threshold is tuned later, it gains from a better ranking.
        auc = measure_named("roc_auc", classes) if is_tuned else measure
        return -auc(replace(held_out, scores=-gaps.astype(np.float64)))
    held_out = replace(held_out, probabilities=_calibrated(truths, gaps))
    if objective.tunes_by_auc:
        return -objective.measure_of_skill(held_out)
    return objective.loss(decided(held_out, objective.decision_for(held_out)))


def _log_loss(truths: Predictions, gaps: Floats32) -> float:
    of_truth = _calibrated(truths, gaps)[np.arange(len(gaps)), truths.truth]
    weights = row_weights(truths)
    return float(-np.log(np.maximum(of_truth, 1e-300)) @ weights / (weights.sum() or np.nan))


def _calibrated(truths: Predictions, gaps: Floats32) -> Floats:
    """Probabilities by a quick calibration on these same rows."""
    some = np.arange(0, len(gaps), 1 + gaps.size // _QUICK_CALIBRATION_CELLS)
    calibration = Calibration.learn(
        gaps[some], truths.truth[some], row_weights(truths)[some], with_bias=gaps.shape[1] == 2
    )
    return softmax(calibration.logits(gaps))
