"""The page for a model against new rows."""

from collections.abc import Iterator
from functools import partial

from foldwise.explanation.wording import capitalised, decimal, in_a_row, one_line
from foldwise.monitoring.changes import percent
from foldwise.report.blocks import Answer, Block, Listing, Notices, Paragraph, Picture
from foldwise.report.listings import PSI_CAPTION, lift_listing, measures_listing
from foldwise.report.pictures import monitoring, quality, style
from foldwise.report.templating import file_name, page_of
from foldwise.report.validation_groups import by_group
from foldwise.runtime.messages import counted
from foldwise.validation import summary
from foldwise.validation.assessment import Assessment
from foldwise.validation.drift import ColumnDrift
from foldwise.validation.summary import with_range
from foldwise.validation.verdicts import AS_PROMISED, FEWEST_ROWS, UNUSABLE, WORSE

_MOST_DRAWN, _MOST_LISTED = 12, 40


def render(found: Assessment) -> str:
    """The whole page. A part that does not apply has no section."""
    sections = [
        ("answer", "The answer", {"answer": _answer(found)}),
        ("measures", "Does it still work?", {"measures": _measures(found)}),
        ("drift", "Have the rows changed?", {"drift": _drift(found), "PSI": _psi(found)}),
        ("calibration", "Is it still calibrated?", {"calibration": _calibration(found)}),
        ("groups", "Does it work for every group?", {"groups": by_group(found.breakdowns)}),
        ("against", "Is it better than the old model?", {"comparison": _against(found)}),
    ]
    facts = [
        file_name(found.source),
        counted(found.answers.n_rows, "row"),
        f"{found.n_labelled:,} labelled",
        " + ".join(member.method for member in found.predictor.members),
    ]
    title = f"Predicting {one_line(found.predictor.origin.target or 'the class')} on new rows"
    return page_of("Foldwise validation", title, facts, sections)


def _answer(found: Assessment) -> Iterator[Block]:
    tone = "good" if found.verdict == AS_PROMISED else "plain"
    if not found.has_passed:
        tone = "bad" if found.verdict in (WORSE, UNUSABLE) else "doubt"
    yield Answer(summary.headline(found), summary.details(found), tone)
    yield Notices("Warnings", [finding.message for finding in found.findings], "warnings")


def _measures(found: Assessment) -> Iterator[Block]:
    if found.measures is None:
        return
    judged = [found.measures[name].now.title for name in found.criteria.judged]
    caption = f"The verdict goes by {in_a_row(judged)}." if judged else ""
    yield measures_listing((each.to_dict() for each in found.measures.values()), caption)
    if found.lift is not None:
        yield lift_listing(found.lift)


def _drift(found: Assessment) -> Iterator[Block]:
    columns, promise, classes = found.drift, found.predictor.origin.promise, found.criteria.classes
    if columns is None:
        yield Paragraph(
            "The model holds no summary of its training rows to test against.", "absent"
        )
    else:
        n_drifted = sum(bool(column.alarms) for column in columns)
        sentences = [f"{n_drifted:,} of {counted(len(columns), 'column')} drifted."]
        if found.answers.n_rows < FEWEST_ROWS:
            sentences.append("So few rows can show only the grossest drift.")
        sentences += [f"The {change}." for change in found.answer_changes or ()]
        yield Paragraph(" ".join(sentences), "finding")
        drawn = columns[:_MOST_DRAWN]
        yield Picture(
            "Each column's largest change",
            "From training (ring) to these rows (dot). Orange is drift. See the table for details.",
            partial(monitoring.column_drift, drawn),
            (style.PANEL[0], max(style.height_for(len(drawn))[1], style.PANEL[1])),
        )
    if found.criteria.gives_probabilities:
        positive = found.predictor.decision.positive
        about = one_line(classes[positive], 28) if len(classes) == 2 else "the likeliest class"
        order = slice(None, None, -1 if len(classes) == 2 and positive == 0 else 1)
        held_out = promise.held_out.histogram[order] if promise else None
        draw = partial(monitoring.score_histograms, found.answers.histogram[order], held_out, about)
        caption = "Held-out rows were scored by the folds' models, so small differences are normal."
        yield Picture("The model's scores", caption if promise else "", draw)
    if columns is not None:
        rest = len(columns) - _MOST_LISTED
        more = f" The JSON has {counted(rest, 'more column')}." if rest > 0 else ""
        yield Listing(
            ["Column", "Drifted", "Importance", "Share of rows", "Training", "Now"],
            [row for column in columns[:_MOST_LISTED] for row in _drift_rows(column)],
            (2, 4, 5),
            "Drift is a change that is beyond chance and large enough to matter. Importance is the "
            f"column's share of what moves the model's answers.{more}",
            is_wide=True,
        )


def _psi(found: Assessment) -> Iterator[Block]:
    if found.psi:
        rows = [[one_line(name), decimal(value)] for name, value in found.psi.items()]
        yield Listing(["On the card", "PSI"], rows, [1], PSI_CAPTION)


def _drift_rows(column: ColumnDrift) -> Iterator[list[str]]:
    importance = "-" if column.importance is None else f"{column.importance:.0%}"
    about = [one_line(column.column), "yes" if column.alarms else "no", importance]
    for change in column.alarms or column.changes[:1]:
        yield [*about, change.trait, percent(change.before), percent(change.now)]
        about = [""] * len(about)


def _calibration(found: Assessment) -> Iterator[Block]:
    check = found.calibration
    if check is None:
        return
    yield Paragraph(summary.of_calibration(check), "finding")
    caption = "On the dashed line, probabilities come true as often as they say."
    yield Picture("Calibration curve", caption, partial(quality.calibration, check.curve))
    if found.decision_curve is not None:
        yield Picture(
            "Decision curve",
            "The model is worth using where it beats acting on every row and on none. "
            "Net benefit is true positives, less false ones weighted by the threshold's odds.",
            partial(monitoring.decision_curve, found.decision_curve),
        )
    yield Listing(
        ["Calibration", "These rows", "Ideal"],
        [
            ["Slope", with_range(check.slope), "1"],
            ["Intercept", with_range(check.intercept), "0"],
            ["Intercept with the slope held at 1", with_range(check.in_the_large), "0"],
        ],
        (1, 2),
        "A logistic regression of what happened on the model's log odds. A slope under 1 means too "
        "sure. If the last figure is above 0, the probabilities are too low.",
        is_wide=True,
    )


def _against(found: Assessment) -> Iterator[Block]:
    comparison = found.comparison
    if comparison is None:
        return
    yield Paragraph(summary.of_comparison(comparison, found.answers.n_rows), "finding")
    if (paired := comparison.paired) is not None:
        yield Listing(
            ["Measure", "This model", "Old model"],
            [[capitalised(paired.new.title), with_range(paired.new), with_range(paired.old)]],
            (1, 2),
            f"The test pairs the two models' answers on {counted(paired.n_tested, 'row')} "
            f"({paired.test.test}), so it can tell apart models whose intervals overlap.",
            is_wide=True,
        )
    if len(changes := comparison.changes):
        moves = comparison.transitions().most_common(_MOST_DRAWN)
        yield Listing(
            ["Old decision", "New decision", "Rows"],
            [[one_line(old), one_line(new), f"{count:,}"] for (old, new), count in moves],
            (2,),
            "The commonest changes.",
        )
        yield Listing(
            [capitalised(changes.columns[0]), "Old decision", "New decision"],
            [[one_line(cell) for cell in row] for row in changes.head(_MOST_DRAWN).iter_rows()],
            caption="The first rows that change.",
        )
