"""From a candidate to a fitted predictor."""

import numpy as np

from foldwise.data.splits import stratified_sample
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.threads import thread_map
from foldwise.study.problem import Problem
from foldwise.study.tuning.selection import Candidate, CandidateMember


class RefitError(ValueError):
    """The failure of a method in its final fit."""

    def __init__(self, method: str, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.method = method


def refitted(
    problem: Problem, candidate: Candidate, seed: int, n_threads: int, rows: Ints | None = None
) -> Predictor:
    """Fit each member on `rows`, or on all rows."""
    table, labels = problem.table, problem.labels
    every_row = np.arange(len(table))

    def member(part: CandidateMember) -> Member:
        grid = part.best_setting.grid
        used = stratified_sample(
            every_row if rows is None else rows, labels.codes, grid.most_final_rows, seed
        )
        estimator = grid.estimator(seed, n_threads)._with(part.best_setting.setting)
        try:
            estimator.fit(table if used is every_row else table.take(used), labels.take(used))
        except Exception as error:
            raise RefitError(grid.method, error) from error
        if hasattr(estimator, "n_jobs"):
            estimator.n_jobs = None  # The model should not remember this machine.
        return Member(grid.method, estimator, part.calibration, part.weight)

    # Members overlap, since few methods keep every core busy alone.
    members = thread_map(member, candidate.parts, min(n_threads, 2))
    return Predictor(table.schema, tuple(members), candidate.decision, problem.origin)
