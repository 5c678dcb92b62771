"""Setting aside the columns that cannot help, and warning of what may make a score misleading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from foldwise.data.findings import capped
from foldwise.data.ingest import as_table
from foldwise.data.labels import Labels, as_labels
from foldwise.data.pairing import index_mismatches
from foldwise.data.screening import columns, leaks, rows
from foldwise.data.screening.columns import Role
from foldwise.data.screening.copies import copies
from foldwise.data.screening.wild_cells import wild_cells
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, suggestion

__all__ = ["Screening", "TextChoice", "check_data", "screen"]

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
        marked = tuple(
            replace(column, is_text=True) if role == "text" else column
            for column, role in zip(table.schema.columns, self.roles, strict=True)
        )
        return Table(replace(table.schema, columns=marked), table.cells)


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
    findings += columns.mixed_spellings(table, [at for at in used if roles[at] != "text"])
    findings += wild_cells(table, used)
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
                f"Column {name!r} is read as {kinds[name]}, so it has no words. Give it a "
                "categorical type as well (--kind), or do not name it as text."
            )
    return text


def check_data(X: Any, y: Any = None) -> list[Finding]:
    """Return the warnings that `compare` would give about a table, without fitting anything.

    They name columns that give away the label, identifiers, labels that follow row
    order or a date, duplicate rows, rare classes and imbalance.

    Parameters
    ----------
    X : array or dataframe
    y : array or series, optional
        The labels. Without them, only the columns are checked.

    Returns
    -------
    list of Finding
        Each has a stable `kind`, a `column` (or None) and a `message`.

    Notes
    -----
    Whether a column is set aside never depends on the labels. An "identifier" is strings, other
    than text, with more than one distinct value for every two cells; row numbers, or an index that
    pandas saved; or whole numbers that seldom repeat, under a name such as "id". The other kinds
    are given as follows. After five of one kind, one warning lists the remaining columns.

    - "leak": one column alone removes 95% of the commonest-class rule's mistakes, or surely 90%, by
      leave-one-out on up to 20,000 rows. "date_leak": a date surely removes a fifth of them.
    - "row_order": neighbouring rows share labels, or class shares move through the table.
    - "duplicate_rows": 5% of unusual rows recur, with their labels. Those are the less likely half
      of each class, without the rows that another matches in all columns but one. "few_duplicates":
      1% do. "copies_in_class": a tenth of one class's do.
    - "repeated_identifier": 5% of rows share an identifier, which names people or whose rows tend
      to share a label. "repeated_key": any other identifier that they share.
    - "wild_cell": numbers or dates lie beyond an empty stretch over three times as wide as the
      column's bulk, and are under a fifth of the cells that differ from its median.
    - "rare_class": a class has under 5 rows, or under 20 and under a third of an even share.
    - "imbalance": one class has 80% of the rows, or 60% and over ten times the rarest.

    Examples
    --------
    >>> [finding.kind for finding in check_data([[1, 7], [2, 7], [3, 7]])]
    ['constant']
    """
    table = as_table(X)
    labels = None if y is None else as_labels(y, len(table))
    return index_mismatches(X, y=y) + screen(table, labels).findings
