"""The flags that override each guess made in reading a file."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


def _flag(metavar: str | None, text: str, *names: str) -> Any:
    return Option(
        *names, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading the file"
    )


def _read_options(
    table: Annotated[
        str | None, _flag("NAME", "A database's table or view, if it has several.")
    ] = None,
    query: Annotated[str | None, _flag("SQL", "A SELECT that gives a database's rows.")] = None,
    sheet: Annotated[str | None, _flag("NAME", "A workbook's sheet, or its position.")] = None,
    separator: Annotated[
        str | None, _flag("CHAR", "One character, or tab, or space for runs of spaces.")
    ] = None,
    header: Annotated[
        bool | None, _flag(None, "Whether the first row holds names.", "--header/--no-header")
    ] = None,
    skip_rows: Annotated[int | None, _flag("N", "The number of lines above the table.")] = None,
    all_rows: Annotated[
        bool, _flag(None, "Keep rows that look like headers, totals or notes.", "--all-rows")
    ] = False,
    decimal: Annotated[str | None, _flag("MARK", "The decimal mark: . or ,")] = None,
    date_format: Annotated[
        str | None, _flag("FORMAT", "dmy, mdy, or a pattern such as %Y%m%d.")
    ] = None,
    missing: Annotated[
        list[str] | None, _flag("TEXT", "Another mark for a missing value. Repeatable.")
    ] = None,
    keep_na: Annotated[
        bool, _flag(None, "Keep NA and ? as labels and categories.", "--keep-na")
    ] = False,
    kind: Annotated[
        list[str] | None,
        _flag("COL=KIND", "Read a column as numeric, categorical or date. Repeatable."),
    ] = None,
    quote: Annotated[str | None, _flag("CHAR", "What encloses a field: \" or ' or none.")] = None,
    encoding: Annotated[str, _flag("NAME", "If not UTF-8: cp1252, utf-16, ...")] = "utf-8",
    file_format: Annotated[
        str | None,
        _flag("NAME", "csv, parquet, xlsx, json, arff, libsvm, spss, stata or sas.", "--format"),
    ] = None,
) -> Any:
    from foldwise.io.options import ReadOptions

    kinds: dict[str, Any] = {}
    for text in kind or []:
        column, _, wanted = text.rpartition("=")
        if not column:
            raise ValueError(f"Cannot read --kind {text!r}. Write it like --kind zip=categorical.")
        kinds[column] = wanted.strip().lower()
    return ReadOptions(
        table=table,
        query=query,
        format=file_format,
        separator=separator,
        quote=quote,
        header=header,
        skip_rows=skip_rows,
        all_rows=all_rows,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        date_format=date_format,
        missing=missing or (),
        keep_na=keep_na,
        kinds=kinds,
    )


Command = Callable[..., None]


def flag_group(name: str, gather: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that gives a command the flags of `gather`, whose result it gets as `name`."""
    flags = inspect.signature(gather).parameters

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        parameters = [*own, *(flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags.values())]

        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            gathered = gather(**{flag: arguments.pop(flag) for flag in flags})
            command(**arguments, **{name: gathered})

        # Typer reads a command's flags from these two.
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


reads_files = flag_group("reading", _read_options)
