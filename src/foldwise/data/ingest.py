"""From arrays, sparse matrices, dataframes and dicts to a Table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from foldwise.data.cells import column_like, typed_column
from foldwise.data.findings import capped
from foldwise.data.notation.context import NotationContext, sample_of_text
from foldwise.data.spelling import matching
from foldwise.data.table import Column, Kind, Schema, Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import DataWarning, Finding, listed, suggestion, warn

_ROW_INDEX = re.compile(r"|__index_level_\d+__|Unnamed: 0(\.\d+)*")


def as_table(
    X: Any,
    like: Schema | None = None,
    owner: str = "this model",
    *,
    missing: Sequence[str] = (),
    findings: list[Finding] | None = None,
) -> Table:
    """Type `X`. Given `like`, take its columns, in its order and kinds, but keep unseen levels.

    `missing` are more marks for a gap. What is noticed joins `findings`, or else is warned of.
    """
    if isinstance(X, Table):
        return X if like is None else _selected_like(X, like, owner)
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise TypeError(f"X must be a table, not a path. Pass foldwise.read_table({str(X)!r}).")
    noted: list[Finding] = []
    context = NotationContext(lambda *finding: noted.append(Finding(*finding)), missing=missing)
    if like is not None and are_records(X):
        table = _from_records([X] if isinstance(X, Mapping) else X, like, owner, context)
    elif type(X) is dict:
        raise TypeError("X must be a table, not a dict. Wrap it, as in polars.DataFrame(X).")
    elif not (
        isinstance(X, np.ndarray) or sparse.issparse(X)
    ) and nw.dependencies.is_into_dataframe(X):
        table = _from_frame(X, like, owner, context)
    else:
        table = _from_array(X, like, owner, context)
    _refuse_infinities(table)
    for finding in capped(noted) if noted else ():
        if findings is None:
            warn(finding.message, DataWarning, stacklevel=4)
        else:
            findings.append(finding)
    return table


def are_records(X: Any) -> bool:
    """Whether `X` is a dict for one row, or a list of them."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not sparse.issparse(first)


def numbered_names(labels: Sequence[str], like: Schema) -> list[str] | None:
    """The made-up names for labels 0, 1, ..., if `like` is of a frame that had those."""
    if not like.columns[0].is_numbered:
        return None
    names = [f"x{label}" if label.isdigit() else label for label in labels]
    return names if set(like.names) <= set(names) else None


def series_cells(series: Any) -> np.ndarray:
    """A narwhals series as an array, with None or NaN where it is missing."""
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_nested():
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return np.asarray(series.to_numpy())


def _from_frame(X: Any, like: Schema | None, owner: str, context: NotationContext) -> Table:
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
    are_positions = all(isinstance(label, Integral) for label in labels) and labels == list(
        range(len(labels))
    )
    if like is not None:
        named = any(isinstance(label, str) for label in labels)
        if not named and like.named:  # Numbers name columns, unless they only count them.
            named = set(like.names) <= set(names) or (
                not are_positions and any(name.isdigit() for name in like.names)
            )
        if renamed := numbered_names(names, like):
            positions: Sequence[int] = [renamed.index(name) for name in like.names]
        else:
            positions = _positions(names, named, like, owner)
        cells = (series_cells(frame.get_column(labels[at])) for at in positions)
        return _like(like, list(cells), context)

    typed, columns = [], [frame.get_column(label) for label in labels]
    texts = (series for series in columns if series.dtype in (nw.String, nw.Object))
    context.neighbours = cache(lambda: [sample_of_text(series_cells(text)) for text in texts])
    for series, name in zip(columns, names, strict=True):
        kind: Kind | None = "categorical" if series.dtype in (nw.Categorical, nw.Enum) else None
        name = f"x{name}" if are_positions else name
        column, values = typed_column(name, series_cells(series), kind, context)
        if are_positions or _ROW_INDEX.fullmatch(name):
            column = replace(column, is_numbered=are_positions, is_row_index=not are_positions)
        typed.append((column, values))
    return _assembled(typed, not are_positions)


def _from_records(rows: Sequence[Any], like: Schema, owner: str, context: NotationContext) -> Table:
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(
                f"Row {position + 1:,} is a {type(row).__name__}, where the first is a dict. Give "
                "every row as a dict of column names to values."
            )
    keys = list({key: None for row in rows for key in row})
    names = list(map(str, keys))
    positions = _named_positions(numbered_names(names, like) or names, like, owner)
    return _like(like, [[row.get(keys[at]) for row in rows] for at in positions], context)


def _from_array(X: Any, like: Schema | None, owner: str, context: NotationContext) -> Table:
    if not _is_plain(X):
        if (
            isinstance(X, list | tuple)
            and np.asarray(X[:1000], dtype=None).dtype.kind not in "biuf"
        ):
            X = np.array(X, dtype=object)  # Or NumPy would turn the numbers into text.
        from sklearn.utils import check_array  # Slow and large, and files never need it.

        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if like is not None:
        _check_width(X.shape[1], like, owner)
    schema = _made_up(X.shape[1]) if like is None else like
    if sparse.issparse(X):
        if not schema.categorical.any():
            cells = sparse.csr_array(X, dtype=np.float64)
            if cells.has_canonical_format:
                return Table(schema, cells)
            from foldwise.data.sparse_rows import canonical  # Numba is slow to import.

            return Table(schema, canonical(cells))
        X = X.toarray()
    if X.dtype.kind in "biuf" and not (schema.categorical.any() or context.missing):
        return Table(schema, np.require(X, np.float64, ["C", "W", "E"]))
    if like is not None:
        return _like(like, list(X.T), context)
    columns = zip(schema.names, X.T, strict=True)
    return _assembled([typed_column(name, cells, None, context) for name, cells in columns], False)


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _like(like: Schema, columns: Sequence[Any], context: NotationContext) -> Table:
    pairs = list(zip(like.columns, columns, strict=True))
    context.neighbours = lambda: [sample_of_text(c) for of, c in pairs if of.kind == "numeric"]
    table = _assembled([column_like(*pair, context) for pair in pairs], like.named)
    return Table(like, table.cells) if table.schema.columns == like.columns else table


def _assembled(typed: list[tuple[Column, Floats]], named: bool) -> Table:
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
    return _named_positions(names, like, owner)


def _named_positions(names: list[str], like: Schema, owner: str) -> list[int]:
    position_of = {name: position for position, name in enumerate(names)}
    if absent := [name for name in like.names if name not in position_of]:
        unused = sorted(set(names) - set(like.names))
        for name in absent:
            if (near := matching(name, unused)) is not None:
                position_of[name] = position_of[near]
                unused.remove(near)
    absent = [name for name in like.names if name not in position_of]
    if absent:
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


_made_up = lru_cache(maxsize=8)(Schema.made_up)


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
