"""What was understood of a file, before anything is fitted."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from foldwise.data.files import ReadOptions
from foldwise.data.files.column_flags import ColumnFlags
from foldwise.data.files.dataset import read_dataset
from foldwise.data.files.options import Source
from foldwise.data.labels import as_labels, require_two_classes
from foldwise.data.screening import screen
from foldwise.data.screening.columns import USED_ROLES, Role
from foldwise.data.table import Column
from foldwise.runtime.messages import Finding, listed

_READ_AS = {"numeric": "numbers", "categorical": "categories", "date": "calendar"}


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
    dataset = read_dataset(source, target, options, need_target=False)
    table, labels, classes = dataset.table(dataset.features.columns), None, {}
    if dataset.target is not None:
        labels = as_labels(dataset.labels, len(table))
        require_two_classes(labels, dataset.target)
        classes = dict(zip(map(str, labels.classes), labels.counts.tolist(), strict=True))
    screening = screen(table, labels, text=flags.text_choice(dataset) if flags else None)
    columns = list(map(_summary, dataset.features, table.schema.columns, screening.roles))
    findings = [*dataset.findings, *screening.findings]
    return Inspection(
        dataset.name, dataset.read_as, dataset.n_rows, dataset.target, classes, columns, findings
    )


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
        read_as=("words" if is_text else _READ_AS[column.kind]) if is_used else None,
    )
