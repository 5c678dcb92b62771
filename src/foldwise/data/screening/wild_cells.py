"""Naming the cells that lie far from the rest of their column."""

import numpy as np

from foldwise.data.fences import fences_of
from foldwise.data.table import Column, Table
from foldwise.runtime.messages import Finding, counted, listed

_MOST_SHOWN = 3


def wild_cells(table: Table, used: list[int]) -> list[Finding]:
    fences = fences_of(table, np.ones(len(table)))
    if fences is None:
        return []
    wild, findings = fences.are_wild(table.values), []
    for at in np.intersect1d(used, np.flatnonzero(wild.any(axis=0))).tolist():
        column, cells, is_wild = table.schema.columns[at], table.values[:, at], wild[:, at]
        values, counts = np.unique(cells[is_wild], return_counts=True)
        commonest = (
            _written(column, value) for value in values[np.argsort(-counts, kind="stable")]
        )
        low, high = (_written(column, end(cells[~is_wild])) for end in (np.nanmin, np.nanmax))
        message = (
            f"Column {column.name!r} holds {listed(commonest, _MOST_SHOWN)} in "
            f"{counted(int(counts.sum()), 'row')}, far from its other values, which run from {low} "
            f"to {high}. Methods that scale or average the column read such a cell as missing. If "
            "it is a mistake, correct it."
        )
        findings.append(Finding("wild_cell", column.name, message))
    return findings


def _written(column: Column, value: float) -> str:
    if column.kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    return f"{value:.12g}"
