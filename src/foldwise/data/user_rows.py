"""Rows as the user gave them, for estimators of other libraries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Ints


@dataclass(frozen=True, eq=False)
class TableWithSource(Table):
    """A typed table that also keeps the rows it was typed from, with all their columns."""

    source: Any = None

    def take(self, rows: Ints | slice) -> "TableWithSource":
        taken = take_rows(self.source, np.arange(len(self))[rows])
        return TableWithSource(self.schema, self.cells[rows], taken)

    def recoded(self, schema: Schema) -> "TableWithSource":
        table = super().recoded(schema)
        return TableWithSource(table.schema, table.cells, self.source)


def as_columns(X: Any) -> Any:
    """What our own methods can read of rows that are meant for a guest.

    Bare texts become one column, images are flattened, and a column of lists is blanked.
    """
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        nested = [column.name for column in frame.iter_columns() if _holds_containers(column)]
        blanks = (nw.lit(np.nan).alias(name) for name in nested)
        return frame.with_columns(*blanks).to_native() if nested else X
    if isinstance(X, np.ndarray) and X.ndim > 2:
        return X.reshape(len(X), -1)
    if isinstance(X, list | tuple) and X and isinstance(X[0], str):
        return np.array(X, dtype=object)[:, None]
    is_flat = len(getattr(X, "shape", ())) == 1 and not sparse.issparse(X)
    return np.asarray(X)[:, None] if is_flat and len(X) and isinstance(np.asarray(X)[0], str) else X


def _holds_containers(column: Any) -> bool:
    if column.dtype == nw.Object:
        return any(isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in column)
    return bool(column.dtype.is_nested())


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if sparse.issparse(X) else len(X)


def take_rows(X: Any, rows: Ints) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # Ours, pandas' and Arrow's.
        return X.take(rows)
    return X[rows]


def frame_of(columns: Mapping[Any, nw.Series[Any]]) -> Any:
    """A frame of the columns' own library. Narwhals' `from_dict` would lose their levels."""
    first = next(iter(columns.values()))
    library = nw.get_native_namespace(first)
    native = {label: nw.maybe_reset_index(each).to_native() for label, each in columns.items()}
    return library.table(native) if first.implementation.is_pyarrow() else library.DataFrame(native)


def with_columns_from(X: Any, columns: int | Ints, rows: Ints) -> Any:
    """A copy of `X` in which the columns at these positions hold the cells of `rows`."""
    columns = np.ravel(columns)
    if nw.dependencies.is_pandas_dataframe(X):  # Narwhals would go through every column.
        moved = X.reset_index(drop=True).copy()
        moved.iloc[:, columns] = X.iloc[rows, columns].reset_index(drop=True)
        return moved
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(*frame[rows, columns].iter_columns()).to_native()
    if sparse.issparse(X):
        places = np.arange(X.shape[1])
        places[columns] = X.shape[1] + np.arange(len(columns))
        return sparse.hstack([X, X[:, columns][rows]], "csr")[:, places].sorted_indices()
    if np.ndim(X) == 1:
        return take_rows(X, rows) if len(columns) else X
    cells = np.array(X, dtype=getattr(X, "dtype", object))
    flat = cells.reshape(len(cells), -1)  # As `as_columns` numbers an image's pixels.
    flat[:, columns] = flat[:, columns][rows]
    return flat.reshape(cells.shape)


def mixed_rows(X: Any, more: Any, picks: Ints) -> Any:
    """Cell (i, j) is from row `picks[i, j]` of `X` followed by `more`, which has its form."""
    if nw.dependencies.is_into_dataframe(X):
        frame, added = (nw.from_native(each, eager_only=True) for each in (X, more))
        pairs = zip(frame.iter_columns(), added.schema.values(), strict=True)
        if widened := [old.cast(new) for old, new in pairs if new == nw.Float64 != old.dtype]:
            frame = frame.with_columns(*widened)
        columns = zip(nw.concat([frame, added]).iter_columns(), picks.T, strict=True)
        return frame_of({column.name: column[rows] for column, rows in columns})
    if nw.dependencies.is_into_series(X):
        frames = (nw.from_native(each, series_only=True).to_frame() for each in (X, more))
        return next(nw.concat(frames).iter_columns())[picks[:, 0]].to_native()
    cells = np.concatenate([_as_array(X), _as_array(more)])
    cells = np.take_along_axis(cells, picks.reshape(-1, *cells.shape[1:]), axis=0)
    if isinstance(X, list | tuple):
        return cells.tolist()
    return type(X)(cells) if sparse.issparse(X) else cells


def with_empty_texts(X: Any, columns: Ints) -> Any:
    """`X`, with an empty text for each one in the columns at these positions."""
    if nw.dependencies.is_into_series(X):
        return _emptied(nw.from_native(X, series_only=True)).to_native()
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(*(_emptied(frame[:, at]) for at in columns.tolist())).to_native()
    if sparse.issparse(X):
        return X
    cells = _as_array(X).copy()
    flat = cells.reshape(len(cells), -1)
    for at in columns:
        flat[:, at] = ["" if isinstance(cell, str) else cell for cell in flat[:, at]]
    return cells.tolist() if isinstance(X, list | tuple) else cells


def _emptied(column: nw.Series[Any]) -> nw.Series[Any]:
    if column.dtype == nw.Object:  # Texts among other things, as pandas reads a sheet.
        rows = [row for row, cell in enumerate(column) if isinstance(cell, str)]
        return column.scatter(rows, [""] * len(rows))
    return column.str.slice(0, 0) if column.dtype == nw.String else column


def _as_array(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return X.toarray()
    return np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
