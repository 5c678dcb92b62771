"""The report: one HTML file that needs no network and no script."""

from collections.abc import Callable, Iterator

from foldwise.explanation.wording import one_line
from foldwise.report import sections
from foldwise.report.blocks import Answer, Block, Notices
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.methodology import methodology
from foldwise.report.templating import Section, attempted, file_name, page_of
from foldwise.report.words import telling_words
from foldwise.runtime.messages import counted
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
        {
            "permutation importance": sections.importance,
            "list of telling words": telling_words,
            "decision regions": sections.regions,
        },
    ),
    ("Rows", "The rows most confidently wrong", {"list of rows": sections.confident_mistakes}),
    ("Methods", "Methods", {"account of the methods": methodology}),
]


def render(outcome: Outcome) -> str:
    """The whole page. The same outcome always gives the same text."""
    problem, diagnostics = outcome.problem, Diagnostics(outcome)
    facts = [
        file_name(problem.source.name),
        counted(len(problem.table), "row"),
        counted(len(problem.table.schema), "column"),
        counted(problem.labels.n_classes, "class", "classes"),
    ]
    opening: list[Block] = [
        Answer(summary.verdict(outcome), summary.qualifications(outcome)),
        Notices("Warnings about the data", [each.message for each in outcome.findings], "warnings"),
        Notices("Limits of this study", summary.caveats(outcome)),
    ]
    shown = [Section("answer", "The answer", opening)] + [
        Section(
            name.lower(),
            heading,
            [block for part in parts.items() for block in attempted(*part, diagnostics)],
        )
        for name, heading, parts in _SECTIONS
    ]
    title = f"Predicting {one_line(problem.origin.target or 'the class')}"
    return page_of("Foldwise report", title, facts, shown)
