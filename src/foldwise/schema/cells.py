"""One column of any source, before it is typed."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache, reduce
from numbers import Complex
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from foldwise.data.spelling import MISSING_MARKS, as_level, is_missing
from foldwise.io.batch import RawBatch, spelt_out
from foldwise.io.context import ReadContext
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import Message, Setting, shortened
from foldwise.schema.numbers import NUMBER_TYPES

NA_LABELS = ("NA", "?")
NA_CATEGORIES = (*NA_LABELS, "N/A", "#N/A", "NULL", "NaN")
SAMPLE_ROWS = 300

NA_FIGURES = MISSING_MARKS | {"--", "\u2013", "\u2014", "n.a.", "<na>", "nat", "\\n"}
_PLAIN_TYPES = (str, date, time, timedelta, np.datetime64, *NUMBER_TYPES)
_MAY_BE_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_ISO_FORMATS = {10: "%Y-%m-%d", 16: "%Y-%m-%d{}%H:%M", 19: "%Y-%m-%d{}%H:%M:%S%.f"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")


class UnclearValue(ValueError):
    """A column has several readings, and nothing chooses among them."""


class Coded(NamedTuple):
    """A frame's categories: the `levels` that occur, and each row's place among them, or -1."""

    levels: np.ndarray
    codes: np.ndarray


@dataclass(eq=False)
class RawColumn:
    """A column's `source`: an array, a list, a series or `Coded`, with None or NaN where empty.

    Text is read by its distinct `cells`, and `codes` gives each row's place among those, or -1.

    lines : each row's place in its file.
    is_exact : whether text such as 1.250 was a number in the file.
    value_labels : the codes that the file has for some of the words.
    """

    name: str
    source: Any
    context: ReadContext
    lines: pl.Series | None = None
    is_exact: bool = False
    value_labels: Mapping[str, float] | None = None

    @classmethod
    def of(cls, batch: RawBatch, name: str, context: ReadContext) -> "RawColumn":
        source: Any = batch.frame[name]
        dtype, is_exact = source.dtype, context.exact_numbers
        if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
            source = source.cast(pl.String if _has_long_integers(source) else pl.Float64)
        elif not (dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.String)):
            source = spelt_out(source)
        if batch.native is not None:
            native = batch.native[:, batch.frame.get_column_index(name)]
            is_exact = not source.filter(~native).str.contains(_MAY_BE_THOUSANDS).any()
            if not is_exact:  # Text beside a sheet's own numbers.
                cells = zip(source, source.cast(pl.Float64, strict=False), native, strict=True)
                source = [
                    n if is_stored and n is not None else text for text, n, is_stored in cells
                ]
        return cls(name, source, context, batch.lines, is_exact, batch.value_labels.get(name))

    @cached_property
    def is_text_series(self) -> bool:
        return isinstance(self.source, pl.Series) and self.source.dtype == pl.String

    @cached_property
    def native(self) -> str | None:
        """NumPy's letter for a column of one type: "f" for any numbers, "M" dates, "m" spans."""
        if isinstance(self.source, pl.Series):
            dtype = self.source.dtype
            is_number = dtype.is_numeric() or dtype == pl.Boolean
            letters: dict[Any, str] = {pl.Date: "M", pl.Datetime: "M", pl.Duration: "m"}
            return "f" if is_number else letters.get(dtype.base_type())
        if isinstance(self.source, nw.Series):  # Another library's times with a zone.
            return "M"
        letter = self.source.dtype.kind if isinstance(self.source, np.ndarray) else "O"
        return "f" if letter in "biuf" else letter if letter in "Mm" else None

    def native_values(self, unit: str = "D", in_utc: bool = False) -> Floats:
        """Numbers as they are, dates in days since 1970, and spans in a `unit` of NumPy's."""
        cells = self.source
        if self.native == "f":
            is_series = isinstance(cells, pl.Series)
            values = (
                cells.cast(pl.Float64).to_numpy() if is_series else cells.astype(float, copy=False)
            )
            marks = missing_numbers(tuple(self.context.options.missing))
            return np.where(np.isin(values, marks), np.nan, values) if marks else values
        if not isinstance(cells, np.ndarray):
            cells = series_cells(nw.from_native(cells, series_only=True), in_utc)
        # Finer units would round to other floats than the same times do as text.
        cells = cells.astype(f"{self.native}8[us]")
        spans = cells - np.datetime64(0, "us") if self.native == "M" else cells
        return spans / np.timedelta64(1, unit)  # type: ignore[call-overload]

    def as_plain(self) -> "RawColumn":
        """In a native type, if it is all numbers or dates as a program writes them.

        That is far quicker than reading it cell by cell, and gives the same.
        """
        head = [cell for cell in self.source[:100].to_list() if cell] if self.is_text_series else []
        first = next((cell for cell in head if not is_missing_figure(cell)), "")
        if not first.lstrip("-.")[:1].isdigit():
            return self
        text = without_marks(self.source, self.context.options.missing)
        if _ISO.fullmatch(first) and not self.context.options.date_format:
            form = _ISO_FORMATS[min(len(first), 19)].format(first[10:11])
            dtype = pl.Date if len(first) == 10 else pl.Datetime("us")
            plain = text.str.strptime(dtype, form, strict=False, cache=len(first) == 10)
            is_cut_short = text.str.len_bytes() < min(len(first), 19)
            plain = plain.scatter(is_cut_short.arg_true(), None)
        else:
            plain = text.cast(pl.Int64, strict=False)
            if any("." in cell for cell in head) or not self._has_only_marks_left(text, plain):
                plain = text.cast(pl.Float64, strict=False).fill_nan(None)
                if not self.shows_decimal_point(head):
                    return self
            elif (plain.cast(pl.String) != text).any():  # A leading zero.
                return self
        return replace(self, source=plain) if self._has_only_marks_left(text, plain) else self

    def shows_decimal_point(self, cells: list[str]) -> bool:
        """Whether some of the column's cells have a point, which cannot set off thousands."""
        pointed = (cell for cell in cells if "." in cell and not is_missing_figure(cell))
        if self.is_exact or (decimal := self.context.options.decimal) == ".":
            return any(pointed)
        return not decimal and any(not re.match(_MAY_BE_THOUSANDS, cell) for cell in pointed)

    @staticmethod
    def _has_only_marks_left(text: pl.Series, plain: pl.Series) -> bool:
        if plain.null_count() == text.null_count():
            return True
        return all(map(is_missing_figure, text.filter(plain.is_null()).drop_nulls().unique()))

    @cached_property
    def _distinct(self) -> tuple[list[Any], Ints]:
        if isinstance(self.source, Coded):
            levels = replace(self, source=self.source.levels)
            return levels.cells, np.append(levels.codes, -1).take(self.source.codes)
        if self.is_text_series:
            text = without_marks(self.source, ("", *self.context.options.missing))
            distinct = text.drop_nulls().unique(maintain_order=True)
            codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
            return distinct.to_list(), codes.to_numpy()
        cells = self.source
        if self.native in ("M", "m") and isinstance(cells, np.ndarray):
            cells = cells.astype(f"{self.native}8[us]")
        objects = cells.tolist() if isinstance(cells, np.ndarray) else list(cells)
        try:
            if not {*map(type, objects)} <= {str, float, int, type(None)}:
                objects = list(map(_apart, objects))
            code_of = dict.fromkeys(objects, -1)
            kept = [cell for cell in code_of if not (is_missing(cell) or self._is_marked(cell))]
            plain = [cell if isinstance(cell, _PLAIN_TYPES) else _spelt(cell) for cell in kept]
        except TypeError:
            row = next(row for row, cell in enumerate(objects) if not _is_value(cell))
            raise TypeError(
                f"Column {self.name!r} holds a {type(objects[row]).__name__} in {self.place(row)}, "
                "but each cell of the X argument must be a string, a number or a date. Convert "
                "the column, or leave it out."
            ) from None
        code_of.update((cell, code) for code, cell in enumerate(kept))
        return plain, np.fromiter(map(code_of.__getitem__, objects), np.int64, len(objects))

    def _is_marked(self, cell: Any) -> bool:
        marks = tuple(self.context.options.missing)
        return cell.strip() in marks if isinstance(cell, str) else cell in missing_numbers(marks)

    @property
    def cells(self) -> list[Any]:
        return self._distinct[0]

    @property
    def codes(self) -> Ints:
        return self._distinct[1]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]

    @cached_property
    def filled(self) -> Bools:
        """Which cells are not a mark for a missing number or date."""
        return np.array([not is_missing_figure(cell) for cell in self.cells], dtype=bool)

    @cached_property
    def sample(self) -> list[Any]:
        """The filled cells of some rows from all over the column."""
        if not self.is_text_series:
            rows = self.codes[np.append(self.filled, False)[self.codes]]
            return [self.cells[code] for code in rows[:: len(rows) // SAMPLE_ROWS + 1].tolist()]
        text = self.source.drop_nulls() if self.source.has_nulls() else self.source
        cells = text[np.arange(0, len(text), len(text) // SAMPLE_ROWS + 1)].to_list()
        marks = {cell for cell in set(cells) if is_missing_figure(cell) or self._is_marked(cell)}
        return [cell for cell in cells if cell not in marks]

    def rows(self, chosen: Bools | list[int]) -> int:
        return int(self.counts[chosen].sum())

    def spread(self, values: Floats | list[float]) -> Floats:
        """From a value for each distinct cell, one for each row."""
        return np.append(values, np.nan).take(self.codes)

    def place(self, row: int) -> str:
        return (
            f"row {row + 1:,}" if self.lines is None else f"{self.context.unit} {self.lines[row]}"
        )

    def first(self, chosen: Bools | list[int]) -> str:
        """Quote the first chosen cell, and say where it is."""
        marked = np.zeros(len(self.cells) + 1, dtype=bool)
        marked[:-1][chosen] = True
        row = int(marked[self.codes].argmax())
        return f"{shortened(str(self.cells[self.codes[row]]))!r} in {self.place(row)}"

    def note(self, kind: str, *predicate: str | Setting) -> None:
        """Add a finding, whose message goes on from the column's name."""
        self.context.note(kind, self.name, Message(f"Column {self.name!r} ", *predicate))

    def finite(self, values: Floats) -> Floats:
        """Return a value for each row, unless one is infinite."""
        if (is_infinite := np.isinf(values)).any():
            raise infinity_error(self.name, self.place(int(is_infinite.argmax())))
        return values


def _has_long_integers(numbers: pl.Series) -> bool:
    return bool(numbers.cast(pl.String).str.contains(r"^\d{16,}$").any())


def series_cells(series: Any, in_utc: bool = True) -> np.ndarray:
    """A narwhals series as an array, with None or NaN where it is missing."""
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC") if in_utc else series
        series = series.dt.replace_time_zone(None)
    if dtype.is_nested():
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return np.asarray(series.to_numpy())


def infinity_error(name: str, place: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds infinity in {place}. Replace it with a finite number, or leave "
        "it empty."
    )


def is_missing_figure(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in NA_FIGURES


@lru_cache(maxsize=8)
def missing_numbers(marks: tuple[str, ...]) -> list[float]:
    """A mark such as -999 also means -999.0."""
    return [
        float(mark) for mark in marks if re.fullmatch(r"(?i)[-+]?(\d+\.?\d*(e\+?\d+)?|inf)", mark)
    ]


def without_marks(column: pl.Series, marks: Sequence[str]) -> pl.Series:
    """The column with null for each of the `marks`."""
    if not marks or not (column.dtype == pl.String or column.dtype.is_numeric()):
        return column
    # Unlike `is_in`, comparing starts no query, which would cost more than a short column does.
    matches = [column == mark for mark in marks] if column.dtype == pl.String else []
    if numbers := missing_numbers(tuple(marks)):
        matches += map(column.cast(pl.Float64, strict=False).__eq__, numbers)
    if matches and (marked := reduce(pl.Series.__or__, matches)).any():
        return column.set(marked.fill_null(False) if marked.has_nulls() else marked, None)
    return column


def with_one_form(text: pl.Series) -> pl.Series:
    """Where an accent or a space is stored in two ways that look the same, keep one."""
    if text.str.len_bytes().sum() == text.str.len_chars().sum():
        return text
    composed = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return composed if composed.n_unique() < text.n_unique() else text


def _apart(cell: Any) -> Any:
    """Python takes True for 1, and one instant for the same by any clock. Text keeps them apart."""
    is_zoned = isinstance(cell, datetime) and cell.tzinfo is not None
    return str(cell) if is_zoned or isinstance(cell, bool | np.bool_) else cell


def _is_value(cell: Any) -> bool:
    """Whether a cell is one thing, with a spelling of its own."""
    if cell is None or isinstance(cell, (bytes, *_PLAIN_TYPES)):
        return True
    kind = type(cell)
    is_spelt = kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__
    return is_spelt and kind.__hash__ is not None and not isinstance(cell, Collection | Complex)


def _spelt(cell: Any) -> Any:
    """A Period, Interval, UUID or the like as a CSV file would hold it."""
    if not _is_value(cell):
        raise TypeError
    text = as_level(cell)
    return int(text) if type(cell).__name__ == "Period" and text.isdigit() else text
