"""From arrays, sparse matrices and dataframes to a Table."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from foldwise.data.cells import typed_column
from foldwise.data.table import Column, Kind, Schema, Table
from foldwise.runtime.messages import listed, suggestion


def as_table(X: Any, like: Schema | None = None, owner: str = "this model") -> Table:
    """Type `X`. Given `like`, take its columns, in its order and kinds, but keep X's own levels."""
    if isinstance(X, Table):
        return X if like is None else _selected_like(X, like, owner)
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise TypeError(f"X must be a table, not a path. Pass foldwise.read_table({str(X)!r}).")
    if type(X) is dict:
        raise TypeError("X must be a table, not a dict. Wrap it, as in polars.DataFrame(X).")
    if not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        table = _from_frame(X, like, owner)
    else:
        table = _from_array(X, like, owner)
    _refuse_infinities(table)
    return table


def series_cells(series: Any) -> np.ndarray:
    """A narwhals series as an array, with None or NaN where it is missing."""
    dtype = series.dtype
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_nested():
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return np.asarray(series.to_numpy())


def _from_frame(X: Any, like: Schema | None, owner: str) -> Table:
    labels = list(getattr(X, "column_names", None) or X.columns)
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(f"More than one column is named {listed(repeated)}. Rename them apart.")
    frame = nw.from_native(X, eager_only=True)
    if not labels or not len(frame):
        raise ValueError(
            f"The table has {len(frame)} rows and {len(labels)} columns. It needs at least one of "
            "each; check the step that made it."
        )
    named = any(isinstance(label, str) for label in labels)
    names = [str(label) for label in labels] if named else _made_up(len(labels)).names
    positions = range(len(names)) if like is None else _positions(names, named, like, owner)
    series = [frame.get_column(labels[position]) for position in positions]
    kinds: list[Kind | None]
    if like is None:
        kinds = ["categorical" if s.dtype in (nw.Categorical, nw.Enum) else None for s in series]
    else:
        names, kinds = like.names, [column.kind for column in like.columns]
    return _assembled(names, named, [series_cells(s) for s in series], kinds)


def _from_array(X: Any, like: Schema | None, owner: str) -> Table:
    if not _is_plain(X):
        if (
            isinstance(X, list | tuple)
            and np.asarray(X[:1000], dtype=None).dtype.kind not in "biuf"
        ):
            X = np.array(X, dtype=object)  # Or NumPy would turn the numbers into text.
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if like is not None:
        _check_width(X.shape[1], like, owner)
    schema = _made_up(X.shape[1]) if like is None else like
    if sparse.issparse(X):
        if not schema.categorical.any():
            cells = sparse.csr_array(X, dtype=np.float64, copy=not X.has_canonical_format)
            cells.sum_duplicates()
            return Table(schema, cells)
        X = X.toarray()
    if X.dtype.kind in "biuf" and not schema.categorical.any():
        return Table(schema, np.require(X, np.float64, ["C", "W", "E"]))
    kinds = [None if like is None else column.kind for column in schema.columns]
    return _assembled(schema.names, schema.named, list(X.T), kinds)


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _assembled(
    names: list[str], named: bool, columns: list[np.ndarray], kinds: Sequence[Kind | None]
) -> Table:
    typed = [typed_column(*column) for column in zip(names, columns, kinds, strict=True)]
    cells = np.ascontiguousarray(np.array([values for _, values in typed]).T)
    return Table(Schema(tuple(column for column, _ in typed), named), cells)


def _selected_like(table: Table, like: Schema, owner: str) -> Table:
    if table.schema is like:
        return table
    positions = _positions(table.schema.names, table.schema.named, like, owner)
    if list(positions) != list(range(len(table.schema))):
        table = table.select(positions)
    for ours, theirs in zip(table.schema.columns, like.columns, strict=True):
        if (ours.kind == "categorical") != (theirs.kind == "categorical"):
            raise ValueError(
                f"Column {theirs.name!r} is {ours.kind} here, but was {theirs.kind} in training. "
                "Pass the rows as a dataframe, so that it is read the same way."
            )
    return table


def _positions(names: list[str], named: bool, like: Schema, owner: str) -> Sequence[int]:
    if not (named and like.named):
        _check_width(len(names), like, owner)
        return range(len(names))
    position_of = {name: position for position, name in enumerate(names)}
    absent = [name for name in like.names if name not in position_of]
    if absent:
        unused = [name for name in names if name not in set(like.names)]
        hint = suggestion(absent[0], unused) if unused else ""
        remedy = hint + " Rename it." if hint.endswith("?") else "Add it, empty where unknown."
        raise ValueError(f"The rows lack column {listed(absent)}, which {owner} needs. {remedy}")
    return [position_of[name] for name in like.names]


def _check_width(width: int, like: Schema, owner: str) -> None:
    if width != len(like):
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {len(like)} features as input. "
            "Pass the columns it was fitted on, in the same order."
        )


@lru_cache(maxsize=8)
def _made_up(width: int) -> Schema:
    return Schema(tuple(Column(f"x{position}") for position in range(width)), named=False)


def _refuse_infinities(table: Table) -> None:
    numbers = table.cells.data if table.is_sparse else table.cells
    with np.errstate(all="ignore"):
        if np.isfinite(numbers.sum()) or not np.isinf(numbers).any():
            return
    cells = sparse.coo_array(table.cells)
    first = np.flatnonzero(np.isinf(cells.data))[0]
    raise ValueError(
        f"Column {table.schema.names[cells.col[first]]!r} holds infinity in row "
        f"{cells.row[first] + 1:,}. Replace it with a finite number, or leave it empty."
    )
