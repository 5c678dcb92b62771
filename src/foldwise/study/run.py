"""A study from start to finish: plan, tune and conclude."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.evaluation.resampling.design import draw_design
from foldwise.evaluation.resampling.execution import executor
from foldwise.evaluation.resampling.inputs import weight_parameter
from foldwise.runtime.jit import ahead
from foldwise.runtime.jit.watching import CompileClock, watch_compiling
from foldwise.runtime.messages import message_of, quiet_warnings
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import serial_blas
from foldwise.study.fixed_settings import with_fixed
from foldwise.study.methods.learner import Learner
from foldwise.study.monotone import constrained
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.planning.budget import BudgetedSearch, Clock, budget_scheme
from foldwise.study.planning.derived import with_text_and_dates
from foldwise.study.planning.plan import affordable_threads, default_grids, default_scheme
from foldwise.study.planning.shape import Shape
from foldwise.study.planning.timing import timed
from foldwise.study.problem import Problem
from foldwise.study.results.conclusion import conclude
from foldwise.study.results.outcome import Outcome
from foldwise.study.tuning.journal import Journal
from foldwise.study.tuning.refit import RefitError
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.tasks import Context

_MOST_FORKED_CELLS = 100_000  # With more, tasks are mostly kernels, and threads share memory.


def run_study(
    problem: Problem,
    objective: Objective,
    options: Options,
    progress: Progress,
    journal_root: Path | None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Outcome:
    """`meanwhile` is called now and then as other workers tune, unless tasks are being timed."""
    if options.max_columns and options.max_columns < len(problem.table.schema):
        problem = replace(problem, max_columns=int(options.max_columns))
    shape = Shape.of(problem)
    n_threads = options.n_threads = affordable_threads(shape, options.n_threads)
    learners, notes = _prepared_learners(problem, objective, options, shape)
    budget, seed = options.budget, options.seed
    notes += [
        f"{name} takes no weights, so it is fitted without them."
        for name, learner in learners.items()
        if problem.weights is not None and not weight_parameter(learner.estimator)
    ]
    with working(progress) as compiling:
        clock = Clock(compiling, options.started)
        if ahead.is_wanted():
            ours = [name for name, each in learners.items() if not each.is_custom]
            ahead.compile_ahead(ours[::-1], progress, n_threads)  # The slowest to compile first.
        if budget is None:
            scheme = default_scheme(shape, options.folds)
        else:
            for name in [name for name, learner in learners.items() if learner.is_custom]:
                learners[name] = timed(learners[name], problem, seed, budget, n_threads)
            scheme = budget_scheme(shape, learners, options.folds, budget * n_threads)
        if objective.tunes_decision:  # A threshold rests on the few rows near it.
            scheme = scheme._replace(inner_folds=None)
        design = draw_design(problem, scheme, seed, problem.splits)
        if n_early := max(len(problem.splits) - len(design.outer_folds), 0):
            notes.append(
                f"the estimate leaves out {n_early} of the splits, as too small to tune in."
            )
        context, journal = Context(problem, design.fits, objective, seed), None
        # Every task's losses are the scorer's, and nothing can prove that its code is the same.
        if journal_root and not isinstance(objective.measure, ScorerMeasure):
            journal = Journal(
                journal_root, context, (budget, objective.description, problem.max_columns)
            )

        def on_progress(share: float) -> None:
            progress.advance("Tuning", clock.seconds / budget if budget else share)
            if budget is None:
                meanwhile()

        is_small = budget is None and shape.rows * shape.columns <= _MOST_FORKED_CELLS
        fork_by = attrgetter("fit") if is_small else None
        with executor(context, n_threads, options.scheduler, fork_by) as pool:
            store = ScoreStore(learners, design, problem, pool, journal, on_progress)
            progress.say(f"Tuning on {shape.rows:,} rows: {design.scheme.description}.")
            if budget is None:
                may_leave_out = options.methods is None
                grids, planned = default_grids(shape, design.scheme, learners, may_leave_out)
                store.enter(grids)
            else:
                seconds = budget - (_output_seconds(shape, budget) if journal_root else 0)
                search = BudgetedSearch(store, shape, seconds, clock, n_threads, seed)
                planned = search.open()
                search.widen()
        if store.n_reused:
            progress.say(f"Resumed: {store.n_reused:,} of {store.n_tasks:,} tasks were reused.")
        notes += planned + store.skipping_notes()
        while True:
            try:
                return conclude(problem, objective, options, store, notes, progress)
            except RefitError as error:
                if error.method in store.failures:
                    raise
                store.failures[error.method] = message_of(error)


def check_study(problem: Problem, objective: Objective, options: Options) -> None:
    """Refuse whatever `run_study` would before its first fit."""
    shape = Shape.of(problem)
    affordable_threads(shape, 1)
    _prepared_learners(problem, objective, options, shape)
    draw_design(problem, default_scheme(shape, options.folds), options.seed, problem.splits)


def _prepared_learners(
    problem: Problem, objective: Objective, options: Options, shape: Shape
) -> tuple[dict[str, Learner], list[str]]:
    learners = {
        name: with_fixed(with_text_and_dates(each, shape), options.settings.get(name))
        for name, each in options.learners.items()
    }
    return constrained(
        learners, problem.monotone, problem.table.schema, objective.decision.positive
    )


def _output_seconds(shape: Shape, budget: float) -> float:
    """What a budget keeps for the report and the model file: from a tenth to a third of it."""
    needed = 1.5 + 5e-8 * shape.rows * (shape.columns + shape.classes)
    return min(max(needed, budget / 10), budget / 3)


@contextmanager
def working(progress: Progress, *, quiet: bool = True) -> Iterator[CompileClock]:
    """Announce compiling, and quieten the warnings of settings that are only being tried."""
    with (
        watch_compiling(progress.say if progress.shown else None) as compiling,
        serial_blas,
        quiet_warnings() if quiet else nullcontext(),
    ):
        try:
            yield compiling
        finally:
            progress.clear()
