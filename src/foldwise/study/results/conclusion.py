"""From a study's held-out scores to its ranking, its estimate and its model."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.ordinal import ORDINAL_NAMES
from foldwise.evaluation.metrics.predictions import row_weights
from foldwise.runtime.progress import Progress
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import Problem
from foldwise.study.results.footprint import footprints
from foldwise.study.results.nested_selection import NestedSelection
from foldwise.study.results.outcome import Costs, Outcome, StorableModel
from foldwise.study.results.ranking import MethodResult, Ranker
from foldwise.study.tuning.refit import fold_panels
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import Candidate, Entrant, nearest_to_minimum

_FEWEST_CELLS_FOR_THREADS = 30_000  # In choosing, refitting and reporting.


def conclude(
    problem: Problem,
    objective: Objective,
    options: Options,
    store: ScoreStore,
    notes: list[str],
    progress: Progress,
) -> Outcome:
    design = store.design
    if store.failures and store.best_settings(design.final).keys() <= {BASELINE}:
        reasons = "; ".join(f"{name}: {why}" for name, why in store.failures.items())
        raise ValueError(f"Every method failed, so there is no model. Try others. {reasons}")
    n_threads = options.n_threads if problem.table.cells.size >= _FEWEST_CELLS_FOR_THREADS else 1
    selection = NestedSelection(problem, objective, options, store, n_threads)
    measure, ranker = objective.measure, selection.ranker
    withheld = options.withheld(problem.labels)
    permitted = [name for name in selection.methods if name not in withheld]
    shortlist = selection.shortlist(permitted)
    best = procedure = selection.procedure(shortlist, "best")
    if options.prefer == "simple":
        procedure = selection.procedure(shortlist, "simple")
    ranked = {**selection.methods, **shortlist}
    if BLEND in ranked and len(ranked[BLEND].final.parts) == 1:
        alone = ranked.pop(BLEND).final.parts[0].best_setting.grid.method
        notes = [*notes, f"blend is left out: its weights chose {alone} alone."]
    forecasts = {name: selection.forecast(each) for name, each in ranked.items()}
    forecast = selection.forecast(procedure)
    of_skill = Ranker(design, objective.measure_of_skill, problem.groups)
    p_value = of_skill.baseline_p_value(forecast.tested, forecasts[BASELINE].tested)
    params = {name: _params(each.final) for name, each in ranked.items()}
    finals = {name: ranked[name].final for name in selection.contenders(ranked)}
    contenders = {*nearest_to_minimum(finals), best.name}
    ranking = ranker.ranking(forecasts, params, contenders, best.name, p_value)
    rows = {row.name: row for row in ranking}
    of_best = None if best is procedure else selection.forecast(best).estimate(measure)
    with_rows = None
    if next(name for name in rows if name != BLEND) in withheld:
        with_rows = _estimate_with_rows(selection, procedure, objective, options)

    progress.say(f"Fitting {procedure.name} for the final model.")
    predictor, storable = selection.delivered(procedure, shortlist[procedure.name]), None
    if procedure.final.has_guests:
        ours = selection.shortlist(name for name in permitted if not store.learners[name].is_guest)
        stored = selection.procedure(ours, options.prefer)
        estimate = selection.forecast(stored).estimate(measure)
        row = MethodResult(stored.name, _params(stored.final), estimate, np.nan)
        storable = StorableModel(row, selection.delivered(stored, ours[stored.name]), stored.final)
    return Outcome(
        problem=problem,
        objective=objective,
        options=options,
        design=design,
        n_threads=n_threads,
        ranking=ranking,
        winner=rows[procedure.name],
        reference=rows[best.name],
        estimate=forecast.estimate(measure),
        estimate_of_best=of_best,
        estimate_with_rows=with_rows,
        forecast=forecast,
        withheld=withheld,
        footprints=footprints(problem, options, design, ranked, procedure.final, predictor),
        held_out_by_method={name: each.tested.repeats[0] for name, each in forecasts.items()},
        no_skill=selection.baseline,
        costs=_costs(objective, forecast),
        ordinal=_ordinal(problem, forecast),
        tuning=_tuning(store, objective, ranked),
        predictor=predictor,
        storable=storable,
        candidate=procedure.final,
        finals={name: each.final for name, each in ranked.items()},
        outer_candidates=shortlist[procedure.name].of_folds,
        fold_panels=fold_panels(problem, design, options.seed, n_threads),
        findings=list(problem.findings),
        notes=notes,
        failures=dict(store.failures),
        n_tasks=store.n_tasks,
        reused_tasks=store.n_reused,
    )


def _estimate_with_rows(
    selection: NestedSelection, procedure: Entrant, objective: Objective, options: Options
) -> Estimate | None:
    """What the study would give with no method withheld, if that is measurably better."""
    free = selection.procedure(selection.shortlist(selection.methods), options.prefer)
    with_rows, without = selection.tested(free).pooled, selection.tested(procedure).pooled
    is_better = objective.loss(with_rows) < objective.loss(without)
    if is_better and selection.can_tell(with_rows, without):
        return selection.forecast(free).estimate(objective.measure)
    return None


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


def _costs(objective: Objective, forecast: Forecast) -> Costs | None:
    matrix = objective.decision.costs
    if matrix is None:
        return None
    measure = measure_named("cost", objective.classes, costs=matrix)
    pooled = forecast.tested.predictions
    assert pooled.probabilities is not None
    always = np.average(matrix[pooled.truth], axis=0, weights=row_weights(pooled))
    return Costs(
        forecast.estimate(measure),
        measure(replace(pooled, predicted=pooled.probabilities.argmax(axis=1))),
        dict(zip(map(str, objective.classes), always.tolist(), strict=True)),
    )


def _ordinal(problem: Problem, forecast: Forecast) -> dict[str, Estimate]:
    classes, order = problem.labels.classes, problem.origin.order
    measures = [measure_named(name, classes, order=order) for name in ORDINAL_NAMES if order]
    return {each.name: forecast.estimate(each) for each in measures}


def _tuning(
    store: ScoreStore, objective: Objective, ranked: dict[str, Entrant]
) -> dict[str, list[tuple[Any, float]]]:
    outer, tuning = store.design.final, {}
    by_auc = objective.tunes_by_auc
    for name, best_settings in store.best_settings(outer).items():
        # Settings are compared before calibration, which can be worth points to a method.
        gain = ranked[name].final.loss - best_settings[0].loss
        shift = 0.0 if by_auc else np.nan_to_num(gain, neginf=0.0)
        tuning[name] = [
            (setting, (-1 if by_auc else objective.measure.sign) * float(loss + shift))
            for best_setting in best_settings
            for setting, loss in zip(
                best_setting.grid.settings, store.losses(best_setting.grid, outer), strict=True
            )
        ]
    return tuning
