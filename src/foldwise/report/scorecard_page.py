"""A scorecard's development document."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from foldwise.classifiers.scorecard.card import divergence
from foldwise.classifiers.scorecard.estimator import LEAST_IV, MOST_CORRELATION
from foldwise.evaluation.metrics.predictions import row_weights
from foldwise.explanation.wording import decimal, one_line
from foldwise.model.points import lines_table
from foldwise.report.blocks import Block, Heading, Listing, Notices, Paragraph
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.listings import PSI_CAPTION
from foldwise.report.questions import evidence, use
from foldwise.report.questions.methodology import seed_and_software
from foldwise.report.templating import Parts, file_name, page_of
from foldwise.report.validation_groups import held_out_groups
from foldwise.runtime.messages import counted, listed
from foldwise.study.results import verdict
from foldwise.study.results.advice import USE
from foldwise.study.scorecard import Development
from foldwise.validation.summary import with_range

_LONGEST_RANGE = 2000


def render(development: Development, diagnostics: Diagnostics) -> str:
    outcome = development.outcome
    problem, target = outcome.problem, one_line(outcome.problem.origin.target or "the class")
    in_short = Notices("In short", [development.contents, *development.performance])
    performance = {
        "Gini or KS": _measures(development),
        "curves": evidence.curves_and_lift(diagnostics),
    }
    sections: list[tuple[str, str, Parts]] = [
        ("use", USE, {"answer": use.answer(diagnostics), "summary": [in_short]}),
        ("card", "The card", {"card": _card(development)}),
        ("columns", "Columns and stability", {"list of columns": _columns(development)}),
        ("performance", "Performance", performance),
        ("test", "On the test rows", {"test": evidence.test_measures(diagnostics)}),
        ("cut-off", "The cut-off", {"cut-off": _cut_offs(development)}),
        ("groups", "Groups", {"groups": held_out_groups(outcome)}),
        ("method", "Method", {"account of the method": _method(development, diagnostics)}),
    ]
    facts = [file_name(problem.source.name), counted(len(problem.table), "row")]
    title = outcome.options.title or f"A scorecard for {target}"
    return page_of("Foldwise development document", title, facts, sections, "", outcome.n_threads)


def _card(development: Development) -> Iterator[Block]:
    card, outcome = development.card, development.outcome
    scale, event = outcome.winner.params, listed([outcome.objective.classes[card.event]])
    yield Paragraph(
        f"Start from {card.base_points:,} points, and add one line for each column. The event is "
        f"{event}. A total of {scale['base']:g} means odds of {scale['odds']:g} to 1 against it, "
        f"and {scale['pdo']:g} more points double them. Its probability is exactly:",
        "finding",
    )
    formula = f"1 / (1 + {scale['odds']:g} * 2^((total - {scale['base']:g}) / {scale['pdo']:g}))"
    yield Paragraph(formula, "code")
    weighted = "" if outcome.problem.weights is None else " All but Rows go by their weights."
    yield Paragraph(
        f"The figures are those of the training rows.{weighted} WoE is ln(a line's share of the "
        "non-events / its share of the events). An unseen level counts as missing.",
        "caption",
    )
    size = len(outcome.problem.table)
    schema = development.whole.members[0].estimator._fitted.schema
    for each in card.used:
        lines = lines_table(each, schema)
        name, iv = one_line(lines["column"][0]), lines["iv"][0]
        yield Heading(f"column-{each.binning.column}", f"{name} (IV {iv:.3f})")
        rows = [
            [one_line(span, _LONGEST_RANGE), f"{points:,}", f"{n_rows:,}", f"{share:.1%}"]
            + (
                [f"{rate * share * size:,.0f}", f"{rate:.1%}", f"{woe:z.3f}"]
                if n_rows
                else [""] * 3
            )
            for _, span, points, n_rows, share, rate, woe, _ in lines.iter_rows()
        ]
        header = ["Range", "Points", "Rows", "Share", "Events", "Event rate", "WoE"]
        reason = f"Reason given: {each.wording}" if each.wording else ""
        yield Listing(header, rows, range(1, 7), reason, is_wide=True)


def _columns(development: Development) -> Iterator[Block]:
    card, psi, rows = development.card, development.psi, []
    for each in sorted(card.characteristics, key=lambda each: -divergence(each.counts)):
        column, iv = development.whole.schema.columns[each.binning.column], divergence(each.counts)
        why = "is text" if column.is_text else "is weak" if iv < LEAST_IV else "adds too little"
        span = f"{each.points.min():,} to {each.points.max():,}"
        shown = span if each.points.any() else f"none: {why}"
        stability = [decimal(psi.get(column.name, math.nan))] if psi else []
        rows.append([one_line(column.name), decimal(iv), *stability, shown])
    caption = PSI_CAPTION if psi else "With no test rows, there is no PSI to show."
    if psi:
        rows.insert(0, ["The total, in tenths", "", decimal(psi["(total)"]), ""])
    header = ["Column", "IV", *(["PSI"] if psi else []), "Points"]
    yield Listing(header, rows, range(1, len(header) - 1), caption, is_wide=True)


def _measures(development: Development) -> Iterator[Block]:
    names = {"held_out": "Held out", "test": "Test"}
    rows = [
        [names[kind], *map(with_range, found.values())]
        for kind, found in development.measures.items()
    ]
    if rival := development.rival:
        rows.append(["Best other model", with_range(rival.gini), ""])
    caption = f"With 95% intervals. {rival or ''}"
    yield Listing(["", "Gini", "KS"], rows, (1, 2), caption, is_wide=True)


def _cut_offs(development: Development) -> Iterator[Block]:
    card, outcome = development.card, development.outcome
    reach = sum(np.abs(each.points).max() for each in card.used)
    possible = card.base_points + np.arange(-reach, reach + 1)
    against = (possible - card.offset) / card.factor
    chances = expit(np.outer(against, [1, -1] if card.event else [-1, 1]))
    flagged = possible[outcome.predictor.decision.codes(chances) == card.event]
    own = [f"Its own rule refuses totals up to {flagged.max():,}."] if len(flagged) else []
    yield Paragraph(" ".join([*own, *verdict.decision_rule(outcome)]))
    tested = {"Held-out rows": outcome.held_out[0]}
    if outcome.test:
        tested["Test rows"] = outcome.test.predictions
    totals = card.total(np.asarray(outcome.held_out[0].probabilities))
    cuts = np.unique(np.quantile(totals, np.arange(10) / 10, method="lower"))[1:].tolist()
    for title, said in tested.items():
        probabilities, weights = np.asarray(said.probabilities), row_weights(said)
        totals, is_event, rows = card.total(probabilities), said.truth == card.event, []
        for name, cut in {"any": -math.inf, **{f"{cut:,}": cut for cut in cuts}}.items():
            if (accepted := weights * (totals >= cut)).any():
                rates = np.average([is_event, probabilities[:, card.event]], 1, accepted)
                rows.append([name, *(f"{x:.1%}" for x in (accepted.sum() / weights.sum(), *rates))])
        header = ["Accept from", "Accepted", "Their event rate", "Forecast"]
        yield Listing(header, rows, range(4), f"{title}, by their total of points.")


def _method(development: Development, diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = development.outcome
    yield Paragraph(
        f"Each column was cut into at most {outcome.winner.params['bins']} bins of greatest "
        "likelihood, each with at least 5% of the rows. A number's WoE only rises or only falls, "
        "unless one turn is plainly better. Missing values, and codes such as -9, stand apart. A "
        f"column was left out if its IV was under {LEAST_IV} or near that of chance, if its WoE "
        f"had a correlation over {MOST_CORRELATION} with a stronger one's, or if it added little "
        "to the rest. Points follow a positive multiple of each column's WoE, from one penalised "
        "logistic regression, in which the lines that stand apart have their own terms. They were "
        "then rounded, and nothing recalibrates them."
    )
    yield Paragraph(
        f"Held-out figures come from {outcome.design.scheme.description}, in which every fit chose "
        "its own bins, columns and points. The card itself was then built on all the training "
        f"rows. {seed_and_software(outcome)}"
    )
    if command := outcome.problem.source.command:
        yield Paragraph(command, "code")
    others = [each for each in outcome.findings if each not in diagnostics.advice.warnings]
    yield Notices("Notes", [*verdict.caveats(outcome), *(each.message for each in others)])
