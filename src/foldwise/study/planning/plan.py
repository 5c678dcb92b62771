"""How thorough a study can afford to be, judged from the table's shape and never the clock."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.evaluation.resampling.design import Scheme
from foldwise.runtime.memory import memory_limit, require_memory
from foldwise.study.methods import BASELINE
from foldwise.study.methods.learner import Learner
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.planning.derived import (
    deriving_seconds,
    is_mostly_text,
    screened_learners,
    with_text_and_dates,
)
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.portfolio import portfolio_grids
from foldwise.study.planning.shape import Shape

FEWEST_HOLDOUT_ROWS = 2000  # With fewer, a seventh is too few to test on.
_FOLDS = 5
_MOST_REPEATS = 3
_MOST_NESTED_ROWS = 100_000
_MOST_NESTED_CELLS = 10_000_000
# Outside the largest class. Only the estimate feels these: the final model chooses by every fold.
_ROWS_TO_CHOOSE_BY, _ROWS_TO_CHOOSE_BY_PER_CLASS = 600, 25
_FEWEST_SAMPLED_ROWS = 1000
_LEAST_TELLING_SHARE = 0.05
# What the portfolio may have taken after each of its first entries, of the first grids' time. The
# first brings the derived columns, and with them most of the gain.
_PORTFOLIO_SHARES = (0.6, 0.45, 0.35, 0.35)

# In the seconds of the cost models, for one core.
_REPEATS_ALLOWANCE = 2.0
_SMALL_STUDY = 6.0
_TUNING_ALLOWANCE = 32.0
_NESTED_TEXT_ALLOWANCE = 20.0
_REFIT_ALLOWANCE = 60.0
_PER_TASK = 1e-3
_PER_SETTING = 1e-4
_PER_SCORE = 2e-8


def default_scheme(shape: Shape, folds: int | None) -> Scheme:
    """Repeats depend on the table alone, so that a method scores the same beside any others."""
    cells = shape.rows * shape.columns * shape.density
    is_huge = shape.rows > _MOST_NESTED_ROWS or cells > _MOST_NESTED_CELLS
    once = Scheme("nested", folds or _FOLDS)
    needed = max(_ROWS_TO_CHOOSE_BY, _ROWS_TO_CHOOSE_BY_PER_CLASS * shape.classes)
    if (enough := math.ceil(needed * once.folds / max(shape.minority, 1))) < once.folds - 1:
        once = once._replace(inner_folds=enough)
    learners = [with_text_and_dates(learner, shape) for learner in LEARNERS.values()]
    cheapest = {each.name: alternatives(each, shape)[-1] for each in learners}
    if shape.kinds.texts:  # Words are learnt best from all the rows, so fewer fits beat samples.
        is_huge |= tuning_seconds(cheapest["logistic"], shape, once) > _NESTED_TEXT_ALLOWANCE
    if folds is None and is_huge and shape.rows >= FEWEST_HOLDOUT_ROWS:
        return Scheme("holdout", 1)
    if shape.is_timed:
        return Scheme("forward", folds or _FOLDS)
    seconds = sum(tuning_seconds(grid, shape, once) for grid in cheapest.values())
    seconds += all_deriving_seconds(cheapest["tree"], shape, once)
    return once._replace(repeats=int(np.clip(_REPEATS_ALLOWANCE // seconds, 1, _MOST_REPEATS)))


def default_grids(
    shape: Shape, scheme: Scheme, learners: Mapping[str, Learner], may_leave_out: bool
) -> tuple[list[Grid], list[str]]:
    """The grids of a study without a budget, costliest first, and notes on the plan."""
    grids, notes = opening_grids(shape, scheme, learners.values(), may_leave_out)
    # On text and on very wide tables the linear methods lead, which the portfolio is not for.
    if not is_mostly_text(shape) and shape.columns < 2 * shape.rows:
        unsampled = {grid.method for grid in grids if grid.most_rows is None}
        ours = {name: each for name, each in learners.items() if not each.is_custom}
        entries = _affordable_entries(shape, scheme, ours)
        grids += [grid for grid in entries if grid.method in unsampled & ours.keys()]
    return sorted(grids, key=lambda grid: -tuning_seconds(grid, shape, scheme)), notes


def _affordable_entries(shape: Shape, scheme: Scheme, asked: dict[str, Learner]) -> list[Grid]:
    """The portfolio's first entries, as far as a share of the first grids' time allows.

    That is judged among all our methods, so that each scores the same beside any others.
    """
    learners = {name: with_text_and_dates(each, shape) for name, each in LEARNERS.items()} | asked
    openings, _ = opening_grids(shape, scheme, learners.values(), True)
    seconds = total_seconds(openings, shape, scheme)
    chosen: list[Grid] = []
    for options, share in zip(portfolio_grids(learners, shape), _PORTFOLIO_SHARES, strict=False):
        for grid in options[len(options) // 2 :][:2]:
            if total_seconds([*chosen, grid], shape, scheme) <= share * seconds:
                chosen.append(grid)
                break
    return chosen


def opening_grids(
    shape: Shape, scheme: Scheme, learners: Collection[Learner], may_leave_out: bool
) -> tuple[list[Grid], list[str]]:
    """Return a first grid for each method that takes part, and notes on the plan."""
    grids, notes = [], []
    total_priority = sum(method.priority for method in LEARNERS.values())
    # A small table gets the thorough grids only where they cost little.
    comfort = min(_TUNING_ALLOWANCE, max(_SMALL_STUDY, shape.rows / 600))
    for learner in [*learners, *screened_learners(learners, shape)]:
        share, options = learner.priority / total_priority, alternatives(learner, shape)
        if learner.is_custom:
            grids.append(options[0])
            continue
        grid = next(
            (g for g in options if tuning_seconds(g, shape, scheme) <= share * comfort), options[-1]
        )
        allowance = share * _TUNING_ALLOWANCE * (1 if may_leave_out else 4)
        grid = with_final_rows(within(grid, shape, scheme, allowance), shape, _REFIT_ALLOWANCE)
        least_share = 1 if is_mostly_text(shape) else _LEAST_TELLING_SHARE
        too_few = (grid.most_rows or shape.rows) < least_share * shape.rows
        if may_leave_out and (too_few or grid.most_final_rows) and not learner.is_essential:
            notes.append(
                f"{learner.name} is left out, as too slow for {shape.rows:,} rows of this shape. "
                "Name it among the methods to tune it on a sample."
            )
        else:
            grids.append(grid)
    return grids, notes + sampling_notes(grids)


def alternatives(learner: Learner, shape: Shape) -> list[Grid]:
    """A learner's grids, from the most thorough to the cheapest."""
    return [Grid(learner, settings) for settings in learner.grids(shape)]


def within(grid: Grid, shape: Shape, scheme: Scheme, allowance: float) -> Grid:
    """Sample the training rows until tuning fits `allowance`, or no fewer would do."""
    most = round(shape.rows * max(scheme.training_shares))
    fewest = max(_FEWEST_SAMPLED_ROWS, 20 * shape.classes)
    while grid.method != BASELINE and tuning_seconds(grid, shape, scheme) > allowance:
        most = _rounded(0.8 * most)
        if most < fewest:
            break
        grid = replace(grid, most_rows=most)
    return grid


def with_final_rows(grid: Grid, shape: Shape, allowance: float) -> Grid:
    """Sample the final fit's rows too if it would exceed `allowance`, but never below tuning's."""
    rows, fewest = shape.rows, grid.most_rows or shape.rows
    while rows > fewest and refit_seconds(grid, grid.settings[-1], shape) > allowance:
        rows = max(_rounded(0.8 * rows), fewest)
        grid = replace(grid, most_final_rows=rows)
    return grid


def sampling_notes(grids: Sequence[Grid]) -> list[str]:
    """One note that names every method with a sample, or none."""
    sizes = {
        grid.method: f"{grid.method} on {grid.most_rows:,} rows"
        + (f" ({grid.most_final_rows:,} in its final fit)" if grid.most_final_rows else "")
        for grid in grids
        if grid.most_rows
    }
    return [f"samples were used to tune and score {', '.join(sizes.values())}."] if sizes else []


def tuning_seconds(grid: Grid, shape: Shape, scheme: Scheme) -> float:
    shares = scheme.training_shares
    test_rows = shape.rows * scheme.test_share / len(shares)
    return sum(
        shares.count(share) * task_seconds(grid, shape.with_rows(share * shape.rows), test_rows)
        for share in sorted(set(shares))
    )


def all_deriving_seconds(grid: Grid, shape: Shape, scheme: Scheme) -> float:
    """What the first grid that needs some derived columns pays, beside its tuning."""
    sizes = (min(s * shape.rows, grid.most_rows or shape.rows) for s in scheme.training_shares)
    return sum(deriving_seconds(grid.learner.recipe, shape.with_rows(size)) for size in sizes)


def total_seconds(grids: Sequence[Grid], shape: Shape, scheme: Scheme) -> float:
    """To tune `grids`, and to derive once each set of columns that they use."""
    deriving = {grid.learner.recipe: all_deriving_seconds(grid, shape, scheme) for grid in grids}
    return sum(tuning_seconds(grid, shape, scheme) for grid in grids) + sum(deriving.values())


def task_seconds(grid: Grid, training: Shape, test_rows: float) -> float:
    method = grid.learner
    training = training.with_rows(min(training.rows, grid.most_rows or training.rows))
    total = _PER_TASK + len(grid.settings) * (
        _PER_SETTING + _PER_SCORE * test_rows * training.classes
    )
    for group in grid.sharing_groups():
        costs = [method.cost_model(training, grid.settings[position]) for position in group]
        costliest = max(each.fit + each.per_row * test_rows for each in costs)
        total += costliest * (1 + method.cost_per_setting * (len(group) - 1))
    return total


def is_mostly_python(grid: Grid, training: Shape, test_rows: int) -> bool:
    """Whether a task is mostly Python, so that a second one beside it would only slow both."""
    seconds = task_seconds(grid, training, test_rows)
    return (
        seconds + deriving_seconds(grid.learner.recipe, training) / 10
        < grid.learner.python_overhead
    )


def refit_seconds(grid: Grid, setting: Setting, shape: Shape) -> float:
    shape = shape.with_rows(min(shape.rows, grid.most_final_rows or shape.rows))
    return grid.learner.cost_model(shape, setting).fit + deriving_seconds(
        grid.learner.recipe, shape
    )


def affordable_threads(shape: Shape, wanted: int) -> int:
    """As many of the `wanted` threads as memory allows. If not even one, the study is refused."""
    shared = 8.0 * shape.rows * (shape.columns + 12 * shape.classes)
    cells = 2 * shape.columns + 2 * shape.features + 8 * shape.classes + 5 * shape.kinds.terms
    per_thread = 8.0 * shape.rows * cells
    require_memory(
        shared + per_thread,
        f"A study of {shape.rows:,} rows and {shape.columns:,} columns",
        "Use a sample of the rows, or fewer columns.",
    )
    return int(np.clip((0.8 * memory_limit() - shared) // per_thread, 1, wanted))


def _rounded(rows: float) -> int:
    return int(float(f"{rows:.2g}"))
