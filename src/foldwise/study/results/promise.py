"""From a model's held-out predictions to the promise that it carries."""

from dataclasses import replace

import numpy as np

from foldwise.data.labels import per_class
from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.metrics.measures import measure_named, standard_names
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.evaluation.metrics.rates import totals_of
from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.model.predictor import Origin, Predictor
from foldwise.monitoring.promise import Answers, Promise
from foldwise.monitoring.summary import design_effect
from foldwise.monitoring.words import WordCounts
from foldwise.runtime.arrays import Floats, Ints
from foldwise.study.objective import Objective
from foldwise.study.problem import Problem
from foldwise.study.results.delivered_scores import delivered_decision
from foldwise.study.results.outcome import Outcome

_MOST_SCORES = 200_000  # Rows by classes, for the measures that the study did not rank by.
_ROWS_SCORED_AGAIN = 1_000


def with_promise(
    predictor: Predictor, problem: Problem, objective: Objective, forecast: Forecast
) -> Predictor:
    classes, measure, costs = objective.classes, objective.measure, objective.decision.costs
    predictor = replace(predictor, decision=delivered_decision(predictor, problem, forecast))
    # A new file's rows have no weights, and no more of a rare class than the source has.
    sample = problem.sample if problem.sample and problem.sample.oversampled else None
    forecast = forecast.weighted(sample.weights / sample.weights.mean() if sample else None)
    scorer = measure.name if isinstance(measure, ScorerMeasure) else None
    metric = measure.name
    if scorer is not None:
        metric = "balanced_accuracy" if measure.needs == "labels" else "log_loss"
    weights = objective.class_weights
    weights = per_class(weights, classes, "", 1.0) if metric == "weighted_accuracy" else None
    options = {
        "positive": classes[objective.decision.positive] if objective.names_positive else None,
        "class_weights": objective.class_weights,
        "costs": costs,
        "order": problem.origin.order,
    }
    first, some = forecast.tested.repeats[0], forecast.sampled(_MOST_SCORES // len(classes))
    names = tuple(
        dict.fromkeys([metric, *standard_names(len(classes), None, costs, problem.origin.order)])
    )

    def values(times: Floats | None) -> Floats:
        found = (
            replace(forecast if name == metric else some, times=times).estimate(
                measure_named(name, classes, **options)
            )
            for name in names
        )
        return np.array([(each.value, each.low, each.high) for each in found])

    is_typical = sample.is_typical if sample else np.ones(len(problem), bool)
    rows, usual = np.flatnonzero(is_typical), is_typical[row_positions(first)]
    trained_on = problem.table_of(rows[_sample(len(rows), _ROWS_SCORED_AGAIN)])
    promise = Promise(
        names=names,
        values=values(problem.times),
        decision=predictor.decision,
        held_out=Answers.of(first.predicted[usual], np.asarray(first.probabilities)[usual]),
        in_sample=Answers.of(*predictor.apply(trained_on)),
        names_positive=objective.names_positive,
        costs=costs,
        class_weights=weights,
        scorer=scorer,
        was_weighted=problem.weights is not None and "sample_weight" in problem.roles,
        class_totals=np.array(totals_of(first)[:2]),
        design_effect=_design_effect(first, problem.groups),
        values_as_tested=None if problem.times is None else values(None),
    )
    origin = _with_unfamiliar_texts(predictor, problem)
    return replace(predictor, origin=replace(origin, promise=promise))


def with_advice(outcome: Outcome, sentence: str, is_usable: bool) -> Outcome:
    """The outcome, with the study's verdict in its model's promise.

    A guest's storable stand-in shares a verdict against, but must earn one in favour by its own
    promise.
    """

    def advised(predictor: Predictor) -> Predictor:
        assert predictor.origin.promise is not None
        promise = replace(predictor.origin.promise, is_usable=is_usable, advice=sentence)
        return replace(predictor, origin=replace(predictor.origin, promise=promise))

    storable = outcome.storable
    if storable is not None and not is_usable:
        storable = replace(storable, predictor=advised(storable.predictor))
    return replace(outcome, predictor=advised(outcome.predictor), storable=storable)


def _design_effect(held_out: Predictions, groups: Ints | None) -> float:
    if groups is None:
        return 1.0
    chances = np.asarray(held_out.probabilities)[np.arange(len(held_out)), held_out.truth]
    clusters, is_right = groups[row_positions(held_out)], held_out.truth == held_out.predicted
    return float(max(design_effect(values, clusters) for values in (chances, is_right)))


def _with_unfamiliar_texts(predictor: Predictor, problem: Problem) -> Origin:
    """Only a fitted model has the vocabulary that its texts are to be held against."""
    origin, table = predictor.origin, predictor.own_columns(problem.table)
    by_column = WordCounts.of_members(predictor.members, len(table))
    if not by_column or origin.summary is None:
        return origin
    counts = np.zeros(len(table.schema), dtype=np.int64)
    for column, words in by_column.items():
        counts[column] = words.unfamiliar_in_training(table)
    return replace(origin, summary=replace(origin.summary, n_unfamiliar=counts))


def _sample(n_rows: int, most: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))
