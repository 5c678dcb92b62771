"""Runs grids for contests, and keeps the held-out scores that choices are made from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.evaluation.execution import Pool
from foldwise.runtime.arrays import Floats, Floats32
from foldwise.study.design import Contest, Design, Slot
from foldwise.study.grid import Grid
from foldwise.study.journal import Journal
from foldwise.study.methods import METHODS
from foldwise.study.plan import is_brief
from foldwise.study.shape import Shape
from foldwise.study.tasks import Swept, Task, run_task

_TIE_DIGITS = 10


class Pick(NamedTuple):
    """A grid's best setting in one contest."""

    grid: Grid
    position: int
    loss: float

    @property
    def setting(self) -> Setting:
        return self.grid.settings[self.position]


class Ledger:
    def __init__(
        self,
        design: Design,
        shape: Shape,
        pool: Pool,
        journal: Journal | None,
        on_progress: Callable[[float], None],
    ) -> None:
        self.design = design
        self.pool = pool
        self._shape = shape
        self.failures: dict[str, str] = {}
        self.n_tasks = 0
        self.n_reused = 0
        self._journal = journal
        self._on_progress = on_progress
        self._swept: dict[tuple[Grid, int], Swept] = {}
        self._picks: dict[Contest, list[Pick]] = defaultdict(list)

    def enter(self, grids: Sequence[Grid], contests: Sequence[Contest]) -> None:
        """Sweep `grids` on the fits that `contests` need. Only those contests may choose them."""
        fits = sorted({slot.fit for contest in contests for slot in contest.slots})
        # Fit by fit, so that methods share each fit's prepared tables.
        self._run([(grid, fit, ()) for fit in fits for grid in grids], self._on_progress)
        grids = [grid for grid in grids if grid.method not in self.failures]
        picks = [(contest, self._best(grid, contest)) for grid in grids for contest in contests]

        wanted: dict[tuple[Grid, int], set[int]] = defaultdict(set)
        for contest, pick in picks:
            for slot in contest.slots:
                wanted[pick.grid, slot.fit].add(pick.position)
        # A task keeps only its likely winners' scores, and now and then it guesses wrong.
        lacking = {key: wanted[key] - self._swept[key].gaps.keys() for key in wanted}
        self._run([(*key, tuple(sorted(keep))) for key, keep in lacking.items() if keep])
        for key, positions in wanted.items():
            for unwanted in self._swept[key].gaps.keys() - positions:
                del self._swept[key].gaps[unwanted]
        for contest, pick in picks:
            self._picks[contest].append(pick)

    def picks(self, contest: Contest) -> dict[str, list[Pick]]:
        """Each method's picks, best first; the methods come simplest first."""
        ranked = sorted(self._picks[contest], key=lambda pick: pick.loss)
        by_method = {name: [p for p in ranked if p.grid.method == name] for name in METHODS}
        return {name: ps for name, ps in by_method.items() if ps and name not in self.failures}

    def gaps(self, pick: Pick, slots: Iterable[Slot]) -> Floats32:
        return np.concatenate(
            [
                self._swept[pick.grid, fit].gaps[pick.position][self.design.fits[fit].parts[part]]
                for fit, part in slots
            ]
        )

    def losses(self, grid: Grid, contest: Contest) -> Floats:
        """Each setting's mean inner loss, over the folds in which the measure is defined."""
        losses = np.array([self._swept[grid, fit].losses[:, part] for fit, part in contest.inner])
        sizes = np.array([len(self.design.rows(slot)) for slot in contest.inner])
        weights = sizes[:, None] * ~np.isnan(losses)
        totals = (np.where(np.isnan(losses), 0.0, losses) * weights).sum(axis=0)
        means = np.divide(totals, weights.sum(axis=0), out=totals + np.inf, where=weights.any(0))
        return means.round(_TIE_DIGITS)

    def _best(self, grid: Grid, contest: Contest) -> Pick:
        losses = self.losses(grid, contest)
        return Pick(grid, int(losses.argmin()), float(losses.min()))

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
        failed, brief = {}, self._brief(tasks)
        for done, (position, result) in enumerate(self.pool.run(run_task, tasks, brief), 1):
            if isinstance(result, str):
                failed[position] = result
            else:
                if self._journal:
                    self._journal.write(tasks[position], result)
                self._record(tasks[position], result)
            on_progress(1 - (len(tasks) - done) / len(wanted))
        for position in sorted(failed):  # In task order, whichever finished first.
            self.failures.setdefault(tasks[position].grid.method, failed[position])

    def _brief(self, tasks: Sequence[Task]) -> list[int]:
        split = self.design.fits[-1].split
        training = self._shape.with_rows(len(split.train))
        grids = {task.grid for task in tasks}
        brief = {grid for grid in grids if is_brief(grid, training, len(split.test))}
        return [position for position, task in enumerate(tasks) if task.grid in brief]

    def _record(self, task: Task, swept: Swept) -> None:
        self.n_tasks += 1
        self._swept.setdefault((task.grid, task.fit), swept).gaps.update(swept.gaps)
