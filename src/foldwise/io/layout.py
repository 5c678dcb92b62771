"""From a grid of text to a table: names, and the rows and columns that are not data."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from foldwise.io.batch import RawBatch, numbered_rows, refuse_long_cells, refuse_width
from foldwise.io.context import ReadContext
from foldwise.io.header import Row, find_start, is_figure
from foldwise.io.header_rows import Header, whole_header
from foldwise.io.names import distinct_names, numbered
from foldwise.runtime.messages import Message, Setting, listed

TITLES_SKIPPED = Message(
    "Skipped as titles above the table: <lines>. To start elsewhere, use ",
    Setting("skip_rows"),
    ".",
)

_ERRORS = (
    r"^#(?:(?:ERROR|DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!"
    r"|NAME\?|GETTING_DATA)$"
)
_SAMPLE_ROWS, _WIDE_SAMPLE_ROWS = 100, 40
_FEWEST_TO_TYPE = 20
_MOST_FOOTER_ROWS = 10
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean)\b\W{0,9}(\(.*\))?", re.IGNORECASE
)
_KEEP_IT = Message("If that is data, use ", Setting("all_rows", (True,)), ".")


@dataclass(frozen=True, eq=False)
class RawGrid:
    """Trimmed cells in columns "0", "1", ..., with each row's line and its number of fields.

    native : where a workbook stored a number, a date or a truth value.
    """

    frame: pl.DataFrame
    lines: pl.Series
    widths: pl.Series
    native: pl.DataFrame | None = None
    may_hold_errors: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "RawGrid":
        native = None if self.native is None else self.native[rows]
        lines, widths = self.lines[rows], self.widths[rows]
        return RawGrid(self.frame[rows], lines, widths, native, self.may_hold_errors)

    def filter(self, kept: pl.Series) -> "RawGrid":
        return self if kept.all() else self[kept.arg_true()]


@dataclass(frozen=True)
class _Layout:
    """Which columns of a grid are the table, and how they are headed."""

    columns: range
    names: list[str]
    header: Header | None
    fewest_fields: int


def table_batches(
    grids: Iterator[RawGrid], context: ReadContext, types: dict[str, pl.DataType] | None = None
) -> Iterator[RawBatch]:
    """The table in some grids. `types` is filled with those that later grids' columns may have."""
    blanks = _Blanks(context)
    filled = (grid for grid in map(blanks.without, grids) if len(grid))
    if (head := next(filled, None)) is None:
        return
    rows = head.frame.head(_SAMPLE_ROWS if head.frame.width < 1000 else _WIDE_SAMPLE_ROWS).rows()
    start, has_header = find_start(rows, context)
    header = whole_header(rows, start, context) if has_header else None
    start, stop = (header.start, header.stop) if header else (start, start)
    context.note_lines("title_rows", None, TITLES_SKIPPED, head.lines[:start])
    blanks.top = head.lines[stop - 1] if header else 0
    grid = head[stop:]
    if types is not None and len(grid) >= _FEWEST_TO_TYPE:
        layout = _layout(head, header, grid, context.silent())
        names = {str(at): name for at, name in zip(layout.columns, layout.names, strict=True)}
        sample = pl.DataFrame({names[c.name]: c for c in grid.frame if c.name in names})
        is_declared = header is not None and header.kinds
        chosen = context.number_types(sample) if context.number_types and not is_declared else {}
        types |= {key: chosen.get(names.get(key, ""), pl.String()) for key in grid.frame.columns}
    for rest in () if context.streams else filled:
        grid = _joined(grid, rest)
    layout, is_whole = _layout(head, header, grid, context), True
    for following in chain(filled, [None]):
        if following is None and not context.options.all_rows:
            grid = _without_footer(grid, layout, is_whole, context)
        blanks.note()
        yield _as_batch(grid, layout, context)
        if following is not None:
            grid, is_whole = following, False


def _joined(head: RawGrid, rest: RawGrid) -> RawGrid:
    """Text above rows that may have types, which it then fits as well."""
    types = rest.frame.schema
    top = pl.DataFrame([column.cast(types.get(column.name, pl.String)) for column in head.frame])
    frame = pl.concat([top, rest.frame], how="diagonal", rechunk=False)
    lines, widths = pl.concat([head.lines, rest.lines]), pl.concat([head.widths, rest.widths])
    return RawGrid(frame, lines, widths, None, head.may_hold_errors or rest.may_hold_errors)


class _Blanks:
    """Drops blank rows. Among new rows it names them, as predictions will not line up with those.

    top : the last line of the header.
    """

    def __init__(self, context: ReadContext) -> None:
        self.top = 0
        self._context, self._last_filled = context, 0
        self._held = pl.DataFrame(schema={"line": pl.Int64, "has_fields": pl.Boolean})

    def without(self, grid: RawGrid) -> RawGrid:
        refuse_long_cells(self._context, grid.frame, grid.lines)
        if all(column.has_nulls() for column in grid.frame):
            filled = grid.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            rows = pl.DataFrame({"line": grid.lines.cast(pl.Int64), "has_fields": grid.widths > 1})
            self._held, grid = pl.concat([self._held, rows.filter(~filled)]), grid.filter(filled)
        self._last_filled = grid.lines[-1] if len(grid) else self._last_filled
        return grid

    def note(self) -> None:
        """Empty lines at the end of a file are no rows, so those wait for a row to follow."""
        if self._context.like and len(self._held):
            is_row = self._held["has_fields"] | (self._held["line"] < self._last_filled)
            lines, self._held = self._held["line"].filter(is_row), self._held.filter(~is_row)
            message = "Skipped as blank, with no prediction: <lines>."
            self._context.note_lines("blank_rows", None, message, lines.filter(lines > self.top))


def _layout(head: RawGrid, header: Header | None, data: RawGrid, context: ReadContext) -> _Layout:
    """Find the table's columns, given the grid with its `header` and the rows of `data`."""
    usual = max(data.widths[:10_000].mode(), default=head.widths[0])
    empty = [count == len(data) for count in data.frame.null_count().row(0)]
    if header is None:
        columns, like = _span([not gap for gap in empty[:usual]]), context.like
        if like and usual >= len(like.columns) - 1:  # Its outer columns may be empty.
            columns = range(max(columns.stop, min(usual, len(like.columns))))
        refuse_width(context, len(columns))
        names = [numbered(position) for position in range(len(columns))]
        return _Layout(columns, names, None, min(usual, columns.stop))

    cells, width = header.names, max(head.widths[header.start : header.stop])
    if usual == width + 1 and not empty[width] and _are_row_names(data.frame["0"]):
        cells, width = (None, *cells[:-1]), width + 1  # As R writes a table.
    columns = _span([cells[at] is not None or not empty[at] for at in range(width)])
    refuse_width(context, len(columns))
    names, lines = distinct_names(context, [cells[at] for at in columns]), head.lines
    if context.options.header is None and not context.like and all(map(is_figure, names)):
        found = "Read as names, though all are numbers: <lines>. If it is data, use "
        message = Message(found, Setting("header", (False,)), ".")
        context.note_lines("numbers_as_names", None, message, lines[[header.start]])
    kind, what = ("header_rows", "more") if header.is_certain else ("units_row", "units or more")
    message = Message(f"Read as {what} of the header: <lines>. ", _KEEP_IT)
    context.note_lines(kind, None, message, lines[header.start + 1 : header.stop])
    return _Layout(columns, names, replace(header, names=cells), columns.stop)


def _span(used: list[bool]) -> range:
    if True not in used:
        return range(len(used))
    return range(used.index(True), len(used) - used[::-1].index(True))


def _are_row_names(column: pl.Series) -> bool:
    return len(column) > 2 and column.cast(pl.String).equals(numbered_rows(len(column)).cast(str))


def _without_footer(grid: RawGrid, layout: _Layout, whole: bool, context: ReadContext) -> RawGrid:
    for _ in range(min(_MOST_FOOTER_ROWS, len(grid) - 1)):
        last = [None if cell is None else str(cell) for cell in grid.frame.row(-1)]
        at, first = next((at, cell) for at, cell in enumerate(last) if cell is not None)
        column = grid.frame[:, at]
        is_word = (
            column.dtype == pl.String and not is_figure(first) and (column == first).sum() == 1
        )
        if (
            is_word and _says_totals(first, [last[at] for at in layout.columns if at < len(last)])
        ) or (whole and _ends_in_sums(grid.frame)):
            kind, what = "totals_row", "totals"
        elif is_word and len(layout.columns) > 2 and _is_note(last, grid.widths[-1], first):
            kind, what = "footer_row", "a note below the table"
        else:
            break
        message = Message(f"Skipped as {what}: <lines>, starting {listed([first])}. ", _KEEP_IT)
        context.note_lines(kind, None, message, grid.lines[-1:])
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
    for column, previous, last in zip(
        frame, *frame[-2:].cast(pl.Float64, strict=False).rows(), strict=True
    ):
        if last and abs(last) > abs(previous or 0):
            above = column[:-1].cast(pl.Float64, strict=False)
            matches += math.isclose(above.sum(), last, rel_tol=1e-6) and (above != 0).sum() > 4
    return matches > 1


def _as_batch(grid: RawGrid, layout: _Layout, context: ReadContext) -> RawBatch:
    keys = [str(at) for at in layout.columns]
    inside = set(keys)
    outside = grid.frame.select(key for key in grid.frame.columns if key not in inside)
    if any(column.null_count() < len(column) for column in outside):
        row = outside.select(pl.any_horizontal(pl.all().is_not_null()).arg_true()).item(0, 0)
        raise ValueError(
            f"There are {grid.widths[row]} fields in {context.place(grid.lines[row])}, but the "
            f"table has {len(keys)} columns. Remove the extra field, or put quotes around a value "
            "that holds the separator."
        )
    lacking = [pl.lit(None, pl.String).alias(key) for key in keys[grid.frame.width :]]
    grid = replace(grid, frame=grid.frame.with_columns(lacking))

    header = layout.header or Header(0, 0, ())
    has_words = not all(cell is None or is_figure(cell) for cell in header.names)
    is_text = {*grid.frame.dtypes} == {pl.String}  # A name would have made its column so.
    if has_words and is_text and len(keys) > 1 and not context.options.all_rows:
        same = (pl.col(str(at)).eq_missing(header.names[at]) for at in layout.columns[:20])
        repeats = grid.frame.select(pl.all_horizontal(same)).to_series()
        message = Message("Skipped as a repeat of the header: <lines>. ", _KEEP_IT)
        context.note_lines("repeated_header", None, message, grid.lines.filter(repeats))
        grid = grid.filter(~repeats)
    context.note_lines(
        "short_rows",
        None,
        f"Fewer fields than the table's {len(keys)} in <lines>. The last columns are read as "
        "missing there; check that no separator was lost.",
        grid.lines.filter(grid.widths < layout.fewest_fields),
    )
    frame = grid.frame[keys]
    if grid.may_hold_errors:
        frame = _without_errors(frame, layout.names, grid.lines, context)
    name_at = dict(zip(layout.columns, layout.names, strict=True))
    kinds = {at: kind for at, kind in header.kinds.items() if at in name_at}
    frame = frame.with_columns(pl.col(str(at)).replace(["?", "~"], None) for at in kinds)
    frame.columns = layout.names
    return RawBatch(
        frame,
        grid.lines,
        header=layout.header is not None,
        kinds={name_at[at]: kind for at, kind in kinds.items()},
        target=None if header.target is None else name_at.get(header.target),
        index=[name_at[at] for at in header.aside if at in name_at],
        native=None if grid.native is None else grid.native[keys],
    )


def _without_errors(
    frame: pl.DataFrame, names: list[str], lines: pl.Series, context: ReadContext
) -> pl.DataFrame:
    """A formula that failed gives no value, in a sheet or in the text that is saved from one."""
    for key, name in zip(frame.columns, names, strict=True):
        if frame[key].dtype == pl.String and frame[key].str.starts_with("#").any():
            errors = frame[key].str.contains(_ERRORS).fill_null(False)
            message = (
                f"Column {name!r} holds a spreadsheet's errors, such as #VALUE!, in <lines>. "
                "They are read as missing; mend the formulas if they should have values."
            )
            context.note_lines("error_cells", name, message, lines.filter(errors))
            frame = frame.with_columns(frame[key].set(errors, None))
    return frame
