"""The report: one HTML file that needs no network and no script."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from foldwise.explanation.wording import capitalised, one_line
from foldwise.report import sections
from foldwise.report.blocks import Block, Paragraph
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.methodology import methodology
from foldwise.runtime.messages import counted
from foldwise.runtime.terminal_text import printable
from foldwise.study.results import summary
from foldwise.study.results.outcome import Outcome

Part = Callable[[Diagnostics], Iterator[Block]]

# A section's short name, its heading, and its parts by what to call one that is missing.
_SECTIONS: list[tuple[str, str, dict[str, Part]]] = [
    (
        "Ranking",
        "How the methods compare",
        {"ranking plot": sections.ranking, "ranking": sections.ranking_table},
    ),
    ("Mistakes", "Where it is right and wrong", {"contingency matrix": sections.contingency}),
    (
        "Probabilities",
        "How far to trust its probabilities",
        {
            "ROC or precision-recall curve": sections.roc_and_precision,
            "calibration curve": sections.calibration,
            "cost curve": sections.threshold,
        },
    ),
    (
        "Learning",
        "Whether more rows or other settings would help",
        {"learning curve": sections.learning, "tuning curve": sections.tuning},
    ),
    (
        "Columns",
        "What it relies on",
        {"permutation importance": sections.importance, "decision regions": sections.regions},
    ),
    ("Rows", "The rows most confidently wrong", {"list of rows": sections.confident_mistakes}),
    ("Methods", "Methods", {"account of the methods": methodology}),
]


def render(outcome: Outcome) -> str:
    """The whole page. The same outcome always gives the same text."""
    environment = Environment(
        loader=PackageLoader("foldwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    problem, estimate, diagnostics = outcome.problem, outcome.estimate, Diagnostics(outcome)
    facts = [
        _file_name(problem.source.name),
        counted(len(problem.table), "row"),
        counted(len(problem.table.schema), "column"),
        counted(problem.labels.n_classes, "class", "classes"),
    ]
    return environment.get_template("page.html").render(
        title=f"Predicting {one_line(problem.origin.target or 'the class')}",
        facts=list(filter(None, facts)),
        score=None if math.isnan(estimate.value) else _score(outcome),
        verdict=summary.verdict(outcome),
        qualifications=summary.qualifications(outcome),
        warnings=[finding.message for finding in outcome.findings],
        caveats=summary.caveats(outcome),
        sections=[
            (
                name,
                heading,
                [block for part in parts.items() for block in _attempted(*part, diagnostics)],
            )
            for name, heading, parts in _SECTIONS
        ],
    )


def _file_name(quoted_path: str | None) -> str:
    return PurePath((quoted_path or "").strip("'\"")).name


def _score(outcome: Outcome) -> dict[str, str]:
    estimate, measure = outcome.estimate, outcome.objective.measure
    is_share = measure.name.endswith("accuracy")
    extra_digit = estimate.high - estimate.low < 0.01
    style = f".{1 + extra_digit}%" if is_share else f".{3 + extra_digit}f"
    value, low, high = (format(x, style) for x in (estimate.value, estimate.low, estimate.high))
    return {
        "value": value,
        "title": f"{capitalised(measure.title)} on new rows",
        "interval": f"{'Approximate ' * estimate.approximate}95% interval {low} to {high}",
        "direction": "" if measure.higher_is_better else "Lower is better",
    }


def _attempted(name: str, part: Part, diagnostics: Diagnostics) -> Iterator[Block]:
    try:
        yield from part(diagnostics)
    except Exception as error:  # No picture is worth losing a finished study for.
        logging.getLogger(__name__).debug("The report has no %s.", name, exc_info=True)
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        yield Paragraph(f"No {name}. {cause}", "absent")


def _shown(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
