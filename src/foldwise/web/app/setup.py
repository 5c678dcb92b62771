"""The form before a study: what it shows, what is wrong with it, and the command that it means."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.inspection import ColumnSummary, Inspection
from foldwise.study.defaults import class_of_interest
from foldwise.study.methods import NAMES
from foldwise.study.methods.registry import LEARNERS
from foldwise.web.app.preview import USER_ERRORS, Head, head_of, inspection_of
from foldwise.web.app.reading import read_options, reading_flags
from foldwise.web.app.run_folder import RunFolder

ROLES = ("group", "time", "weight")
KINDS = {"numeric": "Number", "categorical": "Category", "date": "Date", "text": "Text"}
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
_TARGET_NAMES = {
    "target",
    "label",
    "class",
    "outcome",
    "y",
    "churn",
    "survived",
    "default",
    "fraud",
}


class Setup:
    """A study's settings, read against its table.

    Columns and classes stand in the form percent-encoded, since a browser rewrites line breaks.
    A setting for one that the table no longer has is kept, and has no effect.

    errors : by the name of the control that each belongs beside, or "file" or "start".
    """

    def __init__(self, study: RunFolder) -> None:
        self._study, self.form = study, {"budget": _DEFAULT_BUDGET} | study.notes.settings
        self.errors: dict[str, str] = {}
        self.head, self.target = Head(), ""
        self.inspection: Inspection | None = None
        self.classes: dict[str, int] = {}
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
        self._check()
        if study.state == "failed" and (failure := study.log.error):
            self._blame(self._control_named_in(failure) or "start", failure)

    def chosen(self, control: str, options: Any = None) -> str | None:
        options = self.head.names if options is None else options
        return next((each for each in options if quote(each) == self.form.get(control)), None)

    def treatment(self, name: str) -> str:
        """One of `KINDS`, or "drop", or nothing where the guess stands."""
        chosen = self.form.get(f"column:{quote(name)}", "")
        return chosen if chosen in (*KINDS, "drop") and name != self.target else ""

    def cost(self, label: str) -> str:
        return self.form.get(f"cost:{quote(label)}", "1")

    @property
    def roles(self) -> dict[str, str]:
        return {role: name for role in ROLES if (name := self.chosen(role)) is not None}

    @property
    def columns(self) -> dict[str, ColumnSummary]:
        return {each.name: each for each in self.inspection.columns} if self.inspection else {}

    @property
    def uses(self) -> dict[str, str]:
        """What becomes of each column, in a word or two."""
        uses = {name: KINDS[c.kind] if c.used else "Left out" for name, c in self.columns.items()}
        for name in self.head.names:
            if treatment := self.treatment(name):
                uses[name] = KINDS.get(treatment, "Left out")
        uses |= {name: role.title() for role, name in self.roles.items()}
        return uses | {self.target: "To predict"}

    @property
    def costed(self) -> list[str]:
        """The classes whose cost is asked for, with the class of interest first."""
        if len(self.classes) > _MOST_CLASSES_SHOWN:
            return []
        return sorted(self.classes, key=lambda label: label != self.positive)

    @property
    def positive(self) -> str | None:
        chosen, labels = self.chosen("positive", self.classes), list(self.classes)
        if chosen is None and len(labels) == 2:
            return labels[class_of_interest(np.array(labels), np.array([*self.classes.values()]))]
        return chosen

    @property
    def warnings(self) -> list[str]:
        """Those that the user's choices have not answered."""
        roles = self.roles
        findings = [
            each
            for each in (self.inspection.warnings if self.inspection else [])
            if each.column not in roles.values()
            and self.treatment(each.column or "") != "drop"
            and not (self.treatment(each.column or "") and each.kind in ("identifier", "free_text"))
            and not (each.kind == "row_order" and roles.keys() & {"group", "time"})
        ]
        return [self._worded(each.message) for each in findings]

    @property
    def arguments(self) -> list[str]:
        flags = [f"--target={self.target}", *reading_flags(self.form)]
        flags += [f"--{role}={name}" for role, name in self.roles.items()]
        for name in self.head.names:
            flags += self._column_flags(name)
        if self.positive is not None:
            flags.append(f"--positive={self.positive}")
        costs = {label: float(self.cost(label).strip() or 1) for label in self.costed}
        if len({*costs.values()}) > 1:
            flags += [f"--cost={label}={cost:.15g}" for label, cost in costs.items()]
        if metric := self.form.get("metric"):
            flags.append(f"--metric={metric}")
        if self.form.get("simple"):
            flags.append("--prefer=simple")
        if self.form.get("keep-rows"):
            flags.append("--keep-rows")
        if methods := [name for name in METHODS if self.form.get(f"method:{name}")]:
            flags.append(f"--methods={','.join(methods)}")
        if self.form["budget"]:
            flags.append(f"--budget={self.form['budget']}")
        return ["compare", self._study.notes.data or "", *flags]

    def _column_flags(self, name: str) -> list[str]:
        treatment, has_role = self.treatment(name), name in self.roles.values()
        if treatment in ("", "drop"):
            return [f"--drop={name}"] if treatment and not has_role else []
        flags = [f"--kind={name}={'categorical' if treatment == 'text' else treatment}"]
        if has_role:
            return flags
        words = {"text": [f"--text={name}"], "categorical": [f"--not-text={name}"]}
        return [*flags, *words.get(treatment, []), f"--use={name}"]

    def _inspect(self) -> None:
        self.target = self.chosen("target") or ""
        if not self.target:
            self.target = _likely_target(self._inspected(None)) or self.head.names[-1]
            self.errors.clear()
        self.inspection = self._inspected(self.target)
        if self.inspection is not None:
            self.classes = self.inspection.classes
        elif (without := self._inspected(None)) is not None:  # So the fault is the target's.
            self.inspection, self.errors = without, {"target": self.errors.popitem()[1]}

    def _inspected(self, target: str | None) -> Inspection | None:
        treated = {name: how for name in self.head.names if (how := self.treatment(name))}
        # Any cell reads as a category, so a column that is left out cannot fail.
        kinds: Any = {
            n: "categorical" if how in ("text", "drop") else how for n, how in treated.items()
        }
        flags = ColumnFlags(
            text=[name for name, how in treated.items() if how == "text"],
            not_text=[name for name, how in treated.items() if how == "categorical"],
        )
        options = replace(self._options, kinds=kinds)
        try:
            return inspection_of(self._study.source, target, options, flags)
        except USER_ERRORS as error:
            self._blame(self._control_named_in(str(error)) or "file", error)
            return None

    def _check(self) -> None:
        for role, name in self.roles.items():
            if name == self.target:
                self._blame(role, f"{name!r} is the column to predict. Choose another here.")
        for label in self.costed:
            try:
                is_fit = 0 < float(self.cost(label).strip() or 1) < math.inf
            except ValueError:
                is_fit = False
            if not is_fit:
                self._blame(f"cost:{quote(label)}", "A cost is a number above 0, such as 5 or 2.5.")

    def _control_named_in(self, message: str) -> str | None:
        named = [name for name in self.head.names if repr(name) in message]
        if not named:
            return next((r for r in self.roles if r in message.lower()), None)
        name = min(named, key=lambda name: message.index(repr(name)))
        controls = {column: role for role, column in self.roles.items()} | {self.target: "target"}
        return controls.get(name, f"column:{quote(name)}")

    def _blame(self, control: str, error: object) -> None:
        self.errors[control] = self._worded(str(error))

    def _worded(self, message: str) -> str:
        folder = repr(f"{Path(self._study.source).parent}{os.sep}")[1:-1]
        return message.replace(folder, "") if len(folder) > 2 else message


def _likely_target(inspection: Inspection | None) -> str | None:
    """The one that the file declares; else one named like a target; else the last with classes."""
    if inspection is None or inspection.target is not None:
        return inspection.target if inspection else None
    fit = [c.name for c in inspection.columns if c.used and 2 <= c.distinct <= _MOST_CLASSES_SHOWN]
    named = [name for name in fit if name.lower() in _TARGET_NAMES]
    return next(reversed(named or fit), None)
