"""A cost model for the user's own estimator, from timing it on small samples."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.data.splits import Split, stratified_sample
from foldwise.study.methods.learner import Cost, Learner
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import Problem
from foldwise.study.tuning.deriving import DerivedSplits
from foldwise.study.tuning.tasks import held_out_gaps

_FIRST_ROWS, _GROWTH = 250, 4
_SHARE_OF_BUDGET = 0.01
_SCORING_SHARE = 0.02  # Of the time to train on a row.


@dataclass(frozen=True)
class _PowerLaw:
    """A cost model that passes through the seconds measured for some rows."""

    rows: int
    seconds: float
    exponent: float

    def __call__(self, shape: Shape, setting: Setting) -> Cost:
        fit = self.seconds * (shape.rows / self.rows) ** self.exponent
        return Cost(fit, _SCORING_SHARE * fit / shape.rows)


def timed(learner: Learner, problem: Problem, seed: int, budget: float, n_threads: int) -> Learner:
    """Fit on ever more rows until it takes a while. Only the time is kept of those fits."""
    grid = Grid(learner, learner.grids(Shape.of(problem))[-1])
    every_row, points = np.arange(len(problem)), [(1, 1.0)]
    size = max(_FIRST_ROWS, 10 * problem.labels.n_classes)
    with suppress(Exception):  # The study proper reports a failure.
        while True:
            rows = stratified_sample(every_row, problem.labels.codes, size, seed)
            started = time.monotonic()
            list(held_out_gaps(DerivedSplits(problem, seed), grid, Split(rows, rows[::4]), 1))
            points.append((len(rows), seconds := time.monotonic() - started))
            if len(rows) == len(problem) or seconds > _SHARE_OF_BUDGET * budget * (
                1 + 4 * (len(points) < 3)
            ):
                break
            size *= _GROWTH
    if len(points) == 1:
        return learner
    (fewer, sooner), (n_rows, seconds) = points[-2:]
    exponent = math.log(seconds / sooner) / math.log(n_rows / fewer) if len(points) > 2 else 0.0
    # Planning counts on every thread, and these fits may have to take turns.
    seconds *= n_threads if math.isinf(learner.python_overhead) else 1
    return replace(learner, cost_model=_PowerLaw(n_rows, seconds, float(np.clip(exponent, 0.6, 2))))
