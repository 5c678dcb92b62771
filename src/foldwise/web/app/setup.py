"""The form before a study: what it shows, what is wrong with it, and the command that it means."""

import math
import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from foldwise.io.options import ReadOptions
from foldwise.runtime.messages import message_of
from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.inspection import ColumnSummary, Inspection, inspected
from foldwise.schema.numbers import figure
from foldwise.schema.sampling import Sampling
from foldwise.study.defaults import class_of_interest
from foldwise.study.file_problem import problem_from_file
from foldwise.study.methods import NAMES
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.run import check_study
from foldwise.validation.own_test import OwnTest
from foldwise.web.app.preview import USER_ERRORS, Head, head_of, remembered
from foldwise.web.app.reading import read_options, reading_flags
from foldwise.web.app.run_folder import RunFolder

ROLES = {"group": "groups", "time": "time", "weight": "sample_weight"}  # With Python's names.
KINDS = {"numeric": "Number", "categorical": "Category", "date": "Date", "text": "Text"}
TREATMENTS = KINDS | {"use": "Use anyway", "drop": "Leave out"}
BUDGETS = {"10": "10 seconds", "30": "30 seconds", "300": "5 minutes", "": "No limit"}
METRICS = {
    "": "Whatever suits the classes and costs",
    "accuracy": "Accuracy: the share right",
    "balanced_accuracy": "Balanced accuracy: classes count alike",
    "roc_auc": "AUC: how well it orders rows",
    "log_loss": "Log loss: how good its probabilities are",
}
METHODS = {name: re.sub("^an? ", "", LEARNERS[name].title) for name in NAMES[1:]}

_DEFAULT_BUDGET = "30"
_MOST_CLASSES_SHOWN = 20


class Setup:
    """A study's settings, read against its table.

    Columns and classes stand in the form percent-encoded, since a browser rewrites line breaks.
    A setting for one that the table no longer has is kept, and has no effect.

    errors : by the name of the control that each belongs beside, or "file" or "start".
    """

    def __init__(self, study: RunFolder) -> None:
        self._study, self.form = study, {"budget": _DEFAULT_BUDGET} | study.notes.settings
        self.errors: dict[str, str] = {}
        self.warnings: list[str] = []
        self.head, self.target = Head(), ""
        self.inspection: Inspection | None = None
        try:
            self._options = read_options(self.form)
        except ValueError as error:
            self._blame("file", error)
            return
        self.head = head_of(study.source, self._options)
        if self.head.error:
            self._blame("file", self.head.error)
            return
        self._inspect()
        self._check_typed()
        if self.target and not self.errors:
            self._rehearse()
        self.warnings = list(map(self._by_upload_name, self.warnings))
        if study.state == "failed" and (failure := study.log.error):
            self._blame(self._control_named_in(failure) or "start", failure)

    def chosen(self, control: str, options: Any = None) -> str | None:
        options = self.head.names if options is None else options
        return next((each for each in options if quote(each) == self.form.get(control)), None)

    def treatment(self, name: str) -> str:
        """One of `TREATMENTS`, or nothing where the guess stands."""
        chosen = self.form.get(f"column:{quote(name)}", "")
        return chosen if chosen in TREATMENTS and name != self.target else ""

    def of_target(self, setting: str, label: str = "") -> str:
        """The name of a control that means nothing once another column is to be predicted."""
        return f"{setting}:{quote(self.target)}:{quote(label)}"

    @property
    def classes(self) -> dict[str, int]:
        return self.inspection.classes if self.inspection and self.target else {}

    @cached_property
    def roles(self) -> dict[str, str]:
        return {role: name for role in ROLES if (name := self.chosen(role)) is not None}

    @property
    def columns(self) -> dict[str, ColumnSummary]:
        return {each.name: each for each in self.inspection.columns} if self.inspection else {}

    @property
    def uses(self) -> dict[str, str]:
        """What becomes of each column, in a word or two."""
        uses = {name: KINDS[c.kind] if c.used else "Left out" for name, c in self.columns.items()}
        uses |= {name: TREATMENTS[self.treatment(name)] for name in self._treated(*TREATMENTS)}
        uses |= {name: role.title() for role, name in self.roles.items()}
        return uses | {self.target: "To predict"}

    @property
    def positive(self) -> str | None:
        chosen, labels = self.chosen(self.of_target("positive"), self.classes), list(self.classes)
        if chosen is None and len(labels) == 2:
            return labels[class_of_interest(np.array(labels), np.array([*self.classes.values()]))]
        return chosen

    @property
    def is_scorecard(self) -> bool:
        return len(self.classes) == 2 and bool(self.form.get("scorecard"))

    @cached_property
    def costs(self) -> dict[str, float]:
        """Of the classes whose cost is asked for, with the class of interest first."""
        labels = self.classes if len(self.classes) <= _MOST_CLASSES_SHOWN else {}
        return {
            label: _amount(self.form.get(self.of_target("cost", label), "").strip() or "1")
            for label in sorted(labels, key=lambda label: label != self.positive)
        }

    @property
    def arguments(self) -> list[str]:
        form, flags, aims = self.form, self._flags, self._aims
        test = self._study.test_file
        given = {
            "target": self.target,
            **{name: getattr(flags, name) for name in (*ROLES, "drop", "use", "text", "not_text")},
            "kind": [f"{name}={kind}" for name, kind in self._kinds.items()],
            "positive": self.positive,
            "cost": [f"{label}={cost:.15g}" for label, cost in (aims["costs"] or {}).items()],
            "metric": aims["metric"],
            "test": test and str(test.relative_to(self._study.path)),
            **self._search,
        }
        words = [
            f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")
            for name, value in given.items()
            for each in filter(None, value if isinstance(value, list) else [value])
        ]
        command = "scorecard" if self.is_scorecard else "compare"
        return [command, self._study.notes.data or "", *words, *reading_flags(form)]

    def _treated(self, *treatments: str) -> list[str]:
        """The columns with one of these treatments, and no role."""
        names = (name for name in self.head.names if name not in self.roles.values())
        return [name for name in names if self.treatment(name) in treatments]

    @property
    def _flags(self) -> ColumnFlags:
        return ColumnFlags(
            self.roles.get("group"),
            self.roles.get("time"),
            self.roles.get("weight"),
            drop=self._treated("drop"),
            use=self._treated(*KINDS, "use"),
            text=self._treated("text"),
            not_text=self._treated("categorical"),
        )

    @property
    def _kinds(self) -> dict[str, Any]:
        treated = {name: how for name in self.head.names if (how := self.treatment(name)) in KINDS}
        return {name: "categorical" if how == "text" else how for name, how in treated.items()}

    @property
    def _aims(self) -> dict[str, Any]:
        costs = self.costs if len({*self.costs.values()}) > 1 else None
        metric = self.form.get("metric") or None
        return {"metric": metric, "costs": costs, "positive": self.positive}

    @property
    def _search(self) -> dict[str, Any]:
        form = self.form
        given: dict[str, Any] = {"max_columns": int(form.get("max-columns", "").strip() or 0)}
        if not self.is_scorecard:
            given |= {
                "methods": ",".join(name for name in METHODS if form.get(f"method:{name}")),
                "budget": int(form["budget"] or 0),
                "prefer": form.get("simple") and "simple",
                "keep_rows": bool(form.get("keep-rows")),
            }
        return {name: value for name, value in given.items() if value}

    def _inspect(self) -> None:
        """Only the user or the file itself names the target."""
        self.target = self.chosen("target") or ""
        self.inspection = self._inspected(self.target or None)
        if self.inspection is not None:
            self.target = self.inspection.target or ""
        elif self.target and (without := self._inspected(None)):  # So the fault is the target's.
            self.errors = {"target": self.errors.popitem()[1]}
            self.inspection = replace(without, classes={})
        if self.inspection is not None:
            self.warnings = [each.message for each in self.inspection.warnings]

    def _inspected(self, target: str | None) -> Inspection | None:
        # Any cell reads as a category, so a column that is left out cannot fail.
        kinds: Any = self._kinds | dict.fromkeys(self._treated("drop"), "categorical")
        flags = ColumnFlags(text=self._treated("text"), not_text=self._treated("categorical"))
        try:
            options = replace(self._options, kinds=kinds)
            return remembered(inspected, self._study.source, target, options, flags)
        except USER_ERRORS as error:
            self._blame(self._control_named_in(message_of(error)) or "file", error)
            return None

    def _check_typed(self) -> None:
        for label, cost in self.costs.items():
            if not 0 < cost < math.inf:
                wanted = "A cost is a number above 0, such as 5, 2.5 or 1000."
                self._blame(self.of_target("cost", label), wanted)
        if not re.fullmatch(r"\s*([1-9][0-9]*)?\s*", self.form.get("max-columns", "")):
            self._blame("max-columns", "Give a whole number from 1, or leave it empty.")

    def _rehearse(self) -> None:
        options, test = replace(self._options, kinds=self._kinds), self._study.test_file
        asked = self.target, options, self._flags, self._aims, self._search
        how = *asked, test, test and test.stat().st_mtime_ns
        try:
            self.warnings, refusal = remembered(_rehearsal, self._study.source, *how)
        except USER_ERRORS as error:
            self._blame(self._control_named_in(message_of(error)) or "start", error)
            return
        if refusal:
            self._blame("test-file", refusal)

    def _control_named_in(self, message: str) -> str | None:
        named = [name for name in self.head.names if repr(name) in message]
        if not named:
            return next((r for r in self.roles if r in message.lower()), None)
        name = min(named, key=lambda name: message.index(repr(name)))
        controls = {self.target: "target"} | {column: role for role, column in self.roles.items()}
        return controls.get(name, f"column:{quote(name)}")

    def _blame(self, control: str, error: Exception | str) -> None:
        self.errors[control] = self._by_upload_name(message_of(error))

    def _by_upload_name(self, message: str) -> str:
        """Where the app keeps an upload means nothing to the user."""
        for folder in (self._study.path / "data", self._study.private / "test", Path("data")):
            message = message.replace(repr(f"{folder}{os.sep}")[:-1], "'")
        return message


def _rehearsal(
    source: str,
    target: str,
    options: ReadOptions,
    flags: ColumnFlags,
    aims: dict[str, Any],
    search: dict[str, Any],
    test: Path | None,
    _changed: int | None,
) -> tuple[list[str], str | None]:
    """Take a study's steps up to its first fit. Return its warnings, and the test file's error."""
    problem = problem_from_file(
        flags.read(source, target, options, Sampling(is_for_study=True)), flags, ""
    )
    check_study(problem, Objective.of(problem, **aims), Options(**search))
    findings, refusal = list(problem.findings), None
    try:
        findings += OwnTest.from_file(problem, str(test), options).findings if test else []
    except USER_ERRORS as error:
        refusal = message_of(error)
    return [finding.message for finding in findings], refusal


def _amount(text: str) -> float:
    """A number with either decimal mark; NaN if it is none, or could mean two, as 1,000 could."""
    readings = {reading for reading in figure(text, False)[:2] if not math.isnan(reading)}
    return readings.pop() if len(readings) == 1 else math.nan
