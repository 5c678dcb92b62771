"""Spending a time budget where it pays.

Every method gets an opening grid, sized to its priority, and the rest goes to the portfolio's
entries in their order. Every grid runs on every fold, so no held-out row decides what is tried.
"""

import statistics
import time
from collections.abc import Mapping
from contextlib import suppress

from foldwise.evaluation.resampling.design import Scheme
from foldwise.features.recipe import FeatureRecipe
from foldwise.runtime.jit.watching import CompileClock
from foldwise.runtime.threads import Stopped, stop_when
from foldwise.study.methods import BASELINE
from foldwise.study.methods.learner import Learner
from foldwise.study.planning import plan
from foldwise.study.planning.derived import screened_learners
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.portfolio import portfolio_grids
from foldwise.study.planning.shape import Shape
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import INNER_CELLS

_OPENING_SHARE = 0.45
_LEADING_SHARE = 0.3
_LEADING_ENTRIES = 4  # Of the portfolio. They bring most of its gain.
_LIKELY_MEMBERS = 8
_OVERRUN = 4
_ROWS_SCORED_AFTERWARDS = 5000  # For the model's promise and the report, at the least.
_SECONDS_PER_PREPARED_CELL = 5e-8  # For each member: scaled or binned, and perhaps saved.
_SECONDS_PER_CHOICE = 1.5e-3
_SECONDS_PER_INNER_CELL = 1.2e-7


class Clock:
    """Seconds since the study began, compiling aside."""

    def __init__(self, compiling: CompileClock, started: float) -> None:
        self._compiling = compiling
        self._started = started

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started - self._compiling.seconds


def budget_scheme(
    shape: Shape, learners: Mapping[str, Learner], folds: int | None, seconds: float
) -> Scheme:
    """The most thorough scheme in which the leading grids take little of `seconds`, of one core."""
    richest = plan.default_scheme(shape, folds)
    shares = {richest._replace(repeats=n): _LEADING_SHARE for n in range(richest.repeats, 0, -1)}
    if folds is None and richest.kind != "holdout":
        # One split leaves few rows to weigh a blend on, so three folds are worth a sacrifice.
        shares[richest._replace(folds=3, repeats=1)] = 2 * _LEADING_SHARE
        if shape.rows >= plan.FEWEST_HOLDOUT_ROWS:
            shares[Scheme("holdout", 1)] = 1.0
    leading = sorted(learners.values(), key=lambda learner: (-learner.priority, learner.name))[:2]
    grids = [plan.alternatives(learner, shape)[0] for learner in leading]
    entries = list(portfolio_grids(learners, shape))[:_LEADING_ENTRIES]
    grids += [options[len(options) // 2] for options in entries]
    for scheme, share in shares.items():
        if plan.total_seconds(grids, shape, scheme) <= share * seconds:
            break
    return scheme


class BudgetedSearch:
    """Tunes until only the time for choosing and refitting is left."""

    def __init__(
        self,
        store: ScoreStore,
        shape: Shape,
        budget: float,
        clock: Clock,
        n_threads: int,
        seed: int,
    ) -> None:
        self._store, self._design, self._shape = store, store.design, shape
        self._budget, self._clock, self._n_threads, self._seed = budget, clock, n_threads, seed
        self._slowness: dict[str, float] = {}  # Measured seconds over those that `plan` expected.
        self._derived: set[tuple[FeatureRecipe | None, int | None]] = set()
        self._learners, self._reserve = store.learners, 0.0

    def open(self) -> list[str]:
        """Give each method its first grid, and return notes on the plan.

        The cheapest goes first, so that there is always a model; then they go by priority.
        """
        self._store.enter(plan.alternatives(self._learners[BASELINE], self._shape))
        first, *rest = [name for name in self._learners if name != BASELINE] or [BASELINE]
        waiting = [first, *sorted(rest, key=lambda name: -self._learners[name].priority)]
        priorities, opened, notes = [self._learners[name].priority for name in waiting], [], []
        for position, name in enumerate(waiting if first != BASELINE else []):
            room = max(self._left - (1 - _OPENING_SHARE) * self._budget, 0.3 * self._left)
            # What earlier methods did not need goes to the leaders, not to the last in line.
            allowance = priorities[position] * min(
                room / sum(priorities[position:]), _OPENING_SHARE * self._budget / sum(priorities)
            )
            options = plan.alternatives(self._learners[name], self._shape)
            must_finish = (
                len(self._store.best_settings(self._design.final)) == 1 and self._left <= 0
            )
            if grid := self._opened(options, allowance, name == first or must_finish):
                opened.append(grid)
                n_given = len(grid.learner.grids(self._shape)[0])
                if grid.learner.is_custom and len(grid.settings) < n_given:
                    notes.append(f"{name} tries {len(grid.settings)} of its {n_given} settings.")
            elif name not in self._store.failures:
                notes.append(f"{name} is left out, as too slow for the budget.")
        for learner in screened_learners(self._learners.values(), self._shape):
            self._opened(plan.alternatives(learner, self._shape), self._left / 5, False)
        return notes + plan.sampling_notes(opened)

    def _opened(self, options: list[Grid], allowance: float, must_finish: bool) -> Grid | None:
        """Run an opening grid. One that overruns has shown its pace, and is sized once more."""
        for _ in range(2):
            grid = self._sized(options, allowance)
            most = 0.7 * self._left if grid.learner.is_custom else 3 * allowance
            most = min(most, self._left - self._deriving(grid))
            if grid.method in self._store.failures or (
                self._expected(grid) > most and not must_finish
            ):
                break
            if self._run(grid, must_finish):
                return grid
        return None

    def widen(self) -> None:
        """Run each of the portfolio's entries that there is time for. More would gain nothing."""
        entries, rows = list(portfolio_grids(self._learners, self._shape)), self._shape.rows
        for position, options in enumerate(entries):
            opened = self._store.best_settings(self._design.final).get(options[0].method)
            room = 0.8 * self._left - self._deriving(options[0])
            share = room / min(len(entries) - position, _LEADING_ENTRIES)
            middling = self._expected(options[len(options) // 2])
            grid = self._sized(options, max(share, min(middling, room / 2)))
            # A second grid on a smaller sample than the first would only lose to it.
            if (
                opened
                and (grid.most_rows or rows) >= (opened[0].grid.most_rows or rows)
                and self._expected(grid) <= room
            ):
                self._run(grid)

    @property
    def _left(self) -> float:
        return self._budget - self._reserve - self._clock.seconds

    def _sized(self, options: list[Grid], allowance: float) -> Grid:
        """The most thorough alternative that takes `allowance` seconds, sampled if none does."""
        grid = next((grid for grid in options if self._expected(grid) <= allowance), options[-1])
        in_plan_units = allowance * self._speed(grid.method)
        grid = plan.within(grid, self._shape, self._design.scheme, in_plan_units)
        return plan.with_final_rows(
            grid, self._shape, 0.1 * self._budget * self._speed(grid.method)
        )

    def _speed(self, name: str) -> float:
        """How many of `plan`'s seconds pass in one of the clock's."""
        others = statistics.median([1.0, 1.0, *self._slowness.values()])
        slots = self._store.pool.slots
        busy = min(slots, len(self._design.fits) + 0.5 * self._store.pool.is_local)
        return busy / self._slowness.get(name, others)

    def _expected(self, grid: Grid) -> float:
        return plan.tuning_seconds(grid, self._shape, self._design.scheme) / self._speed(
            grid.method
        )

    def _deriving(self, grid: Grid) -> float:
        """Seconds to derive the grid's tables, unless an earlier grid has."""
        if (grid.learner.recipe, grid.most_rows) in self._derived:
            return 0.0
        seconds = plan.all_deriving_seconds(grid, self._shape, self._design.scheme)
        return seconds / self._speed(grid.method)

    def _run(self, grid: Grid, must_finish: bool = False) -> bool:
        """Enter `grid`, unless that overruns badly; an unfinished grid takes no part."""
        started, expected = self._clock.seconds, self._expected(grid) + self._deriving(grid)
        deadline, longest = started + self._left, max(_OVERRUN * expected, 0.1 * self._budget)
        finished, earlier = False, self._store.n_tasks

        def projected() -> float:
            """The least that the whole grid will take, at its pace so far."""
            begun = self._store.n_tasks - earlier + self._store.pool.slots
            return (self._clock.seconds - started) * max(len(self._design.fits) / begun, 1)

        def is_overrunning() -> bool:
            now = self._clock.seconds  # The first tasks also load code, so they set no pace.
            return now > deadline or (now > started + longest / 4 and projected() > longest)

        with suppress(Stopped), stop_when(lambda: not must_finish and is_overrunning()):
            self._store.enter([grid])
            finished = grid.method not in self._store.failures
        took = self._clock.seconds - started
        if finished:
            self._derived.add((grid.learner.recipe, grid.most_rows))
        if took > 0.005 * self._budget:
            known = self._slowness.get(
                grid.method, statistics.median([1.0, 1.0, *self._slowness.values()])
            )
            self._slowness[grid.method] = known * max(
                (took if finished else projected()) / expected, 0.2
            )
        self._reserve = self._time_to_conclude()
        return finished

    def _time_to_conclude(self) -> float:
        """Seconds to calibrate and blend in every outer fold, and to refit and use the model."""
        design, best_settings = self._design, self._store.best_settings(self._design.final)
        ranked = sorted((p for each in best_settings.values() for p in each), key=lambda p: p.loss)
        preparing = _SECONDS_PER_PREPARED_CELL * self._shape.rows * self._shape.columns
        refits, scoring = [], 0.0
        for grid, setting in ((best.grid, best.setting) for best in ranked[:_LIKELY_MEMBERS]):
            slowness = self._slowness.get(grid.method, 1)
            refits.append(preparing + slowness * plan.refit_seconds(grid, setting, self._shape))
            per_row = grid.learner.cost_model(self._shape, setting).per_row
            scoring += slowness * per_row * _ROWS_SCORED_AFTERWARDS
        cells = sum(
            min(INNER_CELLS, self._shape.classes * sum(len(design.rows(s)) for s in outer.inner))
            for outer in design.all_folds
        )
        choosing = len(design.all_folds) * _SECONDS_PER_CHOICE + cells * _SECONDS_PER_INNER_CELL
        shared = sum(refits) + scoring + (len(ranked) + _LIKELY_MEMBERS) * choosing
        return max(shared / min(self._n_threads, 2), max(refits) + scoring)
