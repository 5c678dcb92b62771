"""Runs grids for outer folds, and keeps the held-out scores that choices are made from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.evaluation.resampling.design import FoldScores, OuterFold, ResamplingDesign
from foldwise.evaluation.resampling.execution import Pool
from foldwise.runtime.arrays import Floats, Floats32
from foldwise.study.methods.learner import Learner
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.plan import is_mostly_python
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import Problem
from foldwise.study.tuning.journal import Journal
from foldwise.study.tuning.tasks import Task, TaskResult, run_task

_TIE_DIGITS = 10


class BestSetting(NamedTuple):
    """A grid's best setting for one outer fold."""

    grid: Grid
    position: int
    loss: float

    @property
    def setting(self) -> Setting:
        return self.grid.settings[self.position]


class ScoreStore:
    """The held-out scores and losses of every grid that a study has run."""

    def __init__(
        self,
        learners: dict[str, Learner],
        design: ResamplingDesign,
        problem: Problem,
        pool: Pool,
        journal: Journal | None,
        on_progress: Callable[[float], None],
    ) -> None:
        self.learners = learners
        self.design = design
        self.pool = pool
        self._shape, self._weights = Shape.of(problem), problem.labels.weights
        self.failures: dict[str, str] = {}
        self.n_tasks = 0
        self.n_reused = 0
        self._journal = journal
        self._on_progress = on_progress
        self._results: dict[tuple[Grid, int], TaskResult] = {}
        self._best_settings: dict[OuterFold, list[BestSetting]] = defaultdict(list)

    def enter(self, grids: Sequence[Grid], outer_folds: Sequence[OuterFold]) -> None:
        """Sweep `grids` on the fits that `outer_folds` need. Only those may choose them."""
        fits = sorted({fold.fit for outer in outer_folds for fold in outer.scores})
        # Fit by fit, so that methods share each fit's prepared tables.
        self._run([(grid, fit, ()) for fit in fits for grid in grids], self._on_progress)
        grids = [grid for grid in grids if grid.method not in self.failures]
        best_settings = [
            (outer, self._best(grid, outer)) for grid in grids for outer in outer_folds
        ]

        wanted: dict[tuple[Grid, int], set[int]] = defaultdict(set)
        for outer, best_setting in best_settings:
            for fold in outer.scores:
                wanted[best_setting.grid, fold.fit].add(best_setting.position)
        # A task keeps only its likely winners' scores, and now and then it guesses wrong.
        lacking = {key: wanted[key] - self._results[key].gaps.keys() for key in wanted}
        self._run([(*key, tuple(sorted(keep))) for key, keep in lacking.items() if keep])
        for key, positions in wanted.items():
            for unwanted in self._results[key].gaps.keys() - positions:
                del self._results[key].gaps[unwanted]
        for outer, best_setting in best_settings:
            self._best_settings[outer].append(best_setting)

    def best_settings(self, outer: OuterFold) -> dict[str, list[BestSetting]]:
        """Each method's best setting of each grid, best first; the methods come simplest first."""
        ranked = sorted(self._best_settings[outer], key=lambda best_setting: best_setting.loss)
        by_method = {name: [p for p in ranked if p.grid.method == name] for name in self.learners}
        return {name: ps for name, ps in by_method.items() if ps and name not in self.failures}

    def gaps(self, best_setting: BestSetting, folds: Iterable[FoldScores]) -> Floats32:
        return np.concatenate(
            [
                self._results[best_setting.grid, fit].gaps[best_setting.position][
                    self.design.fits[fit].parts[part]
                ]
                for fit, part in folds
            ]
        )

    def losses(self, grid: Grid, outer: OuterFold) -> Floats:
        """Each setting's mean inner loss, over the folds in which the measure is defined."""
        losses = np.array([self._results[grid, fit].losses[:, part] for fit, part in outer.inner])
        sizes = np.array([self._weights[self.design.rows(fold)].sum() for fold in outer.inner])
        weights = sizes[:, None] * ~np.isnan(losses)
        totals = (np.where(np.isnan(losses), 0.0, losses) * weights).sum(axis=0)
        means = np.divide(totals, weights.sum(axis=0), out=totals + np.inf, where=weights.any(0))
        return means.round(_TIE_DIGITS)

    def _best(self, grid: Grid, outer: OuterFold) -> BestSetting:
        losses = self.losses(grid, outer)
        return BestSetting(grid, int(losses.argmin()), float(losses.min()))

    def _run(
        self,
        wanted: Sequence[tuple[Grid, int, tuple[int, ...]]],
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        spare = self.pool.slots // max(len(wanted), 1) if self.pool.is_local else 1
        tasks = []
        for task in (Task(*each, n_threads=max(spare, 1)) for each in wanted):
            saved = self._journal.read(task) if self._journal else None
            if saved is None:
                tasks.append(task)
            else:
                self._record(task, saved)
                self.n_reused += 1
        failed, serial = {}, self._mostly_python(tasks)
        for done, (position, result) in enumerate(self.pool.run(run_task, tasks, serial), 1):
            if isinstance(result, str):
                failed[position] = result
            else:
                if self._journal:
                    self._journal.write(tasks[position], result)
                self._record(tasks[position], result)
            on_progress(1 - (len(tasks) - done) / len(wanted))
        for position in sorted(failed):  # In task order, whichever finished first.
            self.failures.setdefault(tasks[position].grid.method, failed[position])

    def _mostly_python(self, tasks: Sequence[Task]) -> list[int]:
        split = self.design.fits[-1].split
        training = self._shape.with_rows(len(split.train))
        grids = {task.grid for task in tasks}
        serial = {grid for grid in grids if is_mostly_python(grid, training, len(split.test))}
        return [position for position, task in enumerate(tasks) if task.grid in serial]

    def _record(self, task: Task, result: TaskResult) -> None:
        self.n_tasks += 1
        self._results.setdefault((task.grid, task.fit), result).gaps.update(result.gaps)
