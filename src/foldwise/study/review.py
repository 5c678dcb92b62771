"""A review of a finished study, which may run it again or warn, and then gives its verdict."""

import time
from dataclasses import replace

from foldwise.runtime.progress import Progress
from foldwise.study.defaults import metric_of_probabilities
from foldwise.study.objective import Objective
from foldwise.study.results.advice import Advice
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.promise import with_advice
from foldwise.study.results.too_good import defining_columns
from foldwise.study.run import run_study, working

_SHARE_OF_BUDGET = 0.2


def reviewed(outcome: Outcome, progress: Progress) -> Outcome:
    """The outcome with the warnings that only its result can give, and its verdict in its model."""
    outcome = _by_a_measure_that_sees(outcome, progress)
    with working(progress):
        outcome = replace(outcome, findings=[*outcome.findings, *defining_columns(outcome)])
    advice = Advice(outcome)
    return with_advice(outcome, advice.sentence, advice.is_usable)


def _by_a_measure_that_sees(outcome: Outcome, progress: Progress) -> Outcome:
    """With a weak signal, even a class of a third of the rows may never be the likeliest.

    Accuracy then prefers the baseline to a model that ranks well. If nobody asked for accuracy,
    the study is run again by a measure of the probabilities.
    """
    problem, first, options = outcome.problem, outcome.objective, outcome.options
    if not first.is_metric_default or first.measure.name != "accuracy" or first.tunes_decision:
        return outcome
    if Advice(outcome).ranking_rival is None:
        return outcome
    second = Objective.of(
        problem,
        metric_of_probabilities(problem.labels),
        positive=first.classes[first.decision.positive] if first.names_positive else None,
    )
    note = f"no method beat the baseline's accuracy, so all are ranked by {second.measure.title}."
    progress.say(f"Note: {note}")
    if options.budget:
        spent = (1 - _SHARE_OF_BUDGET) * options.budget
        options = replace(options, started=time.monotonic() - spent)
    found = run_study(problem, replace(second, decision=first.decision), options, progress, None)
    return replace(found, notes=[note, *found.notes])
