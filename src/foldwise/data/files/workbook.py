"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from foldwise.data.files.cells import Cells, Job, damage_explained, refuse_width
from foldwise.data.files.layout import Grid, laid_out
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import listed, suggestion

_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    UnicodeError,
    OverflowError,
)
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})([0-9]{1,7})"[^<>]*(?<!/)>')
_BYTES_A_CELL = 100


def workbook_batches(data: bytes, job: Job) -> Iterator[Cells]:
    job.unit, job.usual_decimal, job.exact_numbers = "row", ".", True
    if data.startswith(b"PK"):
        _refuse_huge(data, job)
    with damage_explained(job, "xlsx", *_DAMAGE):
        book = fastexcel.read_excel(data)
        sheet = _chosen_sheet(book, job)
        job.read_as = f"sheet {sheet.name!r} of a workbook"
        refuse_width(job, sheet.width)
        numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
        columns = list(map(_unrounded, sheet.to_polars(), numbers.to_polars()))
    if columns:
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        lines = pl.int_range(1, len(frame) + 1, eager=True)
        grid = Grid(frame, lines, pl.repeat(frame.width, len(frame), eager=True))
        yield from laid_out(iter([grid[job.options.skip_rows or 0 :]]), job)


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Read as text, a number has nine decimals at most, which makes 1e-12 zero."""
    error = (text.cast(pl.Float64, strict=False) - numbers).abs()
    return numbers.cast(pl.String).zip_with((error > 1e-15 * numbers.abs()).fill_null(False), text)


def _refuse_huge(data: bytes, job: Job) -> None:
    """A sheet is loaded as a full rectangle, and its reader aborts where that does not fit."""
    reading = f"Reading {job.name}"
    with damage_explained(job, "xlsx", *_DAMAGE, ValueError):
        archive = zipfile.ZipFile(io.BytesIO(data))
    parts = archive.infolist()
    require_memory(3 * sum(part.file_size for part in parts), reading, "Save the sheet as CSV.")
    for part in (part for part in parts if "worksheets/" in part.filename):
        last_row, letters = 0, {b"A"}
        with damage_explained(job, "xlsx", *_DAMAGE, ValueError), archive.open(part) as xml:
            while piece := xml.read(2**22):
                cells = _FILLED_CELL.findall(piece)
                letters.update(column for column, _ in cells)
                last_row = int(cells[-1][1]) if cells else last_row
        widest = max(letters, key=lambda column: (len(column), column))
        width = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(widest)))
        require_memory(
            _BYTES_A_CELL * width * last_row,
            f"{reading}, where a sheet reaches cell {widest.decode()}{last_row},",
            "Clear any stray cells far from the table, or save it as CSV.",
        )


def _chosen_sheet(book: fastexcel.ExcelReader, job: Job) -> fastexcel.ExcelSheet:
    def load(name: str) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    names, wanted = book.sheet_names, job.options.sheet
    if wanted is not None:
        by_key = {str(position + 1): name for position, name in enumerate(names)}
        by_key |= {name.casefold(): name for name in names if isinstance(wanted, str)}
        if str(wanted).casefold() not in by_key:
            raise ValueError(f"{job.name} has no sheet {wanted!r}. {suggestion(wanted, names)}")
        return load(by_key[str(wanted).casefold()])
    if not names:
        raise ValueError(f"{job.name} has no sheets. Check the step that made it.")
    sheets = [load(name) for name in names]
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    tables = [sheet for sheet in tables if sheet.visible == "visible"] or tables
    largest = max(sheet.width * sheet.height for sheet in tables)
    chosen = next(sheet for sheet in tables if 10 * sheet.width * sheet.height >= largest)
    others = [sheet.name for sheet in sheets if sheet is not chosen and sheet.height]
    if others:
        job.note(
            "other_sheets",
            None,
            f"Read sheet {chosen.name!r}, and not {listed(others)}. To choose, pass --sheet.",
        )
    return chosen
