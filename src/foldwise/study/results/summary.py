"""A study on one screen, in the order of the report's four questions."""

import math
import shlex
import textwrap
from collections.abc import Callable
from pathlib import Path

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measure_kinds import TopClassesMeasure
from foldwise.model.constraint import percent
from foldwise.runtime.messages import Message, Setting, worded
from foldwise.runtime.terminal_text import aligned, printable
from foldwise.study.methods import BASELINE, BLEND, SCORECARD
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.results import verdict
from foldwise.study.results.advice import ACTION, DRIVERS, EVIDENCE, USE, Advice
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import MethodResult
from foldwise.study.results.verdict import p_text, score_text

_MOST_ROWS, _LEADING_ROWS = 6, 4


def as_text(
    outcome: Outcome,
    drivers: str,
    out: Path | None = None,
    width: int | None = None,
    words: Callable[[Setting], str] = str,
) -> str:
    """`out` is the folder of the command's outputs, and `drivers` what its report found.

    Sentences are wrapped only to a given `width`, so that a file or a pipe gets them whole.
    """
    advice = Advice(outcome)
    drivers = drivers or ("See the report." if out else "See the report: study.report(path).")
    paragraphs = [
        [
            f"{USE} {advice.sentence}",
            advice.tally.sentence if advice.has_skill else "",
            *outcome.on_test,
            *verdict.conditions(outcome),
            *(Message("Warning: ", finding.message) for finding in advice.warnings),
        ],
        [" ".join([ACTION, *advice.remedies, *verdict.decision_rule(outcome)])]
        if not advice.has_skill
        else [
            " ".join(
                [ACTION, *advice.hints, *verdict.decision_rule(outcome), "To score new rows:"]
            ),
            f"  {_scoring(outcome, out)}",
        ],
        [f"{DRIVERS} {drivers}"],
        [" ".join([EVIDENCE, verdict.verdict(outcome), *verdict.comparisons(outcome)])],
    ]
    table, below = _short_ranking(outcome)
    notes = [*below, *(Message("Note: ", caveat) for caveat in verdict.caveats(outcome))]

    def as_paragraph(lines: list[str]) -> str:
        return "\n".join(_wrapped(printable(worded(line, words)), width) for line in lines if line)

    ranking = "\n".join(filter(None, [table, as_paragraph(notes)]))
    return "\n\n".join([*map(as_paragraph, paragraphs), ranking])


def settings_text(result: MethodResult) -> str:
    """The tuned settings, briefly."""
    if result.name == BLEND:
        shares: dict[str, float] = {}
        for member in result.params["members"]:
            shares[member["name"]] = shares.get(member["name"], 0.0) + member["weight"]
        return " + ".join(f"{w / sum(shares.values()):.0%} {name}" for name, w in shares.items())
    fixed = LEARNERS[result.name].fixed if result.name in LEARNERS else {}
    if result.name in LEARNERS and (on_terms := LEARNERS[result.name].on_terms):
        fixed = {**fixed, **on_terms["fixed"]}
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in result.params.items()
        if name not in fixed and name != "monotonic_cst"
    )


def ranking_rows(outcome: Outcome) -> tuple[list[str], list[list[str]]]:
    reference = "best" if outcome.reference is outcome.ranking[0] else outcome.reference.name
    metric = outcome.objective.measure.name
    return ["method", metric, "95% interval", f"p vs {reference}", "size", "rows/s"], [
        [
            row.name,
            score_text(row.estimate.value),
            _interval_text(row.estimate),
            "" if row is outcome.reference else p_text(row.p_value),
            *outcome.footprints[row.name].texts(),
        ]
        for row in outcome.ranking
    ]


def _interval_text(found: Estimate) -> str:
    return "-" if math.isnan(found.low) else f"{score_text(found.low)} to {score_text(found.high)}"


def _short_ranking(outcome: Outcome) -> tuple[str, list[str]]:
    """A table of the leaders, winner and baseline; then the rest, and the winner's settings."""
    header, cells = ranking_rows(outcome)
    shown, others, winner = [], [], outcome.winner
    for place, line in enumerate(cells):
        if place < _LEADING_ROWS or line[0] in (winner.name, BASELINE) or len(cells) <= _MOST_ROWS:
            shown.append(line)
        else:
            others.append(" ".join(line[:2]))
    below = [f"Also ranked: {', '.join(others)}."] if others else []
    if winner.name != SCORECARD and (settings := settings_text(winner)):
        below.append(f"Settings of {winner.name}: {settings}.")
    return aligned(header, shown), below


def _scoring(outcome: Outcome, out: Path | None) -> str:
    """The call or command that does the job that the study was for."""
    rule, measure = outcome.predictor.decision, outcome.objective.measure
    call, flags = "predict(rows)", ""
    if rule.constraint == "capacity":
        flags = f" --limit {percent(rule.level)}"
    elif isinstance(measure, TopClassesMeasure):
        call, flags = f"predict_top(rows, {measure.k})", f" --top-classes {measure.k}"
    if out is None:
        return f"study.model.{call}"
    return f"foldwise predict {shlex.quote(str(out / 'model.fw'))} new.csv{flags} --out scored.csv"


def _wrapped(line: str, width: int | None) -> str:
    if width is None or line.startswith(" "):  # A command must stay one line to be pasted.
        return line
    return textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
