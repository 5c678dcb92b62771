"""The report: four questions, from the manager's to the reviewer's."""

from collections.abc import Callable, Iterator

from foldwise.explanation.wording import one_line
from foldwise.report.blocks import Block, Heading
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.questions import action, drivers, evidence, examples, use
from foldwise.report.questions.methodology import methodology
from foldwise.report.templating import Section, attempted, file_name, page_of
from foldwise.report.validation_groups import held_out_groups
from foldwise.runtime.messages import counted
from foldwise.study.results.advice import ACTION, DRIVERS, EVIDENCE, USE

Parts = dict[str, Callable[[Diagnostics], Iterator[Block]]]
"""By what to call one that is missing."""

# Each has an id in the page, a heading and its parts.
_EVIDENCE: list[tuple[str, str, Parts]] = [
    (
        "ranking",
        "How the methods compare",
        {"ranking plot": evidence.ranking, "ranking": evidence.ranking_table},
    ),
    ("groups", "How it does for each group", {"groups": lambda d: held_out_groups(d.outcome)}),
    ("mistakes", "Where it is right and wrong", {"contingency matrix": evidence.contingency}),
    (
        "probabilities",
        "How far to trust its probabilities",
        {
            "ROC or precision-recall curve": evidence.roc_and_precision,
            "calibration curve": evidence.calibration,
        },
    ),
    (
        "learning",
        "Whether more rows or other settings would help",
        {"learning curve": evidence.learning, "tuning curve": evidence.tuning},
    ),
    (
        "columns",
        "What it relies on",
        {"permutation importance": evidence.importance, "decision regions": evidence.regions},
    ),
    ("rows", "The rows most confidently wrong", {"list of rows": evidence.confident_mistakes}),
    ("methods", "Methods", {"account of the methods": methodology}),
]


def _details(diagnostics: Diagnostics) -> Iterator[Block]:
    for name, heading, parts in _EVIDENCE:
        if blocks := _blocks(parts, diagnostics):
            yield from [Heading(name, heading), *blocks]


_SECTIONS: list[tuple[str, str, Parts]] = [
    ("use", USE, {"answer": use.answer, "count of mistakes": use.right_and_wrong}),
    ("action", ACTION, {"advice": action.action}),
    (
        "drivers",
        DRIVERS,
        {
            "account of the columns": drivers.drivers,
            "explained rows": examples.explained_rows,
            "scorecard": examples.scorecard,
            "odds ratios": examples.odds,
        },
    ),
    ("evidence", EVIDENCE, {"verdict": evidence.findings, "details": _details}),
]


def render(diagnostics: Diagnostics) -> str:
    """The whole page. The same outcome always gives the same text."""
    problem = diagnostics.outcome.problem
    facts = [
        file_name(problem.source.name),
        counted(len(problem.table), "row"),
        counted(len(problem.table.schema), "column"),
        counted(problem.labels.n_classes, "class", "classes"),
    ]
    sections = [
        Section(name, heading, _blocks(parts, diagnostics)) for name, heading, parts in _SECTIONS
    ]
    target = one_line(problem.origin.target or "the class")
    title = diagnostics.outcome.options.title or f"Predicting {target}"
    return page_of(
        "Foldwise report",
        title,
        facts,
        sections,
        "threshold.js",
        diagnostics.outcome.options.n_threads,
    )


def _blocks(parts: Parts, diagnostics: Diagnostics) -> list[Block]:
    return [block for part in parts.items() for block in attempted(*part, diagnostics)]
