"""One pass over new rows, and all that it finds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.evaluation.metrics.curves import Lift
from foldwise.model.batch import Batch, ScoringPass
from foldwise.model.constraint import ConstraintCheck
from foldwise.model.points import card_of
from foldwise.model.predictor import Predictor
from foldwise.monitoring.changes import Change
from foldwise.monitoring.promise import Answers
from foldwise.monitoring.tally import Tally
from foldwise.runtime.messages import Finding, listed
from foldwise.validation.against import Comparison, ComparisonTally
from foldwise.validation.calibration import CalibrationCheck, DecisionCurve
from foldwise.validation.criteria import Criteria
from foldwise.validation.drift import PROBE_ROWS, ColumnDrift, ranked_drift
from foldwise.validation.groups import Breakdown, GroupTally
from foldwise.validation.training_rows import TrainingRowsCheck
from foldwise.validation.verdicts import (
    AS_PROMISED,
    FEWEST_ROWS,
    TOO_FEW,
    TRAINING_ROWS,
    UNUSABLE,
    WORSE,
    CheckedMeasure,
    checked_measures,
    objection,
)


@dataclass(frozen=True, eq=False)
class Assessment:
    """A model against new rows. A part is None, or empty, where it does not apply."""

    predictor: Predictor
    criteria: Criteria
    n_labelled: int
    answers: Answers
    answer_changes: list[Change] | None
    drift: list[ColumnDrift] | None
    psi: dict[str, float] | None
    measures: dict[str, CheckedMeasure] | None
    calibration: CalibrationCheck | None
    decision_curve: DecisionCurve | None
    lift: Lift | None
    constraint: ConstraintCheck | None
    breakdowns: list[Breakdown]
    comparison: Comparison | None
    findings: list[Finding]
    objection: str | None
    has_training_rows: bool
    source: str | None = None

    def of_source(self, name: str | None, noticed: list[Finding]) -> "Assessment":
        """With the name of the rows' file, and what was `noticed` in reading them."""
        return replace(self, source=name, findings=[*noticed, *self.findings])

    @property
    def has_drifted(self) -> bool | None:
        if self.drift is None:
            return None
        return any(column.alarms for column in self.drift) or bool(self.answer_alarms)

    @property
    def answer_alarms(self) -> list[Change]:
        return [change for change in self.answer_changes or () if change.is_alarm]

    @property
    def verdict(self) -> str | None:
        """The gravest that applies. None if there are rows enough, but no promise or no labels."""
        judged = [self.measures[name].verdict for name in self.criteria.judged if self.measures]
        if WORSE in judged:
            return WORSE
        if self.objection is not None:
            return UNUSABLE
        if self.has_training_rows:
            return TRAINING_ROWS
        if self.constraint and self.constraint.rule.minimum_of and TOO_FEW in judged:
            return TOO_FEW
        if judged:
            return judged[0]
        return TOO_FEW if self.has_drifted is False and self.answers.n_rows < FEWEST_ROWS else None

    @property
    def has_passed(self) -> bool:
        return not self.has_drifted and self.verdict in (AS_PROMISED, None)


def assess(
    predictor: Predictor, batches: Iterable[Batch], old: Predictor | None, metric: str | None
) -> Assessment:
    criteria, scoring = Criteria.of(predictor, metric), ScoringPass(predictor)
    monitor, tally, groups = scoring.drift, criteria.new_tally(), dict[str, GroupTally]()
    rival = ComparisonTally(old, predictor.classes, criteria, tally) if old else None
    seen = TrainingRowsCheck(predictor.schema, monitor.trained) if monitor.trained else None
    probe, card, on_card = None, card_of(predictor), []
    for scored in scoring.over(batches):
        table = scored.batch.table
        if probe is None:
            probe = table.take(np.random.default_rng(0).permutation(len(table))[:PROBE_ROWS])
        tally.add(scored.truth, scored.codes, scored.scores)
        if seen is not None:
            seen.add(table)
        if card is not None:
            on_card.append(card.tallies(table.recoded(predictor.schema)))
        for column in scored.batch.beside:
            groups.setdefault(column, GroupTally(column, criteria)).add(scored)
        if rival is not None:
            rival.add(scored)
    assert probe is not None and monitor.answers is not None
    findings = [*monitor.findings, *scoring.labels.findings(tally)]
    if len(present := criteria.classes[tally.class_rows > 0]) == 1:
        message = (
            f"Of the model's classes, only {listed(present)} occurs. Some measures are undefined, "
            "and the rest were promised for a mix of classes."
        )
        findings.append(Finding("one_class", scoring.labels.column, message))
    changes, ranking = monitor.column_changes(), tally.ranking(criteria.positive)
    criteria, unusable = criteria.settled(tally.class_rows), objection(predictor)
    has_training_rows = bool(seen and seen.recognises(monitor.counts))
    is_pair, on_lines = len(criteria.classes) == 2, [*map(sum, zip(*on_card, strict=True))]
    measures = lift = constraint = None
    if tally.n_labelled:
        scores, rule = criteria.scorecard(tally), predictor.decision
        lift = scores.lift()
        constraint = ConstraintCheck.of(rule, criteria.options["positive"], scores.estimate)
        measures = checked_measures(criteria, tally, predictor.origin.promise)
        if constraint and (name := rule.minimum_of) and not rule.shortfall:
            verdict = {True: AS_PROMISED, False: WORSE, None: TOO_FEW}[constraint.is_met]
            measures[name] = replace(measures[name], verdict=verdict)
            criteria = replace(criteria, judged=tuple(dict.fromkeys([*criteria.judged, name])))
        if unusable or has_training_rows:
            measures = _overruled(measures, UNUSABLE if unusable else TRAINING_ROWS)
    return Assessment(
        predictor=predictor,
        criteria=criteria,
        n_labelled=tally.n_labelled,
        answers=monitor.answers,
        answer_changes=monitor.answer_changes(),
        drift=None if changes is None else ranked_drift(predictor, changes, probe),
        psi=card.psi(predictor.schema, on_lines) if card else None,
        measures=measures,
        calibration=ranking and CalibrationCheck.of(ranking, criteria.options["positive"]),
        decision_curve=DecisionCurve.of(ranking) if ranking and is_pair else None,
        lift=lift,
        constraint=constraint,
        breakdowns=[each.breakdown(criteria.metric) for each in groups.values()],
        comparison=rival.comparison(criteria.metric) if rival else None,
        findings=[*findings, *_of_the_model(predictor, criteria, tally)],
        objection=unusable,
        has_training_rows=has_training_rows,
    )


def _overruled(measures: dict[str, CheckedMeasure], verdict: str) -> dict[str, CheckedMeasure]:
    """A broken promise still counts, where a kept one shows nothing."""
    return {
        name: each if each.verdict in (WORSE, None) else replace(each, verdict=verdict)
        for name, each in measures.items()
    }


def _of_the_model(predictor: Predictor, criteria: Criteria, tally: Tally) -> list[Finding]:
    """What the model's making leaves unchecked, or checked in another way than its study's."""
    summary, promise, notes = predictor.origin.summary, predictor.origin.promise, {}
    if summary is None or not summary.n_rows:
        notes["no_summary"] = (
            "This model holds no promise, and no summary of its training rows to test drift "
            "against. To get both, train it again with `foldwise compare` or `foldwise fit`."
        )
    elif promise is not None and not promise.is_for(predictor.decision):
        notes["other_decision"] = (
            "The decision rule has changed since training, so only the probabilities are held "
            "against what was promised."
        )
    elif promise is not None and tally.n_labelled:
        if promise.scorer is not None and criteria.metric == promise.names[0]:
            notes["other_metric"] = (
                f"The study ranked by {promise.scorer}, a function that a model cannot hold, so "
                f"the verdict goes by {promise.names[0]}."
            )
        if promise.was_weighted:
            notes["unweighted"] = (
                "The study weighted its rows. Here each row counts once, in the measures and in "
                "what was promised, which therefore differs from the study's estimate."
            )
    if tally.n_labelled and criteria.judged and criteria.metric not in criteria.judged:
        notes["other_metric"] = (
            f"The model holds no promise of {criteria.metric} that can be tested, so the verdict "
            f"goes by {criteria.judged[0]}."
        )
    return [Finding(kind, None, message) for kind, message in notes.items()]
