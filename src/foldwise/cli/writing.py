"""The flags that say where rows are written: a file, a database's table, or standard output."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli.options import refuse_overwriting
from foldwise.cli.reading import flag_group
from foldwise.runtime.messages import Message, Setting
from foldwise.runtime.outputs import DATABASES, TABLES, require_output
from foldwise.runtime.urls import is_url

if TYPE_CHECKING:
    from foldwise.io.writers import Destination


@dataclass(frozen=True)
class OutputFlags:
    """Where a command's rows go, as typed."""

    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A .csv, .tsv, .parquet or .xlsx file to write, or a database, as for DATA.",
            show_default="CSV on standard output",
        ),
    ] = None
    out_table: Annotated[
        str | None, Option(metavar="NAME", help="The table to write in that database.")
    ] = None
    replace: Annotated[
        bool, Option("--replace", help="Replace that table if it exists, unless it is read.")
    ] = False

    def destination(self, model: Path, data: str, reading: Any) -> "Destination":
        """Refuse a place that cannot be written, or where an input would be lost."""
        out, table = None if self.out == "-" else self.out, Setting("out_table")
        if out is not None and self.out_table:
            from foldwise.io.databases.writing import OutTable

            found = OutTable.of(out, self.out_table, self.replace)
            found.require_free(data, reading)
            return found
        endings = tuple(ending for kind in DATABASES for ending in kind.endings)
        if self.out_table or self.replace or is_url(out) or (out or "").lower().endswith(endings):
            needed = Setting("out"), " for the database and ", table, " for its table."
            raise ValueError(Message("To write to a database, give both ", *needed))
        path = None if out is None else Path(out)
        refuse_overwriting(data, path)
        refuse_overwriting(model, path)
        if path is not None:
            require_output(path, *TABLES)
        return path


writes_rows = flag_group("output", OutputFlags)
