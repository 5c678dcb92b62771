"""The study of a scorecard: what a validator asks beyond any study's results."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from foldwise.classifiers.scorecard.card import Card
from foldwise.evaluation.inference.held_out import held_out_test
from foldwise.evaluation.inference.intervals import Estimate, estimate
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import row_positions
from foldwise.model.points import points_table
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import counted, listed
from foldwise.runtime.progress import Progress
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.results import verdict
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import LEVEL
from foldwise.study.results.results_file import as_json
from foldwise.study.run import run_study


class Rival(NamedTuple):
    """The best of some other methods on a scorecard's folds, and the paired test of their Gini."""

    model: str
    gini: Estimate
    given_up: float
    p_value: float

    @classmethod
    def of(cls, outcome: Outcome, options: Options, progress: Progress) -> "Rival":
        """Folds depend only on the rows, their number and the seed, so a second study has them."""
        problem = replace(outcome.problem, monotone={})
        progress.say("Testing other methods on the same folds.")
        objective = Objective.of(problem, "roc_auc")
        rival = run_study(problem, objective, options, Progress(shown=False), None)
        gini = measure_named("gini", problem.labels.classes)
        theirs, ours = rival.forecast, outcome.forecast
        test = held_out_test(gini, theirs.tested, ours.tested, problem.groups)
        given_up = theirs.tested.mean(gini) - ours.tested.mean(gini)
        return cls(verdict.described(rival.winner), theirs.estimate(gini), given_up, test.p_value)

    def __str__(self) -> str:
        change = "gives up" if self.given_up > 0 else "gains"
        doubt = "" if self.p_value < LEVEL else ", which this much data cannot tell from none"
        return (
            f"Against {self.model}, at {self.gini.value:.3f} on the same folds, the card {change} "
            f"{abs(self.given_up):.3f} in Gini{doubt} (p {verdict.p_text(self.p_value, '= ')})."
        )


@dataclass(frozen=True, eq=False)
class Development:
    """A scorecard's study. `whole` is its model before it shed the columns that it left out."""

    outcome: Outcome
    whole: Predictor
    rival: Rival | None

    @classmethod
    def of(cls, outcome: Outcome, rivals: Options, progress: Progress) -> "Development":
        rival = Rival.of(outcome, rivals, progress) if len(rivals.learners) > 1 else None
        model, notes = _on_its_own_columns(outcome), outcome.notes
        wording = outcome.winner.params["wording"]
        if wording and (lacking := [name for name in model.schema.names if name not in wording]):
            notes = [*notes, f"there is no wording for {listed(lacking)}: reasons give the value."]
        whole, outcome = outcome.predictor, replace(outcome, predictor=model, notes=notes)
        if test := outcome.test:  # What is amiss in a column off the card changed no answer.
            unread = {*whole.schema.names} - {*model.schema.names}
            moot = [each for each in test.late_findings if each.column in unread]
            test = replace(test, late_findings=[f for f in test.late_findings if f not in moot])
            findings = [each for each in outcome.findings if each not in moot]
            outcome = replace(outcome, test=test, findings=findings)
        return cls(outcome, whole, rival)

    @property
    def card(self) -> Card:
        return self.whole.members[0].estimator._fitted.record

    @cached_property
    def measures(self) -> dict[str, dict[str, Estimate]]:
        """Gini and KS, for "held_out" rows and for any "test" rows."""
        classes, event = self.whole.classes, self.whole.classes[self.card.event]
        named = [measure_named(name, classes, positive=event) for name in ("gini", "ks")]
        found = {"held_out": {each.name: self.outcome.forecast.estimate(each) for each in named}}
        if test := self.outcome.test:
            said = [test.predictions]
            found["test"] = {each.name: estimate(each, said, is_one_model=True) for each in named}
        return found

    @cached_property
    def psi(self) -> dict[str, float]:
        """From training to the test rows: of the total in tenths, and of each column's lines."""
        if self.outcome.test is None:
            return {}
        schema = self.whole.members[0].estimator._fitted.schema
        problem, test = self.outcome.problem, self.outcome.test
        said, before = test.predictions, None
        if said.weights is not None:  # Or else neither side is weighted.
            before = self.card.tallies(problem.table.recoded(schema), problem.weights)
        now = self.card.tallies(test.table.take(row_positions(said)).recoded(schema), said.weights)
        return self.card.psi(schema, now, before)

    @property
    def contents(self) -> str:
        names = [self.whole.schema.names[each.binning.column] for each in self.card.used]
        if not names:
            return "No column is strong enough for the card, so every row gets the same points."
        size = sum(len(each.points) for each in self.card.used)
        return f"The card has {size} lines on {counted(len(names), 'column')}: {listed(names, 3)}."

    @property
    def performance(self) -> list[str]:
        leads = {"held_out": "Expect", "test": "The test rows give"}
        found = [f"{leads[rows]} {m['gini']} and {m['ks']}." for rows, m in self.measures.items()]
        if self.psi:
            found.append(f"Their points have a PSI of {self.psi['(total)']:.3f}.")
        return [*found, str(self.rival)] if self.rival else found

    def to_dict(self) -> dict[str, Any]:
        card, against = points_table(self.whole).to_dicts(), self.rival and self.rival._asdict()
        return dict(as_json(self.measures | {"card": card, "psi": self.psi, "against": against}))


def _on_its_own_columns(outcome: Outcome) -> Predictor:
    """The study's model, no longer asking new rows for the columns that its card left out."""
    predictor, (member,) = outcome.predictor, outcome.predictor.members
    fitted, estimator = member.estimator._fitted, member.estimator._with({})
    panel = sorted(each.binning.column for each in fitted.record.used) or [0]
    schema, origin = outcome.problem.inputs(panel)
    kept = (fitted.record.characteristics[column] for column in panel)
    moved = (replace(each, binning=replace(each.binning, column=i)) for i, each in enumerate(kept))
    card = replace(fitted.record, characteristics=tuple(moved))
    seen = replace(schema, columns=tuple(fitted.schema.columns[column] for column in panel))
    estimator.fitted_ = replace(fitted, schema=seen, form=card.form(seen), record=card)
    return replace(
        predictor,
        schema=schema,
        members=(replace(member, estimator=estimator),),
        origin=replace(origin, promise=predictor.origin.promise),
    )
