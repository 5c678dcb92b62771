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
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import row_positions
from foldwise.evaluation.resampling.design import OuterFold, draw_design
from foldwise.evaluation.resampling.execution import executor
from foldwise.runtime import rules
from foldwise.runtime.jit.compiling import CompileClock, watch_compiling
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import serial_blas, thread_count, thread_map
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.methods.registry import chosen_methods
from foldwise.study.objective import Objective
from foldwise.study.planning.budget import BudgetedSearch, Clock, budget_scheme
from foldwise.study.planning.plan import default_scheme, opening_grids, require_room
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Costs, Outcome
from foldwise.study.results.ranking import Ranker
from foldwise.study.tuning.journal import Journal
from foldwise.study.tuning.refit import RefitError, refitted
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import (
    Candidate,
    candidates,
    no_skill,
    outer_predictions,
    simplest_best,
)
from foldwise.study.tuning.tasks import Context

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
        self.chosen = chosen_methods(self.methods)


def run_study(
    problem: Problem,
    objective: Objective,
    options: Options,
    progress: Progress,
    journal_root: Path | None,
) -> Outcome:
    learners, shape = options.chosen.learners, Shape.of(problem)
    n_threads = thread_count(options.n_jobs)
    require_room(shape, n_threads)
    with working(progress) as compiling:
        clock = Clock(compiling, options.started)
        if options.budget is None:
            scheme = default_scheme(shape, options.folds)
        else:
            scheme = budget_scheme(
                shape, learners.values(), options.folds, options.budget * n_threads
            )
        design = draw_design(problem, scheme, options.seed)
        context = Context(problem, design.fits, objective, options.seed)
        described = ([*learners], options.budget, objective.description)
        journal = Journal(journal_root, context, described) if journal_root else None

        def on_progress(share: float) -> None:
            progress.advance("Tuning", clock.seconds / options.budget if options.budget else share)

        with executor(context, n_threads, options.scheduler) as pool:
            store = ScoreStore(learners, design, shape, pool, journal, on_progress)
            progress.say(f"Tuning on {shape.rows:,} rows: {design.scheme.description}.")
            if options.budget is None:
                grids, notes = opening_grids(
                    shape, design.scheme, learners.values(), options.methods is None
                )
                store.enter(grids, design.all_folds)
            else:
                seconds = options.budget * (1 - _OUTPUTS_SHARE if journal_root else 1)
                search = BudgetedSearch(store, shape, seconds, clock, n_threads, options.seed)
                notes = search.open()
                search.widen()
        if store.n_reused:
            progress.say(f"Resumed: {store.n_reused:,} of {store.n_tasks:,} tasks were reused.")
        while True:
            try:
                return _concluded(problem, objective, options, store, notes, progress)
            except RefitError as error:
                if error.method in store.failures:
                    raise
                store.failures[error.method] = str(error)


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
    objective: Objective,
    options: Options,
    store: ScoreStore,
    notes: list[str],
    progress: Progress,
) -> Outcome:
    design, labels, n_threads = store.design, problem.labels, thread_count(options.n_jobs)
    if store.failures and store.best_settings(design.final).keys() <= {BASELINE}:
        reasons = "; ".join(f"{name}: {why}" for name, why in store.failures.items())
        raise ValueError(f"Every method failed, so there is no model. Try others. {reasons}")
    if problem.table.cells.size < _FEWEST_CELLS_FOR_THREADS:
        n_threads = 1

    def choose(outer: OuterFold) -> dict[str, Candidate]:
        return candidates(store, outer, labels, objective, options.chosen.blend)

    *of_folds, final = thread_map(choose, design.all_folds, n_threads)
    predictions = {
        name: [
            outer_predictions(store, outer, found[name], labels, objective)
            for outer, found in zip(design.outer_folds, of_folds, strict=True)
        ]
        for name in final
    }
    baseline = no_skill(design, design.final, labels, objective)
    # A guess at random is no model to deliver, and an answer that is always perfect is no use.
    is_fit_to_win = len(final) == 1 or not (baseline.is_perfect or baseline.constant is None)
    contenders = [name for name in final if name != BASELINE or is_fit_to_win]
    chosen = [simplest_best({name: found[name].loss for name in contenders}) for found in of_folds]

    ranker = Ranker(design, objective.measure, problem.groups)
    procedure = ranker.held_out([predictions[name][fold] for fold, name in enumerate(chosen)])
    predictions[BASELINE] = [
        no_skill(design, outer, labels, objective).predictions(each.truth, row_positions(each))
        for outer, each in zip(design.outer_folds, predictions[BASELINE], strict=True)
    ]
    held_out = {name: ranker.held_out(parts) for name, parts in predictions.items()}
    tuning = _tuning(store, objective, final)
    if BLEND in final and len(final[BLEND].parts) == 1:
        notes = [*notes, f"blend is left out: its weights chose {_methods(final[BLEND])} alone."]
        del final[BLEND]
    params = {name: _params(candidate) for name, candidate in final.items()}
    p_value = ranker.baseline_p_value(procedure, held_out[BASELINE])
    ranking = ranker.ranking(held_out, params, contenders, p_value)
    winner = ranking[0].name

    progress.say(f"Fitting {winner} for the final model.")
    return Outcome(
        problem=problem,
        objective=objective,
        design=design,
        seed=options.seed,
        budget=options.budget,
        n_threads=n_threads,
        ranking=ranking,
        estimate=ranker.estimate(procedure),
        held_out=procedure.repeats,
        no_skill=baseline,
        costs=_costs(objective, ranker, procedure),
        tuning=tuning,
        predictor=refitted(problem, final[winner], options.seed, n_threads),
        candidate=final[winner],
        outer_candidates=[found[winner] for found in of_folds],
        findings=list(problem.findings),
        notes=notes,
        failures=dict(store.failures),
        n_tasks=store.n_tasks,
        reused_tasks=store.n_reused,
    )


def _methods(candidate: Candidate) -> str:
    return " + ".join(part.best_setting.grid.method for part in candidate.parts)


def _params(candidate: Candidate) -> dict[str, Any]:
    members: list[dict[str, Any]] = [
        {
            "name": best_setting.grid.method,
            "weight": weight,
            "params": {**best_setting.grid.learner.fixed, **best_setting.setting},
        }
        for best_setting, _, weight in sorted(candidate.parts, key=lambda part: -part.weight)
    ]
    return members[0]["params"] if len(members) == 1 else {"members": members}


def _costs(objective: Objective, ranker: Ranker, held_out: HeldOut) -> Costs | None:
    matrix = objective.decision.costs
    if matrix is None:
        return None
    measure = measure_named("cost", objective.classes, costs=matrix)
    pooled = held_out.predictions
    assert pooled.probabilities is not None
    always = np.bincount(pooled.truth, minlength=len(matrix)) @ matrix / len(pooled)
    return Costs(
        replace(ranker, measure=measure).estimate(held_out),
        measure(replace(pooled, predicted=pooled.probabilities.argmax(axis=1))),
        dict(zip(map(str, objective.classes), always.tolist(), strict=True)),
    )


def _tuning(
    store: ScoreStore, objective: Objective, final: dict[str, Candidate]
) -> dict[str, list[tuple[Any, float]]]:
    outer, tuning = store.design.final, {}
    by_auc = objective.tunes_decision and len(objective.classes) == 2
    for name, best_settings in store.best_settings(outer).items():
        # Settings are compared before calibration, which can be worth points to a method.
        shift = (
            0.0 if by_auc else np.nan_to_num(final[name].loss - best_settings[0].loss, neginf=0.0)
        )
        tuning[name] = [
            (setting, (-1 if by_auc else objective.measure.sign) * float(loss + shift))
            for best_setting in best_settings
            for setting, loss in zip(
                best_setting.grid.settings, store.losses(best_setting.grid, outer), strict=True
            )
        ]
    return tuning
