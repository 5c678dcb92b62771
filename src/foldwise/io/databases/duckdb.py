"""DuckDB, through its own Arrow interface."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from foldwise.io.context import ReadContext
from foldwise.io.databases.engine import (
    BATCH_CELLS,
    SPAN,
    Database,
    TableName,
    arrow_stream,
    quoted,
    selecting,
    spans_among,
)

# Read-only covers just the file. Without these a SELECT could write others, or fetch extensions.
_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "lock_configuration": True,
}
_CONVERSIONS = {
    "interval": SPAN,
    **dict.fromkeys(["bit", "bignum", "union", "time with time zone"], "CAST({0} AS TEXT)"),
    **dict.fromkeys(
        ["date", "timestamp", "timestamp with time zone"], "CASE WHEN isfinite({0}) THEN {0} END"
    ),
}


class Engine(Database):
    """A DuckDB file."""

    title, errors = "DuckDB", (duckdb.Error, pa.ArrowException, OSError, RuntimeError)
    list_tables = """
        SELECT table_schema, table_name, table_schema = 'main' FROM information_schema.tables"""

    def __init__(self, place: str | Path, writes: bool) -> None:
        self.connection = duckdb.connect(Path(place).resolve(), not writes, {**_SETTINGS})
        if writes:
            self.run("BEGIN")

    def frames(self, query: str, context: ReadContext) -> Iterator[tuple[list[str], pl.DataFrame]]:
        given = self.connection.sql(query)
        columns = [_CONVERSIONS.get(each.id, "{0}") for each in given.types]
        rows = self.connection.sql(selecting(columns, query))
        in_utc = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
        spans = spans_among(each.id for each in given.types)
        size = BATCH_CELLS // max(len(columns), 10)
        with ThreadPoolExecutor(1) as fetcher:  # Ctrl-C is not heard inside an Arrow stream.
            try:
                batches = _awaited(fetcher.submit(rows.to_arrow_reader, size))
                while (batch := _awaited(fetcher.submit(next, batches, None))) is not None:
                    yield given.columns, pl.DataFrame(batch).with_columns(in_utc, spans)
            finally:
                self.connection.interrupt()

    def create(self, table: TableName, rows: pl.LazyFrame) -> None:
        self.connection.register("foldwise_rows", arrow_stream(rows))
        self.run(f"CREATE TABLE {quoted(*table)} AS SELECT * FROM foldwise_rows")


def _awaited(result: Future[Any]) -> Any:
    while wait([result], timeout=0.1).not_done:  # One long wait would not hear it either.
        pass
    return result.result()
