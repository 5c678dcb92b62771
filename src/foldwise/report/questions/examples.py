"""What drives it? A few rows explained, and the model itself where it can be read."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from foldwise.classifiers.additive.estimator import AdditiveClassifier
from foldwise.explanation.contributions import Explainer
from foldwise.explanation.odds import odds_ratios
from foldwise.explanation.reasons import reasons_for
from foldwise.explanation.wording import cell_words, one_line
from foldwise.model.model import Model
from foldwise.report.blocks import (
    Block,
    ExplainedRow,
    ExplainedRows,
    Heading,
    Listing,
    Paragraph,
    Picture,
)
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.pictures.shapes import shapes
from foldwise.report.thresholds import threshold_of
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import listed
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Outcome

_MOST_EXAMPLES, _REASONS = 3, 3
_MOST_SCORECARD_LINES, _MOST_SHAPES = 1_000, 2
_MOST_ODDS_RATIOS, _MOST_ODDS_CELLS = 80, 500_000


def explained_rows(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, model = diagnostics.outcome, diagnostics.delivered
    if not diagnostics.advice.has_skill:
        return
    yield Heading("examples", "A few rows explained")
    rows = _typical_rows(outcome)
    n_rows, most_steps = diagnostics.explaining_plan(len(rows))
    rows = rows[:n_rows]
    how = "For any row's reasons, use predict --reasons 3 or foldwise.reasons."
    too_slow = Paragraph(f"This model is too slow to explain here. {how}")
    if not len(rows):
        yield too_slow
        return
    problem, classes = outcome.problem, outcome.objective.classes
    table = model.own_columns(problem.table_of(rows))
    codes, chances = model.apply(table)
    explainer = Explainer(model, 0, outcome.n_threads, most_steps)
    reasons = reasons_for(explainer, table, codes, _REASONS)
    examples = []
    for row, code, chance, why in zip(rows, codes, chances, reasons, strict=True):
        if explainer.sampled and not why:  # None was stable, which is not to say that it has none.
            continue
        about = outcome.objective.decision.positive if len(classes) == 2 else code
        examples.append(
            ExplainedRow(
                _row_name(problem, row),
                f"It answers {listed([classes[code]])}",
                f"Probability of {listed([classes[about]])}: {_chance(chance[about])}. "
                f"True class: {listed([classes[problem.labels.codes[row]]])}.",
                [one_line(each, 90) for each in why],
            )
        )
    if not examples:
        yield too_slow
        return
    if explainer.sampled:
        how = f"The reasons are sampled, and only the stable ones are shown. {how}"
    rule = ""
    if len(classes) == 2 and 0 < threshold_of(model.decision) != 0.5:
        positive = listed([classes[model.decision.positive]])
        percent = 100 * threshold_of(model.decision)
        rule = f"It answers {positive} from a probability of {percent:.3g}%. "
    yield ExplainedRows(
        examples,
        f"{rule}The strongest reasons come first. The model learnt from these rows, so they show "
        f"how it reasons, not how often it is right. {how}",
    )


def scorecard(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, (member, *others) = diagnostics.outcome, diagnostics.delivered.members
    additive = member.estimator
    if others or not isinstance(additive, AdditiveClassifier) or not diagnostics.advice.has_skill:
        return
    yield Heading("scorecard", "The whole model, as a scorecard")
    classes, sizes = additive.classes_, [s.scores.size for s in additive._fitted.record.shapes]
    positive = classes[outcome.objective.decision.positive] if len(classes) == 2 else None
    if len(classes) == 2 and sum(sizes) < _MOST_SCORECARD_LINES:
        yield Listing(
            ["Column", "Range", f"Points for {listed([positive])}"],
            [
                [one_line(name), one_line(span, 120), f"{round(p, 3) + 0.0:+.3f}"]
                for name, span, p, _ in Model(outcome.predictor).scorecard().iter_rows()
            ],
            numbers=[2],
            caption="Add a row's points, one line for each column or pair. The total is the log "
            "odds: 0 is a probability of 50%, +1 of 73% and -1 of 27%.",
            is_wide=True,
            fold="Show the scorecard",
        )
        return
    favoured = f" More points favour {listed([positive])}." if len(classes) == 2 else ""
    yield Paragraph(
        f"The model adds up points for each column, and these give most.{favoured} For every "
        "line, call foldwise.load('model.fw').scorecard()."
    )
    singles = additive.term_importances_[: additive.n_features_in_]
    for place, at in enumerate(np.argsort(-singles, kind="stable")[:_MOST_SHAPES], start=1):
        term = additive.term_names_[at]
        yield Picture(
            f"{place}. {one_line(term)}", "", partial(_draw_shape, additive, term, positive)
        )


def odds(diagnostics: Diagnostics) -> Iterator[Block]:
    """Only where the fit is quick, and its intervals right: they take rows as independent."""
    outcome = diagnostics.outcome
    problem, classes, schema = (
        outcome.problem,
        outcome.objective.classes,
        outcome.problem.table.schema,
    )
    n_terms = int(np.maximum(schema.level_counts - 1, 1).sum())
    if not (
        outcome.winner.name == "logistic"
        and len(classes) == 2
        and diagnostics.advice.has_skill
        and problem.max_columns is None
        and problem.groups is None
        and problem.weights is None
        and not schema.is_text.any()
        and n_terms <= min(_MOST_ODDS_RATIOS, _MOST_ODDS_CELLS // len(problem.table))
    ):
        return
    yield Heading("odds", "Odds ratios")
    positive = classes[outcome.objective.decision.positive]
    found = odds_ratios(problem.table, problem.labels, positive=positive)
    header, rows = found._table()
    yield Paragraph(
        f"A ratio of 2 doubles the odds of {listed([positive])}, with the other columns held "
        "fixed. These come from a logistic regression of their own, without the winner's penalty."
    )
    notes = " ".join(each.message for each in found.warnings)
    yield Listing(header, rows, (2, 3, 4), notes, is_wide=True, fold="Show the odds ratios")


def _typical_rows(outcome: Outcome) -> Ints:
    """A sure, a low and a doubtful row of two classes; of more, one of each commonest answer."""
    said = outcome.held_out[0]
    chances, rows = np.asarray(said.probabilities), np.asarray(said.rows)
    if len(said.classes) == 2:
        yes = outcome.objective.decision.positive
        order = np.argsort(-chances[:, yes], kind="stable")
        n_flagged = max(int((said.predicted == yes).sum()), 1)
        places = [n_flagged // 20, len(order) - 1 - (len(order) - n_flagged) // 10]
        return rows[order[list(dict.fromkeys([*places, 2 * n_flagged // 3]))]]
    counts, chosen = np.bincount(said.predicted), []
    for code in np.argsort(-counts, kind="stable")[: min(_MOST_EXAMPLES, (counts > 0).sum())]:
        own = np.flatnonzero(said.predicted == code)
        chosen.append(own[np.argsort(chances[own, code], kind="stable")[len(own) // 2]])
    return rows[chosen]


def _row_name(problem: Problem, row: int) -> str:
    numbers, named = problem.origin.row_numbers, problem.identifier
    name = f"{numbers.unit.capitalize()} {numbers.at(row):,}" if numbers else f"Row {row + 1:,}"
    if named is None:
        return name
    return (
        f"{name} ({one_line(cell_words(named.schema.columns[0], named.values[row, 0], True), 40)})"
    )


def _chance(probability: float) -> str:
    return (
        "over 99%"
        if probability > 0.99
        else "under 1%"
        if probability < 0.01
        else f"{probability:.0%}"
    )


def _draw_shape(additive: AdditiveClassifier, term: str, positive: Any, ax: Any) -> None:
    shapes(additive, terms=[term], positive=positive, ax=[ax])
