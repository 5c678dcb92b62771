"""The calibration, rule and forecast of one method with given settings."""

from collections.abc import Sequence

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.model.calibration import Calibration
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Floats32, Ints, softmax
from foldwise.study.methods.learner import Learner
from foldwise.study.objective import Objective, decided
from foldwise.study.problem import Problem

_MOST_FLATTERED_ROWS = 2_000
"""A calibration fitted to more rows hardly flatters them, so it is not fitted again by folds."""

ScoredFold = tuple[Ints, Floats32]
"""A fold's rows, and their held-out gaps."""


def calibrated_forecast(
    problem: Problem,
    objective: Objective,
    learner: Learner,
    folds: Sequence[ScoredFold],
    row_weights: Floats,
) -> tuple[Calibration, Decision, Forecast]:
    """`row_weights` are those to calibrate by, indexed by row."""

    def answers(fold: ScoredFold, calibration: Calibration) -> Predictions:
        rows, gaps = fold
        return problem.predictions(rows, gaps.argmin(axis=1), softmax(calibration.logits(gaps)))

    def learn(some: Sequence[ScoredFold]) -> tuple[Calibration, Decision]:
        rows, gaps = map(np.concatenate, zip(*some, strict=True))
        weights = row_weights[rows] / (row_weights[rows].mean() or 1)
        calibration = learner.calibrate(gaps, problem.labels.codes[rows], weights)
        return calibration, objective.decision_for(answers((rows, gaps), calibration))

    def judged(rules: Sequence[tuple[Calibration, Decision]]) -> HeldOut:
        pairs = zip(folds, rules, strict=True)
        return HeldOut.of([decided(answers(fold, scale), rule) for fold, (scale, rule) in pairs])

    final = learn(folds)
    as_delivered = judged([final] * len(folds))
    if len(folds) < 2 or len(as_delivered.predictions) > _MOST_FLATTERED_ROWS:
        return *final, Forecast(as_delivered, problem.groups, problem.times)
    tested = judged([learn([*folds[:at], *folds[at + 1 :]]) for at in range(len(folds))])
    return *final, Forecast(tested, problem.groups, problem.times, as_delivered)
