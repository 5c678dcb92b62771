"""The user's own test rows: checked before a study, and scored once after it."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.classifiers.baseline import Baseline
from foldwise.data.labels import matching_codes
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.user_rows import take_rows
from foldwise.data.weights import relative_weights
from foldwise.evaluation.inference.intervals import estimate
from foldwise.evaluation.metrics.measure_kinds import Measure
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.evaluation.resampling.folds import one_per_row, time_values
from foldwise.evaluation.resampling.inputs import indexable_rows
from foldwise.io.options import ReadOptions, Source
from foldwise.model.batch import Batch, ScoringPass
from foldwise.model.constraint import ConstraintCheck
from foldwise.model.decision import Decision
from foldwise.model.guests import GuestPredictor
from foldwise.model.predictor import Member, Predictor
from foldwise.monitoring.sketch import row_hashes
from foldwise.monitoring.summary import N_QUANTILES
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding, Message, Setting, counted, listed, message_of
from foldwise.schema.guest_rows import missing_markers
from foldwise.study.methods import BASELINE
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Outcome, OwnTestScore
from foldwise.validation.criteria import Criteria
from foldwise.validation.sources import given_batch, whole_file
from foldwise.validation.verdicts import checked_measures, widened

_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class OwnTest:
    """Labelled rows, typed as a problem's are. They stay outside it, so that no fit can see them.

    in_training : the numbers of those that have a training row's cells and label.
    X : the rows as given, for a scorer that reads them.
    """

    batch: Batch
    weights: Floats | None
    in_training: list[int]
    findings: list[Finding]
    X: Any = None

    @classmethod
    def given(cls, problem: Problem, test: Any) -> "OwnTest":
        """From a path, or (X, y) with any weights and then any groups."""
        if isinstance(test, str | os.PathLike):
            return cls.from_file(problem, test, ReadOptions())
        if not (isinstance(test, tuple | list) and len(test) in (2, 3, 4) and test[1] is not None):
            raise ValueError(Message(Setting("test"), " takes rows and labels: (X_test, y_test)."))
        X, y, weights, groups = (*test, None, None)[:4]
        try:
            batch, noticed = given_batch(stand_in(problem), None, X, y, None)
        except ValueError as error:
            raise ValueError(
                Message("The test rows cannot be used. ", message_of(error))
            ) from error
        batch = replace(batch, lines=batch.lines + 1)
        return replace(cls._checked(problem, batch, noticed, weights, groups), X=X)

    @classmethod
    def from_file(cls, problem: Problem, source: Source, options: ReadOptions) -> "OwnTest":
        """It has the training file's target, and may have its weights, time and groups."""
        roles = {role: name for role, name in problem.roles.items() if name and role != "folds"}
        batch, beside, context = whole_file(
            stand_in(problem), source, options, None, roles, are_needed=False
        )
        numbers = RowNumbers.of(batch.lines.to_numpy(), context.unit)
        times = time_values(beside.get("time"), len(batch.table), numbers)
        weights, groups = beside.get("sample_weight"), beside.get("groups")
        return cls._checked(problem, batch, context.findings, weights, groups, times)

    @classmethod
    def _checked(
        cls,
        problem: Problem,
        batch: Batch,
        noticed: list[Finding],
        weights: Any,
        groups: Any,
        times: Floats | None = None,
    ) -> "OwnTest":
        shared, findings = _in_training(problem, batch, times)
        if groups is not None and problem.given_groups is not None:
            findings += _groups_in_training(problem, groups, len(batch.table))
        known_at = np.inf if problem.times is None else problem.times.max() + problem.gap
        if times is not None and (n_early := np.count_nonzero(times <= known_at)):
            message = (
                f"{n_early:,} of the {counted(len(times), 'test row')} come before the last "
                "training label would be known, which may flatter the test. Test on later rows."
            )
            findings.append(Finding("early_test", problem.roles["time"], message))
        if "sample_weight" in problem.roles and weights is None:
            message = "The test rows have no weights, so each counts once, unlike the study's rows."
            findings.append(Finding("unweighted", None, message))
        weights = relative_weights(weights, len(batch.table), "The test rows' weight")
        return cls(batch, weights, shared, [*findings, *map(_of_test, noticed)])

    def added_to(self, outcome: Outcome) -> Outcome:
        score = self.score(outcome.predictor, outcome.objective.measure)
        findings = [*outcome.findings, *score.findings, *score.late_findings]
        return replace(outcome, test=score, findings=findings)

    def score(self, predictor: Predictor, measure: Measure) -> OwnTestScore:
        criteria, scoring = Criteria.of(predictor), ScoringPass(predictor, tests_drift=False)
        tally, table, parts = criteria.new_tally(), predictor.own_columns(self.batch.table), []
        for scored in scoring.over([replace(self.batch, table=table)]):
            tally.add(scored.truth, scored.codes, scored.scores)
            parts.append(
                Predictions(predictor.classes, scored.truth, scored.codes, None, scored.scores)
            )
        said = replace(Predictions.joined(parts), rows=np.arange(len(table)), weights=self.weights)
        said = said.take((said.truth >= 0) & (said.truth < len(said.classes)))
        promise = predictor.origin.promise
        checked = checked_measures(criteria, tally, promise)
        if isinstance(measure, ScorerMeasure):
            X = None if measure.X is None else indexable_rows(self.X)
            measure = replace(measure, X=X, is_weighted=self.weights is not None)
        found = estimate(measure, [said], is_one_model=True)
        if len(said) < tally.n_labelled and measure.name in checked:
            found = checked[measure.name].now  # Only a tally can count labels of no class.
        if promise is not None:
            found = widened(found, promise.design_effect**0.5, measure.bounds)
        constraint = ConstraintCheck.of(
            predictor.decision,
            criteria.options["positive"],
            lambda name: estimate(criteria.measure(name), [said], is_one_model=True),
        )
        noticed = [*scoring.drift.findings, *scoring.labels.findings(tally)]
        return OwnTestScore(
            n_rows=tally.n_labelled,
            estimate=found,
            verdict=checked.get(measure.name, checked[criteria.metric]).verdict,
            measures={name: each.to_dict() for name, each in checked.items()},
            constraint=constraint,
            in_training=self.in_training,
            findings=self.findings,
            late_findings=[*map(_of_test, noticed)],
            table=table,
            predictions=said,
        )


def _in_training(
    problem: Problem, batch: Batch, times: Floats | None
) -> tuple[list[int], list[Finding]]:
    """The numbers of the rows that have a training row's cells, label and time, and a warning."""
    assert batch.labels is not None
    classes, found = problem.labels.classes, batch.labels.unique().drop_nulls().sort()
    codes = dict(zip(found, matching_codes(found, classes).tolist(), strict=True))
    if max(codes.values(), default=-1) < 0:
        raise ValueError(
            f"No test row has one of the classes {listed(classes)}: their labels are "
            f"{listed(found) or 'all missing'}. Spell them as in the training rows."
        )
    truth = batch.labels.replace_strict(codes, default=-1).to_numpy().astype(np.uint64)
    tested = row_hashes(batch.table.recoded(problem.table.schema)) + truth
    trained = row_hashes(problem.table) + problem.labels.codes.astype(np.uint64)
    if times is not None and problem.times is not None:
        tested, trained = tested ^ times.view(np.uint64), trained ^ problem.times.view(np.uint64)
    if not (shared := batch.lines.filter(np.isin(tested, trained)).to_list()):
        return [], []
    numbers = ", ".join(map(str, shared[:_MOST_NAMED]))
    numbers += f" and {len(shared) - _MOST_NAMED:,} more" if shared[_MOST_NAMED:] else ""
    advice = "They flatter the test. Leave them out of one table."
    counts = np.unique(trained, return_counts=True)[1]
    if (repeated := counts[counts > 1].sum() / len(trained)) >= len(shared) / len(tested):
        advice = f"Chance may explain that: {repeated:.1%} of the training rows have such a twin."
    message = (
        f"{len(shared):,} of the {counted(len(tested), 'test row')} are also in training, with "
        f"the same cells and label: {batch.lines.name} {numbers}. {advice}"
    )
    return shared, [Finding("test_in_training", None, message)]


def _groups_in_training(problem: Problem, groups: Any, n_rows: int) -> list[Finding]:
    tested, trained = (
        pl.Series(one_per_row(each, size, "groups").astype(str)).str.strip_suffix(".0")
        for each, size in ((groups, n_rows), (problem.given_groups, len(problem)))
    )
    if not len(shared := tested.filter(tested.is_in(trained.implode()))):
        return []
    message = (
        f"{len(shared):,} of the {counted(n_rows, 'test row')} are in groups that are also in "
        f"training: {listed(shared.unique(maintain_order=True))}. The estimate is for new groups, "
        "so they may flatter the test. Leave those groups out of one table."
    )
    return [Finding("test_groups_in_training", problem.roles["groups"], message)]


def _of_test(finding: Finding) -> Finding:
    return replace(finding, message=Message("In the test rows: ", finding.message))


def stand_in(problem: Problem) -> Predictor:
    """A model that reads new rows as any of this problem's will."""
    table, labels = problem.table.without_texts(), problem.labels
    members = (Member(BASELINE, Baseline().fit(table, labels)),)
    fields = table.schema, members, Decision.of(labels.classes), problem.origin
    if problem.X is None:
        return Predictor(*fields)
    example = take_rows(problem.X, np.arange(min(len(table), N_QUANTILES)))
    return GuestPredictor(*fields, background=example, markers=missing_markers(problem.X))
