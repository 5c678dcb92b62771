"""Naming the cells that lie far from the rest of their column."""

import numpy as np

from foldwise.data.fences import fences_of
from foldwise.data.findings import capped
from foldwise.data.table import Table
from foldwise.runtime.messages import Finding, counted, listed
from foldwise.schema.notation import spell

_MOST_SHOWN = 3
_DIGITS = 12


def wild_cells(table: Table, used: list[int]) -> list[Finding]:
    fences = fences_of(table, np.ones(len(table)))
    if fences is None:
        return []
    wild, findings = fences.are_wild(table.values), []
    is_wild_once = wild.sum(axis=1) == 1
    for at in np.intersect1d(used, np.flatnonzero(wild.any(axis=0))).tolist():
        column, cells, is_wild = table.schema.columns[at], table.values[:, at], wild[:, at]
        values, counts = np.unique(cells[is_wild], return_counts=True)
        # Findings reach the report, where one row's cells of several columns would give it away.
        is_quoted = (counts > 1) | np.isin(values, cells[is_wild & is_wild_once])
        commonest = values[is_quoted][np.argsort(-counts[is_quoted], kind="stable")]
        held = (
            listed([spell(column, value, _DIGITS) for value in commonest], _MOST_SHOWN)
            if len(commonest)
            else "a value"
        )
        low, high = (spell(column, end(cells[~is_wild]), _DIGITS) for end in (np.nanmin, np.nanmax))
        message = (
            f"Column {column.name!r} holds {held} in "
            f"{counted(int(counts.sum()), 'row')}, far from its other values, which run from {low} "
            f"to {high}. Methods that scale or average the column read such a cell as missing. If "
            "it is a mistake, correct it."
        )
        findings.append(Finding("wild_cell", column.name, message))
    return capped(findings)
