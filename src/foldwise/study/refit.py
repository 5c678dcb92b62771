"""From a recipe to a fitted predictor."""

import numpy as np

from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.threads import thread_map
from foldwise.study.grid import sampled
from foldwise.study.problem import Problem
from foldwise.study.selection import Part, Recipe


class RefitError(ValueError):
    def __init__(self, method: str, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.method = method


def refitted(
    problem: Problem, recipe: Recipe, seed: int, n_threads: int, rows: Ints | None = None
) -> Predictor:
    """Fit each member on `rows`, or on all rows."""
    table, labels = problem.table, problem.labels
    every_row = np.arange(len(table))

    def member(part: Part) -> Member:
        grid = part.pick.grid
        used = sampled(every_row if rows is None else rows, labels, grid.most_final_rows, seed)
        estimator = grid.estimator(seed, n_threads)._with(part.pick.setting)
        try:
            estimator.fit(table if used is every_row else table.take(used), labels.take(used))
        except Exception as error:
            raise RefitError(grid.method, error) from error
        if hasattr(estimator, "n_jobs"):
            estimator.n_jobs = None  # The model should not remember this machine.
        return Member(grid.method, estimator, part.calibration, part.weight)

    # Members overlap, since few methods keep every core busy alone.
    members = thread_map(member, recipe.parts, min(n_threads, 2))
    return Predictor(table.schema, tuple(members), recipe.decision, problem.origin)
