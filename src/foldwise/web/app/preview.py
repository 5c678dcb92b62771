"""A file's first rows and its inspection, kept while the user changes other settings."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from foldwise.io.options import ReadOptions
from foldwise.io.sources import file_context, read_batches
from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.inspection import Inspection, inspected

Found = TypeVar("Found")

USER_ERRORS = (ValueError, OSError, MemoryError)

_ROWS_SHOWN = 6
_MOST_KEPT = 16
_kept: dict[str, Any] = {}


@dataclass
class Head:
    """The top of a table as its file spells it, or the `error` that reading it gave."""

    names: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None
    error: str | None = None


def head_of(source: str, options: ReadOptions) -> Head:
    return _remembered(_head, source, options)


def inspection_of(
    source: str, target: str | None, options: ReadOptions, flags: ColumnFlags
) -> Inspection:
    return _remembered(inspected, source, target, options, flags)


def _head(source: str, options: ReadOptions) -> Head:
    head, context = Head(), file_context(source, options)
    try:
        batches: Any = read_batches(source, context)
        with closing(batches):
            frame = next(batches).frame
        head.names, head.rows = frame.columns, frame[:_ROWS_SHOWN].to_dicts()
    except USER_ERRORS as error:
        head.error = str(error)
    head.sheets = list(context.sheets)
    chosen = (name for name in head.sheets if context.read_as.startswith(f"sheet {name!r}"))
    head.sheet = next(chosen, None)
    return head


def _remembered(read: Callable[..., Found], source: str, *how: Any) -> Found:
    """Options hold lists and dicts, so `lru_cache` cannot take them."""
    path = Path(source)
    key = repr((read, source, path.is_file() and path.stat().st_mtime_ns, how))
    if (found := _kept.get(key)) is None:
        found = read(source, *how)
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = found
    return found
