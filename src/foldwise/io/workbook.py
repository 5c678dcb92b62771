"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from foldwise.io.archives import DAMAGE
from foldwise.io.batch import RawBatch, numbered_rows, refuse_width, trimmed
from foldwise.io.context import ReadContext, damage_explained
from foldwise.io.expansion import Refusal, decoded_apart, unpacked_size
from foldwise.io.layout import RawGrid, table_batches
from foldwise.runtime.messages import Message, Setting, listed, suggestion

_ERROR_TYPE = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*\bt=["'])e(?=["'])""")
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:(\w{1,12})"')
_DAY_ZERO = datetime(1899, 12, 31)
_REMEDY = "Clear any stray cells, leave out long text that repeats, or read another sheet."


def workbook_batches(data: bytes, context: ReadContext) -> Iterator[RawBatch]:
    context.read_as, remedy = "xlsx", _REMEDY
    if data.startswith(b"PK"):
        with damage_explained(context.name, "xlsx or zip", *DAMAGE):
            data, corner = _with_errors_as_text(data, context)
        remedy = f"A sheet reaches cell {corner}. {remedy}" if corner else remedy
    ((frame, native, name, others, context.sheets),) = decoded_apart(_decode, context, remedy, data)
    context.read_as = f"sheet {name!r} of a workbook"
    if others:
        found = f"Read sheet {name!r}, and not {listed(others)}. Choose with "
        context.note("other_sheets", None, Message(found, Setting("sheet", tuple(others[:3])), "."))
    refuse_width(context, frame.width)
    if frame.width:
        widths = pl.repeat(frame.width, len(frame), eager=True)
        grid = RawGrid(frame.select(trimmed(pl.all())), numbered_rows(len(frame)), widths, native)
        yield from table_batches(iter([grid[context.options.skip_rows or 0 :]]), context)


def _with_errors_as_text(data: bytes, context: ReadContext) -> tuple[bytes, str]:
    """Calamine gives an error cell as an empty one, and refuses a sheet for one such as #SPILL!.

    Also return the farthest cell that a sheet claims to have.
    """
    archive, size, corners, mended = zipfile.ZipFile(io.BytesIO(data)), 0, [b""], {}
    for name in archive.namelist():
        with archive.open(name) as part:
            size = unpacked_size(part, context, "Save the sheet as CSV.", size)
            xml = part.read() if "worksheets" in name.lower() else b""
        corners += _EXTENT.findall(xml[:10_000])
        if b't="e"' in xml or b"t='e'" in xml:
            mended[name] = _ERROR_TYPE.sub(rb"\1str", xml)
    if mended:
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as again:
            for name in dict.fromkeys(archive.namelist()):
                again.writestr(name, mended.get(name) or archive.read(name))
        data = copy.getvalue()
    return data, max(corners, key=len).decode()


def _decode(context: ReadContext, data: bytes) -> Iterator[tuple[Any, ...]]:
    """A sheet's cells as text, and which of them were not; its name; the unread and all sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except CalamineError:
        if b"opendocument" in data[:200]:  # Too many cells in one are reported as damage.
            raise MemoryError from None
        raise
    names = book.sheet_names
    if not names:
        raise Refusal(f"{context.name} has no sheets. Check the step that made it.")
    wanted = names if context.options.sheet is None else [_named_sheet(names, context)]
    sheets = [book.get_sheet_by_name(name) for name in wanted]
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    tables = [sheet for sheet in tables if sheet.name in shown] or tables
    largest = max(sheet.width * sheet.height for sheet in tables)
    chosen = next(sheet for sheet in tables if 10 * sheet.width * sheet.height >= largest)
    rows = chosen.to_python()
    above = [""] * (chosen.start[0] if chosen.start else 0)
    text, native = {}, {}
    for at in range(len(rows[0]) if rows else 0):
        cells = above + [row[at] for row in rows]
        text[str(at)] = pl.Series(list(map(_as_text, cells)), dtype=pl.String)
        native[str(at)] = pl.Series([type(cell) is not str for cell in cells])
    others = [sheet.name for sheet in sheets if sheet is not chosen and sheet.height]
    yield pl.DataFrame(text), pl.DataFrame(native), chosen.name, others, names


def _as_text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if type(cell) is float:
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else repr(cell)
    if isinstance(cell, datetime) and cell.year == 1900 and cell.month < 3:  # Over 24 hours.
        cell = cell - _DAY_ZERO
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell < timedelta() else ''}{hours}{str(rest).removeprefix('0')}"
    return str(cell).lower()


def _named_sheet(names: list[str], context: ReadContext) -> str:
    wanted = context.options.sheet
    by_key = {str(position + 1): name for position, name in enumerate(names)}
    by_key |= {name.casefold(): name for name in names if isinstance(wanted, str)}
    if str(wanted).casefold() not in by_key:
        raise Refusal(f"{context.name} has no sheet {wanted!r}. {suggestion(wanted, names)}")
    return by_key[str(wanted).casefold()]
