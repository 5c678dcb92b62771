"""From arrays, sparse matrices, dataframes and dicts to a Table."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from scipy import sparse

from foldwise.data.category_codes import category_codes
from foldwise.data.spelling import matching
from foldwise.data.table import Schema, Table
from foldwise.io.context import ReadContext
from foldwise.io.options import ReadOptions
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import DataWarning, Finding, listed, warn
from foldwise.runtime.threads import blocks
from foldwise.schema.apply import apply, matched_names, numbered_names
from foldwise.schema.cells import Coded, RawColumn, infinity_error, series_cells
from foldwise.schema.infer import infer, table_of
from foldwise.schema.numbers import is_number

ROW_INDEX = re.compile(r"|__index_level_\d+__|Unnamed: 0(\.\d+)*")
_FEWEST_FOR_POLARS = 500
_PANDAS_TEXT = ("category", "str", "string")
_CACHED_CELLS = 2**19

_made_up = lru_cache(maxsize=8)(Schema.made_up)
_options = lru_cache(maxsize=8)(ReadOptions)


def as_table(
    X: Any,
    like: Schema | None = None,
    owner: str = "this model",
    *,
    missing: Sequence[str] = (),
    findings: list[Finding] | None = None,
    keeps_float32: bool = False,
) -> Table:
    """Type `X`. Given `like`, take its columns, in its order and kinds, but keep unseen levels.

    `missing` are more marks for a gap. What is noticed joins `findings`, or else is warned of.
    """
    if isinstance(X, Table):
        return X if like is None else _selected_like(X, like, owner)
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise TypeError(f"X must be a table, not a path. Pass foldwise.read_table({str(X)!r}).")
    context = memory_context(missing)
    if like is not None and are_records(X):
        table = _from_records([X] if isinstance(X, Mapping) else X, like, owner, context)
    elif type(X) is dict:
        raise TypeError("X must be a table, not a dict. Wrap it, as in polars.DataFrame(X).")
    elif (
        isinstance(X, np.ndarray) or sparse.issparse(X) or not nw.dependencies.is_into_dataframe(X)
    ):
        table = _from_array(X, like, owner, context)
        table = table if keeps_float32 else table.in_float64()
    else:
        table = _from_frame(X, like, owner, context)
    for finding in context.findings:
        if findings is None:
            warn(finding.message, DataWarning, stacklevel=4)
        else:
            findings.append(finding)
    return table


def as_instants(cells: np.ndarray) -> Floats:
    """Numbers or dates, however they are written, as numbers in the order of time."""
    raw = RawColumn("time", cells, memory_context())
    typed = infer(raw)
    typed = infer(raw, "date") if typed.column.kind == "categorical" else typed
    values = typed.raw.native_values() if typed.values is None else typed.values
    return values if typed.offsets is None else values - np.nan_to_num(typed.offsets)


def memory_context(missing: Sequence[str] = ()) -> ReadContext:
    return ReadContext("", _options(missing=tuple(missing)), has_types=True)


def is_plain_matrix(X: Any) -> bool:
    """Whether `X` is an array or a CSR matrix, with rows and columns of real numbers."""
    is_matrix = type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix) and X.ndim == 2
    return is_matrix and min(X.shape) > 0 and X.dtype.kind in "biuf"


def are_records(X: Any) -> bool:
    """Whether `X` is a dict for one row, or a list of them."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not sparse.issparse(first)


def _from_frame(X: Any, like: Schema | None, owner: str, context: ReadContext) -> Table:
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
    names = [str(label) for label in labels]
    are_positions = all(isinstance(n, Integral) and n == at for at, n in enumerate(labels))
    if like is not None:
        named = any(isinstance(label, str) for label in labels)
        if not named and like.named:  # Numbers name columns, unless they only count them.
            named = set(like.names) <= set(names) or (
                not are_positions and any(name.isdigit() for name in like.names)
            )
        renamed = numbered_names(names, like)
        positions = _positions(
            renamed or names, bool(renamed) or (named and like.named), like, owner
        )
        series = _series(frame, [labels[at] for at in positions], is_new=True)
        return _applied(like, list(map(_cells, series, like.categorical.tolist())), context)

    names = [f"x{name}" for name in names] if are_positions else names
    typed = []
    for name, each in zip(names, _series(frame, labels), strict=True):
        is_categorical = isinstance(each, nw.Series) and each.dtype in (nw.Categorical, nw.Enum)
        raw = RawColumn(name, _cells(each, is_categorical), context)
        typed.append(found := infer(raw, "categorical" if is_categorical else None))
        is_index = ROW_INDEX.fullmatch(name) is not None
        if are_positions or is_index:
            found.column = replace(found.column, is_numbered=are_positions, is_row_index=is_index)
    return table_of(typed, not are_positions)


def _series(frame: Any, labels: list[Any], is_new: bool = False) -> list[Any]:
    """Columns as narwhals series, or bare, as wrapping one costs more than scoring a row.

    Plain numbers are arrays. If the frame `is_new` to a model, a few rows of text are lists.
    """
    native = frame.to_native()
    arrays: dict[Any, Any] = {}
    if isinstance(native, pl.DataFrame):
        is_short = is_new and len(native) < _FEWEST_FOR_POLARS
        for label, each in zip(labels, map(native.get_column, labels), strict=True):
            if (dtype := each.dtype).is_float():
                arrays[label] = each.to_numpy()
            elif is_short and isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
                arrays[label] = each.to_list()
    elif frame.implementation.is_pandas() and len(frame) < _FEWEST_FOR_POLARS:
        kinds = list(native.dtypes)
        for kind in {k for k in kinds if isinstance(k, np.dtype) and k.kind in "iuf"}:
            alike = native.take([at for at, other in enumerate(kinds) if other is kind], axis=1)
            arrays.update(zip(alike.columns.tolist(), alike.to_numpy().T, strict=True))
        for label, kind in zip(native.columns.tolist(), kinds, strict=True) if is_new else ():
            if label not in arrays and kind.name in _PANDAS_TEXT:
                cells = np.asarray(native[label].array)
                arrays[label] = cells.tolist() if cells.dtype == object else cells
    return [arrays[label] if label in arrays else frame.get_column(label) for label in labels]


def _cells(series: Any, is_categorical: bool) -> Any:
    """A series as a `RawColumn`'s source. An array would lose zones and long integers."""
    if isinstance(series, np.ndarray | list):
        return series
    native, dtype = series.to_native(), series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum) and len(native) >= _FEWEST_FOR_POLARS:
        if is_categorical and (coded := category_codes(series)):
            return Coded(*coded)
        if isinstance(native, pl.Series):
            return native.cast(pl.String)
        if getattr(getattr(native, "dtype", None), "storage", None) == "pyarrow":
            return pl.from_pandas(native)
    if isinstance(native, pl.Series) and dtype.is_integer() and native.has_nulls():
        return native
    return series if isinstance(dtype, nw.Datetime) and dtype.time_zone else series_cells(series)


def _from_records(rows: Sequence[Any], like: Schema, owner: str, context: ReadContext) -> Table:
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(
                f"Row {position + 1:,} is a {type(row).__name__}, where the first is a dict. Give "
                "every row as a dict of column names to values."
            )
    context.rows_stand_alone, needed = True, set(like.names)
    if not all(row.keys() >= needed for row in rows):
        rows = [_with_model_names(row, like) for row in rows]
        _positions(list({key: None for row in rows for key in row}), True, like, owner)
    return _applied(like, [[row.get(name) for row in rows] for name in like.names], context)


def _with_model_names(row: Mapping[Any, Any], like: Schema) -> dict[str, Any]:
    """A row with a key for each of the model's columns that it nests, or spells nearly so."""
    keys = list(map(str, row))
    named = dict(zip(numbered_names(keys, like) or keys, row.values(), strict=True))
    spare = list(named.keys() - like.names)
    for name in (name for name in like.names if name not in named) if spare else ():
        if (near := matching(name, spare)) is not None:
            named[name] = named[near]
        else:
            named.update((name, value) for value in _nested_values(named, name))
    return named


def _nested_values(record: Mapping[str, Any], name: str) -> Iterator[Any]:
    """The value of a column such as home.town, which is missing where home is None."""
    if name in record:
        yield record[name]
    for dot in re.finditer(r"\.", name):
        inner = record.get(name[: dot.start()], {})
        if inner is None:
            yield None
        elif isinstance(inner, Mapping):
            yield from _nested_values(inner, name[dot.end() :])


def _from_array(X: Any, like: Schema | None, owner: str, context: ReadContext) -> Table:
    if not is_plain_matrix(X):
        if isinstance(X, list | tuple) and np.asarray(X[:1000]).dtype.kind not in "biuf":
            X = np.array(X, dtype=object)  # Or NumPy would turn the numbers into text.
        from sklearn.utils import check_array  # Slow and large, and files never need it.

        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if like is not None:
        _check_width(X.shape[1], like, owner)
    schema = _made_up(X.shape[1]) if like is None else like
    if sparse.issparse(X):
        if not schema.has_categories:
            is_ready = type(X) is sparse.csr_array and X.dtype == np.float64
            cells = X if is_ready else sparse.csr_array(X, dtype=np.float64)
            if not cells.has_canonical_format:
                from foldwise.data.sparse_rows import canonical  # Numba is slow to import.

                cells = canonical(cells)
            return _finite(Table(schema, cells))
        X = X.toarray()
    if X.dtype.kind in "biuf" and not (schema.has_categories or context.options.missing):
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        return _finite(Table(schema, np.require(X, dtype, ["C", "W", "E"])))
    if like is not None:
        # In an array, as in a table, a number among dates counts days.
        pairs = zip(like.columns, X.T, strict=True)
        return _applied(
            like, [_with_days(c) if of.kind == "date" else c for of, c in pairs], context
        )
    columns = zip(schema.names, X.T, strict=True)
    return table_of([infer(RawColumn(name, cells, context)) for name, cells in columns], False)


def _with_days(cells: np.ndarray) -> Any:
    if cells.dtype.kind in "iuf" and not (np.abs(cells) >= 1e7).any():
        return np.round(cells * 86_400e6).astype("datetime64[us]")
    return [
        np.datetime64(round(cell * 86_400e6), "us") if is_number(cell) and abs(cell) < 1e7 else cell
        for cell in cells
    ]


def _applied(like: Schema, sources: Sequence[Any], context: ReadContext) -> Table:
    pairs = zip(like.names, sources, strict=True)
    return apply(like, [RawColumn(name, source, context) for name, source in pairs])


def _selected_like(table: Table, like: Schema, owner: str) -> Table:
    if table.schema is like:
        return table
    positions = _positions(table.schema.names, table.schema.named and like.named, like, owner)
    if positions != list(range(len(table.schema))):
        table = table.select(positions)
    for ours, theirs in zip(table.schema.columns, like.columns, strict=True):
        if (ours.kind == "categorical") != (theirs.kind == "categorical"):
            raise ValueError(
                f"Column {theirs.name!r} is {ours.kind} here, but was {theirs.kind} in training. "
                "Pass the rows as a dataframe, so that it is read the same way."
            )
    return table


def _positions(names: list[str], by_name: bool, like: Schema, owner: str) -> list[int]:
    if not by_name:
        _check_width(len(names), like, owner)
        return list(range(len(names)))
    matched = matched_names(names, like.names, like.names, "The rows lack", owner)
    position_of = {name: position for position, name in enumerate(matched)}
    return [position_of[name] for name in like.names]


def _check_width(width: int, like: Schema, owner: str) -> None:
    if width != len(like):
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {len(like)} features as input. "
            "Pass the columns it was fitted on, in the same order."
        )


def _finite(table: Table) -> Table:
    numbers = table.cells.data if table.is_sparse else table.cells.ravel()
    if math.isfinite(np.einsum("i->", numbers)):  # It is several times faster than `sum`.
        vars(table)["has_missing"] = False
        return table
    if not any(np.isinf(numbers[part]).any() for part in blocks(len(numbers), _CACHED_CELLS)):
        return table
    cells = sparse.coo_array(table.cells)
    first = np.flatnonzero(np.isinf(cells.data))[0]
    raise infinity_error(table.schema.names[cells.col[first]], f"row {cells.row[first] + 1:,}")
