"""JSON and JSON lines."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from foldwise.data.files.cells import Cells, Job, refuse_long_cells, refuse_width, trimmed
from foldwise.data.files.layout import RawRows, laid_out
from foldwise.data.files.limits import require_room
from foldwise.data.files.names import distinct_names
from foldwise.data.files.signatures import not_a_table

JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|-?[\d.]+\s*,))')

_VALUE_START = re.compile(r"[^\s\ufeff]")
_PIECE = 2**22
_BYTES_A_CHARACTER = 30  # As Python's objects.
_MAX_NAME_LENGTH = 10_000


def json_batches(start: str, rest: IO[str], job: Job) -> Iterator[Cells]:
    """Cells become text, and are then typed as any other file's are."""
    pieces, job.usual_decimal, job.exact_numbers = [start], ".", True
    while pieces[-1]:
        size = _BYTES_A_CHARACTER * sum(map(len, pieces))
        require_room(size, f"Reading {job.name}", "Convert it to CSV or Parquet.")
        pieces.append(rest.read(_PIECE))
    try:
        rows, lines = _values("".join(pieces))
        job.read_as = "JSON lines"
        if len(rows) == 1 and (table := _rows_of(rows[0], job)) is not None:
            rows, lines = table, list(range(1, len(table) + 1))
            job.unit, job.read_as = "row", "JSON"
        if rows:
            yield from _batches(rows, pl.Series(lines), job)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{job.name} is not valid JSON at line {error.lineno}, column {error.colno} "
            f"({error.msg}). Correct it, or pass --format csv if it is delimited text."
        ) from None
    except RecursionError:
        raise not_a_table(job, "deeply nested JSON") from None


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


def _rows_of(document: Any, job: Job) -> list[Any] | None:
    """The rows in any of pandas' layouts or under one key; None if the document is one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    names, data = document.get("columns"), document.get("data")
    if _all_are(names, str, int) and _all_are(data, list):
        return _zipped(names, data, job)
    if set(document) & set(job.wanted) and not _all_are([*document.values()], list, dict):
        return None
    tables = [key for key, value in document.items() if _all_are(value, dict)]
    if _all_are(data, list) and not _all_are([*document.values()], list):
        return data
    if len(tables) == 1 or "data" in tables:
        return document["data" if "data" in tables else tables[0]]
    if tables:
        raise not_a_table(job, "JSON with several lists of records")
    parts = list(document.values())
    if _all_are(parts, list):
        if len(set(map(len, parts))) > 1:
            raise not_a_table(job, "JSON with lists of different lengths")
        return _zipped(list(document), list(zip(*parts, strict=True)), job)
    if not _all_are(parts, dict):
        return None
    keys = list(dict.fromkeys(key for part in parts for key in part))
    if _is_keyed_by_row(list(document), keys, job):
        return parts
    _require_cells(len(keys), len(parts), job)
    return [{name: part.get(key) for name, part in document.items()} for key in keys]


def _is_keyed_by_row(outer: list[str], inner: list[str], job: Job) -> bool:
    """The names are where the caller's are, or else those that are not numbers, or the fewer."""

    def like_names(keys: list[str]) -> tuple[bool, bool, int]:
        return bool(set(keys) & set(job.wanted)), not all(map(str.isdigit, keys)), -len(keys)

    return like_names(inner) > like_names(outer)


def _zipped(names: Any, rows: Any, job: Job) -> list[dict[str, Any]]:
    if any(len(row) != len(names) for row in rows):
        raise not_a_table(job, "JSON with rows of different lengths")
    names = distinct_names(job, list(map(str, names)))
    return [dict(zip(names, row, strict=True)) for row in rows]


def _batches(rows: list[Any], lines: pl.Series, job: Job) -> Iterator[Cells]:
    are_lists = isinstance(rows[0], list)
    columns: dict[str, list[str | None]] = {}
    for position, row in enumerate(rows):
        if not isinstance(row, list if are_lists else dict):
            raise ValueError(
                f"Cannot read {job.place(lines[position])} as a row. Make every row an object, "
                'such as {"size": 3, "label": "a"}.'
            )
        record = {str(at): cell for at, cell in enumerate(row)} if isinstance(row, list) else row
        for name, cell in record.items() if are_lists else _flat(record, job):
            if name not in columns:
                _require_cells(len(rows), len(columns) + 1, job)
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
        yield from laid_out(iter([RawRows(frame, lines, pl.Series(list(map(len, rows))))]), job)
        return
    frame = frame.select(trimmed(pl.all()))
    refuse_long_cells(job, frame, lines)
    frame.columns = distinct_names(job, [_encodable(name) for name in names])
    yield Cells(frame, lines)


def _flat(record: dict[str, Any], job: Job, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if len(prefix) + len(key) > _MAX_NAME_LENGTH:
            raise not_a_table(job, f"JSON with a name of over {_MAX_NAME_LENGTH:,} characters")
        if isinstance(value, dict):
            yield from _flat(value, job, f"{prefix}{key}.")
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


def _require_cells(n_rows: int, width: int, job: Job) -> None:
    refuse_width(job, width - 1)
    require_room(48 * n_rows * width, f"Reading {job.name}", "Give every row the same keys.")


def _all_are(values: Any, *types: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, types) for v in values)
