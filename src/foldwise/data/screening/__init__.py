"""Setting aside the columns that cannot help, and warning of what may make a score misleading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from foldwise.data.findings import capped
from foldwise.data.labels import Labels
from foldwise.data.options import option_separator
from foldwise.data.screening import columns, leaks, rows
from foldwise.data.screening.columns import Role
from foldwise.data.screening.copies import copies
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, Message, Setting, suggestion

__all__ = ["Screening", "TextChoice", "screen"]

TextChoice = bool | str | Collection[str] | Mapping[str, bool] | None
"""Columns that are text; or for some columns, whether they are; or False for none at all."""


@dataclass(frozen=True)
class Screening:
    """Which columns to learn from, and what in the data may mislead.

    `roles` has an entry for each column; `used` are the positions of those to learn from.
    """

    roles: list[Role]
    used: list[int]
    findings: list[Finding]

    def applied(self, table: Table) -> Table:
        """The screened table with its text columns marked."""
        marked = list(table.schema.columns)
        for at, role in enumerate(self.roles):
            if role in ("text", "options"):
                separator = option_separator(marked[at].levels) if role == "options" else None
                marked[at] = replace(marked[at], is_text=True, separator=separator)
        return Table(replace(table.schema, columns=tuple(marked)), table.cells)


def screen(
    table: Table,
    labels: Labels | None,
    *,
    use: Collection[str] = (),
    text: TextChoice = None,
    groups: Ints | None = None,
    times: Floats | None = None,
) -> Screening:
    """Which columns are used never depends on the labels, so no fold learns from another's."""
    grouped, timed = groups is not None, times is not None
    roles = columns.roles_of(table, _overruled(table.schema, text))
    names = table.schema.names
    used = [at for at, role in enumerate(roles) if role in columns.USED_ROLES or names[at] in use]
    findings = columns.set_aside(table, roles, used)
    findings += columns.mixed_spellings(
        table, [at for at in used if roles[at] not in ("text", "options")]
    )
    if not grouped:
        findings += columns.repeated_subjects(table, labels)
    if labels is not None:
        findings += leaks.telling_columns(table, labels, roles, used, timed)
        if not (grouped or timed):
            findings += rows.ordered_labels(labels)
        cells = [table.values[:, at] for at in used]
        findings += copies(cells, labels, "identifier" in roles, groups, times)
        findings += (
            rows.mixed_spellings(labels) + rows.rare_classes(labels) + rows.imbalance(labels)
        )
    return Screening(roles, used, capped(findings))


def _overruled(schema: Schema, text: TextChoice) -> Mapping[str, bool]:
    if text is None or text is True:
        return {}
    if text is False:
        return dict.fromkeys(schema.names, False)
    if not isinstance(text, Collection):
        raise TypeError(f"text takes names of columns, such as ['review'], not {text!r}.")
    if not isinstance(text, Mapping):
        text = dict.fromkeys([text] if isinstance(text, str) else text, True)
    kinds = {column.name: column.kind for column in schema.columns}
    for name, is_text in text.items():
        if name not in kinds:
            raise ValueError(f"There is no column {name!r}. {suggestion(name, schema.names)}")
        if is_text and kinds[name] != "categorical":
            raise ValueError(
                Message(
                    f"Column {name!r} is read as {kinds[name]}, so it has no words. Give it a "
                    "categorical type as well (",
                    Setting("kinds", ("categorical",), name),
                    "), or do not name it as text.",
                )
            )
    return text
