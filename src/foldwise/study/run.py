"""A study from start to finish: plan, sweep, choose, judge and refit."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.classifiers.base import as_seed
from foldwise.evaluation.execution import executor
from foldwise.evaluation.measures import measure_named
from foldwise.evaluation.predictions import row_positions
from foldwise.evaluation.result import HeldOut
from foldwise.runtime import rules
from foldwise.runtime.jit.compiling import CompileClock, watch_compiling
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import serial_blas, thread_count, thread_map
from foldwise.study.budget import Clock, budget_scheme, spend
from foldwise.study.design import Contest, drawn
from foldwise.study.goal import Goal
from foldwise.study.journal import Journal
from foldwise.study.ledger import Ledger
from foldwise.study.methods import BASELINE, BLEND, METHODS, chosen_methods
from foldwise.study.outcome import Costs, Outcome
from foldwise.study.plan import default_scheme, opening_grids, require_room
from foldwise.study.problem import Problem
from foldwise.study.ranking import Judge
from foldwise.study.refit import RefitError, refitted
from foldwise.study.selection import Recipe, no_skill, recipes, simplest_best, trial_predictions
from foldwise.study.shape import Shape
from foldwise.study.tasks import Context

_MOST_FOLDS = 20
_FEWEST_CELLS_FOR_THREADS = 30_000  # In choosing, refitting and reporting.
_OUTPUTS_SHARE = 0.1  # Of a budget, kept for writing the report.


@dataclass
class Options:
    """A `seed` of None draws one, which the results then record. A budget runs from `started`."""

    methods: Sequence[str] | None = None
    folds: int | None = None
    budget: float | None = None
    seed: Any = 0
    n_jobs: int | None = None
    scheduler: Any = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        (rules.NONE | rules.whole(2, _MOST_FOLDS)).check("folds", self.folds)
        (rules.NONE | rules.POSITIVE).check("budget, in seconds,", self.budget)
        rules.SEED.check("The seed", self.seed)
        self.seed = as_seed(self.seed)
        thread_count(self.n_jobs)
        chosen_methods(self.methods)


def run_study(
    problem: Problem, goal: Goal, options: Options, progress: Progress, journal_root: Path | None
) -> Outcome:
    names, shape = chosen_methods(options.methods), Shape.of(problem)
    n_threads = thread_count(options.n_jobs)
    require_room(shape, n_threads)
    with working(progress) as compiling:
        clock = Clock(compiling, options.started)
        if options.budget is None:
            scheme = default_scheme(shape, options.folds)
        else:
            scheme = budget_scheme(shape, names, options.folds, options.budget * n_threads)
        design = drawn(problem, scheme, options.seed)
        context = Context(problem.table, problem.labels, design.fits, goal, options.seed)
        described = (names, options.budget, goal.description)
        journal = Journal(journal_root, context, described) if journal_root else None

        def on_progress(share: float) -> None:
            progress.advance("Tuning", clock.seconds / options.budget if options.budget else share)

        with executor(context, n_threads, options.scheduler) as pool:
            ledger = Ledger(design, shape, pool, journal, on_progress)
            progress.say(f"Tuning on {shape.rows:,} rows: {design.scheme.description}.")
            if options.budget is None:
                grids, notes = opening_grids(shape, design.scheme, names, options.methods is None)
                ledger.enter(grids, design.contests)
            else:
                seconds = options.budget * (1 - _OUTPUTS_SHARE if journal_root else 1)
                notes = spend(ledger, shape, names, seconds, clock, n_threads, options.seed)
        if ledger.n_reused:
            progress.say(f"Resumed: {ledger.n_reused:,} of {ledger.n_tasks:,} tasks were reused.")
        while True:
            try:
                return _concluded(problem, goal, options, ledger, notes, progress)
            except RefitError as error:
                if error.method in ledger.failures:
                    raise
                ledger.failures[error.method] = str(error)


@contextmanager
def working(progress: Progress, *, quiet: bool = True) -> Iterator[CompileClock]:
    """Announce compiling, and quieten the warnings of settings that are only being tried."""
    with watch_compiling(progress.say_once) as compiling, serial_blas, warnings.catch_warnings():
        if quiet:
            warnings.simplefilter("ignore", UserWarning)
        try:
            yield compiling
        finally:
            progress.clear()


def _concluded(
    problem: Problem,
    goal: Goal,
    options: Options,
    ledger: Ledger,
    notes: list[str],
    progress: Progress,
) -> Outcome:
    design, labels, n_threads = ledger.design, problem.labels, thread_count(options.n_jobs)
    if ledger.failures and ledger.picks(design.final).keys() <= {BASELINE}:
        reasons = "; ".join(f"{name}: {why}" for name, why in ledger.failures.items())
        raise ValueError(f"Every method failed, so there is no model. Try others. {reasons}")
    if problem.table.cells.size < _FEWEST_CELLS_FOR_THREADS:
        n_threads = 1
    blend = BLEND in chosen_methods(options.methods)

    def choose(contest: Contest) -> dict[str, Recipe]:
        return recipes(ledger, contest, labels, goal, blend)

    *of_trials, final = thread_map(choose, design.contests, n_threads)
    trials = {
        name: [
            trial_predictions(ledger, contest, found[name], labels, goal)
            for contest, found in zip(design.trials, of_trials, strict=True)
        ]
        for name in final
    }
    baseline = no_skill(design, design.final, labels, goal)
    # A guess at random is no model to deliver, and an answer that is always perfect is no use.
    is_fit_to_win = len(final) == 1 or not (baseline.is_perfect or baseline.constant is None)
    contenders = [name for name in final if name != BASELINE or is_fit_to_win]
    chosen = [simplest_best({name: found[name].loss for name in contenders}) for found in of_trials]

    judge = Judge(design, goal.measure, problem.groups)
    procedure = judge.held_out([trials[name][trial] for trial, name in enumerate(chosen)])
    trials[BASELINE] = [
        no_skill(design, contest, labels, goal).predictions(each.truth, row_positions(each))
        for contest, each in zip(design.trials, trials[BASELINE], strict=True)
    ]
    held_out = {name: judge.held_out(parts) for name, parts in trials.items()}
    tuning = _tuning(ledger, goal, final)
    if BLEND in final and len(final[BLEND].parts) == 1:
        notes = [*notes, f"blend is left out: its weights chose {_methods(final[BLEND])} alone."]
        del final[BLEND]
    params = {name: _params(recipe) for name, recipe in final.items()}
    p_value = judge.baseline_p_value(procedure, held_out[BASELINE])
    ranking = judge.ranking(held_out, params, contenders, p_value)
    winner = ranking[0].name

    progress.say(f"Fitting {winner} for the final model.")
    return Outcome(
        problem=problem,
        goal=goal,
        design=design,
        seed=options.seed,
        budget=options.budget,
        n_threads=n_threads,
        ranking=ranking,
        estimate=judge.estimate(procedure),
        held_out=procedure.repeats,
        no_skill=baseline,
        costs=_costs(goal, judge, procedure),
        tuning=tuning,
        predictor=refitted(problem, final[winner], options.seed, n_threads),
        recipe=final[winner],
        trial_recipes=[found[winner] for found in of_trials],
        findings=list(problem.findings),
        notes=notes,
        failures=dict(ledger.failures),
        n_tasks=ledger.n_tasks,
        reused_tasks=ledger.n_reused,
    )


def _methods(recipe: Recipe) -> str:
    return " + ".join(part.pick.grid.method for part in recipe.parts)


def _params(recipe: Recipe) -> dict[str, Any]:
    members: list[dict[str, Any]] = [
        {
            "name": pick.grid.method,
            "weight": weight,
            "params": {**METHODS[pick.grid.method].fixed, **pick.setting},
        }
        for pick, _, weight in sorted(recipe.parts, key=lambda part: -part.weight)
    ]
    return members[0]["params"] if len(members) == 1 else {"members": members}


def _costs(goal: Goal, judge: Judge, held_out: HeldOut) -> Costs | None:
    matrix = goal.decision.costs
    if matrix is None:
        return None
    measure = measure_named("cost", goal.classes, costs=matrix)
    pooled = held_out.said
    assert pooled.probabilities is not None
    always = np.bincount(pooled.truth, minlength=len(matrix)) @ matrix / len(pooled)
    return Costs(
        replace(judge, measure=measure).estimate(held_out),
        measure(replace(pooled, predicted=pooled.probabilities.argmax(axis=1))),
        dict(zip(map(str, goal.classes), always.tolist(), strict=True)),
    )


def _tuning(
    ledger: Ledger, goal: Goal, final: dict[str, Recipe]
) -> dict[str, list[tuple[Any, float]]]:
    contest, tuning = ledger.design.final, {}
    by_auc = goal.tunes_decision and len(goal.classes) == 2
    for name, picks in ledger.picks(contest).items():
        # Settings are compared before calibration, which can be worth points to a method.
        shift = 0.0 if by_auc else np.nan_to_num(final[name].loss - picks[0].loss, neginf=0.0)
        tuning[name] = [
            (setting, (-1 if by_auc else goal.measure.sign) * float(loss + shift))
            for pick in picks
            for setting, loss in zip(
                pick.grid.settings, ledger.losses(pick.grid, contest), strict=True
            )
        ]
    return tuning
