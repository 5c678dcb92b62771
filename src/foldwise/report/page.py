"""The report: four questions, from the manager's to the reviewer's."""

from collections.abc import Iterator

from foldwise.explanation.wording import one_line
from foldwise.report.blocks import Block, Heading
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.questions import action, drivers, evidence, examples, use
from foldwise.report.questions.methodology import methodology
from foldwise.report.templating import Parts, attempted, file_name, page_of
from foldwise.report.validation_groups import held_out_groups
from foldwise.runtime.messages import counted
from foldwise.study.results.advice import ACTION, DRIVERS, EVIDENCE, USE


def render(study: Diagnostics) -> str:
    """The whole page. The same outcome always gives the same text."""
    problem, options = study.outcome.problem, study.outcome.options
    facts = [
        file_name(problem.source.name),
        counted(len(problem.table), "row"),
        counted(len(problem.table.schema), "column"),
        counted(problem.labels.n_classes, "class", "classes"),
    ]
    causes = {
        "account of the columns": drivers.drivers(study),
        "explained rows": examples.explained_rows(study),
        "scorecard": examples.scorecard(study),
        "odds ratios": examples.odds(study),
    }
    sections: list[tuple[str, str, Parts]] = [
        ("use", USE, {"answer": use.answer(study), "tally": use.right_and_wrong(study)}),
        ("action", ACTION, {"advice": action.action(study)}),
        ("drivers", DRIVERS, causes),
        ("evidence", EVIDENCE, {"verdict": evidence.findings(study), "details": _details(study)}),
    ]
    title = options.title or f"Predicting {one_line(problem.origin.target or 'the class')}"
    return page_of("Foldwise report", title, facts, sections, "threshold.js", options.n_threads)


def _details(study: Diagnostics) -> Iterator[Block]:
    def under(name: str, heading: str, parts: Parts) -> list[Block]:
        blocks = [*attempted(parts)]
        return [Heading(name, heading), *blocks] if blocks else []

    yield from under("test", "On your test rows", {"test": evidence.test_measures(study)})
    parts = {"ranking plot": evidence.ranking(study), "ranking": evidence.ranking_table(study)}
    yield from under("ranking", "How the methods compare", parts)
    parts = {"groups": held_out_groups(study.outcome)}
    yield from under("groups", "How it does for each group", parts)
    parts = {"contingency matrix": evidence.contingency(study)}
    yield from under("mistakes", "Where it is right and wrong", parts)
    parts = {"curves": evidence.curves_and_lift(study), "Gini or KS": evidence.of_ranks(study)}
    yield from under("probabilities", "How far to trust its probabilities", parts)
    parts = {"learning curve": evidence.learning(study), "tuning curve": evidence.tuning(study)}
    yield from under("learning", "Whether more rows or other settings would help", parts)
    parts = {
        "permutation importance": evidence.importance(study),
        "decision regions": evidence.regions(study),
    }
    yield from under("columns", "What it relies on", parts)
    parts = {"list of rows": evidence.confident_mistakes(study)}
    yield from under("rows", "The rows most confidently wrong", parts)
    yield from under("methods", "Methods", {"account of the methods": methodology(study)})
