"""The calibration, rule and forecast of a model whose members and settings are given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.runtime.arrays import Floats, Floats32, Ints, softmax
from foldwise.study.objective import Objective, decided
from foldwise.study.problem import Problem
from foldwise.study.tuning.selection import Candidate

_MOST_FLATTERED_ROWS = 2_000
"""A calibration fitted to more rows hardly flatters them, so it is not fitted again by folds."""

ScoredFold = tuple[Ints, Floats32]
"""A fold's rows, and their held-out gaps: (rows, members, classes)."""


def calibrated_forecast(
    problem: Problem,
    objective: Objective,
    candidate: Candidate,
    folds: Sequence[ScoredFold],
    row_weights: Floats,
) -> tuple[Candidate, Forecast]:
    """`row_weights` are those to calibrate by, indexed by row."""
    is_timed = objective.is_timed

    def answers(fold: ScoredFold, model: Candidate) -> Predictions:
        rows, gaps = fold
        logits = np.sum([part.logits(gaps[:, at]) for at, part in enumerate(model.parts)], axis=0)
        return problem.predictions(rows, logits.argmax(axis=1), softmax(logits))

    def learn(some: Sequence[ScoredFold]) -> Candidate:
        rows, gaps = map(np.concatenate, zip(*some, strict=True))
        truth = problem.labels.codes[rows]
        weights = row_weights[rows] / (row_weights[rows].mean() or 1) / np.bincount(rows)[rows]
        parts = []
        for at, part in enumerate(candidate.parts):
            calibration = part.best_setting.grid.learner.calibrate(gaps[:, at], truth, weights)
            parts.append(part._replace(calibration=calibration))
        model = replace(candidate, parts=tuple(parts))
        held_out = answers((rows, gaps), model)
        if is_timed and objective.decision.constraint:
            sizes = [len(fold[0]) for fold in some]
            held_out = replace(held_out, folds=np.repeat(np.arange(len(some)), sizes))
        return replace(model, decision=objective.decision_for(held_out))

    def judged(models: Sequence[Candidate]) -> HeldOut:
        pairs = zip(folds, models, strict=True)
        return HeldOut.of(
            [decided(answers(fold, each), each.decision, is_timed) for fold, each in pairs]
        )

    final = learn(folds)
    as_delivered = judged([final] * len(folds))
    if len(folds) < 2 or len(as_delivered.predictions) > _MOST_FLATTERED_ROWS:
        return final, Forecast(as_delivered, problem.groups, problem.times)
    tested = judged([learn([*folds[:at], *folds[at + 1 :]]) for at in range(len(folds))])
    return final, Forecast(tested, problem.groups, problem.times, as_delivered)
