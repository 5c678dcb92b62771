"""How do we know? The ranking, tests and curves, for a reviewer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foldwise.evaluation.metrics import contingency as matrices
from foldwise.evaluation.metrics import curves
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.ranking import class_ranking
from foldwise.explanation.wording import cell_words, decimal, in_a_row, one_line
from foldwise.report.blocks import Answer, Block, Listing, Matrix, Notices, Paragraph, Picture
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.listings import lift_listing, measures_listing
from foldwise.report.pictures import fit, quality, study
from foldwise.report.pictures.plane import MOST_DOTS, Plane
from foldwise.report.pictures.regions import draw_regions, require_plane
from foldwise.report.pictures.style import PANEL, height_for
from foldwise.runtime.messages import counted, listed
from foldwise.study.results import summary, verdict
from foldwise.study.results.outcome import Outcome

_FEW_CLASSES, _MOST_CLASSES = 4, 26
_SHORT_NAME = 12
_OF_RANKS = ("ks", "gini", "top_")
_MOST_TUNING_PLOTS = 3
_MOST_WRONG_ROWS = 10
_MOST_SHOWN_COLUMNS = 4
_MOST_PLANE_COLUMNS = 200


def findings(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, shown = diagnostics.outcome, diagnostics.advice.warnings
    yield Answer(verdict.verdict(outcome), verdict.comparisons(outcome))
    yield Notices("Limits of this study", verdict.caveats(outcome))
    yield Notices("Notes on the data", [e.message for e in outcome.findings if e not in shown])


def test_measures(diagnostics: Diagnostics) -> Iterator[Block]:
    if test := diagnostics.outcome.test:
        caption = "" if test.predictions.weights is None else "Here every row counts once."
        yield measures_listing(test.measures.values(), caption)


def ranking(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = diagnostics.outcome
    yield Paragraph(
        f"Every method was tuned, then tested on rows it had not seen, by "
        f"{outcome.design.scheme.description}. The best row of a ranking flatters itself, so the "
        "estimate above also pays for choosing among the methods."
    )
    key = "Orange: the winner. Blue: not shown to be worse."
    if outcome.winner is not outcome.reference:
        key = "Orange: the winner, preferred as simpler. Blue: the best, or cannot be told from it."
    yield Picture(
        "Score on unseen rows" + ("" if outcome.estimate.reason else ", with 95% intervals"),
        f"{key} Hollow: measurably worse. The test is paired, so it can part two methods whose "
        "intervals overlap.",
        partial(study.ranking, outcome),
        height_for(len(outcome.ranking)),
    )


def ranking_table(diagnostics: Diagnostics) -> Iterator[Block]:
    header, rows = summary.ranking_rows(diagnostics.outcome)
    yield Listing(
        ["Method", "Score", header[2], "p", "Size", "Rows a second"],
        rows,
        numbers=range(1, 6),
        caption=f"p tests a method against {diagnostics.outcome.reference.name}, adjusted for the "
        "number of comparisons. The baseline is tested against the whole procedure. "
        "Sizes, and speeds on one core, are rough estimates.",
        is_wide=True,
    )


def contingency(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = diagnostics.outcome
    matrix = matrices.contingency(outcome.held_out[0])
    counts, each = matrix.counts.round().astype(np.int64), matrix.per_class()
    mistakes = counts - np.diag(counts.diagonal())
    sentence = (
        f"Of {counts.sum():,} {_held_out_rows(outcome)}, {mistakes.sum():,} got the wrong class."
    )
    if mistakes.any():
        true, called = np.unravel_index(mistakes.argmax(), mistakes.shape)
        sentence += (
            f" The commonest mistake is to take {listed([matrix.classes[true]])} for "
            f"{listed([matrix.classes[called]])} ({counted(mistakes.max(), 'row')})."
        )
    shown = np.sort(np.argsort(-(mistakes.sum(0) + mistakes.sum(1)), kind="stable")[:_MOST_CLASSES])
    if len(shown) < len(counts):
        sentence += (
            f" The {len(shown)} classes with the most mistakes are shown, of {len(counts):,}."
        )
    yield Paragraph(sentence)
    names = [one_line(name, 28) for name in matrix.classes[shown]]
    is_wide = len(names) > _FEW_CLASSES or max(map(len, names)) > _SHORT_NAME
    depths = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).round(2)
    yield Matrix(
        names,
        [[(int(counts[i, j]), float(depths[i, j])) for j in shown] for i in shown],
        "Blue is right and orange wrong; darker is a larger share of the true class.",
        is_wide,
    )
    measures = (each.precision, each.recall, each.specificity, each.f1)
    yield Listing(
        ["Class", "Rows", "Precision", "Recall", "Specificity", "F1"],
        [
            [name, f"{each.rows[i]:,.0f}", *(decimal(measure[i]) for measure in measures)]
            for name, i in zip(names, shown, strict=True)
        ],
        numbers=range(1, 6),
        caption="Precision: how often this answer is right. Recall: how much of the class is "
        "found. Specificity: how much of the rest is not mistaken for it.",
        is_wide=is_wide,
    )


def curves_and_lift(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = diagnostics.outcome
    said, text = outcome.held_out[0], f"These curves come from the {_held_out_rows(outcome)}."
    rocs: Any = outcome
    precisions: Any = outcome
    if len(said.classes) > _MOST_CLASSES and not outcome.objective.names_positive:
        recalls = matrices.contingency(said).per_class().recall
        worst = said.classes[np.sort(np.argsort(recalls, kind="stable")[:_MOST_CLASSES])]
        rocs = [curves.roc_curve(said, name) for name in worst]
        precisions = [curves.precision_recall_curve(said, name) for name in worst]
        text += f" ROC and precision are for the {len(worst)} classes most often missed."
    yield Paragraph(text)
    yield Picture(
        "ROC curve",
        "What is found against the false alarms raised, as the threshold falls. The area under it "
        "(AUC) is 1 for a perfect ranking, and 0.5 for the dashed line of guessing.",
        partial(quality.roc, rocs),
    )
    yield Picture(
        "Precision and recall",
        "How often the answer is right, as more of the class is found. Average precision (AP) is "
        "1 at best; guessing gives the class's share of the rows.",
        partial(quality.precision_recall, precisions),
    )
    yield Picture(
        "Calibration",
        "On the dashed line, a probability of 0.8 comes true 8 times in 10. Larger dots stand for "
        "more rows; small ones stray by chance.",
        partial(quality.calibration, outcome),
    )
    code = outcome.objective.decision.positive
    tested = {"Held-out rows": said} | (
        {"Test rows": outcome.test.predictions} if outcome.test else {}
    )
    for name, rows in tested.items() if outcome.objective.names_positive else ():
        yield lift_listing(curves.Lift.of(said.classes[code], class_ranking(rows, code)), name)


def of_ranks(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, classes = diagnostics.outcome, diagnostics.outcome.objective.classes
    promise, positive = (
        outcome.predictor.origin.promise,
        classes[outcome.objective.decision.positive],
    )
    expected = [
        str(replace(found, title=measure_named(name, classes, positive=positive).title))
        for name, found in (promise.estimates if promise else {}).items()
        if name.startswith(_OF_RANKS) and (outcome.objective.names_positive or "top" in name)
    ]
    if expected:
        alike = "" if outcome.problem.weights is None else ", with every row counted once"
        yield Paragraph(f"Expect {in_a_row(expected)}{alike}.")


def learning(diagnostics: Diagnostics) -> Iterator[Block]:
    curve = diagnostics.learning_curve
    last = " The last point is the study's own." if diagnostics.ends_with_study else ""
    measure = diagnostics.outcome.objective.measure
    if np.isfinite(measure.bounds[measure.higher_is_better]):  # A diagnosis needs a perfect score.
        yield Paragraph(str(curve.diagnosis), "finding")
    yield Picture(
        "Learning curve",
        f"The winner, refitted on ever more rows{_refits(diagnostics)}.{last} A wide gap between "
        "the lines is overfitting, and two poor lines close together may be underfitting. The band "
        "is a 95% interval. The diagnosis quotes the ranking's score, which may rest on more rows.",
        partial(fit.learning_curve, curve),
    )


def tuning(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = diagnostics.outcome
    methods = study.tuned_methods(outcome)[:_MOST_TUNING_PLOTS]
    if not methods:
        raise ValueError("No method had several settings to try.")
    caption = (
        "A dot for each setting tried, and a line through the best at each value. These plain "
        "cross-validated scores flatter the best setting, in orange. All are moved by what "
        "calibration gains for it, to be on the ranking's scale."
    )
    for name in methods:
        draw = partial(study.tuning, outcome, name)
        yield Picture(f"Tuning {name}", caption if name == methods[0] else "", draw)


def importance(diagnostics: Diagnostics) -> Iterator[Block]:
    found, n_columns = diagnostics.importance, len(diagnostics.columns)
    times = "once" if found.n_shuffles == 1 else f"{found.n_shuffles} times"
    screened = ""
    if len(found.names) < n_columns:
        screened = (
            f" Of {n_columns:,} columns, the {len(found.names)} that differ most between classes "
            "were tried."
        )
    yield Picture(
        "Permutation importance",
        f"The winner was refitted on {len(diagnostics.folds[0].train):,} rows"
        f"{_refits(diagnostics)}, and each column shuffled {times} among {found.n_rows:,} held-out "
        f"rows.{screened} Lines span two standard errors each way. Columns that can stand in for "
        "each other may all look unimportant, and none of this shows a cause.",
        partial(study.importance, found),
        height_for(min(len(found.names), study.MOST_IMPORTANCES)),
    )


def regions(diagnostics: Diagnostics) -> Iterator[Block]:
    diagnostics.require_learner()
    if diagnostics.outcome.storable:  # A guest cannot score made-up rows.
        return
    problem, places = diagnostics.outcome.problem, diagnostics.columns.tolist()
    table, labels = diagnostics.delivered.own_columns(problem.table), problem.labels
    if len(table.schema) > _MOST_PLANE_COLUMNS or labels.n_classes > _MOST_CLASSES:
        return  # Two columns would show next to nothing of such a model.
    require_plane(table.schema)
    leading = [places.index(at) for at in _leading_columns(diagnostics)]
    leading = [at for at in leading if not table.schema.is_text[at]]
    if len(leading) < 2:
        leading = np.flatnonzero(~table.schema.is_text).tolist()
    # Level names have more room on the upright axis.
    across, up = sorted(leading[:2], key=lambda i: table.schema.level_counts[i])
    plane = Plane(table, labels, (across, up), spreads_counts=True)
    caption = "The delivered model's answer across two leading columns"
    if len(table.schema) > 2:
        caption += ", with the others held at their median or commonest value. Rows differ in those"
        caption += " too, so one in another class's region need not be a mistake"
    marks = "Each cross marks a class's medians, and spans the middle half of its rows."
    shows_rows = diagnostics.outcome.options.keep_rows
    if shows_rows:
        marks = f"The dots are {min(MOST_DOTS, len(table))} of the training rows, by true class."
        if any(side.is_spread for side in plane.sides):
            marks += " They are spread out where they would coincide."
    yield Picture(
        "Decision regions",
        f"{caption}. {marks}",
        partial(
            draw_regions,
            diagnostics.delivered,
            plane,
            diagnostics.grid_steps,
            shows_rows=shows_rows,
        ),
        (PANEL[0], 3.8),
    )


def confident_mistakes(diagnostics: Diagnostics) -> Iterator[Block]:
    said, table = diagnostics.outcome.held_out[0], diagnostics.outcome.problem.table
    assert said.probabilities is not None and said.rows is not None
    wrong = np.flatnonzero(said.truth != said.predicted)
    if not len(wrong):
        yield Paragraph("No held-out row got the wrong class.")
        return
    sureness = said.probabilities[wrong, said.predicted[wrong]]
    order = np.argsort(-sureness, kind="stable")[:_MOST_WRONG_ROWS]
    yield Paragraph(
        "Each of these was misjudged by a model that had not seen it. Check them first: such rows "
        "often have a wrong label, or show what the columns fail to record."
    )
    problem, rows = diagnostics.outcome.problem, said.rows[wrong[order]]
    numbers = problem.origin.row_numbers
    unit = numbers.unit.capitalize() if numbers else "Row"
    caption = f"{unit}s are numbered as in the file." if numbers else "Rows are counted from 1."
    caption += " The probability is that of the predicted class."
    shown = []
    if diagnostics.outcome.options.keep_rows:
        leading = _leading_columns(diagnostics)[:_MOST_SHOWN_COLUMNS]
        shown = [(table.schema.columns[at], table.values[:, at]) for at in leading]
        if named := problem.identifier:
            shown.insert(0, (named.schema.columns[0], named.values[:, 0]))
        caption += f" This shows cells of {counted(len(rows), 'training row')}."
    yield Listing(
        [unit, "True class", "Predicted", "Probability", *(one_line(c.name, 28) for c, _ in shown)],
        [
            [
                f"{numbers.at(row) if numbers else row + 1:,}",
                *(one_line(said.classes[code[at]], 28) for code in (said.truth, said.predicted)),
                decimal(probability),
                *(one_line(cell_words(column, cells[row], True), 40) for column, cells in shown),
            ]
            for row, at, probability in zip(rows, wrong[order], sureness[order], strict=True)
        ],
        numbers=[3, *(at for at, (column, _) in enumerate(shown, 4) if column.kind == "numeric")],
        caption=caption,
        is_wide=True,
    )


def _held_out_rows(outcome: Outcome) -> str:
    repeats = len(outcome.held_out)
    rows = "held-out rows" if outcome.problem.weights is None else "weighted held-out rows"
    return f"{rows} (the first of {repeats} repeats)" if repeats > 1 else rows


def _refits(diagnostics: Diagnostics) -> str:
    n_folds = len(diagnostics.folds)
    return f" in each of {n_folds} folds" if n_folds > 1 else ""


def _leading_columns(diagnostics: Diagnostics) -> list[int]:
    """Those that the winner clearly relies on, then those that differ most between classes."""
    clear = []
    with suppress(ValueError):
        clear = diagnostics.importance.columns[diagnostics.importance.is_clear].tolist()
    if len(clear) < _MOST_SHOWN_COLUMNS:
        clear += diagnostics.associated_columns.tolist()
    return list(dict.fromkeys(clear))
