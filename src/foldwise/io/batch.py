"""What every format's adapter gives: named cells that know their place in the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from foldwise.data.table import Kind
from foldwise.io.context import ReadContext

MAX_CELL_LENGTH = 100_000
MAX_COLUMNS = 10_000

_PADDING = " \t\r\n\x00\x1a\u00a0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True, eq=False)
class RawBatch:
    """Rows of a file, as trimmed text or in the format's own types. An empty cell is null."""

    frame: pl.DataFrame
    lines: pl.Series
    header: bool = True
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # Those that the format declares.
    target: str | None = None
    index: Sequence[str] = ()  # The columns that the format declares to be row labels.
    weights: pl.Series | None = None  # Those that the format gives its rows.
    native: pl.DataFrame | None = None  # By position, where a workbook stored other than text.
    value_labels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # Words' codes.

    def __len__(self) -> int:
        return len(self.lines)

    def renamed(self, names: list[str]) -> "RawBatch":
        frame, new_name = self.frame.clone(), dict(zip(self.frame.columns, names, strict=True))
        frame.columns = names
        kinds = {new_name[name]: kind for name, kind in self.kinds.items()}
        index = [new_name[name] for name in self.index if name in new_name]
        labels = {new_name[name]: codes for name, codes in self.value_labels.items()}
        return replace(self, frame=frame, kinds=kinds, index=index, value_labels=labels)

    def filter(self, kept: pl.Series) -> "RawBatch":
        if kept.all():
            return self
        by_row = {name: getattr(self, name) for name in ("frame", "lines", "weights", "native")}
        return replace(
            self, **{n: rows.filter(kept) for n, rows in by_row.items() if rows is not None}
        )


def numbered_rows(n_rows: int, first: int = 1) -> pl.Series:
    return pl.int_range(first, first + n_rows, eager=True)


def typed_batch(frame: pl.DataFrame, first: int, context: ReadContext) -> RawBatch:
    """Rows from the `first` on, of a source that has types."""
    lines = numbered_rows(len(frame), first)
    refuse_long_cells(context, frame, lines)
    coded = [column.name for column in frame if column.dtype in (pl.Categorical, pl.Enum)]
    return RawBatch(frame, lines, kinds=dict.fromkeys(coded, "categorical"))


def trimmed(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars(_PADDING)
    return pl.when(text != "").then(text).name.keep()


def spelt_out(column: pl.Series) -> pl.Series:
    """A column of any type as text."""
    if not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object)):
        return column.cast(pl.String)
    cells = [None if cell is None else str(cell) for cell in column.to_list()]
    return pl.Series(column.name, cells, dtype=pl.String)


def refuse_width(context: ReadContext, width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f"{context.name} has {width:,} columns, and the limit for files is {MAX_COLUMNS:,}. "
            "Keep fewer columns, or pass an array or sparse matrix from Python."
        )


def refuse_long_cells(context: ReadContext, frame: pl.DataFrame, lines: pl.Series) -> None:
    for longest in frame.select(pl.col(pl.String).str.len_bytes().max().fill_null(0)):
        if longest[0] > MAX_CELL_LENGTH:
            for line in lines.filter(
                frame.get_column(longest.name).str.len_chars() > MAX_CELL_LENGTH
            ):
                raise long_cell(context, line)


def long_cell(context: ReadContext, line: int) -> ValueError:
    return ValueError(
        f"A cell in {context.place(line)} is longer than the limit of {MAX_CELL_LENGTH:,} "
        "characters. Shorten it, or look there for a quote that is never closed."
    )
