"""New rows in the form that a guest was trained on: its library, columns, dtypes and levels."""

from collections.abc import Mapping
from datetime import datetime, time
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from foldwise.data.spelling import as_level, is_missing
from foldwise.data.table import Column, Schema, Table
from foldwise.data.user_rows import frame_of
from foldwise.schema.cells import series_cells
from foldwise.schema.frames import are_records, as_table

Cells = nw.Series[Any] | np.ndarray
"""One column. An array of objects holds Python's values."""


def missing_markers(X: Any) -> dict[Any, Any]:
    """How each of pandas' object columns marks a missing value: encoders tell None from NaN."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return {}
    columns = (X[label] for label, dtype in X.dtypes.items() if dtype == np.dtype(object))
    return {column.name: marker for column in columns for marker in column[column.isna()].iloc[:1]}


def like_training(X: Any, example: Any, markers: Mapping[Any, Any]) -> Any:
    """`X` in the form of `example`, which is some training rows. `markers` are `missing_markers`.

    Columns go by name where both have names. A dtype that would change a value is widened, and a
    level that a categorical dtype lacks becomes missing.
    """
    if isinstance(X, Table) or isinstance(example, Table):
        return X
    if nw.dependencies.is_into_dataframe(example):
        if _is_alike(X, example):
            return X
        return _like_frame(X, nw.from_native(example, eager_only=True), markers)
    if nw.dependencies.is_into_series(example):
        series = nw.from_native(example, series_only=True)
        return _like_series(_columns(X, [0], by_position=True)[0], series, np.nan).to_native()
    return _like_array(X, example)


def _is_alike(X: Any, example: Any) -> bool:
    """Whether a frame surely needs no change. It spares the usual case a visit to each column."""
    if type(X) is not type(example):
        return False
    if not nw.dependencies.is_pandas_dataframe(X):
        return nw.dependencies.is_polars_dataframe(X) and bool(X.schema == example.schema)
    return X.columns.equals(example.columns) and all(
        ours == theirs
        and ours is not np.dtype(object)
        and (not hasattr(ours, "categories") or ours.categories.equals(theirs.categories))
        for ours, theirs in zip(X.dtypes, example.dtypes, strict=True)
    )


def _like_frame(X: Any, example: Any, markers: Mapping[Any, Any]) -> Any:
    columns = zip(_columns(X, example.columns), example.iter_columns(), strict=True)
    restored = {
        trained.name: _like_series(cells, trained, markers.get(trained.name, np.nan))
        for cells, trained in columns
    }
    frame = frame_of(restored)
    has_index = all(map(nw.dependencies.is_pandas_dataframe, (X, frame)))
    return frame.set_axis(X.index) if has_index else frame


def _like_array(X: Any, example: Any) -> Any:
    trained = example if hasattr(example, "dtype") else np.array(example, dtype=object)
    is_numeric = trained.dtype.kind in "biuf"
    is_array = sparse.issparse(X) or isinstance(X, np.ndarray)
    if not (is_array and X.shape[1:] == trained.shape[1:] and X.dtype.kind in "biuf"):
        labels = list(range(int(np.prod(trained.shape[1:]))))
        columns = zip(labels, _columns(X, labels, by_position=True), strict=True)
        read = [
            _numbers(cells, f"x{at}") if is_numeric else _objects(cells) for at, cells in columns
        ]
        X = np.column_stack(read).reshape(-1, *trained.shape[1:])
    X = X.toarray() if sparse.issparse(X) and not sparse.issparse(example) else X
    if sparse.issparse(example):
        X = type(example)(X)
    if isinstance(example, list | tuple):
        return X.tolist()
    if not is_numeric:
        return X.astype(trained.dtype.type)
    is_exact = _fits(X.data if sparse.issparse(X) else X, trained.dtype)
    return X.astype(trained.dtype, copy=False) if is_exact else X


def _columns(X: Any, labels: list[Any], *, by_position: bool = False) -> list[Cells]:
    """The columns of `X` that stand for training's. Dicts always go by name."""
    if are_records(X):
        records = [X] if isinstance(X, Mapping) else X
        keys = _matched(list({key: None for record in records for key in record}), labels)
        return [np.fromiter((record.get(key) for record in records), object) for key in keys]
    columns: list[Cells]
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        given = frame.columns
        is_named = _has_names(labels) and (_has_names(given) or len(given) != len(labels))
        if not by_position and (is_named or set(_names(labels)) <= set(_names(given, labels))):
            return [frame.get_column(label) for label in _matched(given, labels)]
        columns = list(frame.iter_columns())
    else:
        cells = X.toarray() if sparse.issparse(X) else X
        cells = np.asarray(cells, dtype=None if hasattr(cells, "dtype") else object)
        columns = list(cells.reshape(len(cells), -1).T)
    if len(columns) != len(labels):
        raise ValueError(
            f"X has {len(columns)} features, but this model is expecting {len(labels)} features "
            "as input. Pass the columns it was fitted on, in the same order."
        )
    return columns


def _has_names(labels: list[Any]) -> bool:
    return labels != list(range(len(labels)))


def _names(labels: list[Any], trained: list[Any] | None = None) -> list[str]:
    """As our own tables call them: x0, x1 and so on, if training's labels only counted."""
    names = [str(label) for label in labels]
    if _has_names(labels if trained is None else trained):
        return names
    return [f"x{name}" if name.isdigit() else name for name in names]


def _matched(given: list[Any], labels: list[Any]) -> list[Any]:
    """Which of the `given` labels is each of training's, by the rules for our own methods."""
    if set(labels) <= set(given):
        return labels
    positions = {name: position for position, name in enumerate(_names(given, labels))}
    wanted = Schema(tuple(map(Column, _names(labels))), named=True)
    return [given[int(position)] for position in as_table(positions, wanted).values[0]]


def _like_series(cells: Cells, example: nw.Series[Any], marker: Any) -> nw.Series[Any]:
    if isinstance(cells, nw.Series) and _has_dtype_of(cells, example):
        return cells
    dtype, name = example.dtype, str(example.name)
    try:
        if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
            return _of_numbers(_numbers(cells, name), example)
        values = [None if _is_blank(cell) else cell for cell in _objects(cells)]
        if dtype in (nw.Categorical, nw.Enum):
            return _of_levels(values, example)
        if isinstance(dtype, nw.Datetime | nw.Date):
            return _of_dates(values, example)
        if dtype == nw.String:
            values = [None if value is None else as_level(value) for value in values]
        if _native_dtype(example) is np.dtype(object):
            values = [marker if value is None else value for value in values]
        return _series(values, example)
    except Exception as error:  # Each library has its own.
        raise ValueError(
            f"Column {name!r} was {_native_dtype(example)} in training, and these rows' cannot be "
            f"read so. Convert it, and try again. {error}"
        ) from error


def _native_dtype(series: nw.Series[Any]) -> Any:
    native = series.to_native()
    return native.type if series.implementation.is_pyarrow() else native.dtype


def _has_dtype_of(cells: nw.Series[Any], example: nw.Series[Any]) -> bool:
    """Equal dtypes can hide levels in another order, or other marks for a missing value."""
    return (
        cells.implementation == example.implementation
        and cells.dtype == example.dtype
        and cells.dtype not in (nw.Categorical, nw.Enum)
        and _native_dtype(cells) == _native_dtype(example)
        and _native_dtype(cells) is not np.dtype(object)
    )


def _series(values: Any, example: nw.Series[Any]) -> nw.Series[Any]:
    library, dtype = nw.get_native_namespace(example), _native_dtype(example)
    if example.implementation.is_pyarrow():
        native = library.chunked_array([library.array(values, dtype, from_pandas=True)])
    elif example.implementation.is_polars():
        native = library.Series(values=values, dtype=dtype, nan_to_null=True)
    else:
        native = library.Series(values, dtype=dtype)
    return nw.from_native(native, series_only=True).alias(example.name)


def _objects(cells: Cells) -> np.ndarray:
    if isinstance(cells, nw.Series):
        return np.fromiter(cells.to_list(), object, len(cells))
    return (cells.astype("datetime64[us]") if cells.dtype.kind == "M" else cells).astype(object)


def _is_blank(cell: Any) -> bool:
    """Whether it is missing. To a guest, an empty text is a text."""
    return not isinstance(cell, str | np.ndarray) and is_missing(cell)


def _numbers(cells: Cells, name: str) -> np.ndarray:
    """Integers stay so, since floats would round long codes. Text is read as it is for ours."""
    array = series_cells(cells) if isinstance(cells, nw.Series) else cells
    if array.dtype.kind in "biuf":
        return array
    if all(type(cell) is int and abs(cell) < 2**63 for cell in array):
        return array.astype(np.int64)
    like = Schema((Column(name),), named=False)
    return as_table(array.astype(object)[:, None], like, findings=[]).values[:, 0]


def _fits(numbers: np.ndarray, dtype: np.dtype[Any]) -> bool:
    """Whether a cast would keep every value, but for a float's last digits."""
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" or np.array_equal(numbers.astype(dtype), numbers)


def _of_numbers(numbers: np.ndarray, example: nw.Series[Any]) -> nw.Series[Any]:
    dtype = example.drop_nulls().to_numpy().dtype
    if dtype.kind == "O":  # Old releases of pandas give its nullable dtypes so.
        dtype = np.dtype(str(_native_dtype(example)).lower().removesuffix("ean"))
    if _fits(numbers, dtype):
        return _series(numbers.astype(dtype), example)
    is_known = ~np.isnan(numbers)
    if not isinstance(_native_dtype(example), np.dtype) and _fits(numbers[is_known], dtype):
        whole = np.nan_to_num(numbers).astype(dtype).astype(object)
        whole[~is_known] = None
        return _series(whole.tolist(), example)
    return _series(numbers.astype(np.float64), example.cast(nw.Float64))


def _of_levels(values: list[Any], example: nw.Series[Any]) -> nw.Series[Any]:
    spelt = [None if value is None else as_level(value) for value in values]
    native, library = example.to_native(), nw.get_native_namespace(example)
    if example.implementation.is_polars():
        if isinstance(example.dtype, nw.Enum):
            known = set(example.dtype.categories)
            spelt = [level if level in known else None for level in spelt]
        return _series(spelt, example)
    is_arrow = example.implementation.is_pyarrow()
    levels = native.combine_chunks().dictionary if is_arrow else native.cat.categories
    code_of: dict[str | None, int] = {
        as_level(level): code for code, level in enumerate(levels.tolist())
    }
    if is_arrow:
        codes = library.array([code_of.get(level) for level in spelt], native.type.index_type)
        coded = library.DictionaryArray.from_arrays(codes, levels, ordered=native.type.ordered)
    else:
        coded = library.Categorical.from_codes(
            [code_of.get(e, -1) for e in spelt], dtype=native.dtype
        )
    return _series(coded, example)


def _of_dates(values: list[Any], example: nw.Series[Any]) -> nw.Series[Any]:
    """Where only one side has a time zone, the time stays as it is written."""
    moments = [_moment(value) for value in values]
    if not isinstance(example.dtype, nw.Datetime):
        return _series([moment and moment.date() for moment in moments], example)
    if not (zone := example.dtype.time_zone):
        return _series([moment and moment.replace(tzinfo=None) for moment in moments], example)
    plain = [None if moment and moment.tzinfo else moment for moment in moments]
    local = _series(plain, example.dt.replace_time_zone(None)).dt.replace_time_zone(zone).to_list()
    both = zip(moments, local, strict=True)
    return _series([m and (m if m.tzinfo else placed) for m, placed in both], example)


def _moment(value: Any) -> datetime | None:
    if isinstance(value, str):
        return datetime.fromisoformat(value.strip()) if value.strip() else None
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    return (
        value if value is None or isinstance(value, datetime) else datetime.combine(value, time())
    )
