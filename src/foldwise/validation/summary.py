"""An assessment in a few sentences, and as the content of validation.json."""

import math
from typing import Any

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.explanation.wording import capitalised, in_a_row
from foldwise.monitoring.promise import Answers
from foldwise.runtime.messages import counted, listed
from foldwise.study.results.verdict import p_text
from foldwise.validation.against import Comparison
from foldwise.validation.assessment import Assessment
from foldwise.validation.calibration import CalibrationCheck
from foldwise.validation.criteria import has_interval
from foldwise.validation.drift import changes_as_dict
from foldwise.validation.groups import SELECTION_RATE, Breakdown, breakdowns_as_dict
from foldwise.validation.verdicts import (
    FEWEST_OF_OTHER_CLASSES,
    FEWEST_ROWS,
    TOO_FEW,
    TRAINING_ROWS,
    UNUSABLE,
    WORSE,
    CheckedMeasure,
)

VALIDATION_FORMAT = 1
_COLUMNS_DESCRIBED = 3
_VISIBLE_BIAS = 0.01
_WITHOUT_EVIDENCE = {
    UNUSABLE: "This model is not to be used.",
    TRAINING_ROWS: "These are the training rows, wholly or in large part.",
    TOO_FEW: "Too few rows to tell.",
}


def headline(found: Assessment) -> str:
    drift = {None: "drift cannot be tested", True: "the rows have drifted", False: "no drift"}
    said = drift[found.has_drifted]
    if found.verdict in _WITHOUT_EVIDENCE:
        also = " The rows have drifted." if found.has_drifted else ""
        return _WITHOUT_EVIDENCE[found.verdict] + also
    if found.verdict is None:
        why = "No promise can be checked" if found.measures else "There are no labels to measure on"
        return f"{capitalised(said)}. {why}."
    if found.verdict == WORSE:
        return f"Worse than promised, {'and' if found.has_drifted else 'with'} {said}."
    return f"As promised, {'but' if found.has_drifted else 'with'} {said}."


def details(found: Assessment) -> list[str]:
    constraint = [] if found.constraint is None else [str(found.constraint)]
    sentences = [*_of_evidence(found), *constraint, *_of_measures(found), *_of_drift(found)]
    if found.calibration is not None:
        sentences.append(of_calibration(found.calibration))
    sentences += map(of_breakdown, found.breakdowns)
    if found.comparison is not None:
        sentences.append(of_comparison(found.comparison, found.answers.n_rows))
    return sentences


def as_text(found: Assessment) -> str:
    return "\n  ".join([headline(found), *details(found)])


def with_range(estimate: Estimate, digits: int = 3) -> str:
    if math.isnan(estimate.value):
        return "-"
    value, low, high = (f"{x:z.{digits}f}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})" if has_interval(estimate) else value


def of_calibration(check: CalibrationCheck) -> str:
    positive, slope = check.curve.positive, check.slope
    about = "the likeliest class" if positive is None else listed([positive])
    line = f"Calibration slope {with_range(slope, 2)}, where 1 is ideal"
    if slope.reason:
        line = f"There is no calibration slope, as {slope.reason}"
    return (
        f"{line}. The mean probability of {about} is {check.predicted:.1%}, and it came true in "
        f"{check.observed:.1%} of rows."
    )


def of_breakdown(breakdown: Breakdown) -> str:
    disparities, spans = breakdown.disparities(), []
    for disparity in (
        disparities[name] for name in (breakdown.metric, SELECTION_RATE) if name in disparities
    ):
        low, high = (
            f"{group.measures[disparity.measure].value:.3f} for {listed([group.name])}"
            for group in (disparity.lowest, disparity.highest)
        )
        judged = "a clear gap" if disparity.size.low > 0 else "which chance can explain"
        if math.isnan(disparity.size.low):
            judged = "with no interval to judge that by"
        elif disparity.apart and disparity.size.low <= 0:
            names = in_a_row([listed([group.name]) for group in disparity.apart])
            judged = f"with a clear gap between {names}"
        spans.append(f"{disparity.size.title} runs from {low} to {high}, {judged}")
    n_small = sum(group.is_small for group in breakdown.groups)
    small = f" Too small to rank: {counted(n_small, 'group')}." if n_small else ""
    said = "; ".join(spans) or "there are no two groups to compare"
    return f"By {listed([breakdown.column])}: {said}.{small}"


def of_comparison(comparison: Comparison, n_rows: int) -> str:
    paired, n_changed = comparison.paired, len(comparison.changes)
    changed = f"decision changes in {n_changed:,} of {counted(n_rows, 'row')}."
    if paired is None or paired.verdict is None:
        return f"Against the old model, the {changed}"
    p_value = p_text(paired.test.p_value, "= ")
    return (
        f"Against the old model: {paired.verdict}, with {paired.new.title} {paired.new.value:.3f} "
        f"against {paired.old.value:.3f} (p {p_value}). The {changed}"
    )


def as_dict(found: Assessment) -> dict[str, Any]:
    measures, drift = found.measures, found.drift
    return {
        "format": VALIDATION_FORMAT,
        "rows": found.answers.n_rows,
        "labelled_rows": found.n_labelled,
        "passed": found.has_passed,
        "drifted": found.has_drifted,
        "metric": found.criteria.metric,
        "verdict": found.verdict,
        "summary": [headline(found), *details(found)],
        "measures": measures and {name: each.to_dict() for name, each in measures.items()},
        "calibration": found.calibration and found.calibration.to_dict(),
        "decision_curve": found.decision_curve and found.decision_curve.to_dict(),
        "lift": found.lift and found.lift.to_dicts(),
        "constraint": found.constraint and found.constraint.to_dict(),
        "drift": drift and [column.to_dict() for column in drift],
        "psi": found.psi,
        "answers": _answers_as_dict(found),
        **breakdowns_as_dict(found.breakdowns),
        "against": found.comparison and found.comparison.to_dict(),
        "warnings": [dict(vars(finding)) for finding in found.findings],
    }


def _answers_as_dict(found: Assessment) -> dict[str, Any]:
    def shares(answers: Answers) -> dict[str, Any]:
        totals = {"decisions": answers.called, "mean_probabilities": answers.expected}
        return {
            name: dict(zip(found.criteria.classes, (each / answers.n_rows).tolist(), strict=True))
            for name, each in totals.items()
        }

    promise, changes = found.predictor.origin.promise, found.answer_changes
    tested: dict[str, Any] = dict.fromkeys(["drifted", "p_value", "changes"])
    if changes is not None:
        tested = {"drifted": bool(found.answer_alarms)} | changes_as_dict(changes)
    return {"now": shares(found.answers), "held_out": promise and shares(promise.held_out)} | tested


def _of_evidence(found: Assessment) -> list[str]:
    sentences = [] if found.objection is None else [found.objection]
    if found.has_training_rows:
        sentences.append(
            "A model flatters itself on rows that it was trained on. Give only others."
        )
    if found.verdict == TOO_FEW and found.measures and found.criteria.judged:
        sentences.append(
            f"A verdict needs {FEWEST_ROWS} labelled rows, {FEWEST_OF_OTHER_CLASSES} of them "
            "outside the commonest class, and an interval that rules out a large fall. Add rows."
        )
    elif found.verdict == TOO_FEW:
        sentences.append(f"It takes {FEWEST_ROWS} rows or more to say that there is no drift.")
    return sentences


def _of_measures(found: Assessment) -> list[str]:
    measures, criteria = found.measures, found.criteria
    if not measures:
        return []
    broken = [name for name, each in measures.items() if each.verdict == WORSE]
    decisive = [name for name in criteria.judged if name in broken] or criteria.judged[:1]
    told = dict.fromkeys([criteria.metric, *decisive])
    sentences = [_of_measure(measures[name], found.n_labelled) for name in told]
    if others := [measures[name].now.title for name in broken if name not in told]:
        sentences.append(f"Of the other measures, worse than promised: {in_a_row(others)}.")
    return sentences


def _of_measure(checked: CheckedMeasure, n_rows: int) -> str:
    now, promised, expected = checked.now, checked.promised, checked.expected
    title, rows = capitalised(now.title), counted(n_rows, "labelled row")
    if math.isnan(now.value):
        return f"{title} is undefined on {rows}: {now.reason}."
    sentence = f"{title} is {with_range(now)} on {rows}"
    if promised is not None:
        sentence += f", against a promised {with_range(promised)}"
        if expected is not None and abs(expected - promised.value) >= _VISIBLE_BIAS:
            sentence += f", which comes to {expected:.3f} with so few rows of each class"
        if checked.verdict == WORSE and promised.low <= now.value <= promised.high:
            sentence += ". That is worse than the periods tested, though one period can fall so far"
    return f"{sentence}."


def _of_drift(found: Assessment) -> list[str]:
    drifted = [column for column in found.drift or () if column.alarms]
    sentences = [
        f"In {listed([column.column])}, the share of rows {column.alarms[0]}."
        for column in drifted[:_COLUMNS_DESCRIBED]
    ]
    if rest := [column.column for column in drifted[_COLUMNS_DESCRIBED:]]:
        sentences.append(f"Also drifted: {listed(rest)}.")
    if found.psi and "(total)" in found.psi:
        sentences.append(f"The points have a PSI of {found.psi['(total)']:.3f}.")
    return sentences + [f"The {change}." for change in found.answer_alarms]
