"""The columns that results are broken down by, as text."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from foldwise.data.cells import is_missing
from foldwise.data.ingest import series_cells
from foldwise.runtime.messages import counted, listed, suggestion

MOST_GROUPS = 200


def grouping_columns(by: Any, X: Any, n_rows: int) -> dict[str, pl.Series]:
    """From names of `X`'s columns, a value for each row, a frame, or a dict of such values."""
    if by is None:
        return {}
    if isinstance(by, str) or (
        isinstance(by, list | tuple) and len(by) != n_rows and all(isinstance(n, str) for n in by)
    ):
        by = {name: _column_of(X, name) for name in ([by] if isinstance(by, str) else by)}
    elif nw.dependencies.is_into_dataframe(by):
        by = nw.from_native(by, eager_only=True).to_dict()
    elif not isinstance(by, Mapping):
        name = getattr(by, "name", None)
        by = {name if isinstance(name, str) and name else "group": by}
    columns = {str(name): _as_text(values, n_rows) for name, values in by.items()}
    for name, column in columns.items():
        refuse_many_groups(name, column.unique(maintain_order=True).to_list())
    return columns


def refuse_many_groups(column: str, values: list[Any], most: int = MOST_GROUPS) -> None:
    if len(values) > most:
        raise ValueError(
            f"Column {column!r} has more than {most} different values, such as "
            f"{listed(values[:3])}, which is too many groups. Put them in bands, or name another "
            "column to go by."
        )


def distinct_cells(cells: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, with None for any gap, and each cell's position among them."""
    if cells.dtype.kind != "O":
        values, codes = np.unique(cells, return_inverse=True)
        return [None if value != value else value for value in values], codes
    objects = cells.tolist()
    code_of = {value: code for code, value in enumerate(dict.fromkeys(objects))}
    codes = np.fromiter(map(code_of.__getitem__, objects), np.int64, len(objects))
    return [None if not isinstance(v, str) and is_missing(v) else v for v in code_of], codes


def _column_of(X: Any, name: str) -> Any:
    if not nw.dependencies.is_into_dataframe(X):
        raise ValueError(f"by names {name!r}, but X is no dataframe. Give a value for each row.")
    frame = nw.from_native(X, eager_only=True)
    if name not in frame.columns:
        raise ValueError(f"X has no column {name!r} to go by. {suggestion(name, frame.columns)}")
    return frame[name]


def _as_text(values: Any, n_rows: int) -> pl.Series:
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        values = series_cells(series)
    cells = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"by has shape {cells.shape}, and X has {counted(n_rows, 'row')}. Give a column's "
            "name, or one value for each row."
        )
    distinct, codes = distinct_cells(cells.ravel())
    return pl.Series([_spelt(value) for value in distinct], dtype=pl.String).gather(codes)


def _spelt(value: Any) -> str | None:
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)
