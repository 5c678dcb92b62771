"""Spending a time budget where it pays.

Every method gets an opening grid, sized to its priority, and some try it again with more derived
columns. After that each outer fold names its own leaders from its inner folds, and only they search
wider, on the columns that served them best there. So dropping a method or a derived column early is
a choice made without the test rows, like any other.
"""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from foldwise.evaluation.resampling.design import OuterFold, Scheme
from foldwise.features.recipe import FeatureRecipe
from foldwise.runtime.jit.watching import CompileClock
from foldwise.runtime.threads import Stopped, stop_when
from foldwise.study.methods import BASELINE
from foldwise.study.methods.learner import Learner
from foldwise.study.planning import plan
from foldwise.study.planning.derived import screened_learners, with_optional_columns
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.shape import Shape
from foldwise.study.tuning.score_store import BestSetting, ScoreStore
from foldwise.study.tuning.selection import INNER_CELLS

_OPENING_SHARE = 0.55
_CHEAPEST_OPENING_SHARE = 0.25
_LEADER_CLAIMS = (4.0, 2.0, 1.0)
_HOPELESS_LAG = 0.2
_TELLING_ROWS = 4000
_OVERRUN = 4
_MOST_ROUNDS = 200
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
    shape: Shape, learners: Iterable[Learner], folds: int | None, seconds: float
) -> Scheme:
    """The most thorough scheme that leaves most of `seconds`, of one core, for searching."""
    richest = plan.default_scheme(shape, folds)
    options = [richest._replace(repeats=repeats) for repeats in range(richest.repeats, 0, -1)]
    if folds is None and richest.kind != "holdout":
        options += [richest._replace(folds=3, repeats=1), Scheme("holdout", 1)]
        options = options[: -1 if shape.rows < plan.FEWEST_HOLDOUT_ROWS else None]
    leading = sorted(learners, key=lambda learner: (-learner.priority, learner.name))[:3]
    for scheme in options:
        grids = [plan.alternatives(learner, shape)[0] for learner in leading]
        needed = sum(plan.tuning_seconds(grid, shape, scheme) for grid in grids)
        needed += max(plan.all_deriving_seconds(grid, shape, scheme) for grid in grids)
        if needed <= _CHEAPEST_OPENING_SHARE * seconds:
            return scheme
    return options[-1]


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
        self._spent: dict[Learner, float] = defaultdict(float)
        self._rounds: Counter[Learner] = Counter()
        self._derived: set[tuple[FeatureRecipe | None, int | None, int]] = set()
        self._learners, self._reserve = store.learners, 0.0

    def open(self) -> list[str]:
        """Give each method its first grid, and return notes on the plan.

        The cheapest goes first, so that there is always a model; then they go by priority.
        """
        self._store.enter(
            plan.alternatives(self._learners[BASELINE], self._shape), self._design.all_folds
        )
        first, *rest = [name for name in self._learners if name != BASELINE] or [BASELINE]
        waiting = [first, *sorted(rest, key=lambda name: -self._learners[name].priority)]
        priorities, notes = [self._learners[name].priority for name in waiting], []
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
                notes += plan.sampling_notes(grid)
                n_given = len(grid.learner.grids(self._shape)[0])
                if grid.learner.is_custom and len(grid.settings) < n_given:
                    notes.append(f"{name} tries {len(grid.settings)} of its {n_given} settings.")
            elif name not in self._store.failures:
                notes.append(f"{name} is left out, as too slow for the budget.")
        for learner in screened_learners(self._learners.values(), self._shape):
            self._opened(plan.alternatives(learner, self._shape), self._left / 5, False)
        return notes

    def _opened(self, options: list[Grid], allowance: float, must_finish: bool) -> Grid | None:
        """Run an opening grid. One that overruns has shown its pace, and is sized once more."""
        folds = self._design.all_folds
        for _ in range(2):
            grid = self._sized(options, allowance)
            most = 0.7 * self._left if grid.learner.is_custom else 3 * allowance
            most = min(most, self._left - self._deriving(grid, folds))
            if grid.method in self._store.failures or (
                self._expected(grid) > most and not must_finish
            ):
                break
            if self._run(grid, folds, must_finish):
                return grid
        return None

    def derive(self) -> None:
        """Try each kind of optional column, and then all together wherever each of them helped."""
        for learner in sorted(self._learners.values(), key=lambda learner: -learner.priority):
            folds = [
                outer for outer in self._design.all_folds if self._loss(learner, outer) < math.inf
            ]
            helped, tried = folds, []
            for kind in learner.optional_columns if folds else ():
                richer = with_optional_columns(learner, self._shape, kind)
                if richer and self._search(richer, 0, folds):
                    tried.append(kind)
                    helped = [o for o in helped if self._loss(richer, o) < self._loss(learner, o)]
            richest = with_optional_columns(learner, self._shape, *tried)
            if richest and len(tried) > 1 and helped:
                self._search(richest, 0, helped)

    def widen(self) -> None:
        exhausted: set[Learner] = set()
        for _ in range(_MOST_ROUNDS):
            claims, backers = self._leaders(exhausted)
            if not claims:
                return
            learner = min(claims, key=lambda each: (self._spent[each] / claims[each], each.name))
            self._rounds[learner] += 1
            if not self._search(learner, self._rounds[learner], backers[learner]):
                exhausted.add(learner)

    def _search(self, learner: Learner, search_round: int, folds: Sequence[OuterFold]) -> bool:
        """Run one round of a method that has had its opening, unless that cannot be afforded."""
        options = plan.alternatives(learner, self._shape, search_round, self._seed)
        opened = self._store.best_settings(self._design.final).get(learner.name)
        if not (options and opened):
            return False
        share = len(_fits_of(folds)) / len(self._design.fits)
        allowance = min(0.8 * self._left - self._deriving(options[0], folds), 0.25 * self._budget)
        grid, rows = self._sized(options, allowance / share), self._shape.rows
        # A second grid on a smaller sample than the first would only lose to it.
        return (
            (grid.most_rows or rows) >= (opened[0].grid.most_rows or rows)
            and share * self._expected(grid) <= allowance
            and self._run(grid, folds)
        )

    def _loss(self, learner: Learner, outer: OuterFold) -> float:
        ranked = self._store.best_settings(outer).get(learner.name, [])
        return next((best.loss for best in ranked if best.grid.learner is learner), math.inf)

    @property
    def _left(self) -> float:
        return self._budget - self._reserve - self._clock.seconds

    def _leaders(
        self, exhausted: set[Learner]
    ) -> tuple[dict[Learner, float], dict[Learner, list[OuterFold]]]:
        """Each learner's claim on time, and the outer folds in which it leads."""
        claims: dict[Learner, float] = defaultdict(float)
        backers: dict[Learner, list[OuterFold]] = defaultdict(list)
        for outer in self._design.all_folds:
            firsts = sorted((r[0] for r in self._contenders(outer).values()), key=lambda b: b.loss)
            searchable = [best.grid.learner for best in firsts if best.grid.learner.later_grids]
            for learner, claim in zip(searchable, _LEADER_CLAIMS, strict=False):
                if learner not in exhausted:
                    claims[learner] += claim
                    backers[learner].append(outer)
        return claims, backers

    def _contenders(self, outer: OuterFold) -> dict[str, list[BestSetting]]:
        """The best settings of the methods that get most of the leader's gain over the baseline."""
        best_settings = self._store.best_settings(outer)
        best = min(ranked[0].loss for ranked in best_settings.values())
        reach = best + _HOPELESS_LAG * (best_settings[BASELINE][0].loss - best)
        if self._shape.rows < _TELLING_ROWS or not math.isfinite(reach):
            return best_settings  # On a small table, a lag may be only noise.
        return {name: ranked for name, ranked in best_settings.items() if ranked[0].loss <= reach}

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

    def _deriving(self, grid: Grid, folds: Sequence[OuterFold]) -> float:
        """Seconds to derive those of the grid's tables that no earlier grid has."""
        new = {
            (grid.learner.recipe, grid.most_rows, fit) for fit in _fits_of(folds)
        } - self._derived
        seconds = plan.all_deriving_seconds(grid, self._shape, self._design.scheme)
        return seconds * len(new) / len(self._design.fits) / self._speed(grid.method)

    def _run(self, grid: Grid, outer_folds: Sequence[OuterFold], must_finish: bool = False) -> bool:
        """Enter `grid`, unless that overruns badly; an unfinished grid takes no part."""
        started, fits = self._clock.seconds, _fits_of(outer_folds)
        expected = self._expected(grid) * len(fits) / len(self._design.fits)
        expected += self._deriving(grid, outer_folds)
        deadline, longest = started + self._left, max(_OVERRUN * expected, 0.1 * self._budget)
        finished, earlier = False, self._store.n_tasks

        def projected() -> float:
            """The least that the whole grid will take, at its pace so far."""
            begun = self._store.n_tasks - earlier + self._store.pool.slots
            return (self._clock.seconds - started) * max(len(fits) / begun, 1)

        def is_overrunning() -> bool:
            now = self._clock.seconds  # The first tasks also load code, so they set no pace.
            return now > deadline or (now > started + longest / 4 and projected() > longest)

        with suppress(Stopped), stop_when(lambda: not must_finish and is_overrunning()):
            self._store.enter([grid], outer_folds)
            finished = grid.method not in self._store.failures
        took = self._clock.seconds - started
        self._spent[grid.learner] += took
        self._derived |= {(grid.learner.recipe, grid.most_rows, fit) for fit in fits if finished}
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
        likely = self._contenders(design.final).values()
        ranked = sorted((p for each in likely for p in each[:3]), key=lambda p: p.loss)
        preparing = _SECONDS_PER_PREPARED_CELL * self._shape.rows * self._shape.columns
        refits, scoring = [], 0.0
        for grid, setting in ((best.grid, best.setting) for best in ranked[:6]):
            slowness = self._slowness.get(grid.method, 1)
            refits.append(preparing + slowness * plan.refit_seconds(grid, setting, self._shape))
            per_row = grid.learner.cost_model(self._shape, setting).per_row
            scoring += slowness * per_row * _ROWS_SCORED_AFTERWARDS
        cells = sum(
            min(INNER_CELLS, self._shape.classes * sum(len(design.rows(s)) for s in outer.inner))
            for outer in design.all_folds
        )
        choosing = len(design.all_folds) * _SECONDS_PER_CHOICE + cells * _SECONDS_PER_INNER_CELL
        shared = sum(refits) + scoring + (len(best_settings) + 6) * choosing
        return max(shared / min(self._n_threads, 2), max(refits) + scoring)


def _fits_of(outer_folds: Iterable[OuterFold]) -> set[int]:
    return {fold.fit for outer in outer_folds for fold in outer.scores}
