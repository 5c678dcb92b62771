"""Can I use this?"""

from collections.abc import Iterator

from foldwise.report.blocks import Answer, Block, Count, Counts, Notices
from foldwise.report.diagnostics import Diagnostics
from foldwise.runtime.messages import counted
from foldwise.study.methods import BASELINE
from foldwise.study.results import verdict


def answer(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, advice = diagnostics.outcome, diagnostics.advice
    yield Answer(advice.sentence, [*outcome.on_test, *verdict.conditions(outcome)], advice.tone)
    warnings = [finding.message for finding in advice.warnings]
    yield Notices("Warnings that could change this answer", warnings, "warnings")


def right_and_wrong(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, tally = diagnostics.outcome, diagnostics.advice.tally
    # A delivered baseline flags all or none, whatever other methods some folds chose.
    if (yes := tally.positive) is None or outcome.winner.name == BASELINE:
        counts = [
            Count("caught", tally.right, "right", "its first answer is their true class"),
            Count("missed", tally.wrong, "wrong", "it is another"),
        ]
    else:
        counts = [
            Count("caught", tally.caught, "caught", f"are {yes}, and it says so"),
            Count("missed", tally.missed, "missed", f"are {yes}, but it does not say so"),
            Count("alarm", tally.false_alarms, "false alarms", f"are not {yes}, but it says so"),
            Count("cleared", tally.cleared, "rightly passed over", f"are not {yes}, and it agrees"),
        ]
    problem, found = outcome.problem, outcome.estimate
    unseen = "that were hidden from the model while it learnt"
    if problem.times is not None:
        unseen = "that came later than those the model learnt from"
    elif problem.groups is not None:
        unseen = "whose whole group was hidden from the model while it learnt"
    caption = f"Measured on {counted(len(outcome.held_out[0]), 'row')} {unseen}"
    caption += ", each counted by its weight." if problem.weights is not None else "."
    if outcome.objective.measure.name == "accuracy" and found.low <= found.high:
        low, high = (round(tally.total * end) for end in (found.low, found.high))
        if low < high:
            caption += f" Allowing for luck, expect {low:,} to {high:,} right."
    title = f"Out of {tally.total:,} new rows, {tally.right:,} are right and {tally.wrong:,} wrong"
    yield Counts(title, counts, caption)
