"""Runs grids on a design's fits, and keeps the held-out scores that choices are made from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.evaluation.resampling.design import FoldScores, OuterFold, ResamplingDesign
from foldwise.evaluation.resampling.execution import Pool
from foldwise.runtime.arrays import Floats, Floats32
from foldwise.runtime.messages import counted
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
        self._skipped: dict[Grid, dict[int, str]] = defaultdict(dict)
        self.n_tasks = 0
        self.n_reused = 0
        self._journal = journal
        self._on_progress = on_progress
        self._results: dict[tuple[Grid, int], TaskResult] = {}
        self._best_settings: dict[OuterFold, list[BestSetting]] = defaultdict(list)

    def enter(self, grids: Sequence[Grid]) -> None:
        """Sweep `grids` on every fit, and let each outer fold choose its best setting of each."""
        fits = range(len(self.design.fits))
        # Fit by fit, so that methods share each fit's prepared tables.
        self._run([(grid, fit, ()) for fit in fits for grid in grids], self._on_progress)
        best_settings = [
            (outer, best_setting)
            for grid in grids
            for outer in self.design.all_folds
            if (best_setting := self._best(grid, outer))
        ]

        wanted: dict[tuple[Grid, int], set[int]] = defaultdict(set)
        for outer, best_setting in best_settings:
            for fold in outer.scores:
                wanted[best_setting.grid, fold.fit].add(best_setting.position)
        # A task keeps only its likely winners' scores, and now and then it guesses wrong.
        lacking = {key: wanted[key] - self._results[key].gaps.keys() for key in wanted}
        self._run([(*key, tuple(sorted(keep))) for key, keep in lacking.items() if keep])
        for key, positions in wanted.items():
            for failed in sorted(positions - self._results[key].gaps.keys()):  # This time only.
                self.failures.setdefault(key[0].method, self._results[key].errors[failed])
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

    def losses(self, grid: Grid, outer: OuterFold, *, to_choose_by: bool = False) -> Floats:
        """Each setting's mean inner loss, over the folds in which the measure is defined.

        That of a setting that failed is infinite.
        """
        both = np.array([self._results[grid, fit].losses[:, part] for fit, part in outer.inner])
        losses = both[:, :, int(to_choose_by)]
        sizes = np.array([self._weights[self.design.rows(fold)].sum() for fold in outer.inner])
        weights = sizes[:, None] * ~np.isnan(losses)
        totals = (np.where(np.isnan(losses), 0.0, losses) * weights).sum(axis=0)
        means = np.divide(totals, weights.sum(axis=0), out=totals + np.inf, where=weights.any(0))
        means[list(self._errors(grid, outer))] = np.inf
        return means.round(_TIE_DIGITS)

    def skipping_notes(self) -> list[str]:
        """Which settings of the user's own grids failed. Ours are only offers, so need no word."""
        notes = {
            grid.method: f"{grid.method} skipped {counted(len(errors), 'setting')} that failed on "
            f"some folds, such as {grid.settings[min(errors)]}, with {errors[min(errors)]}"
            for grid, errors in self._skipped.items()
            if errors and grid.learner.is_custom and grid.method not in self.failures
        }
        return list(notes.values())

    def _errors(self, grid: Grid, outer: OuterFold) -> dict[int, str]:
        """The settings that failed on any fit that `outer` needs."""
        results = (self._results[grid, fold.fit] for fold in outer.scores)
        return {setting: why for result in results for setting, why in result.errors.items()}

    def _best(self, grid: Grid, outer: OuterFold) -> BestSetting | None:
        """None if every setting failed. So then has the method, unless another grid serves."""
        errors, losses = self._errors(grid, outer), self.losses(grid, outer, to_choose_by=True)
        self._skipped[grid] |= errors
        if working := [at for at in range(len(losses)) if at not in errors]:
            best = working[losses[working].argmin()]
            return BestSetting(grid, best, float(self.losses(grid, outer)[best]))
        if grid.method not in self.best_settings(outer):
            self.failures.setdefault(grid.method, errors[0])
        return None

    def _run(
        self,
        wanted: Sequence[tuple[Grid, int, tuple[int, ...]]],
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        spare = self.pool.slots // max(len(wanted), 1) if self.pool.is_local else 1
        tasks = []
        for task in (Task(*each, n_threads=max(spare, 1)) for each in wanted):
            if self._journal and (saved := self._journal.read(task)):
                self._record(task, saved)
                self.n_reused += self._journal.is_from_earlier_run(task)
            else:
                tasks.append(task)
        serial = self._mostly_python(tasks)
        for done, (position, result) in enumerate(self.pool.run(run_task, tasks, serial), 1):
            if self._journal:
                self._journal.write(tasks[position], result)
            self._record(tasks[position], result)
            on_progress(1 - (len(tasks) - done) / len(wanted))

    def _mostly_python(self, tasks: Sequence[Task]) -> list[int]:
        split = self.design.fits[-1].split
        training = self._shape.with_rows(len(split.train))
        grids = {task.grid for task in tasks}
        serial = {grid for grid in grids if is_mostly_python(grid, training, len(split.test))}
        return [position for position, task in enumerate(tasks) if task.grid in serial]

    def _record(self, task: Task, result: TaskResult) -> None:
        self.n_tasks += 1
        known = self._results.setdefault((task.grid, task.fit), result)
        known.gaps.update(result.gaps)
        known.errors.update(result.errors)
