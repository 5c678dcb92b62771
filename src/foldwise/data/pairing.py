"""Rows are paired by position, and a pandas index may say that they should not be."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from foldwise.runtime.messages import DataWarning, Finding, warn


def index_mismatches(X: Any, **beside: Any) -> list[Finding]:
    """A finding for each of `beside`, such as y, whose index disagrees with that of X."""
    ours = _index(X)
    return [
        Finding(
            "index_mismatch",
            None,
            f"X and {name} have their index in different orders. Rows are paired by position; to "
            f"pair them by index, pass {name}.loc[X.index].",
        )
        for name, values in beside.items()
        if ours is not None and (theirs := _index(values)) is not None and _disagree(ours, theirs)
    ]


def warn_of_index_mismatch(X: Any, **beside: Any) -> None:
    for finding in index_mismatches(X, **beside):
        warn(finding.message, DataWarning, stacklevel=3)


def _index(rows: Any) -> Any:
    is_pandas = nw.dependencies.is_pandas_dataframe(rows) or nw.dependencies.is_pandas_series(rows)
    return rows.index if is_pandas else None


def _disagree(ours: Any, theirs: Any) -> bool:
    if len(ours) != len(theirs) or ours.equals(theirs):
        return False
    shared = ours.to_flat_index().isin(theirs.to_flat_index())
    # After reset_index, 0, 1, 2, ... overlaps the other's index by accident.
    is_reset = any(np.array_equal(index, np.arange(len(ours))) for index in (ours, theirs))
    return bool(shared.all() if is_reset else shared.any())
