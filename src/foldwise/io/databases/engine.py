"""What the three engines have in common: connecting, finding a table, and explaining errors."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from foldwise.io.context import ReadContext
from foldwise.runtime.messages import shortened
from foldwise.runtime.urls import with_password, without_password

BATCH_CELLS = 1_000_000
SECONDS_TO_WAIT = 5
SPAN = "CAST(extract(epoch FROM {0}) * 1000000 AS int8)"  # Polars has no type for an interval.

_REMEDIES = {
    "authentication failed|no password supplied": (
        "Check the user and the password, which may be in the URL, PGPASSWORD or ~/.pgpass."
    ),
    "Failed to connect": "Check the URL's host, port and database, and that the server is running.",
    "server closed the|terminating connection|receive data|no connection to|SSL SYSCALL": (
        "The connection was lost. Check the server and the network, and try again."
    ),
    "is locked|lock timeout|not set lock|different configuration|being used by": (
        "It is locked by another connection. Close that, or wait for it, and try again."
    ),
    'disabled (by|through) configuration|(?<!")extension': (
        "A query reads only the database, with no other file or extension. Copy those rows in."
    ),
    "canceling statement": "It was stopped, or took too long. Try again, or ask for less.",
    "No space left|disk is full|disk I/O error|File too large|[Qq]uota exceeded": (
        "Check the disk and its free space, and try again."
    ),
    "permission denied|must be owner": "Ask the database's owner for that right.",
    "objects depend on it": "Drop the views or keys that use the table, or name another.",
    "image is malformed|not a database|Corrupt|not a valid DuckDB|not read enough": (
        "It may be damaged or cut short: copy it again."
    ),
}

TableName = tuple[str, ...]
"""A table's name, after that of its schema where it needs one."""


class Database:
    """An open database. Unless it `writes`, the engine itself refuses any change."""

    title: ClassVar[str]
    errors: ClassVar[tuple[type[Exception], ...]]
    list_tables: ClassVar[str]  # Gives a schema, a name, and whether the schema is implied.
    connection: Any

    def __init__(self, place: str | Path, writes: bool) -> None:
        raise NotImplementedError

    def frames(self, query: str, context: ReadContext) -> Iterator[tuple[list[str], pl.DataFrame]]:
        """The names of a SELECT's columns, with each batch of its rows. Types never change."""
        raise NotImplementedError

    def create(self, table: TableName, rows: pl.LazyFrame) -> None:
        raise NotImplementedError

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        return list(self.connection.execute(statement).fetchall())

    def close(self) -> None:
        """Whatever was not committed is undone."""
        self.connection.close()

    def tables(self, *, in_full: bool = False) -> dict[str, TableName]:
        """The tables and views by their shortest names, and if `in_full` also with any schema."""
        found: dict[str, TableName] = {}
        for schema, name, is_implied in sorted(self.run(self.list_tables)):
            if is_implied:
                found[name] = (schema, name)
            if in_full or not is_implied:
                found[f"{schema}.{name}"] = (schema, name)
        return found

    def new_name(self, name: str) -> TableName:
        return tuple(name.split(".", 1))

    def same_name(self, name: str) -> str:
        """What a name has in common with those that the engine takes for the same."""
        return name.lower()


def quoted(*names: str) -> str:
    """An identifier, or a path of them, as all three engines take it."""
    from sqlglot import exp

    return ".".join(exp.to_identifier(name, quoted=True).sql() for name in names)


def selecting(columns: Sequence[str], query: str) -> str:
    """A SELECT of expressions in c0, c1 and so on, which stand for the query's columns."""
    names = ", ".join(f"c{at}" for at in range(len(columns)))
    chosen = ", ".join(f"{column.format(f'c{at}')} AS c{at}" for at, column in enumerate(columns))
    return f"SELECT {chosen} FROM ({query}\n) AS given({names})"


def spans_among(types: Iterable[str]) -> pl.Expr:
    """As durations, the columns that were selected by `SPAN`."""
    return pl.nth([at for at, each in enumerate(types) if each == "interval"]).cast(pl.Duration)


def arrow_stream(rows: pl.LazyFrame) -> Any:
    import pyarrow as pa

    def arrow(frame: pl.DataFrame) -> Any:
        return frame.to_arrow(compat_level=pl.CompatLevel.oldest())

    batches = (batch for frame in rows.collect_batches() for batch in arrow(frame).to_batches())
    return pa.RecordBatchReader.from_batches(arrow(rows.clear().collect()).schema, batches)


@contextmanager
def opened(
    engine: str, place: str | Path, *, writes: bool = False, draft: Path | None = None
) -> Iterator[Database]:
    """A connection to `place`, or to the `draft` that will become it.

    An engine's errors, there or in the block, get a remedy and lose any password.
    """
    try:
        import_module("sqlglot")
        kind = import_module(f"foldwise.io.databases.{engine}").Engine
    except ModuleNotFoundError:
        raise ImportError(
            'Databases need their drivers. In the Foldwise folder, run: pip install ".[sql]"'
        ) from None
    try:
        with closing(kind(draft or place, writes)) as database:
            yield database
    except kind.errors as error:
        if str(error) in ("interrupted", "Query interrupted"):
            raise KeyboardInterrupt from None
        shown, said = without_password(str(place)), str(error).strip()
        if isinstance(place, str):  # libpq quotes a URL that it cannot parse.
            said = said.replace(with_password(place).partition("://")[2], shown.partition("://")[2])
        if draft:
            said = said.replace(draft.name, Path(place).name)
        said = said.partition("\n")[0]
        usual = "Nothing was written. Check the names given." if writes else "Check the query."
        remedy = next((r for sign, r in _REMEDIES.items() if re.search(sign, said)), usual)
        cause = shortened(re.sub(r".*(ERROR|FATAL|\[libpq\]):? +", "", said).rstrip(".!"), 300)
        action = "write to" if writes else "read"
        raise ValueError(f"Cannot {action} {shown!r}: {cause}. {remedy}") from None
