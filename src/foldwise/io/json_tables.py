"""JSON and JSON lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from foldwise.io.batch import RawBatch, refuse_long_cells, refuse_width, trimmed
from foldwise.io.context import ReadContext
from foldwise.io.expansion import require_room
from foldwise.io.layout import RawGrid, table_batches
from foldwise.io.names import distinct_names
from foldwise.io.signatures import not_a_table
from foldwise.runtime.messages import Message, Setting

JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|-?[\d.]+\s*,))')

_VALUE_START = re.compile(r"[^\s\ufeff]")
_MAX_NAME_LENGTH = 10_000


def json_batches(text: str, context: ReadContext) -> Iterator[RawBatch]:
    """Cells become text, and are then typed as any other file's are."""
    context.usual_decimal, context.exact_numbers = ".", True
    try:
        rows, lines = _values(text)
        context.read_as = "JSON lines"
        if len(rows) == 1 and (table := _rows_of(rows[0], context)) is not None:
            rows, lines = table, list(range(1, len(table) + 1))
            context.unit, context.read_as = "row", "JSON"
        if rows:
            yield from _batches(rows, pl.Series(lines), context)
    except json.JSONDecodeError as error:
        raise ValueError(
            Message(
                f"{context.name} is not valid JSON at line {error.lineno}, column {error.colno} "
                f"({error.msg}). Correct it, or use ",
                Setting("format", ("csv",)),
                " if it is delimited text.",
            )
        ) from None
    except RecursionError:
        raise not_a_table(context, "deeply nested JSON") from None


def _values(text: str) -> tuple[list[Any], list[int]]:
    """Each value at the top level, and the line on which it starts."""
    decoder, values, lines = json.JSONDecoder(), [], []
    line, counted, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        value, end = decoder.raw_decode(text, counted)
        values.append(value)
        lines.append(line)
    return values, lines


def _rows_of(document: Any, context: ReadContext) -> list[Any] | None:
    """The rows in any of pandas' layouts or under one key; None if the document is one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    names, data = document.get("columns"), document.get("data")
    if _all_are(names, str, int) and _all_are(data, list):
        return _zipped(names, data, context)
    if set(document) & set(context.wanted) and not _all_are([*document.values()], list, dict):
        return None
    tables = [key for key, value in document.items() if _all_are(value, dict)]
    if _all_are(data, list) and not _all_are([*document.values()], list):
        return data
    if len(tables) == 1 or "data" in tables:
        return document["data" if "data" in tables else tables[0]]
    if tables:
        raise not_a_table(context, "JSON with several lists of records")
    parts = list(document.values())
    if _all_are(parts, list):
        if len(set(map(len, parts))) > 1:
            raise not_a_table(context, "JSON with lists of different lengths")
        return _zipped(list(document), list(zip(*parts, strict=True)), context)
    if not _all_are(parts, dict):
        return None
    keys = list(dict.fromkeys(key for part in parts for key in part))
    if _is_keyed_by_row(list(document), keys, context):
        return parts
    _require_cells(len(keys), len(parts), context)
    return [{name: part.get(key) for name, part in document.items()} for key in keys]


def _is_keyed_by_row(outer: list[str], inner: list[str], context: ReadContext) -> bool:
    """The names are where the caller's are, or else those that are not numbers, or the fewer."""

    def like_names(keys: list[str]) -> tuple[bool, bool, int]:
        return bool(set(keys) & set(context.wanted)), not all(map(str.isdigit, keys)), -len(keys)

    return like_names(inner) > like_names(outer)


def _zipped(names: Any, rows: Any, context: ReadContext) -> list[dict[str, Any]]:
    if any(len(row) != len(names) for row in rows):
        raise not_a_table(context, "JSON with rows of different lengths")
    names = distinct_names(context, list(map(str, names)))
    return [dict(zip(names, row, strict=True)) for row in rows]


def _batches(rows: list[Any], lines: pl.Series, context: ReadContext) -> Iterator[RawBatch]:
    are_lists = isinstance(rows[0], list)
    columns: dict[str, list[str | None]] = {}
    for position, row in enumerate(rows):
        if not isinstance(row, list if are_lists else dict):
            raise ValueError(
                f"Cannot read {context.place(lines[position])} as a row. Make every row an object, "
                'such as {"size": 3, "label": "a"}.'
            )
        record = {str(at): cell for at, cell in enumerate(row)} if isinstance(row, list) else row
        for name, cell in record.items() if are_lists else _flat(record, context):
            if name not in columns:
                _require_cells(len(rows), len(columns) + 1, context)
                columns[name] = [None] * len(rows)
            columns[name][position] = _as_text(cell)
    if not columns:
        return
    # An object that is null in one row has its fields missing there.
    parents = {name[: dot.start()] for name in columns for dot in re.finditer(r"\.", name)}
    names = [name for name in columns if name not in parents or any(columns[name])]
    frame = pl.DataFrame(
        {str(at): pl.Series(columns[name], dtype=pl.String) for at, name in enumerate(names)}
    )
    if are_lists:
        grid = RawGrid(frame.select(trimmed(pl.all())), lines, pl.Series(list(map(len, rows))))
        yield from table_batches(iter([grid]), context)
        return
    frame = frame.select(trimmed(pl.all()))
    refuse_long_cells(context, frame, lines)
    frame.columns = distinct_names(context, [_encodable(name) for name in names])
    yield RawBatch(frame, lines)


def _flat(
    record: dict[str, Any], context: ReadContext, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if len(prefix) + len(key) > _MAX_NAME_LENGTH:
            raise not_a_table(context, f"JSON with a name of over {_MAX_NAME_LENGTH:,} characters")
        if isinstance(value, dict):
            yield from _flat(value, context, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_text(cell: Any) -> str | None:
    if cell is None or cell != cell:
        return None
    if type(cell) in (int, float):
        return repr(cell)
    return _encodable(cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False))


def _encodable(text: str) -> str:
    """JSON can escape half of a surrogate pair, as where an emoji was cut in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _require_cells(n_rows: int, width: int, context: ReadContext) -> None:
    refuse_width(context, width - 1)
    require_room(48 * n_rows * width, context, "Give every row the same keys.")


def _all_are(values: Any, *types: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, types) for v in values)
