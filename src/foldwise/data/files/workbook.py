"""Excel workbooks."""

import io
import re
import zipfile
from array import array
from collections.abc import Iterator
from dataclasses import replace
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from foldwise.data.files import archives
from foldwise.data.files.cells import Cells, Job, damage_explained, refuse_width
from foldwise.data.files.layout import SHEET_ERROR, RawRows, laid_out
from foldwise.data.files.limits import refuse_expansion, require_room
from foldwise.data.files.sheet_survey import Survey, Surveyor, survey_open_document
from foldwise.runtime.messages import listed, suggestion

_DAMAGE = (fastexcel.FastExcelError, *archives.DAMAGE, UnicodeError, OverflowError)
_XML_DAMAGE = (*_DAMAGE, ExpatError, ValueError, LookupError)
_CLASSIC_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_ERROR_VALUE = re.compile(
    rb"""(\st=["']e["'][^<>]*(?<!/)>"""  # An error cell,
    rb"(?:[^<]*<(?!/?(?:\w+:)?[cv]\b))*+"  # any formula in it,
    rb"[^<]*<(?:\w+:)?v>)[^<]+"  # and its value.
)
_BYTES_A_CELL = 150
_SAVE_AS_CSV = "Save the sheet as CSV."


def workbook_batches(data: bytes, packed: int, job: Job) -> Iterator[Cells]:
    job.unit, job.usual_decimal, job.exact_numbers = "row", ".", True
    surveys: dict[str, Survey] = {}
    if data.startswith(b"PK"):
        data, surveys = _surveyed(data, packed, job)
    with damage_explained(job, "xlsx", *_DAMAGE):
        book = fastexcel.read_excel(data)
        sheet = _chosen_sheet(book, job)
        job.read_as = f"sheet {sheet.name!r} of a workbook"
        refuse_width(job, sheet.width)
        numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
        columns = list(map(_unrounded, sheet.to_polars(), numbers.to_polars()))
    if not columns:
        return
    survey, left = surveys.get(sheet.name), sheet.selected_columns[0].absolute_index
    shape = len(columns[0]), len(columns)
    if survey is not None and survey.errors:
        errors = _marked(survey.errors, shape, left)
        columns = [c.set(pl.Series(errors[:, at]), SHEET_ERROR) for at, c in enumerate(columns)]
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    lines = pl.int_range(1, len(frame) + 1, eager=True)
    grid = RawRows(frame, lines, pl.repeat(frame.width, len(frame), eager=True))
    if survey is not None:
        native = pl.DataFrame(~_marked(survey.texts, shape, left), frame.columns, orient="row")
        grid = replace(grid, native=native)
    yield from laid_out(iter([grid[job.options.skip_rows or 0 :]]), job)


def _marked(places: array, shape: tuple[int, int], left: int) -> np.ndarray:
    pairs = np.asarray(places).reshape(-1, 2) - (0, left)
    pairs = pairs[((pairs >= 0) & (pairs < shape)).all(axis=1)]
    marks = np.zeros(shape, dtype=bool, order="F")
    marks[pairs[:, 0], pairs[:, 1]] = True
    return marks


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Read as text, a number has nine decimals at most, which makes 1e-12 zero."""
    error = (text.cast(pl.Float64, strict=False) - numbers).abs()
    return numbers.cast(pl.String).zip_with((error > 1e-15 * numbers.abs()).fill_null(False), text)


def _surveyed(data: bytes, packed: int, job: Job) -> tuple[bytes, dict[str, Survey]]:
    """The workbook, fit to be loaded, and a survey of each xlsx sheet that will be."""
    archive = archives.opened_zip(io.BytesIO(data), job)
    parts = archive.infolist()
    archives.verify(archive, parts, packed, job, _SAVE_AS_CSV)
    require_room(3 * sum(part.file_size for part in parts), f"Reading {job.name}", _SAVE_AS_CSV)
    names = archive.namelist()
    if "xl/workbook.bin" in names:
        return data, {}
    if "content.xml" in names:
        with damage_explained(job, "OpenDocument", *_XML_DAMAGE):
            survey = survey_open_document(archive)
        _refuse_huge([survey], packed, job)
        return data, {}
    with damage_explained(job, "xlsx", *_XML_DAMAGE):
        surveyor = Surveyor(archive)
    sheets = list(surveyor.sheet_parts)
    sheets = sheets if job.options.sheet is None else [_named_sheet(sheets, job)]
    surveys: dict[str, Survey] = {}
    for sheet in sheets:
        with damage_explained(job, "xlsx", *_XML_DAMAGE):
            surveys[sheet] = surveyor.survey(sheet)
        _refuse_huge(list(surveys.values()), packed, job)
    newer = {name for survey in surveys.values() for name in survey.error_names} - _CLASSIC_ERRORS
    if newer - {""}:
        data = _with_classic_errors(archive, set(surveyor.sheet_parts.values()))
    return data, surveys


def _refuse_huge(surveys: list[Survey], packed: int, job: Job) -> None:
    n_cells = sum(survey.height * survey.width for survey in surveys)
    corner = max(surveys, key=lambda survey: survey.height * survey.width).corner
    remedy = f"A sheet reaches cell {corner}: clear any stray cells, or name another --sheet."
    refuse_expansion(job, packed, n_cells, remedy)
    require_room(_BYTES_A_CELL * n_cells, f"Reading {job.name}", remedy)
    text_length = sum(survey.text_length for survey in surveys)
    remedy = "Leave out long text that repeats, or save the sheet as CSV."
    refuse_expansion(job, packed, text_length, remedy)
    require_room(4 * text_length, f"Reading {job.name}", remedy)


def _with_classic_errors(archive: zipfile.ZipFile, sheet_parts: set[str]) -> bytes:
    """The reader refuses a whole sheet for one error of a newer kind, such as #SPILL!."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
        for name in dict.fromkeys(archive.namelist()):
            xml = archive.read(name)
            mended.writestr(name, _ERROR_VALUE.sub(rb"\1#N/A", xml) if name in sheet_parts else xml)
    return copy.getvalue()


def _named_sheet(names: list[str], job: Job) -> str:
    wanted = job.options.sheet
    by_key = {str(position + 1): name for position, name in enumerate(names)}
    by_key |= {name.casefold(): name for name in names if isinstance(wanted, str)}
    if str(wanted).casefold() not in by_key:
        raise ValueError(f"{job.name} has no sheet {wanted!r}. {suggestion(wanted, names)}")
    return by_key[str(wanted).casefold()]


def _chosen_sheet(book: fastexcel.ExcelReader, job: Job) -> fastexcel.ExcelSheet:
    def load(name: str) -> fastexcel.ExcelSheet:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    names = book.sheet_names
    if job.options.sheet is not None:
        return load(_named_sheet(names, job))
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
