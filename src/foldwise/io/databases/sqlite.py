"""SQLite, through Python's own driver. Arrow's would refuse a column whose type changes late."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.io.batch import trimmed
from foldwise.io.context import ReadContext
from foldwise.io.databases.engine import SECONDS_TO_WAIT, Database, TableName, quoted
from foldwise.io.databases.spool import with_common_types

_BATCH_CELLS = 200_000  # Each is a Python object.
_STEPS_BETWEEN_SIGNALS = 1_000_000
_DECLARED: dict[Any, str] = {pl.Boolean: "BOOLEAN", pl.Date: "DATE", pl.Datetime: "TIMESTAMP"}


class Engine(Database):
    """A SQLite file."""

    title, errors = "SQLite", (sqlite3.Error,)
    list_tables = """
        SELECT 'main', name, 1 FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""

    def __init__(self, place: str | Path, writes: bool) -> None:
        # A writer that was killed leaves a journal, which the next reader must roll back.
        mode = "rwc" if writes else "rw" if Path(f"{place}-journal").exists() else "ro"
        uri = f"{Path(place).resolve().as_uri()}?mode={mode}"
        self.connection = sqlite3.connect(
            uri, SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True
        )
        # Python hears Ctrl-C only while it runs.
        self.connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
        if writes:
            self.run("BEGIN IMMEDIATE")

    def frames(self, query: str, context: ReadContext) -> Iterator[tuple[list[str], pl.DataFrame]]:
        self.run(f"CREATE TEMP VIEW foldwise_rows AS {query}")  # For its declared types.
        self.run("PRAGMA query_only = ON")
        declared = self.run("PRAGMA table_info(foldwise_rows)")
        names, types = [row[1] for row in declared], [row[2].upper() for row in declared]
        rows, size = self.connection.execute("SELECT * FROM foldwise_rows"), len(names)
        numeric: set[str] = set()

        def read() -> Iterator[pl.DataFrame]:
            while some := rows.fetchmany(_BATCH_CELLS // size):
                columns = enumerate(zip(*some, strict=True))
                yield pl.DataFrame([_column(f"c{at}", c, types[at], numeric) for at, c in columns])

        for frame in with_common_types(read()):
            # Text beside numbers, or nothing but text, is how a CSV file ends up in SQLite.
            context.exact_numbers = any(frame[name].dtype == pl.String for name in numeric)
            context.has_types = bool(numeric) and not context.exact_numbers
            is_clean = context.has_types
            yield names, frame if is_clean else frame.with_columns(trimmed(pl.col(pl.String)))

    def create(self, table: TableName, rows: pl.LazyFrame) -> None:
        types = {name: _declared(rows, at) for at, name in enumerate(rows.collect_schema())}
        columns = ", ".join(f"{quoted(name)} {declared}" for name, declared in types.items())
        self.run(f"CREATE TABLE {quoted(*table)} ({columns})")
        insert = f"INSERT INTO {quoted(*table)} VALUES ({', '.join('?' * len(types))})"
        spelt = pl.selectors.temporal() | pl.selectors.decimal() | pl.selectors.by_dtype(pl.UInt64)
        rows = rows.with_columns(pl.selectors.duration().dt.to_string("iso"))
        for frame in rows.with_columns(spelt.cast(pl.String)).collect_batches():
            self.connection.executemany(insert, frame.iter_rows())

    def new_name(self, name: str) -> TableName:
        return (name,)


def _column(name: str, cells: Any, declared: str, numeric: set[str]) -> pl.Series:
    """One batch of a column, in the narrowest type. If it has a number, it joins `numeric`."""
    kinds = {*map(type, cells)} - {type(None)}
    if kinds & {int, float}:
        numeric.add(name)
    if str in kinds and (name in numeric or declared in ("INTEGER", "REAL")):
        cells = [None if cell == "" else cell for cell in cells]  # As importing leaves a blank.
        kinds = {*map(type, cells)} - {type(None)}
    if kinds == {int} and declared.startswith("BOOL") and {*cells} <= {0, 1, None}:
        return pl.Series(name, cells, pl.Int8).cast(pl.Boolean)
    if kinds <= {int, float}:
        return pl.Series(name, cells, pl.Float64 if float in kinds else None)
    return pl.Series(name, cells if kinds == {str} else [c if c is None else str(c) for c in cells])


def _declared(rows: pl.LazyFrame, position: int) -> str:
    dtype = rows.collect_schema().dtypes()[position]
    if isinstance(dtype, pl.Decimal):  # As a number it would keep 15 digits.
        largest = rows.select(pl.nth(position).abs().max()).collect().item() or 0
        return "NUMERIC" if largest * 10**dtype.scale < 10**15 else "TEXT"
    if dtype.is_numeric():
        return "INTEGER" if dtype.is_integer() else "REAL"
    return _DECLARED.get(dtype.base_type(), "TEXT")
