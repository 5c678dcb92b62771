"""From a grid of text to a table: names, and the rows and columns that are not data."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from foldwise.data.files.cells import (
    Cells,
    Job,
    refuse_long_cells,
    refuse_width,
    stacked,
    trimmed,
    unstacked,
)
from foldwise.data.files.header import Row, find_start, is_figure
from foldwise.data.files.header_rows import Header, whole_header
from foldwise.data.files.names import distinct_names, numbered
from foldwise.runtime.messages import listed

TITLES_SKIPPED = "Skipped as titles above the table: <lines>. To start elsewhere, pass --skip-rows."
SHEET_ERROR = "#ERROR!"

_ERRORS = (
    r"^#(?:(?:ERROR|DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!"
    r"|NAME\?|GETTING_DATA)$"
)
_SAMPLE_ROWS, _WIDE_SAMPLE_ROWS = 100, 40
_MOST_FOOTER_ROWS = 10
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean)\b\W{0,9}(\(.*\))?", re.IGNORECASE
)
_KEEP_IT = "If that is data, pass --all-rows."


@dataclass(frozen=True, eq=False)
class RawRows:
    """Text in columns "0", "1", ..., with each row's line and its number of fields.

    native : where a workbook stored a number, a date or a truth value.
    """

    frame: pl.DataFrame
    lines: pl.Series
    widths: pl.Series
    native: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "RawRows":
        native = None if self.native is None else self.native[rows]
        return RawRows(self.frame[rows], self.lines[rows], self.widths[rows], native)

    def filter(self, kept: pl.Series) -> "RawRows":
        return self if kept.all() else self[kept.arg_true()]


@dataclass(frozen=True)
class _Layout:
    """Which columns of a grid are the table, and how they are headed."""

    columns: range
    names: list[str]
    header: Header | None
    fewest_fields: int


def laid_out(grids: Iterator[RawRows], job: Job) -> Iterator[Cells]:
    blanks = _Blanks(job)
    filled = (grid for grid in map(blanks.without, grids) if len(grid))
    grid = next(filled, None)
    if grid is None:
        return
    layout, data = _settled(grid, job)
    blanks.top = grid.lines[layout.header.stop - 1] if layout.header else 0
    grid = data
    whole = True
    for following in chain(filled, [None]):
        if following is None and not job.options.all_rows:
            grid = _without_footer(grid, layout, whole, job)
        blanks.note()
        yield _as_cells(grid, layout, job)
        if following is not None:
            grid, whole = following, False


class _Blanks:
    """Drops blank rows. Among new rows it names them, as predictions will not line up with those.

    top : the last line of the header.
    """

    def __init__(self, job: Job) -> None:
        self.top = 0
        self._job, self._last_filled = job, 0
        self._held = pl.DataFrame(schema={"line": pl.Int64, "has_fields": pl.Boolean})

    def without(self, grid: RawRows) -> RawRows:
        cells = stacked(grid.frame).to_frame().select(trimmed(pl.all())).to_series()
        grid = replace(grid, frame=pl.DataFrame(unstacked(cells, grid.frame.columns)))
        refuse_long_cells(self._job, grid.frame, grid.lines)
        filled = pl.Series(cells.is_not_null().to_numpy().reshape(grid.frame.width, -1).sum(0) > 0)
        kept = grid.filter(filled)
        self._last_filled = kept.lines[-1] if len(kept) else self._last_filled
        if self._job.like and len(kept) < len(grid):
            rows = pl.DataFrame({"line": grid.lines.cast(pl.Int64), "has_fields": grid.widths > 1})
            self._held = pl.concat([self._held, rows.filter(~filled)])
        return kept

    def note(self) -> None:
        """Empty lines at the end of a file are no rows, so those wait for a row to follow."""
        is_row = self._held["has_fields"] | (self._held["line"] < self._last_filled)
        lines, self._held = self._held["line"].filter(is_row), self._held.filter(~is_row)
        message = "Skipped as blank, with no prediction: <lines>."
        self._job.note_lines("blank_rows", None, message, lines.filter(lines > self.top))


def _settled(grid: RawRows, job: Job) -> tuple[_Layout, RawRows]:
    """Read the layout from the first grid, and return that grid's rows of data."""
    rows = grid.frame.head(_SAMPLE_ROWS if grid.frame.width < 1000 else _WIDE_SAMPLE_ROWS).rows()
    start, has_header = find_start(rows, job)
    header = whole_header(rows, start, job) if has_header else None
    start, stop = (header.start, header.stop) if header else (start, start)
    job.note_lines("title_rows", None, TITLES_SKIPPED, grid.lines[:start])
    data = grid[stop:]
    usual = max(data.widths.mode(), default=grid.widths[start])
    empty = [count == len(data) for count in data.frame.null_count().row(0)]

    if header is None:
        columns = _span([not gap for gap in empty[:usual]])
        if job.like and usual >= len(job.like.columns) - 1:  # Its outer columns may be empty.
            columns = range(max(columns.stop, min(usual, len(job.like.columns))))
        refuse_width(job, len(columns))
        names = [numbered(position) for position in range(len(columns))]
        return _Layout(columns, names, None, min(usual, columns.stop)), data

    cells, width = header.names, max(grid.widths[start:stop])
    if usual == width + 1 and not empty[width] and _are_row_names(data.frame["0"]):
        cells, width = (None, *cells[:-1]), width + 1  # As R writes a table.
    columns = _span([cells[at] is not None or not empty[at] for at in range(width)])
    refuse_width(job, len(columns))
    names = distinct_names(job, [cells[at] for at in columns])
    if job.options.header is None and not job.like and all(map(is_figure, names)):
        message = "Read as names, though all are numbers: <lines>. If it is data, pass --no-header."
        job.note_lines("numbers_as_names", None, message, grid.lines[start : start + 1])
    kind, what = ("header_rows", "more") if header.is_certain else ("units_row", "units or more")
    message = f"Read as {what} of the header: <lines>. {_KEEP_IT}"
    job.note_lines(kind, None, message, grid.lines[start + 1 : stop])
    return _Layout(columns, names, replace(header, names=cells), columns.stop), data


def _span(used: list[bool]) -> range:
    if True not in used:
        return range(len(used))
    return range(used.index(True), len(used) - used[::-1].index(True))


def _are_row_names(column: pl.Series) -> bool:
    return len(column) > 2 and column.to_list() == [str(row + 1) for row in range(len(column))]


def _without_footer(grid: RawRows, layout: _Layout, whole: bool, job: Job) -> RawRows:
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


def _as_cells(grid: RawRows, layout: _Layout, job: Job) -> Cells:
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
    grid = replace(grid, frame=grid.frame.with_columns(lacking))

    if layout.header is not None and len(keys) > 1 and not job.options.all_rows:
        same = (pl.col(str(at)).eq_missing(layout.header.names[at]) for at in layout.columns[:20])
        repeats = grid.frame.select(pl.all_horizontal(same)).to_series()
        if not all(cell is None or is_figure(cell) for cell in layout.header.names):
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
    frame = _without_errors(grid.frame[keys], layout.names, grid.lines, job)
    header = layout.header or Header(0, 0, ())
    name_at = dict(zip(layout.columns, layout.names, strict=True))
    kinds = {at: kind for at, kind in header.kinds.items() if at in name_at}
    frame = frame.with_columns(pl.col(str(at)).replace(["?", "~"], None) for at in kinds)
    frame.columns = layout.names
    return Cells(
        frame,
        grid.lines,
        header=layout.header is not None,
        kinds={name_at[at]: kind for at, kind in kinds.items()},
        target=None if header.target is None else name_at.get(header.target),
        index=[name_at[at] for at in header.aside if at in name_at],
        native=None if grid.native is None else grid.native[keys],
    )


def _without_errors(
    frame: pl.DataFrame, names: list[str], lines: pl.Series, job: Job
) -> pl.DataFrame:
    """A formula that failed gives no value, in a sheet or in the text that is saved from one."""
    marked = stacked(frame).str.starts_with("#").fill_null(False)
    suspects = marked.to_numpy().reshape(frame.width, -1).sum(axis=1) > 0
    for key, name, is_suspect in zip(frame.columns, names, suspects, strict=True):
        if is_suspect:
            errors = frame[key].str.contains(_ERRORS).fill_null(False)
            message = (
                f"Column {name!r} holds a spreadsheet's errors, such as #VALUE!, in <lines>. "
                "They are read as missing; mend the formulas if they should have values."
            )
            job.note_lines("error_cells", name, message, lines.filter(errors))
            frame = frame.with_columns(frame[key].set(errors, None))
    return frame
