"""One pass over new rows, and all that it finds."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT
from foldwise.data.drift import Drift
from foldwise.data.shift import Change
from foldwise.evaluation.streaming.file_tally import codes_of, unknown_labels
from foldwise.model.monitor import ShiftMonitor
from foldwise.model.predictor import Predictor
from foldwise.model.promise import Answers
from foldwise.model.scoring import answers
from foldwise.runtime.arrays import Ints, softmax
from foldwise.runtime.messages import Finding, listed
from foldwise.validation.against import Comparison, ComparisonTally
from foldwise.validation.calibration import CalibrationCheck, DecisionCurve
from foldwise.validation.drift import PROBE_ROWS, ColumnDrift, ranked_drift
from foldwise.validation.groups import Breakdown, GroupTally
from foldwise.validation.measures import Yardstick
from foldwise.validation.sources import RowSource
from foldwise.validation.tally import UNKNOWN, UNLABELLED, AnswerTally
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
    yardstick: Yardstick
    source: str | None
    n_labelled: int
    answers: Answers
    answer_changes: list[Change] | None
    drift: list[ColumnDrift] | None
    measures: dict[str, CheckedMeasure] | None
    calibration: CalibrationCheck | None
    decision_curve: DecisionCurve | None
    breakdowns: list[Breakdown]
    comparison: Comparison | None
    findings: list[Finding]
    objection: str | None
    has_training_rows: bool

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
        judged = [self.measures[name].verdict for name in self.yardstick.judged if self.measures]
        if WORSE in judged:
            return WORSE
        if self.objection is not None:
            return UNUSABLE
        if self.has_training_rows:
            return TRAINING_ROWS
        if judged:
            return judged[0]
        return TOO_FEW if self.has_drifted is False and self.answers.n_rows < FEWEST_ROWS else None

    @property
    def has_passed(self) -> bool:
        return not self.has_drifted and self.verdict in (AS_PROMISED, None)


def assess(
    predictor: Predictor, source: RowSource, old: Predictor | None = None, metric: str | None = None
) -> Assessment:
    yardstick = Yardstick.of(predictor, metric)
    monitor, oddities = ShiftMonitor(predictor), Drift(predictor.schema, predictor.origin.profile)
    tally, labels, groups = AnswerTally(yardstick), _LabelCoder(yardstick), dict[str, GroupTally]()
    rival = ComparisonTally(old, predictor.classes, yardstick) if old else None
    seen = TrainingRowsCheck(predictor.schema, monitor.trained) if monitor.trained else None
    probe = None
    for batch in source:
        table = batch.table
        if probe is None:
            probe = table.take(np.random.default_rng(0).permutation(len(table))[:PROBE_ROWS])
        codes, numbers = answers(predictor, table)
        truth = labels.codes(batch.labels, len(table))
        oddities.add(table)
        monitor.add(table, codes, numbers if yardstick.gives_probabilities else softmax(numbers))
        tally.add(truth, codes, numbers)
        if seen is not None:
            seen.add(table)
        for column, values in batch.by.items():
            groups.setdefault(column, GroupTally(column, yardstick)).add(
                values, truth, codes, numbers
            )
        if rival is not None and batch.old_table is not None:
            rival.add(batch.old_table, batch.places, truth, codes, numbers)
    assert probe is not None and monitor.answers is not None
    findings = [*source.findings, *oddities.findings, *labels.findings(source.target, tally)]
    changes, ranking = monitor.column_changes(), tally.ranking()
    yardstick, unusable = yardstick.settled(tally.class_rows), objection(predictor)
    has_training_rows = bool(seen and monitor.counts and seen.recognises(monitor.counts))
    measures = None
    if tally.n_labelled:
        measures = checked_measures(yardstick, tally, predictor.origin.promise)
        if unusable or has_training_rows:
            measures = _overruled(measures, UNUSABLE if unusable else TRAINING_ROWS)
    return Assessment(
        predictor=predictor,
        yardstick=yardstick,
        source=source.name,
        n_labelled=tally.n_labelled,
        answers=monitor.answers,
        answer_changes=monitor.answer_changes(),
        drift=None if changes is None else ranked_drift(predictor, changes, probe),
        measures=measures,
        calibration=tally.calibration(),
        decision_curve=DecisionCurve.of(ranking)
        if ranking and len(yardstick.classes) == 2
        else None,
        breakdowns=[each.breakdown(yardstick.metric) for each in groups.values()],
        comparison=rival.comparison(tally, yardstick.metric, source.unit) if rival else None,
        findings=[*findings, *_of_the_model(predictor, yardstick, tally)],
        objection=unusable,
        has_training_rows=has_training_rows,
    )


def _overruled(measures: dict[str, CheckedMeasure], verdict: str) -> dict[str, CheckedMeasure]:
    """A broken promise still counts, where a kept one shows nothing."""
    return {
        name: each if each.verdict in (WORSE, None) else replace(each, verdict=verdict)
        for name, each in measures.items()
    }


class _LabelCoder:
    """Turns labels into true codes, and counts those that are no class of the model."""

    def __init__(self, yardstick: Yardstick) -> None:
        self._classes = yardstick.classes.tolist()
        self._unknown: Counter[str] = Counter()

    def codes(self, labels: pl.Series | None, n_rows: int) -> Ints:
        if labels is None:
            return np.full(n_rows, UNLABELLED)
        truth = np.where(labels.is_null().to_numpy(), UNLABELLED, codes_of(labels, self._classes))
        strangers = labels.filter(truth == UNKNOWN)
        if len(self._unknown) > CLASS_LIMIT:  # Enough to quote.
            self._unknown[next(iter(self._unknown))] += len(strangers)
        else:
            self._unknown.update(strangers.to_list())
        return truth

    def findings(self, target: str | None, tally: AnswerTally) -> list[Finding]:
        found, present = [], np.flatnonzero(tally.class_rows)
        if self._unknown:
            strangers, n_rows = sorted(self._unknown), self._unknown.total()
            found.append(
                unknown_labels(target, strangers, n_rows, self._classes, bool(len(present)))
            )
        if len(present) == 1:
            message = (
                f"Of the model's classes, only {listed([self._classes[present[0]]])} occurs. Some "
                "measures are undefined, and the rest were promised for a mix of classes."
            )
            found.append(Finding("one_class", target, message))
        return found


def _of_the_model(predictor: Predictor, yardstick: Yardstick, tally: AnswerTally) -> list[Finding]:
    """What the model's making leaves unchecked, or checked in another way than its study's."""
    profile, promise, notes = predictor.origin.profile, predictor.origin.promise, {}
    if profile is None or profile.distribution is None:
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
        if promise.scorer is not None and yardstick.metric == promise.names[0]:
            notes["other_metric"] = (
                f"The study ranked by {promise.scorer}, a function that a model cannot hold, so "
                f"the verdict goes by {promise.names[0]}."
            )
        if promise.was_weighted:
            notes["unweighted"] = (
                "The study weighted its rows. Here each row counts once, in the measures and in "
                "what was promised, which therefore differs from the study's estimate."
            )
    if tally.n_labelled and yardstick.judged and yardstick.metric not in yardstick.judged:
        notes["other_metric"] = (
            f"The model holds no promise of {yardstick.metric} that can be tested, so the verdict "
            f"goes by {yardstick.judged[0]}."
        )
    return [Finding(kind, None, message) for kind, message in notes.items()]
