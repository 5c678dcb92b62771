"""Results by group, for a study's report and for the validation page."""

from collections.abc import Iterator
from functools import partial

from foldwise.explanation.wording import capitalised, decimal, one_line
from foldwise.report.blocks import Block, Listing, Paragraph, Picture
from foldwise.report.pictures import monitoring, style
from foldwise.study.results.outcome import Outcome
from foldwise.validation.groups import SELECTION_RATE, Breakdown, Group, held_out_breakdowns
from foldwise.validation.summary import of_breakdown, with_range
from foldwise.validation.verdicts import FEWEST_ROWS

_ALSO_SHOWN = ("recall", "false_positive_rate")
_MOST_DRAWN = 20


def held_out_groups(outcome: Outcome) -> Iterator[Block]:
    if outcome.problem.by:
        yield Paragraph("Each row was predicted by a model that was fitted and tuned without it.")
    yield from by_group(held_out_breakdowns(outcome))


def by_group(breakdowns: list[Breakdown]) -> Iterator[Block]:
    for breakdown in breakdowns:
        yield from _of_column(breakdown)


def _of_column(breakdown: Breakdown) -> Iterator[Block]:
    column, first = one_line(breakdown.column), breakdown.groups[0]
    wanted = dict.fromkeys([breakdown.metric, SELECTION_RATE, *_ALSO_SHOWN])
    titles = {
        name: capitalised(first.measures[name].title) for name in wanted if name in first.measures
    }
    yield Paragraph(of_breakdown(breakdown), "finding")
    for name in list(titles)[:2]:
        drawn = [group for group in breakdown.groups if group.counts_for(name)][:_MOST_DRAWN]
        if len(drawn) > 1:
            names, estimates = [g.name for g in drawn], [g.measures[name] for g in drawn]
            draw = partial(monitoring.group_estimates, names, estimates, titles[name])
            size = style.height_for(len(drawn))
            yield Picture(f"{titles[name]} by {column}", "With 95% intervals.", draw, size)
    caption = (
        "With 95% intervals. The selection rate is the share of rows given the positive class. "
        f"A small group has under {FEWEST_ROWS} rows to go by, and takes no part in the gaps."
    )
    rows = [
        [_name(group), f"{group.n_rows:,}", *(with_range(group.measures[name]) for name in titles)]
        for group in breakdown.groups
    ]
    header = [column, "Rows", *titles.values()]
    yield Listing(header, rows, range(1, len(header)), caption, is_wide=True)
    disparities = breakdown.disparities()
    if shown := [disparities[name] for name in titles if name in disparities]:
        yield Listing(
            ["Gap in", "Highest", "Lowest", "Difference", "Ratio"],
            [
                [
                    titles[disparity.measure],
                    one_line(disparity.highest.name),
                    one_line(disparity.lowest.name),
                    with_range(disparity.size),
                    decimal(disparity.ratio),
                ]
                for disparity in shown
            ],
            (3, 4),
            "The intervals allow for having picked the two groups that lie farthest apart.",
            is_wide=True,
        )
    calibrated = [
        [
            _name(group),
            f"{check.predicted:.1%}",
            f"{check.observed:.1%}",
            with_range(check.slope, 2),
        ]
        for group in breakdown.groups
        if (check := group.calibration)
    ]
    if calibrated:
        header = [column, "Mean probability", "Came true", "Calibration slope"]
        yield Listing(header, calibrated, (1, 2, 3), "The ideal slope is 1.", is_wide=True)


def _name(group: Group) -> str:
    return one_line(group.name) + (" (small)" if group.is_small else "")
