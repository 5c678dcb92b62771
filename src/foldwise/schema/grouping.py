"""The columns that results are broken down by, as each row's group: its value or its band."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from foldwise.data.spelling import is_missing
from foldwise.data.table import Kind
from foldwise.runtime.messages import counted, listed, suggestion
from foldwise.schema.bands import Bands, split_edges
from foldwise.schema.cells import RawColumn, series_cells
from foldwise.schema.dataset import Dataset
from foldwise.schema.frames import memory_context
from foldwise.schema.infer import infer

MOST_GROUPS = 200


def grouping_columns(by: Any, X: Any, n_rows: int) -> dict[str, pl.Series]:
    """From names of `X`'s columns, a value for each row, a frame, or a dict of such values."""
    if by is None:
        return {}
    edges: dict[str, str | None] = {}
    if isinstance(by, str) or (
        isinstance(by, list | tuple) and len(by) != n_rows and all(isinstance(n, str) for n in by)
    ):
        frame = _frame_of(X, by)
        edges = dict(
            split_edges(n, [*map(str, frame.columns)])
            for n in ([by] if isinstance(by, str) else by)
        )
        by = {name: _column_of(frame, name) for name in edges}
    elif nw.dependencies.is_into_dataframe(by):
        by = nw.from_native(by, eager_only=True).to_dict()
    elif not isinstance(by, Mapping):
        name = getattr(by, "name", None)
        by = {name if isinstance(name, str) and name else "group": by}
    columns = {
        str(name): _groups(str(name), values, n_rows, edges.get(name))
        for name, values in by.items()
    }
    for name, column in columns.items():
        refuse_many_groups(name, column.unique(maintain_order=True).to_list())
    return columns


def file_groups(dataset: Dataset, by: Sequence[str]) -> dict[str, pl.Series]:
    """The groups of a training file's columns, as categories that `grouping_columns` keeps."""

    def as_categories(column: pl.Series) -> pl.Series:
        return column.cast(pl.Categorical) if column.dtype == pl.String else column

    found = {}
    for wanted, edges in (split_edges(each, dataset.reading.columns) for each in by):
        column = as_categories(dataset.features[dataset.column(wanted)])
        found[column.name] = as_categories(_groups(column.name, column, len(column), edges))
    return found


def refuse_many_groups(column: str, values: list[Any], most: int = MOST_GROUPS) -> None:
    if len(values) > most:
        raise ValueError(
            f"Column {column!r} has more than {most} different values, such as "
            f"{listed(values[:3])}, which is too many groups. Join some of them, or name another "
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


def _frame_of(X: Any, by: Any) -> Any:
    if not nw.dependencies.is_into_dataframe(X):
        raise ValueError(f"by names {by!r}, but X is no dataframe. Give a value for each row.")
    return nw.from_native(X, eager_only=True)


def _column_of(frame: Any, name: str) -> Any:
    if name not in frame.columns:
        raise ValueError(f"X has no column {name!r} to go by. {suggestion(name, frame.columns)}")
    return frame[name]


def _groups(name: str, values: Any, n_rows: int, edges: str | None) -> pl.Series:
    kind: Kind | None = None
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        kind = "categorical" if series.dtype in (nw.Categorical, nw.Enum) else None
        values = series_cells(series)
    cells = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"by has shape {cells.shape}, and X has {counted(n_rows, 'row')}. Give a column's "
            "name, or one value for each row."
        )
    column, numbers = infer(RawColumn(name, cells.ravel(), memory_context()), kind).encoded()
    if bands := Bands.of(column, numbers, edges):
        return bands.names_of(numbers)
    distinct, codes = distinct_cells(cells.ravel())
    is_ordered = isinstance(series, nw.Series) and isinstance(series.dtype, nw.Enum)
    dtype = pl.Enum(list(map(_spelt, series.dtype.categories))) if is_ordered else pl.String
    return pl.Series([_spelt(value) for value in distinct], dtype=dtype).gather(codes)


def _spelt(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)
