"""Parquet files and workbooks."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from foldwise.data.files.cells import (
    Cells,
    Job,
    damage_explained,
    refuse_long_cells,
    refuse_width,
)
from foldwise.data.files.layout import Grid, laid_out
from foldwise.data.table import Kind
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import listed, suggestion

_BATCH_CELLS = 1_000_000


def parquet_batches(source: Path | bytes, job: Job) -> Iterator[Cells]:
    job.unit, job.read_as = "row", "Parquet"
    with damage_explained(job, "Parquet", pl.exceptions.PolarsError, OSError):
        file = source.resolve() if isinstance(source, Path) else io.BytesIO(source)
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        refuse_width(job, len(schema))
        kinds: dict[str, Kind] = {name: "categorical" for name in schema if _is_text(schema[name])}
        start = 1
        for frame in scan.collect_batches(chunk_size=_BATCH_CELLS // max(len(schema), 10)):
            lines = pl.int_range(start, start + len(frame), eager=True)
            refuse_long_cells(job, frame, lines)
            yield Cells(frame, lines, kinds=kinds)
            start += len(frame)


def _is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def workbook_batches(data: bytes, job: Job) -> Iterator[Cells]:
    job.unit = "row"
    with damage_explained(job, "xlsx", fastexcel.FastExcelError, zipfile.BadZipFile):
        if data.startswith(b"PK"):
            size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            require_memory(3 * size, f"Reading {job.name}", "Save the sheet as CSV.")
        sheet = _chosen_sheet(fastexcel.read_excel(data), job)
        job.read_as = f"sheet {sheet.name!r} of a workbook"
        refuse_width(job, sheet.width)
        frame = sheet.to_polars()
    frame.columns = list(map(str, range(frame.width)))
    lines = pl.int_range(1, len(frame) + 1, eager=True)
    grid = Grid(frame, lines, pl.repeat(frame.width, len(frame), eager=True))
    if frame.width:
        yield from laid_out(iter([grid[job.options.skip_rows or 0 :]]), job)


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
