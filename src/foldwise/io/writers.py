"""Writing batches of rows as one file or table, which appears whole or not at all."""

import gzip
import io
import math
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import polars as pl

from foldwise.data.findings import capped
from foldwise.io.batch import RawBatch, spelt_out
from foldwise.io.databases.writing import OutTable
from foldwise.runtime import outputs
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding, listed
from foldwise.runtime.terminal_text import printable

Destination = Path | OutTable | None

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767
_FORMULA = r"^\s*(?:[=@]|[-+].)"
_SIGNED_NUMBER = r"^[-+][$€£¥]?[\d.,]+(?:[eE][-+]?\d+)?%?$"
_SHEET_CELL = pl.Struct({"sheet_text": pl.String, "is_native": pl.Boolean})
_NUMBER_CELL = pl.Struct({"text": pl.String, "number": pl.Float64, "sheet_format": pl.String})
_FIRST_DAY = date(1900, 3, 1)  # Spreadsheets disagree about earlier ones.
_TIME_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


@dataclass
class Written:
    """What was written to a file."""

    n_rows: int = 0
    formulas: dict[str, str] = field(default_factory=dict)  # The first in each column.

    @property
    def findings(self) -> list[Finding]:
        return capped(
            Finding(
                "formula",
                name,
                f"Column {name!r} holds {listed([text])}, which a spreadsheet would open as a "
                "formula. To open it safely, write an .xlsx file instead.",
            )
            for name, text in self.formulas.items()
        )


def is_formula(text: pl.Series) -> pl.Series:
    """Which cells a spreadsheet would open as a formula."""
    return text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)


def holds_types(out: Destination) -> bool:
    """Whether such an output tells numbers from text."""
    endings = (*outputs.WORKBOOK.endings, *outputs.PARQUET.endings)
    return out.name.lower().endswith(endings) if isinstance(out, Path) else out is not None


def is_sheet(out: Destination) -> bool:
    return isinstance(out, Path) and out.name.lower().endswith(outputs.WORKBOOK.endings)


def with_native_cells(cells: RawBatch) -> pl.DataFrame:
    """The columns for an xlsx output. Those from a workbook pair each cell with its type."""
    if cells.native is None:
        return cells.frame
    return pl.DataFrame(
        pl.DataFrame({"sheet_text": text, "is_native": native}).to_struct(text.name)
        for text, native in zip(cells.frame, cells.native, strict=True)
    )


def with_numbers(text: pl.Series, numbers: Floats, sheet_format: str | None) -> pl.Series:
    """A column for an output that `holds_types`. It is text if any batch has no `sheet_format`."""
    cells = pl.DataFrame({"text": text, "number": pl.Series(numbers, nan_to_null=True)})
    return cells.with_columns(sheet_format=pl.lit(sheet_format, pl.String)).to_struct(text.name)


def write_batches(frames: Iterable[pl.DataFrame], path: Destination) -> Written:
    """Write a table, a file by its ending, or CSV to standard output. There must be a frame."""
    written = Written()
    frames = _counted(frames, written)
    if path is None:
        with TemporaryFile() as spool:  # A pipe cannot take back the rows before a failure.
            _write_text(frames, spool, ",", written)
            spool.seek(0)
            _print(spool)
        return written
    if isinstance(path, OutTable):
        # The transaction starts when all is read, so it is short and no reader of ours blocks it.
        with _spooled(_flat(frame, _NUMBER_CELL, pl.Duration) for frame in frames) as rows:
            path.write(rows)
        return written

    kind = outputs.require_output(path, *outputs.TABLES)
    with outputs.writing(path, kind) as draft, draft.open("wb") as file:
        is_tabbed = path.name.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        separator = "\t" if is_tabbed else ","
        if kind is outputs.PARQUET:
            with _spooled(frames) as rows:
                rows.sink_parquet(file)
        elif kind is outputs.WORKBOOK:
            _write_workbook(frames, file)
        elif kind is outputs.PACKED:
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                _write_text(frames, packed, separator, written)
        else:
            _write_text(frames, file, separator, written)
    return written


def _counted(frames: Iterable[pl.DataFrame], written: Written) -> Iterator[pl.DataFrame]:
    for frame in frames:
        written.n_rows += len(frame)
        yield frame


def _print(text: IO[bytes]) -> None:
    if sys.stdout.isatty():
        sys.stdout.writelines(printable(line.decode()) for line in text)
    else:
        shutil.copyfileobj(text, sys.stdout.buffer)
    sys.stdout.flush()


def _write_text(
    frames: Iterable[pl.DataFrame], file: Any, separator: str, written: Written
) -> None:
    for position, frame in enumerate(frames):
        frame = _flat(frame)
        for column in frame:
            if column.name not in written.formulas:
                text = pl.Series([column.name])
                text = text.append(column) if column.dtype == pl.String else text
                for formula in text.filter(is_formula(text)).head(1):
                    written.formulas[column.name] = formula
        file.write(frame.write_csv(include_header=position == 0, separator=separator).encode())


@contextmanager
def _spooled(frames: Iterable[pl.DataFrame]) -> Iterator[pl.LazyFrame]:
    """All the rows, held on disk. Polars cannot append to a file, but it can stream many."""
    with TemporaryDirectory(prefix="foldwise-") as folder:
        parts = []
        for position, frame in enumerate(frames):
            frame.write_parquet(part := io.BytesIO(), compression="lz4", statistics=False)
            parts.append(Path(folder, f"{position}.parquet"))
            parts[-1].write_bytes(part.getbuffer())
        try:
            rows = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
            yield _as_numbers_or_text(rows)[0]
        except pl.exceptions.PolarsError as error:  # It reports a full disk so.
            reason = str(error).partition("\n")[0]
            raise OSError(f"Could not write the file ({reason}). Check the free space.") from None


def _as_numbers_or_text(rows: pl.LazyFrame) -> tuple[pl.LazyFrame, dict[int, str]]:
    """Settle the columns from `with_numbers`, and give the numbers' formats by position."""
    columns, formats = [], {}
    for at, (name, dtype) in enumerate(rows.collect_schema().items()):
        column = pl.nth(at)
        if dtype == _NUMBER_CELL:
            text, number, form = (column.struct.field(part.name) for part in _NUMBER_CELL.fields)
            is_whole = ((number % 1 == 0) & (number.abs() < 2**53)).all().alias("is_whole")
            facts = rows.select(is_whole, form.last(), has_text=form.is_null().any())
            are_whole, sheet_format, has_text = facts.collect(engine="streaming").row(0)
            column = text if has_text else number.cast(pl.Int64) if are_whole else number
            if not has_text:
                formats[at] = sheet_format
        columns.append(column.alias(name))
    return rows.select(columns), formats


def _write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    held: list[pl.DataFrame] = []
    for frame in frames:  # Writing is slow, so meet any limit before it starts.
        frame = _flat(frame, _SHEET_CELL, _NUMBER_CELL, pl.Duration)
        _refuse_unfit_for_sheet(frame, sum(map(len, held)))
        held.append(frame)
    settled, formats = _as_numbers_or_text(pl.concat(held).lazy())
    _refuse_unfit_for_sheet(rows := settled.collect(), 0)
    with TemporaryDirectory(prefix="foldwise-") as folder:
        packed = io.BytesIO()
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        book = xlsxwriter.Workbook(packed, options)
        styles = {kind: book.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        shown = {at: book.add_format({"num_format": f}) for at, f in formats.items()}
        sheet, bold = book.add_worksheet(outputs.SHEET_NAME), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for at, name in enumerate(rows.columns):
            # A date too wide for its column shows as ####.
            has_times = any(isinstance(_value(cell), datetime) for cell in rows[:, at].head(100))
            sheet.set_column(at, at, min(max(len(name) + 2, 20 if has_times else 12), 40))
            _write_cell(sheet, 0, at, name, bold)
        for row, cells in enumerate(rows.iter_rows(), 1):
            for at, cell in enumerate(map(_value, cells)):
                _write_cell(sheet, row, at, cell, shown.get(at) or styles.get(type(cell)))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


def _value(cell: Any) -> Any:
    """A cell from `with_native_cells` as its workbook stored it; any other as it is."""
    if not isinstance(cell, dict):
        return cell
    text = cell["sheet_text"]
    if text is None or not cell["is_native"]:
        return text
    if text in ("true", "false"):
        return text == "true"
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return (datetime if " " in text else date).fromisoformat(text)
    with suppress(ValueError):
        hours, minutes, seconds = map(float, text.removeprefix("-").split(":"))
        span = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return -span if text[0] == "-" else span if span.days else (datetime.min + span).time()
    return text


def _fits_sheet(cell: Any) -> bool:
    """Whether a sheet can hold this as a number or a time, and lose nothing."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    if isinstance(cell, int | Decimal):
        return len(Decimal(cell).normalize().as_tuple().digits) <= 15 and -1e15 < cell < 1e15
    if isinstance(cell, date):
        return cell.toordinal() >= _FIRST_DAY.toordinal() and not getattr(cell, "tzinfo", None)
    return isinstance(cell, time | timedelta)


def _write_cell(sheet: Any, row: int, at: int, cell: Any, style: Any = None) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, at, cell)
    elif _fits_sheet(cell):
        sheet.write(row, at, cell, style)
    elif cell is not None:
        text = cell.isoformat() if isinstance(cell, date) else str(cell)
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML.
            sheet.write_rich_string(row, at, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, at, text, style)


def _refuse_unfit_for_sheet(frame: pl.DataFrame, n_written: int) -> None:
    lengths = frame.select(pl.col(pl.String).str.len_chars().max().fill_null(0))
    longest = max((length.item() for length in lengths), default=0)
    for size, limit, what in (
        (n_written + len(frame), _SHEET_ROWS - 1, "rows"),
        (frame.width, _SHEET_COLUMNS, "columns"),
        (longest, _SHEET_CELL_LENGTH, "characters in a cell"),
    ):
        if size > limit:
            raise ValueError(f"A sheet holds {limit:,} {what} at most. Write .csv or .parquet.")


def _flat(frame: pl.DataFrame, *kept: Any) -> pl.DataFrame:
    """Spell out the Parquet types that text and sheets lack, other than those `kept`."""
    return pl.DataFrame(
        [c if _is_flat(c.dtype) or c.dtype in kept else spelt_out(c) for c in frame]
    )


def _is_flat(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time)
