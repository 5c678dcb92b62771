"""From a study's held-out scores to its ranking, its estimate and its model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.inference.significance import paired_rows_test
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.ordinal import ORDINAL_NAMES
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.evaluation.resampling.design import FoldScores, OuterFold
from foldwise.model.conformal import SetCutoffs
from foldwise.model.predictor import Predictor
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import thread_map
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Costs, Outcome, StorableModel
from foldwise.study.results.promise import with_promise
from foldwise.study.results.ranking import LEVEL, MethodResult, Ranker
from foldwise.study.tuning.refit import baseline_cutoffs, refitted
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import (
    STORABLE_BLEND,
    Candidate,
    candidates,
    no_skill,
    predictions_on,
    simplest_best,
)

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
    selection = _NestedSelection(problem, objective, options, store, n_threads)
    final, ranker, measure = selection.final, selection.ranker, objective.measure
    names = [name for name in final if name != STORABLE_BLEND]
    is_simple = options.prefer == "simple"
    chosen = selection.choices(names, is_simple)
    best_chosen = selection.choices(names, False)
    if BLEND in final and len(final[BLEND].parts) == 1:
        alone = final[BLEND].parts[0].best_setting.grid.method
        notes = [*notes, f"blend is left out: its weights chose {alone} alone."]
        names.remove(BLEND)
    forecasts = {name: selection.forecast(name) for name in names}
    p_value = ranker.baseline_p_value(selection.tested(chosen), forecasts[BASELINE].tested)
    params = {name: _params(final[name]) for name in names}
    ranking = ranker.ranking(forecasts, params, selection.contenders(names), p_value)
    winner = ranking[0]
    if is_simple:
        simplest = selection.simplest(design.final, final, selection.contenders(names), winner.name)
        winner = next(row for row in ranking if row.name == simplest)
    procedure, of_best = selection.forecast(winner.name, chosen), None
    if is_simple:
        of_best = selection.forecast(ranking[0].name, best_chosen).estimate(measure)

    progress.say(f"Fitting {winner.name} for the final model.")
    predictor = selection.delivered(winner.name, procedure)
    storable = selection.storable() if final[winner.name].has_guests else None
    return Outcome(
        problem=problem,
        objective=objective,
        options=options,
        design=design,
        n_threads=n_threads,
        ranking=ranking,
        winner=winner,
        estimate=procedure.estimate(measure),
        estimate_of_best=of_best,
        forecast=procedure,
        held_out_by_method={name: each.tested.repeats[0] for name, each in forecasts.items()},
        no_skill=selection.baseline,
        costs=_costs(objective, procedure),
        ordinal=_ordinal(problem, procedure),
        tuning=_tuning(store, objective, final),
        predictor=predictor,
        storable=storable,
        candidate=final[winner.name],
        outer_candidates=[found[winner.name] for found in selection.of_folds],
        findings=list(problem.findings),
        notes=notes,
        failures=dict(store.failures),
        n_tasks=store.n_tasks,
        reused_tasks=store.n_reused,
    )


class _NestedSelection:
    """The candidates of every outer fold, and of the final choice."""

    def __init__(
        self,
        problem: Problem,
        objective: Objective,
        options: Options,
        store: ScoreStore,
        n_threads: int,
    ) -> None:
        self._problem, self._objective, self._store = problem, objective, store
        self._seed, self._n_threads = options.seed, n_threads
        design = self._design = store.design
        *self.of_folds, self.final = thread_map(
            lambda outer: candidates(store, outer, problem, objective, options.blend),
            design.all_folds,
            n_threads,
        )
        self.ranker = Ranker(design, objective.measure, problem.groups)
        self.baseline = no_skill(design, design.final, problem, objective)

    def contenders(self, names: Sequence[str]) -> list[str]:
        """The baseline may win only where the user's decision rule would give its answer.

        Always answering yes can have the best F1 or recall, and is still no model to deliver.
        """
        rule, decision = self.baseline, self.final[BASELINE].decision
        may_win = not rule.is_perfect and rule.constant == decision.codes(rule.shares[None])[0]
        return [name for name in names if name != BASELINE or may_win] or [BASELINE]

    def forecast(self, name: str, chosen: Sequence[str] | None = None) -> Forecast:
        """For the final candidate `name`, where each outer fold has `chosen` it or another."""
        problem, design = self._problem, self._design
        if name == BASELINE and chosen is None:
            return Forecast(self._held_out(name), problem.groups, problem.times, is_tuned=True)
        chosen, on_fewer = chosen or [name] * len(self.of_folds), None
        if design.scheme.kind == "nested":
            # Each outer fold lends one inner fold, the next, so that every row comes once.
            folds = list(zip(design.outer_folds, self.of_folds, chosen, strict=True))
            on_fewer = HeldOut.of(
                [
                    self._on(outer.inner[place % len(outer.inner)], found[each])
                    for place, (outer, found, each) in enumerate(folds[: design.scheme.folds])
                ]
            )
        as_delivered = HeldOut.of([self._on(fold, self.final[name]) for fold in design.final.inner])
        return Forecast(
            self.tested(chosen),
            problem.groups,
            problem.times,
            as_delivered,
            on_fewer,
            is_tuned=True,
        )

    def _held_out(self, name: str) -> HeldOut:
        if name != BASELINE:
            return self.tested([name] * len(self.of_folds))
        design, problem = self._design, self._problem
        return self.ranker.held_out(
            [
                no_skill(design, outer, problem, self._objective).predictions(
                    problem.truths(design.rows(outer.test))
                )
                for outer in design.outer_folds
                if outer.test
            ]
        )

    def delivered(self, name: str, procedure: Forecast) -> Predictor:
        """The candidate refitted on all rows, with its sets and the promise of `procedure`."""
        predictor = refitted(self._problem, self.final[name], self._seed, self._n_threads)
        predictor = replace(predictor, sets=self._set_cutoffs(name, procedure))
        return with_promise(predictor, self._problem, self._objective, procedure)

    def _set_cutoffs(self, name: str, procedure: Forecast) -> SetCutoffs:
        """From the method's outer folds, lowered where its final calibration needs that.

        A tree gives few distinct probabilities, which each fold calibrates a little differently.
        A cutoff from those alone could just miss one that the final model gives to many rows.
        """
        if name == BASELINE:
            return baseline_cutoffs(self._problem)
        assert procedure.as_delivered is not None
        as_delivered = procedure.as_delivered.predictions
        return SetCutoffs.learn(self._held_out(name).predictions, as_delivered)

    def choices(self, names: Sequence[str], is_simple: bool) -> list[str]:
        """Whichever of `names` each outer fold chooses by its inner folds."""
        names, chosen = self.contenders(names), []
        for outer, found in zip(self._design.outer_folds, self.of_folds, strict=True):
            best = simplest_best({name: found[name].loss for name in names})
            chosen.append(self.simplest(outer, found, names, best) if is_simple else best)
        return chosen

    def simplest(
        self, outer: OuterFold, found: dict[str, Candidate], names: Sequence[str], best: str
    ) -> str:
        """The first of `names` that a paired test on the inner rows cannot tell from `best`.

        A test on so few folds' means would pass methods that are plainly worse.
        """

        def on_inner_rows(name: str) -> Predictions:
            return HeldOut.of([self._on(fold, found[name]) for fold in outer.inner]).pooled

        leader, measure = on_inner_rows(best), self._objective.measure
        for name in names[: names.index(best)]:
            test = paired_rows_test(measure, leader, on_inner_rows(name), self._problem.groups)
            if test.p_value >= LEVEL:
                return name
        return best

    def storable(self) -> StorableModel:
        """The best candidate without guests, with the estimate for choosing among those."""
        learners, measure = self._store.learners, self._objective.measure
        names = [n for n in self.final if n != BLEND and not (n and learners[n].is_guest)]
        best = simplest_best(
            {
                name: measure.sign * self._held_out(name).mean(measure)
                for name in self.contenders(names)
                if name != STORABLE_BLEND or len(self.final[name].parts) > 1
            }
        )
        procedure = self.forecast(best, self.choices(names, False))
        estimate = procedure.estimate(measure)
        row = MethodResult(best or BLEND, _params(self.final[best]), estimate, np.nan)
        return StorableModel(row, self.delivered(best, procedure))

    def tested(self, chosen: Sequence[str]) -> HeldOut:
        """Each outer fold's test rows, as answered by the candidate chosen for it."""
        folds = zip(self._design.outer_folds, self.of_folds, chosen, strict=True)
        return self.ranker.held_out(
            [self._on(outer.test, found[name]) for outer, found, name in folds if outer.test]
        )

    def _on(self, fold: FoldScores, candidate: Candidate) -> Predictions:
        return predictions_on(self._store, [fold], candidate, self._problem)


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
