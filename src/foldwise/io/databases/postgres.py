"""PostgreSQL, through ADBC. libpq reads its usual environment variables and files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from adbc_driver_postgresql import dbapi

from foldwise.io.context import ReadContext
from foldwise.io.databases.engine import (
    SECONDS_TO_WAIT,
    SPAN,
    Database,
    TableName,
    arrow_stream,
    quoted,
    selecting,
    spans_among,
)
from foldwise.io.databases.spool import with_common_types
from foldwise.runtime.urls import with_password

_CONVERSIONS = {
    "interval": SPAN,
    "money": "CAST(CAST({0} AS numeric) AS text)",
    **dict.fromkeys(["bool", "int2", "int4", "int8", "float4", "float8", "time", "bytea"], "{0}"),
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "CASE WHEN isfinite({0}) THEN {0} END"),
}
_MOST_DIGITS = 38
_SECONDS_TO_CONNECT = 20
# The same for one database, by whatever URL or replica it is reached.
_IDENTITY = "SELECT system_identifier, current_database()::text FROM pg_control_system()"


class Engine(Database):
    """A PostgreSQL database. The driver prepares each statement, so it never runs two."""

    title, errors = "PostgreSQL", (dbapi.Error, pa.ArrowException, OSError)
    list_tables = """
        SELECT nspname::text, relname::text, pg_table_is_visible(c.oid)
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'"""

    def __init__(self, place: str | Path, writes: bool) -> None:
        url = "postgresql://" + with_password(str(place)).partition("://")[2]
        if "connect_timeout" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
            url += f"{'&' if '?' in url else '?'}connect_timeout={_SECONDS_TO_CONNECT}"
        self.connection = dbapi.connect(url)
        self._cursor = self.connection.cursor()
        self._cursor.adbc_statement.set_options(
            **{"adbc.postgresql.batch_size_hint_bytes": str(2**23)}
        )
        if not writes:
            self.run("SET TRANSACTION READ ONLY")
        self.run(f"SET LOCAL lock_timeout = '{SECONDS_TO_WAIT}s'")

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        self._cursor.execute(statement)
        return list(self._cursor.fetchall())

    def close(self) -> None:
        self._cursor.close()
        self.connection.close()

    def frames(self, query: str, context: ReadContext) -> Iterator[tuple[list[str], pl.DataFrame]]:
        self._cursor.execute(f"SELECT * FROM ({query}\n) AS given LIMIT 0")
        given = self._cursor.fetch_arrow_table().schema
        types = [field.metadata[b"POSTGRESQL:type"].decode() for field in given]
        columns = [_CONVERSIONS.get(each, "CAST({0} AS text)") for each in types]
        self._cursor.execute(selecting(columns, query))
        frames: Iterator[pl.DataFrame] = map(pl.DataFrame, self._cursor.fetch_record_batch())
        if decimals := [f"c{at}" for at, each in enumerate(types) if each in ("numeric", "money")]:
            frames = with_common_types(
                frame.with_columns(_as_decimals(frame[name]) for name in decimals)
                for frame in frames
            )
        return ((given.names, frame.with_columns(spans_among(types))) for frame in frames)

    def create(self, table: TableName, rows: pl.LazyFrame) -> None:
        schema = table[0] if len(table) > 1 else None
        self._cursor.adbc_ingest(table[-1], arrow_stream(rows), db_schema_name=schema)

    def same_name(self, name: str) -> str:
        return name

    def is_read(self, table: TableName, reader: "Engine", query: str) -> bool:
        """A query locks every table that it reads, also through a view, function or parent."""
        if self.run(_IDENTITY) != reader.run(_IDENTITY):
            return False
        reader.run(f"SELECT CAST(given AS text) FROM ({query}\n) AS given LIMIT 1")
        locks = reader.run("SELECT relation::int8 FROM pg_locks WHERE pid = pg_backend_pid()")
        self._cursor.execute("SELECT $1::regclass::oid::int8", [quoted(*table)])
        return self._cursor.fetchall()[0] in locks


def _as_decimals(text: pl.Series) -> pl.Series:
    """Each `numeric` has a scale of its own. Past what a decimal holds, they become floats."""
    text = text.replace("NaN", None)
    parts = text.str.strip_prefix("-").str.split_exact(".", 1).struct.unnest()
    whole, scale = (int(part.str.len_bytes().to_frame().max().item() or 0) for part in parts)
    if whole + scale > _MOST_DIGITS or text.str.ends_with("Infinity").any():
        return text.cast(pl.Float64)
    return text.cast(pl.Decimal(max(whole, 1) + scale, scale))
