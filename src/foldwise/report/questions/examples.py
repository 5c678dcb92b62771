"""What drives it? Typical rows explained, and the model itself where it can be read."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from foldwise.classifiers.additive.estimator import AdditiveClassifier
from foldwise.explanation.contributions import Explainer
from foldwise.explanation.odds import odds_ratios
from foldwise.explanation.reasons import reasons_for
from foldwise.explanation.wording import one_line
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
from foldwise.report.typical_rows import typical_rows
from foldwise.runtime.messages import listed

_REASONS = 3
_MOST_SHAPES = 2
_MOST_ODDS_RATIOS, _MOST_ODDS_CELLS = 80, 500_000


def explained_rows(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, model = diagnostics.outcome, diagnostics.delivered
    if not diagnostics.advice.has_skill:
        return
    schema, classes = model.schema, outcome.objective.classes
    # No text is typical, and a guest's reasons would quote one, or an identifier.
    is_quoted = outcome.candidate.has_guests and (
        schema.is_text.any() or len(model.column_names) > len(schema)
    )
    if is_quoted or schema.is_text.all():
        return
    yield Heading("examples", "Typical rows explained")
    kinds = list(typical_rows(outcome).items())
    n_rows, most_steps = diagnostics.explaining_plan(len(kinds))
    how = "To get any row's reasons, ask for them when you score it."
    too_slow = Paragraph(f"This model is too slow to explain here. {how}")
    if not n_rows:
        yield too_slow
        return
    explainer, examples = Explainer(model, 0, outcome.n_threads, most_steps), []
    for name, made_up in kinds[:n_rows]:
        row = model.own_columns(made_up)
        codes, (chances,) = model.apply(row)
        (why,) = reasons_for(explainer, row, codes, _REASONS)
        if explainer.sampled and not why:  # None was stable, which is not to say that it has none.
            continue
        about = outcome.objective.decision.positive if len(classes) == 2 else codes[0]
        examples.append(
            ExplainedRow(
                name,
                f"It answers {listed(classes[codes])}",
                f"Probability of {listed([classes[about]])}: {_chance(chances[about])}.",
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
        f"{rule}These rows are made up, from the middle values of rows that it judges alike"
        f"{', with no text' if schema.is_text.any() else ''}. The strongest reasons come first. "
        f"{how}",
    )


def scorecard(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, (member, *others) = diagnostics.outcome, diagnostics.delivered.members
    additive = member.estimator
    if others or not isinstance(additive, AdditiveClassifier) or not diagnostics.advice.has_skill:
        return
    yield Heading("scorecard", "The leading shapes")
    classes = additive.classes_
    positive = classes[outcome.objective.decision.positive] if len(classes) == 2 else None
    favoured = f" More points favour {listed([positive])}." if len(classes) == 2 else ""
    yield Paragraph(
        f"The model adds up points for each column, and these give most.{favoured} For every "
        "line, call foldwise.load('model.fw').scorecard(). For a card short enough to print, run "
        "foldwise scorecard."
    )
    singles = additive.term_importances_[: additive.n_features_in_]
    for place, at in enumerate(np.argsort(-singles, kind="stable")[:_MOST_SHAPES], start=1):
        term = additive.term_names_[at]
        draw = partial(shapes, additive, terms=[term], positive=positive)
        yield Picture(f"{place}. {one_line(term)}", "", draw)


def odds(diagnostics: Diagnostics) -> Iterator[Block]:
    """Only where the fit is quick, and its intervals right: they take rows as independent."""
    outcome, problem = diagnostics.outcome, diagnostics.outcome.problem
    classes, schema = outcome.objective.classes, problem.table.schema
    n_terms = int(np.maximum(schema.level_counts - 1, 1).sum())
    if not (
        "logistic" in (outcome.winner.name, outcome.best_method.name)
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
        "fixed. These come from a logistic regression of their own, with no penalty."
    )
    notes = " ".join(each.message for each in found.warnings)
    yield Listing(header, rows, (2, 3, 4), notes, is_wide=True, fold="Show the odds ratios")


def _chance(probability: float) -> str:
    if min(probability, 1 - probability) < 0.01:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"
