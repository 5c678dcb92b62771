"""From a grid of text to a table: names, and the rows and columns that are not data."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl

from foldwise.data.cells import MISSING_MARKS
from foldwise.data.files.cells import Cells, Job, refuse_long_cells, refuse_width, trimmed
from foldwise.data.files.header import Row, figure_columns, find_start, is_figure
from foldwise.data.files.names import distinct_names, numbered
from foldwise.runtime.messages import listed

TITLES_SKIPPED = "Skipped as titles above the table: <lines>. To start elsewhere, pass --skip-rows."

_SAMPLE_ROWS = 100
_MOST_FOOTER_ROWS = 10
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean)\b\W{0,9}(\(.*\))?", re.IGNORECASE
)
_KEEP_IT = "If that is data, pass --all-rows."


@dataclass(frozen=True, eq=False)
class Grid:
    """Text in columns "0", "1", ..., with each row's line and its number of fields."""

    frame: pl.DataFrame
    lines: pl.Series
    widths: pl.Series

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "Grid":
        return Grid(self.frame[rows], self.lines[rows], self.widths[rows])

    def filter(self, kept: pl.Series) -> "Grid":
        return self if kept.all() else self[kept.arg_true()]


@dataclass(frozen=True)
class _Layout:
    columns: range
    names: list[str]
    header: Row | None
    fewest_fields: int


def laid_out(grids: Iterator[Grid], job: Job) -> Iterator[Cells]:
    filled = (grid for grid in (_without_blanks(grid, job) for grid in grids) if len(grid))
    grid = next(filled, None)
    if grid is None:
        return
    layout, grid = _settled(grid, job)
    whole = True
    for following in chain(filled, [None]):
        if following is None and not job.options.all_rows:
            grid = _without_footer(grid, layout, whole, job)
        yield _as_cells(grid, layout, job)
        if following is not None:
            grid, whole = following, False


def _without_blanks(grid: Grid, job: Job) -> Grid:
    frame = grid.frame.select(trimmed(pl.all()))
    refuse_long_cells(job, frame, grid.lines)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if job.like and not filled.all():  # Predictions will no longer line up with the file.
        inside = filled.cum_max() & filled.cum_max(reverse=True)
        message = "Skipped as blank, with no prediction: <lines>."
        job.note_lines("blank_rows", None, message, grid.lines.filter(inside & ~filled))
    return Grid(frame, grid.lines, grid.widths).filter(filled)


def _settled(grid: Grid, job: Job) -> tuple[_Layout, Grid]:
    """Read the layout from the first grid, and return that grid's rows of data."""
    rows = grid.frame.head(_SAMPLE_ROWS).rows()
    start, has_header = find_start(rows, job)
    job.note_lines("title_rows", None, TITLES_SKIPPED, grid.lines[:start])
    data = grid[start + has_header :]
    usual = max(data.widths.mode(), default=grid.widths[start])
    empty = [count == len(data) for count in data.frame.null_count().row(0)]

    if not has_header:
        columns = _span([not gap for gap in empty[:usual]])
        if job.like and usual >= len(job.like.columns) - 1:  # Its outer columns may be empty.
            columns = range(max(columns.stop, min(usual, len(job.like.columns))))
        refuse_width(job, len(columns))
        names = [numbered(position) for position in range(len(columns))]
        return _Layout(columns, names, None, min(usual, columns.stop)), data

    header, width = rows[start], grid.widths[start]
    if usual == width + 1 and not empty[width] and _are_row_names(data.frame["0"]):
        header, width = (None, *header[:-1]), width + 1  # As R writes a table.
    columns = _span([header[at] is not None or not empty[at] for at in range(width)])
    refuse_width(job, len(columns))
    names = distinct_names(job, [header[at] for at in columns])
    if job.options.header is None and not job.like and all(map(is_figure, names)):
        message = "Read as names, though all are numbers: <lines>. If it is data, pass --no-header."
        job.note_lines("numbers_as_names", None, message, grid.lines[start : start + 1])
    if not job.options.all_rows and _are_units(rows[start + 1 :], job):
        job.note_lines("units_row", None, f"Skipped as units: <lines>. {_KEEP_IT}", data.lines[:1])
        data = data[1:]
    return _Layout(columns, names, header, columns.stop), data


def _span(used: list[bool]) -> range:
    if True not in used:
        return range(len(used))
    return range(used.index(True), len(used) - used[::-1].index(True))


def _are_row_names(column: pl.Series) -> bool:
    return len(column) > 2 and column.to_list() == [str(row + 1) for row in range(len(column))]


def _are_units(rows: list[Any], job: Job) -> bool:
    """Whether the first row has no figure, but dashes only or new words over columns of figures."""
    if len(rows) < 4 or any(map(is_figure, rows[0])):
        return False
    first, figures = rows[0], figure_columns(rows)
    if figures and all(cell is None or not cell.strip("-") for cell in first):
        return True
    marks = {None, *job.options.missing}
    words = [at for at in figures if first[at] not in marks]
    words = [at for at in words if first[at].casefold() not in MISSING_MARKS]
    return sum(all(row[at] != first[at] for row in rows[1:]) for at in words) > 1


def _without_footer(grid: Grid, layout: _Layout, whole: bool, job: Job) -> Grid:
    for _ in range(min(_MOST_FOOTER_ROWS, len(grid) - 1)):
        last = grid.frame.row(-1)
        at, first = next((at, cell) for at, cell in enumerate(last) if cell is not None)
        is_word = not is_figure(first) and (grid.frame[:, at] == first).sum() == 1
        if (
            is_word and _says_totals(first, [last[at] for at in layout.columns if at < len(last)])
        ) or (whole and _ends_in_sums(grid.frame)):
            kind, what = "totals_row", "totals"
        elif is_word and len(layout.columns) > 2 and _is_note(last, grid.widths[-1], first):
            kind, what = "footer_row", "a note below the table"
        else:
            break
        message = f"Skipped as {what}: <lines>, starting {listed([first])}. {_KEEP_IT}"
        job.note_lines(kind, None, message, grid.lines[-1:])
        grid = grid[:-1]
    return grid


def _says_totals(first: str, row: Row) -> bool:
    """A full row that begins with "average" may be about an average thing."""
    return bool(_TOTAL.fullmatch(first)) and ("total" in first.lower() or None in row)


def _is_note(row: Row, width: int, first: str) -> bool:
    return row.count(None) == len(row) - 1 and (width == 1 or len(first.split()) > 2)


def _ends_in_sums(frame: pl.DataFrame) -> bool:
    """Whether two cells of the last row are the sums of the many numbers above them."""
    if frame.row(-1).count(None) == 0 and len(frame) < 10:
        return False
    matches = 0
    for column in frame.iter_columns():
        if is_figure(column[-1]):
            last, previous = column[-2:].cast(pl.Float64, strict=False).reverse()
            if last and abs(last) > abs(previous or 0):
                above = column[:-1].cast(pl.Float64, strict=False)
                matches += (above != 0).sum() > 4 and math.isclose(above.sum(), last, rel_tol=1e-6)
    return matches > 1


def _as_cells(grid: Grid, layout: _Layout, job: Job) -> Cells:
    keys = [str(at) for at in layout.columns]
    inside = set(keys)
    outside = grid.frame.select(key for key in grid.frame.columns if key not in inside)
    if any(column.null_count() < len(column) for column in outside):
        row = outside.select(pl.any_horizontal(pl.all().is_not_null()).arg_true()).item(0, 0)
        raise ValueError(
            f"There are {grid.widths[row]} fields in {job.place(grid.lines[row])}, but the table "
            f"has {len(keys)} columns. Remove the extra field, or put quotes around a value that "
            "holds the separator."
        )
    lacking = [pl.lit(None, pl.String).alias(key) for key in keys[grid.frame.width :]]
    grid = Grid(grid.frame.with_columns(lacking), grid.lines, grid.widths)

    if layout.header is not None and len(keys) > 1 and not job.options.all_rows:
        same = (pl.col(str(at)).eq_missing(layout.header[at]) for at in layout.columns[:20])
        repeats = grid.frame.select(pl.all_horizontal(same)).to_series()
        if not all(cell is None or is_figure(cell) for cell in layout.header):
            message = f"Skipped as a repeat of the header: <lines>. {_KEEP_IT}"
            job.note_lines("repeated_header", None, message, grid.lines.filter(repeats))
            grid = grid.filter(~repeats)
    job.note_lines(
        "short_rows",
        None,
        f"Fewer fields than the table's {len(keys)} in <lines>. The last columns are read as "
        "missing there; check that no separator was lost.",
        grid.lines.filter(grid.widths < layout.fewest_fields),
    )
    frame = grid.frame[keys]
    frame.columns = layout.names
    return Cells(frame, grid.lines, header=layout.header is not None)
