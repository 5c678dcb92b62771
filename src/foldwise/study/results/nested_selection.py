"""The choice of what to deliver, made in every outer fold so that its test rows can judge it.

There is one rule for what may be delivered: a `shortlist` is drawn from the permitted methods
alone, blend included, and the same `procedure` then chooses from it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.inference.significance import paired_rows_test
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.design import FoldScores, OuterFold
from foldwise.model.conformal import SetCutoffs
from foldwise.model.predictor import Predictor
from foldwise.runtime.threads import thread_map
from foldwise.study.methods import BASELINE, BLEND, SCORECARD
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import Problem
from foldwise.study.results.promise import with_promise
from foldwise.study.results.ranking import LEVEL, Ranker
from foldwise.study.tuning.refit import baseline_cutoffs, refitted
from foldwise.study.tuning.score_store import ScoreStore
from foldwise.study.tuning.selection import (
    Candidate,
    Entrant,
    FoldCandidates,
    nearest_to_minimum,
    no_skill,
    predictions_on,
    simplest_best,
)

_LEAST_BLEND_GAIN = 0.002
"""The share of the best method's log loss that a blend must save, if it scores no better."""


Shortlist = Mapping[str, Entrant]
"""Simplest first."""
Answers = Callable[[str], Predictions]
"""Each entrant's predictions for the same rows, by its name."""


class NestedSelection:
    """A study's tuned `methods`, and the choices, forecasts and models that follow from them."""

    def __init__(
        self,
        problem: Problem,
        objective: Objective,
        options: Options,
        store: ScoreStore,
        n_threads: int,
    ) -> None:
        self._problem, self._objective, self._store = problem, objective, store
        self._options, self._n_threads = options, n_threads
        design = self._design = store.design
        self._folds = thread_map(
            lambda outer: FoldCandidates(store, outer, problem, objective),
            design.all_folds,
            n_threads,
        )
        self.methods = {
            name: Entrant(name, [fold.methods[name] for fold in self._folds[:-1]], final)
            for name, final in self._folds[-1].methods.items()
        }
        self.ranker = Ranker(design, objective.measure, problem.groups)
        self.baseline = no_skill(design, design.final, problem, objective)
        self._tested = {self.methods[BASELINE]: self._tested_without_skill()}

    def shortlist(self, permitted: Iterable[str]) -> Shortlist:
        """These methods, and a blend of them if the study has one."""
        found = {name: self.methods[name] for name in permitted}
        if self._options.blend and len(names := found.keys() - {BASELINE}) > 1:
            *of_folds, final = thread_map(lambda f: f.blend(names), self._folds, self._n_threads)
            found[BLEND] = Entrant(BLEND, of_folds, final)
        return found

    def contenders(self, names: Iterable[str]) -> list[str]:
        """The baseline may win only where the user's decision rule would give its answer.

        Always answering yes can have the best F1 or recall, and is still no model to deliver.
        """
        if SCORECARD in self.methods:  # It was asked for, so it is delivered, whatever the verdict.
            return [SCORECARD]
        rule, decision = self.baseline, self.methods[BASELINE].final.decision
        may_win = not rule.is_perfect and rule.constant == decision.codes(rule.shares[None])[0]
        may_win &= decision.constraint is None
        return [name for name in names if name != BASELINE or may_win] or [BASELINE]

    def procedure(self, shortlist: Shortlist, prefer: str) -> Entrant:
        """Each outer fold chooses by its inner folds, and the final choice is by the outer ones."""
        names, measure = self.contenders(shortlist), self._objective.measure
        of_folds = []
        for place, outer in enumerate(self._design.outer_folds):
            found = nearest_to_minimum({name: shortlist[name].of_folds[place] for name in names})
            answers = cache(partial(self._on_inner_rows, outer, found))
            name = self._best(found, {name: found[name].loss for name in found}, answers)
            if prefer == "simple":
                name = self._simplest([*found], name, answers)
            of_folds.append(found[name])

        found = nearest_to_minimum({name: shortlist[name].final for name in names})
        names = [*found]
        tested = {name: self.tested(shortlist[name]) for name in names}
        losses = {name: measure.sign * tested[name].mean(measure) for name in names}
        name = self._best(found, losses, lambda name: tested[name].pooled)
        if prefer == "simple":
            answers = cache(partial(self._on_inner_rows, self._design.final, found))
            name = self._simplest(names, name, answers)
        return Entrant(name, of_folds, found[name])

    def _best(
        self, found: Mapping[str, Candidate], losses: Mapping[str, float], answers: Answers
    ) -> str:
        """The blend, unless it adds nothing to the best single method or is shown to be worse.

        Of many methods' noisy scores, one is often above the blend's by luck alone.
        """
        if len(found) == 1:
            return next(iter(found))
        single = simplest_best({name: loss for name, loss in losses.items() if name != BLEND})
        if BLEND not in found or len(found[BLEND].parts) == 1:
            return single
        if simplest_best({name: losses[name] for name in (single, BLEND)}) == BLEND:
            return BLEND
        measure = self._objective.measure
        is_perfect = np.isclose(losses[single], min(measure.sign * end for end in measure.bounds))
        is_sharper = found[BLEND].log_loss < (1 - _LEAST_BLEND_GAIN) * found[single].log_loss
        if single == BASELINE or is_perfect or not is_sharper:
            return single
        return single if self.can_tell(answers(single), answers(BLEND)) else BLEND

    def _simplest(self, names: list[str], best: str, answers: Answers) -> str:
        """The first of `names` that cannot be told from `best`."""
        simpler = names[: names.index(best)]
        return next((n for n in simpler if not self.can_tell(answers(best), answers(n))), best)

    def can_tell(self, first: Predictions, second: Predictions) -> bool:
        """Whether a paired test on the rows parts two models.

        A test on so few folds' means would pass methods that are plainly worse.
        """
        test = paired_rows_test(self._objective.measure, first, second, self._problem.groups)
        return not test.p_value >= LEVEL  # With too little to test, go by the scores.

    def tested(self, entrant: Entrant) -> HeldOut:
        """Each outer fold's test rows, as answered by the entrant's candidate for that fold."""
        if entrant not in self._tested:
            folds = zip(self._design.outer_folds, entrant.of_folds, strict=True)
            answers = [self._on(outer.test, candidate) for outer, candidate in folds if outer.test]
            self._tested[entrant] = self.ranker.held_out(answers)
        return self._tested[entrant]

    def forecast(self, entrant: Entrant) -> Forecast:
        """What the entrant's final candidate will score on new rows."""
        problem, design = self._problem, self._design
        forecast = Forecast(self.tested(entrant), problem.groups, problem.times, is_tuned=True)
        if entrant is self.methods[BASELINE]:
            return forecast
        if design.scheme.kind == "nested":
            # Each outer fold lends its first inner fold, so that the rows come about once each.
            on_fewer = [
                self._on(outer.inner[0], entrant.of_folds[place])
                for place, outer in enumerate(design.outer_folds[: design.scheme.folds])
            ]
            forecast = replace(forecast, on_fewer=HeldOut.of(on_fewer))
        as_delivered = HeldOut.of([self._on(fold, entrant.final) for fold in design.final.inner])
        return replace(forecast, as_delivered=as_delivered)

    def delivered(self, procedure: Entrant, winner: Entrant) -> Predictor:
        """The procedure's choice, `winner`, refitted on all rows with its sets and its promise.

        Cutoffs of sets come from the outer folds, lowered where the final calibration needs that.
        A tree gives few distinct probabilities, which each fold calibrates a little differently,
        so a cutoff from those alone could just miss one that the final model gives to many rows.
        """
        problem, forecast = self._problem, self.forecast(procedure)
        predictor = refitted(problem, winner.final, self._options, self._n_threads)
        if winner.name == BASELINE:
            sets = baseline_cutoffs(problem)
        else:
            assert forecast.as_delivered is not None
            as_delivered = forecast.as_delivered.predictions
            sets = SetCutoffs.learn(self.tested(winner).predictions, as_delivered)
        return with_promise(replace(predictor, sets=sets), problem, self._objective, forecast)

    def _tested_without_skill(self) -> HeldOut:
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

    def _on_inner_rows(
        self, outer: OuterFold, found: Mapping[str, Candidate], name: str
    ) -> Predictions:
        return HeldOut.of([self._on(fold, found[name]) for fold in outer.inner]).pooled

    def _on(self, fold: FoldScores, candidate: Candidate) -> Predictions:
        return predictions_on(self._store, [fold], candidate, self._problem)
