"""The result of `compare`."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.evaluation.display import Tabular
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.model.model import Model
from foldwise.report import folder
from foldwise.report.diagnostics import Diagnostics
from foldwise.runtime.messages import Finding, suggestion
from foldwise.runtime.outputs import REPORT, require_output, writing
from foldwise.runtime.terminal_text import printable
from foldwise.study.results import results_file, summary, verdict
from foldwise.study.results.advice import Advice
from foldwise.study.results.footprint import Footprint
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import MethodResult
from foldwise.study.run import working
from foldwise.validation.groups import Breakdown, breakdowns_as_dict, held_out_breakdowns
from foldwise.validation.summary import of_breakdown


class Study(Tabular):
    """What `compare` found. Print it for the ranking and the verdict.

    Attributes
    ----------
    model : Model
        The winner, refitted and calibrated. It takes raw rows.
    storable_model : Model
        What `model.fw` holds. It is `model`, unless that holds another library's estimator.
    winner : str
        The name of what `model` is: "blend", or a method. It need not be the first of `methods`.
    best_method : str
        The best single method, whether or not it is delivered.
    estimate : Estimate
        The metric to expect on new rows. It judges the whole procedure, the choice of method
        included, since the best row of a ranking flatters itself.
    test : Estimate or None
        The metric of `model` on the rows given as `test`.
    methods : list of MethodResult
        The ranking, best first.
    warnings : list of Finding
        What in the data may mislead, each with `kind`, `column` and `message`.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.model = Model(outcome.predictor)
        self.storable_model = Model(outcome.storable.predictor) if outcome.storable else self.model
        self.winner: str = outcome.winner.name
        self.best_method: str = outcome.best_method.name
        self.estimate: Estimate = outcome.estimate
        self.test: Estimate | None = outcome.test.estimate if outcome.test else None
        self.methods: list[MethodResult] = list(outcome.ranking)
        self.warnings: list[Finding] = list(outcome.findings)

    def predictions(self, method: str | None = None) -> Predictions:
        """Return each row's prediction by a model that was fitted and tuned without it.

        They are those of one `method` of the ranking or, by default, those behind `estimate`.
        They are in the order of the rows, from the first repeat of the folds. `rows` has their
        positions: forward in time, or with a single split, some rows are never tested.
        """
        found = {} if method is None else self._outcome.held_out_by_method
        if method is not None and method not in found:
            raise ValueError(f"The ranking has no method {method!r}. {suggestion(method, found)}")
        held_out = self._outcome.held_out[0] if method is None else found[method]
        return held_out.take(np.argsort(row_positions(held_out)))

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json."""
        return results_file.as_dict(self._outcome) | breakdowns_as_dict(self._breakdowns)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report, one self-contained HTML file, and return its path.

        Its held-out predictions are those of the whole procedure, from the first repeat of the
        folds. Importances, directions and the learning curve come from refits of the winning
        method, tuned without the rows that test it. Their work is capped by the table's shape, so a
        large table gets a sample of one fold, and only the 100 columns that differ most between
        classes are shuffled. Captions give the counts, and a part that cannot be drawn is replaced
        by the reason.

        It details the 26 classes with most mistakes, and draws decision regions for up to 200
        columns and 26 classes. It draws a winning "additive" model's two leading shapes. It gives
        odds ratios where "logistic" is best on two classes, with at most 80 terms and 500,000 rows
        times terms, and no text, groups or weights.
        """
        require_output(path, REPORT)
        with working(self._diagnostics.progress):
            page = self._page() + folder.REPORT_SIGNATURE
        with writing(path, REPORT) as draft:
            draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
        return Path(path)

    def _page(self) -> str:
        from foldwise.report.page import render  # Matplotlib is slow to import.

        return render(self._diagnostics)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        """The report's refits, which the command's summary also quotes."""
        return Diagnostics(self._outcome)

    def __repr__(self) -> str:
        shown = [*(each.message for each in Advice(self._outcome).warnings), *self._outcome.on_test]
        others = [each.message for each in self.warnings if each.message not in shown]
        warned = [printable(f"\nWarning: {message}") for message in others]
        return self._text() + "".join(warned)

    @cached_property
    def _breakdowns(self) -> list[Breakdown]:
        return held_out_breakdowns(self._outcome)

    def _drivers(self) -> str:
        """What the report found, if it was written."""
        if "_diagnostics" not in vars(self):
            return ""
        from foldwise.report.questions.drivers import headline_if_known  # The report's imports.

        return headline_if_known(self._diagnostics)

    def _text(self, *arguments: Any) -> str:
        by_group = [printable(of_breakdown(each)) for each in self._breakdowns]
        return "\n".join([summary.as_text(self._outcome, self._drivers(), *arguments), *by_group])

    def _caption(self) -> str:
        outcome = self._outcome
        return " ".join(
            [verdict.verdict(outcome), *outcome.on_test, *verdict.qualifications(outcome)]
        )

    def _columns(self) -> dict[str, Any]:
        rows = self.methods
        return {
            "method": [row.name for row in rows],
            **{
                end: [getattr(row.estimate, end) for row in rows]
                for end in ("value", "low", "high")
            },
            "p_value": [row.p_value for row in rows],
            **{
                name: [getattr(each, name) for each in self._footprints()]
                for name in Footprint._fields
            },
            "settings": [summary.settings_text(row) for row in rows],
        }

    def _footprints(self) -> list[Footprint]:
        return [self._outcome.footprints[row.name] for row in self.methods]

    def _notes(self) -> list[str]:
        return [*verdict.caveats(self._outcome), *(finding.message for finding in self.warnings)]
