"""What is read of a file, kept while the user changes other settings."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from foldwise.io.context import ReadContext
from foldwise.io.options import ReadOptions
from foldwise.io.sources import file_context, read_batches
from foldwise.runtime.messages import message_of, shortened
from foldwise.web.app.reading import CONTROLS

Found = TypeVar("Found")

USER_ERRORS = (ValueError, OSError, MemoryError, ImportError)

_ROWS_SHOWN, _CELLS_SHOWN = 6, 3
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
    return remembered(_head, source, options)


def encoding_previews(source: str, options: ReadOptions) -> dict[str, str]:
    """For each encoding that reads the file, some cells that are not plain ASCII."""
    previews = {}
    for encoding in filter(None, CONTROLS["encoding"].choices or ()):
        with suppress(*USER_ERRORS):
            frame = _first_rows(source, file_context(source, replace(options, encoding=encoding)))
            cells = (cell for row in chain([frame.columns], frame.iter_rows()) for cell in row)
            odd = (cell for cell in cells if isinstance(cell, str) and not cell.isascii())
            shown = dict.fromkeys(islice(odd, _CELLS_SHOWN)) or frame.columns[:_CELLS_SHOWN]
            previews[encoding] = " · ".join(shortened(cell, 24) for cell in shown)
    return previews


def _first_rows(source: str, context: ReadContext) -> pl.DataFrame:
    batches: Any = read_batches(source, context)
    with closing(batches):
        return next(batches).frame


def _head(source: str, options: ReadOptions) -> Head:
    head, context = Head(), file_context(source, options)
    try:
        frame = _first_rows(source, context)
        head.names, head.rows = frame.columns, frame[:_ROWS_SHOWN].to_dicts()
    except USER_ERRORS as error:
        head.error = message_of(error)
    head.sheets = list(context.sheets)
    chosen = (name for name in head.sheets if context.read_as.startswith(f"sheet {name!r}"))
    head.sheet = next(chosen, None)
    return head


def remembered(read: Callable[..., Found], source: str, *how: Any) -> Found:
    """Options hold lists and dicts, so `lru_cache` cannot take them."""
    path = Path(source)
    key = repr((read, source, path.is_file() and path.stat().st_mtime_ns, how))
    if (found := _kept.get(key)) is None:
        found = read(source, *how)
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = found
    return found
