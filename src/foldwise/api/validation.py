"""The job after a study: `validate` a model on new rows."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.evaluation.display import Tabular
from foldwise.io.writers import write_batches
from foldwise.model.model import predictor_of
from foldwise.report import folder
from foldwise.runtime.atomic import replacing
from foldwise.runtime.messages import Finding
from foldwise.runtime.outputs import REPORT, require_output, writing
from foldwise.runtime.terminal_text import printable
from foldwise.validation import summary
from foldwise.validation.assessment import Assessment, assess
from foldwise.validation.sources import given_batch


class Validation(Tabular):
    """What `validate` found. Print it for the verdict.

    Attributes
    ----------
    passed : bool
        False if the rows have drifted, the metric is worse than promised, the model is not to be
        used, or the rows show nothing: they are too few, or were trained on.
    warnings : list of Finding
        What may mislead or went unchecked, each with `kind`, `column` and `message`.
    """

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment
        self.passed: bool = assessment.has_passed
        self.warnings: list[Finding] = list(assessment.findings)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of validation.json."""
        return summary.as_dict(self._assessment)

    def changes(self) -> pl.DataFrame:
        """Return the rows that the old model decides otherwise: position, `old` and `new`."""
        if self._assessment.comparison is None:
            raise ValueError("There is no old model to differ from. Pass one as `against`.")
        return self._assessment.comparison.changes

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the page, one self-contained HTML file, and return its path."""
        require_output(path, REPORT)
        from foldwise.report.validation_page import render  # Matplotlib is slow to import.

        page = render(self._assessment) + folder.REPORT_SIGNATURE
        with writing(path, REPORT) as draft:
            draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
        return Path(path)

    def __repr__(self) -> str:
        warned = [printable(f"\nWarning: {finding.message}") for finding in self.warnings]
        return printable(summary.as_text(self._assessment)) + "".join(warned)

    def _caption(self) -> str:
        return summary.headline(self._assessment)

    def _columns(self) -> dict[str, Any]:
        if self._assessment.measures is None:
            drift = self._assessment.drift or []
            return {
                "column": [each.column for each in drift],
                "drifted": [bool(each.alarms) for each in drift],
                "importance": [each.importance for each in drift],
            }
        rows = self._assessment.measures.values()
        return {
            "measure": [row.now.title for row in rows],
            **{end: [getattr(row.now, end) for row in rows] for end in ("value", "low", "high")},
            "promised": [row.promised.value if row.promised else float("nan") for row in rows],
            "verdict": [row.verdict or "" for row in rows],
        }

    def _notes(self) -> list[str]:
        return [*summary.details(self._assessment), *(each.message for each in self.warnings)]


def validate(
    model: Any,
    X: Any,
    y: Any = None,
    by: Any = None,
    against: Any = None,
    *,
    metric: str | None = None,
) -> Validation:
    """Check a model on new rows: for drift, and with labels for what its study promised.

    Parameters
    ----------
    model : Model or fitted Foldwise estimator
        Drift and promises need a model from `compare` or `fit`.
    X : array or dataframe
        Rows, as for `predict`.
    y : array or series, optional
        True labels, missing where they are unknown. By default, the column of `X` that is named
        as the model's target, if there is one.
    by : str, list of str, array, dataframe or dict, optional
        What to break the results down by: names of columns of `X`, or a value for each row.
        Numbers and dates of over 20 values go in five bands. "Age:25,60" gives the bands' edges,
        and "Store:each" keeps every value apart.
    against : Model or fitted Foldwise estimator, optional
        An older model of the same classes, to compare with on these rows.
    metric : str, optional
        The measure that the verdict, the groups and `against` go by. By default it is the study's.
        If that is accuracy and a class is rare, it is ROC AUC, or for more classes log loss.

    Returns
    -------
    Validation

    Notes
    -----
    Drift is tested on shares of rows: beyond each 5% quantile of training, for a number, a date or
    a text's length; at each level of a category, in all the levels that rose, and at new levels,
    against the Good-Turing expectation; outside the training range; missing; holding each word that
    the model knows, or mostly other words; and given each class, with its mean probability,
    against held-out rows. Rows count as independent unless the model was trained with groups.
    Columns out of range or emptied come first, then the rest by mean absolute contribution.

    Each row counts once, in the promise too, even if the study had row weights. If the study's
    metric was a scorer, the verdict goes by balanced accuracy, or by log loss if the scorer reads
    scores. After `with_decision`, only log loss and the Brier score are still promised. A row with
    no label counts for drift and selection rates only, and one whose label is no class of the model
    is a mistake.

    Calibration's `slope` and `intercept` are those of a logistic regression of the outcome on the
    model's log odds, and `in_the_large` is the intercept with the slope held at 1. With more than
    two classes and no positive one, they are about each row's likeliest class.

    The test `against` an older model is McNemar's for accuracy, DeLong's for ROC AUC, and otherwise
    a t test. Past a million rows by classes it takes a random sample, while the difference still
    takes all.

    Examples
    --------
    >>> from foldwise import fit, read_table
    >>> rows = read_table("example:iris")
    >>> model = fit(rows[::2, :4], rows[::2, 4], "logistic")
    >>> validate(model, rows[1::2]).to_dict()["summary"][0]
    'As promised, with no drift.'
    """
    predictor, old = predictor_of(model), None if against is None else predictor_of(against)
    batch, noticed = given_batch(predictor, old, X, y, by)
    return Validation(assess(predictor, [batch], old, metric).of_source(None, noticed))


def write_outputs(validation: Validation, out: Path, names: list[str]) -> None:
    """No earlier output is replaced until all are whole."""
    with ExitStack() as stack:
        page, results, *changes = (stack.enter_context(replacing(out / name)) for name in names)
        results.write_text(json.dumps(validation.to_dict(), indent=2, allow_nan=False) + "\n")
        validation.report(page)
        for draft in changes:
            write_batches([validation.changes().cast({"old": pl.String, "new": pl.String})], draft)
        folder.refuse_foreign_outputs(out, names)  # One may have appeared meanwhile.
