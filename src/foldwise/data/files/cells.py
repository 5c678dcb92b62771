"""What every format's reader gives: named cells that know their place in the file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce

import polars as pl

from foldwise.data.files.options import Reading, ReadOptions
from foldwise.data.findings import capped
from foldwise.data.table import Kind
from foldwise.runtime.messages import Finding, shortened

MAX_CELL_LENGTH = 100_000
MAX_COLUMNS = 10_000

_PADDING = " \t\r\n\x00\x1a\u00a0\u2009\u200b\u202f\u3000\ufeff"
_PLACES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of a file, as trimmed text unless the format has types. An empty cell is null."""

    frame: pl.DataFrame
    lines: pl.Series
    header: bool = True
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # Those that the format declares.
    target: str | None = None
    typed: bool = False  # Whether the format has number types, so that text was a choice.
    index: Sequence[str] = ()  # The columns that the format declares to be row labels.
    weights: pl.Series | None = None  # Those that the format gives its rows.
    native: pl.DataFrame | None = None  # By position, where a workbook stored other than text.

    def __len__(self) -> int:
        return len(self.lines)

    def renamed(self, names: list[str]) -> "Cells":
        frame, new_name = self.frame.clone(), dict(zip(self.frame.columns, names, strict=True))
        frame.columns = names
        kinds = {new_name[name]: kind for name, kind in self.kinds.items()}
        index = [new_name[name] for name in self.index if name in new_name]
        return replace(self, frame=frame, kinds=kinds, index=index)

    def filter(self, kept: pl.Series) -> "Cells":
        if kept.all():
            return self
        by_row = {name: getattr(self, name) for name in ("frame", "lines", "weights", "native")}
        return replace(
            self, **{n: rows.filter(kept) for n, rows in by_row.items() if rows is not None}
        )


@dataclass
class Job:
    """One reading of one file: what is known beforehand, and what is noticed on the way.

    `wanted` are column names that the caller expects, which give a header away. `like` is how the
    training file was read, if these are new rows for a model. `usual_decimal` is the mark that the
    format suggests: a comma beside semicolons, and a point beside commas or in a workbook.
    """

    name: str
    options: ReadOptions
    wanted: Sequence[str] = ()
    like: Reading | None = None
    unit: str = "line"
    read_as: str = "a table"
    usual_decimal: str | None = None
    exact_numbers: bool = False  # Whether text such as 1.250 was a number in the file.
    _noted: dict[Finding, tuple[list[int], int]] = field(default_factory=dict)

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def first(self, cells: Cells, column: str, chosen: pl.Series) -> str:
        """Quote the first chosen cell of a column, and say where it is."""
        row = chosen.arg_true()[0]
        value = shortened(str(cells.frame[column][row]))
        return f"{value!r} in {self.unit} {cells.lines[row]}"

    def note(self, kind: str, column: str | None, message: str) -> None:
        self._noted.setdefault(Finding(kind, column, message), ([], 0))

    def note_once(self, kind: str, column: str, message: str) -> None:
        """Later batches would say the same of other lines."""
        if not any((found.kind, found.column) == (kind, column) for found in self._noted):
            self.note(kind, column, message)

    def note_lines(self, kind: str, column: str | None, message: str, lines: pl.Series) -> None:
        """Gather `lines` over all batches into one finding, where `message` says <lines>."""
        if len(lines):
            key = Finding(kind, column, message)
            shown, count = self._noted.get(key, ([], 0))
            shown = [*shown, *lines.head(_PLACES_SHOWN)][:_PLACES_SHOWN]
            self._noted[key] = shown, count + len(lines)

    @property
    def findings(self) -> list[Finding]:
        return capped(
            replace(finding, message=finding.message.replace("<lines>", self._places(*places)))
            for finding, places in self._noted.items()
        )

    def _places(self, shown: list[int], count: int) -> str:
        numbers = ", ".join(map(str, shown))
        if count == 1:
            return f"1 row ({self.unit} {numbers})"
        return f"{count:,} rows ({self.unit}s {numbers}{', …' if count > len(shown) else ''})"


def text_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([column for column in frame.get_columns() if column.dtype == pl.String])


def stacked(frame: pl.DataFrame) -> pl.Series:
    """Columns of one type, end to end. One expression costs Polars as much as 1,000 cells."""
    return pl.concat(frame.get_columns(), rechunk=False)


def unstacked(cells: pl.Series, names: Sequence[str]) -> dict[str, pl.Series]:
    cells, length = cells.rechunk(), len(cells) // len(names)
    return {name: cells.slice(at * length, length).alias(name) for at, name in enumerate(names)}


def trimmed(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars(_PADDING)
    return pl.when(text != "").then(text).name.keep()


def without_marks(column: pl.Series, marks: Sequence[str]) -> pl.Series:
    """The column with null for each of the `marks`. A mark such as -999 also means -999.0."""
    if not marks or not (column.dtype == pl.String or column.dtype.is_numeric()):
        return column
    # Unlike `is_in`, comparing starts no query, which would cost more than a short column does.
    matches = [column == mark for mark in marks] if column.dtype == pl.String else []
    if numbers := _numbers_among(tuple(marks)):
        matches += map(column.cast(pl.Float64, strict=False).__eq__, numbers)
    if matches and (marked := reduce(pl.Series.__or__, matches)).any():
        return column.set(marked.fill_null(False) if marked.has_nulls() else marked, None)
    return column


@lru_cache(maxsize=8)
def _numbers_among(marks: tuple[str, ...]) -> list[float]:
    numbers = pl.Series(marks, dtype=pl.String).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None).drop_nulls().to_list()


def with_one_form(text: pl.Series) -> pl.Series:
    """Where an accent or a space is stored in two ways that look the same, keep one."""
    if text.str.len_bytes().sum() == text.str.len_chars().sum():
        return text
    composed = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return composed if composed.n_unique() < text.n_unique() else text


def spelt_out(column: pl.Series) -> pl.Series:
    """A Parquet column of any type as text."""
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    cells = [None if cell is None else str(cell) for cell in column.to_list()]
    return pl.Series(column.name, cells, dtype=pl.String)


def refuse_width(job: Job, width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f"{job.name} has {width:,} columns, and the limit for files is {MAX_COLUMNS:,}. "
            "Keep fewer columns, or pass an array or sparse matrix from Python."
        )


def refuse_long_cells(job: Job, frame: pl.DataFrame, lines: pl.Series) -> None:
    text = text_columns(frame)
    if text.width and (stacked(text).str.len_bytes() > MAX_CELL_LENGTH).any():
        long = text.select(pl.any_horizontal(pl.all().str.len_chars() > MAX_CELL_LENGTH))
        if long.to_series().any():
            raise long_cell(job, lines.filter(long.to_series())[0])


def long_cell(job: Job, line: int) -> ValueError:
    return ValueError(
        f"A cell in {job.place(line)} is longer than the limit of {MAX_CELL_LENGTH:,} characters. "
        "Shorten it, or look there for a quote that is never closed."
    )


@contextmanager
def damage_explained(job: Job, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file's bytes into a message with a remedy."""
    try:
        yield
    except BaseException as error:
        # Each Rust library has a PanicException of its own, and not all can be imported.
        if not isinstance(error, errors) and type(error).__name__ != "PanicException":
            raise
        reason = shortened(str(error).partition("\n")[0], 120)
        remedy = "It may be damaged or cut short: copy or export it again."
        if "not supported by Polars" in str(error):  # As pandas' periods are by Polars 1.35.
            remedy = "Upgrade Polars, or save the column as text or dates."
        raise ValueError(f"{job.name} is not a readable {kind} file ({reason}). {remedy}") from None
