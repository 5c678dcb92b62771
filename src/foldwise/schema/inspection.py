"""What was understood of a table, before anything is fitted."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from foldwise.data.labels import as_labels, require_two_classes
from foldwise.data.pairing import index_mismatches
from foldwise.data.screening import screen
from foldwise.data.screening.columns import USED_ROLES, Role
from foldwise.data.table import Column
from foldwise.io.options import ReadOptions, Source
from foldwise.runtime.messages import Finding, listed
from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.dataset import read_dataset
from foldwise.schema.frames import as_table
from foldwise.schema.sampling import Sampling
from foldwise.schema.wild_cells import wild_cells

# By a column's role, or else by its kind.
_READ_AS = {
    "numeric": "numbers",
    "categorical": "categories",
    "date": "calendar",
    "text": "words",
    "options": "options",
}


@dataclass(frozen=True)
class ColumnSummary:
    """What `inspect` shows of one column.

    `kind` is how the values read, and `reason` why the column is not `used`.

    `read_as` is what a study learns from: "numbers", "categories", "words" or "calendar".
    """

    name: str
    kind: str
    used: bool
    reason: str | None
    missing: int
    distinct: int
    values: str
    read_as: str | None = None


@dataclass(frozen=True)
class Inspection:
    """What `inspect` shows of a file.

    `rows` counts the unlabelled ones too. `columns` are all but the target.
    """

    name: str
    read_as: str
    rows: int
    target: str | None
    classes: dict[str, int]
    columns: list[ColumnSummary]
    warnings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def inspected(
    source: Source, target: str | None, options: ReadOptions, flags: ColumnFlags | None = None
) -> Inspection:
    dataset = read_dataset(source, target, options, need_target=False, sampling=Sampling())
    table, labels, classes = dataset.table(dataset.features.columns), None, {}
    if dataset.target is not None:
        labels = as_labels(dataset.labels, len(table))
        require_two_classes(labels, dataset.target)
        classes = dict(zip(map(str, labels.classes), labels.counts.tolist(), strict=True))
    screening = screen(table, labels, text=flags.text_choice(dataset) if flags else None)
    columns = list(map(_summary, dataset.features, table.schema.columns, screening.roles))
    findings = [*dataset.findings, *screening.findings, *wild_cells(table, screening.used)]
    if sample := dataset.sample:
        classes = (
            dict(sorted(zip(sample.classes, sample.counts.tolist(), strict=True)))
            if classes
            else {}
        )
        drawn = f"The columns are described from a sample of {len(table):,} rows"
        findings.insert(0, Finding("sample", None, f"{drawn}, as all would not fit in memory."))
    return Inspection(
        dataset.name, dataset.read_as, dataset.n_rows, dataset.target, classes, columns, findings
    )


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
    screening = screen(table, labels)
    return index_mismatches(X, y=y) + screening.findings + wild_cells(table, screening.used)


def _summary(cells: pl.Series, column: Column, role: Role) -> ColumnSummary:
    if cells.dtype.is_float() and math.isnan(cells.sum()):
        cells = cells.fill_nan(None)
    is_text = column.kind == "categorical" and role in ("text", "identifier", "free_text")
    is_used = role in USED_ROLES
    if column.kind == "categorical" or not cells.count():
        values = listed(column.levels, 3)
    else:
        ends = cells.min(), cells.max()
        values = " to ".join(f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends)
    return ColumnSummary(
        name=column.name,
        kind="text" if is_text else column.kind,
        used=is_used,
        reason=None if is_used else role,
        missing=cells.null_count(),
        distinct=cells.n_unique() - cells.has_nulls(),
        values=values,
        read_as=_READ_AS.get(role, _READ_AS[column.kind]) if is_used else None,
    )
