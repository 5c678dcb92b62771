"""Writing rows as a table of a database, in one transaction."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.io.databases.engine import Database, TableName, opened, quoted
from foldwise.io.databases.reading import engine_of_url, query_for
from foldwise.io.options import ReadOptions
from foldwise.io.signatures import engine_of_file
from foldwise.runtime import outputs
from foldwise.runtime.atomic import require_writable
from foldwise.runtime.messages import Message, Setting
from foldwise.runtime.urls import is_url, without_password


@dataclass(frozen=True)
class OutTable:
    """A table to write. Its database is a URL, a file, or a file that `is_new`."""

    engine: str
    place: str | Path
    name: str
    replaces: bool
    is_new: bool = False

    @classmethod
    def of(cls, out: str, name: str, replaces: bool) -> "OutTable":
        if is_url(out):
            return cls(engine_of_url(out), out, name, replaces)
        require_writable(path := Path(out).expanduser())
        if engine := engine_of_file(path):
            return cls(engine, path, name, replaces)
        is_duckdb = outputs.require_output(path, *outputs.DATABASES) is outputs.DUCKDB
        return cls("duckdb" if is_duckdb else "sqlite", path, name, replaces, is_new=True)

    def __str__(self) -> str:
        return f"table {self.name!r} of {without_password(str(self.place))}"

    def require_free(self, source: str, options: ReadOptions) -> None:
        """Refuse, before any work, a table that is read from `source` or may not be replaced."""
        if self.is_new:
            return
        with opened(self.engine, self.place, writes=True) as database:
            table = self._existing(database)
            if table and self._is_read(database, table, source, options):
                found = (
                    f"The input is read from {self}, so it is never replaced. Name another with "
                )
                raise ValueError(Message(found, Setting("out_table"), "."))
            self._refuse_unless_replacing(table)

    def write(self, rows: pl.LazyFrame) -> None:
        with ExitStack() as stack:
            draft = stack.enter_context(self._draft()) if self.is_new else None
            database = stack.enter_context(
                opened(self.engine, self.place, writes=True, draft=draft)
            )
            self._refuse_unless_replacing(table := self._existing(database))
            if table:
                database.run(f"DROP TABLE {quoted(*table)}")
            names: dict[str, str] = {}
            for name in rows.collect_schema():
                new = name
                while database.same_name(new) in map(database.same_name, names.values()):
                    new += "_"
                names[name] = new
            database.create(table or database.new_name(self.name), rows.rename(names))
            database.connection.commit()
            if draft and self.engine == "duckdb":
                # Only the draft is renamed, and closing hides a failure to move its log into it.
                database.run("CHECKPOINT")

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Where a new file is built, which leaves none of its engine's logs behind."""
        with outputs.writing(self.place, *outputs.DATABASES) as draft:
            draft.unlink()  # DuckDB refuses an empty file.
            try:
                yield draft
            finally:
                for ending in ("-journal", ".wal"):
                    Path(f"{draft}{ending}").unlink(missing_ok=True)

    def _existing(self, database: Database) -> TableName | None:
        tables = database.tables(in_full=True).items()
        return {database.same_name(n): table for n, table in tables}.get(
            database.same_name(self.name)
        )

    def _refuse_unless_replacing(self, table: TableName | None) -> None:
        if table and not self.replaces:
            found = f"There is already a {self}. Name another, or use "
            raise ValueError(Message(found, Setting("replace", (True,)), "."))

    def _is_read(self, database: Any, table: TableName, source: str, options: ReadOptions) -> bool:
        if self.engine == "postgres":
            if not is_url(source):
                return False
            with opened(engine_of_url(source), source) as read:
                query = query_for(read, self.engine, options, without_password(source))
                return database.is_read(table, read, query)
        if not ((path := Path(source).expanduser()).is_file() and path.samefile(self.place)):
            return False
        # A query that no longer runs without the table reads it. The drop is never committed.
        plan = f"SELECT 1 FROM ({query_for(database, self.engine, options, source)}\n) LIMIT 0"
        database.run(plan)
        try:
            database.run(f"DROP TABLE {quoted(*table)}")
        except database.errors:
            raise ValueError(
                f"The {self} is a view, or others depend on it. Name another."
            ) from None
        try:
            database.run(plan)
        except database.errors:
            return True
        return False
