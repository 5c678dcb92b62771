"""The typed table that every learner reads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from scipy import sparse

from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.stored import stored
from foldwise.runtime.threads import blocks

Kind = Literal["numeric", "categorical", "date"]
Prepared = TypeVar("Prepared")

_FULLEST_SPARSE = 0.1
_LONG_ROW = 2048
_CACHED_CELLS = 60_000  # With a power of two, the columns would fight for the same cache lines.


def _without_shares(fields: dict[str, Any]) -> dict[str, Any]:
    """Files once said whether 5% was 0.05. The first ones did not, and took it for 5."""
    if not fields.pop("shares", "whole" in fields) and fields.get("unit") == "%":
        fields["unit"] = "% points"
    return fields


@stored("Notation", migrate=_without_shares)
class Notation:
    """How a column's numbers or dates were written in training.

    decimal : the decimal mark, if the column had fractions or thousands marks.
    unit : what followed the numbers; "h:m" for times in hours, "days" for durations.
    date_format : "dmy", "mdy", "serial" for a spreadsheet's day numbers, or a pattern.
    strays : some of the cells that were read as missing.
    grouped : whether the other mark set off thousands.
    whole : whether they had marks for thousands only, and so showed no decimal mark.
    labels : words that stand for numbers, as at the ends of a scale.
    language : that of the words in dates.
    first_year : where the century starts that a year of two digits lies in.
    pattern : how most cells looked, such as "$#,##0.00" or "d MMM yyyy". Only `spell` uses it.
    """

    column: str
    decimal: str | None = None
    unit: str | None = None
    date_format: str | None = None
    strays: tuple[str, ...] = ()
    currency: str | None = None
    grouped: bool = False
    whole: bool = False
    labels: tuple[tuple[str, float], ...] = ()
    language: str = "en"
    first_year: int = 1969
    pattern: str | None = None


def _with_clock(fields: dict[str, Any]) -> dict[str, Any]:
    """Models that do not say learnt their dates in UTC."""
    return {"in_utc": fields.get("kind") == "date"} | fields


@stored("Column", migrate=_with_clock)
class Column:
    """A column's name and kind, and what is needed to read more of its cells.

    levels : a categorical column's values, sorted; a cell holds a position among them.
    is_row_index : whether it holds the row labels that pandas or R saved beside the data.
    notation : how its numbers or dates were written, if they came as text or with a unit.
    has_time_of_day : whether any of its dates falls after midnight.
    is_numbered : whether a frame labelled it by its position, so that it is found if it moves.
    is_text : whether a categorical column is read as words. Such a column always keeps the levels
        of the rows at hand, and a model holds none of them.
    in_utc : whether a time with a zone is taken to UTC, and not by the clock that it shows.
    separator : the sign between ticked options, where a text lists those in place of words.
    """

    name: str
    kind: Kind = "numeric"
    levels: tuple[str, ...] = ()
    is_row_index: bool = False
    notation: Notation | None = None
    has_time_of_day: bool = False
    is_numbered: bool = False
    is_text: bool = False
    in_utc: bool = False
    separator: str | None = None

    @cached_property
    def level_codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


@stored("Schema")
class Schema:
    """The columns of a table. Unless `named`, their names are made up and only order counts."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def made_up(cls, width: int) -> "Schema":
        """Numeric columns x0, x1 and so on, which are built only if asked for.

        Building those of a vocabulary would take longer than fitting a linear model to it.
        """
        schema, none = object.__new__(cls), np.zeros(width, dtype=bool)
        counts = np.zeros(width, dtype=np.int64)
        vars(schema).update(named=False, categorical=none, is_text=none, level_counts=counts)
        return schema

    if not TYPE_CHECKING:  # Or a type checker would allow any attribute.

        def __getattr__(self, name: str) -> Any:
            if name != "columns" or "level_counts" not in vars(self):
                raise AttributeError(f"Schema has no attribute {name!r}.")
            columns = tuple(Column(f"x{position}") for position in range(len(self)))
            return vars(self).setdefault(name, columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.columns, self.named)

    def __len__(self) -> int:
        return len(self.columns if "columns" in vars(self) else self.level_counts)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def categorical(self) -> Bools:
        return np.array([column.kind == "categorical" for column in self.columns], dtype=bool)

    @cached_property
    def has_categories(self) -> bool:
        return bool(self.categorical.any())

    @cached_property
    def level_counts(self) -> Ints:
        """Levels per column: 0 for numbers, and for a categorical column that is all missing."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    @cached_property
    def is_text(self) -> Bools:
        return np.array([column.is_text for column in self.columns], dtype=bool)

    def without_texts(self) -> "Schema":
        """The schema that a model keeps: its text columns have no levels."""
        if not self.is_text.any():
            return self
        columns = (replace(c, levels=()) if c.is_text else c for c in self.columns)
        return replace(self, columns=tuple(columns))


@dataclass(frozen=True, eq=False)
class Table:
    """Rows by columns of float64: numbers, days since 1970 or level codes, with NaN for missing.

    `cells` is a C-ordered, writable array or a canonical CSR matrix of numbers. It may be the
    caller's own memory: never change it, and copy what a model keeps. An array is float32 only
    where `as_table` was asked to leave it so.
    """

    schema: Schema
    cells: Any
    _prepared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return int(self.cells.shape[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.schema, self.cells)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.cells, np.ndarray)

    @property
    def is_mostly_zero(self) -> bool:
        """Whether it is so sparse that products of its rows are quicker than those of an array."""
        return self.is_sparse and self.cells.nnz < _FULLEST_SPARSE * len(self) * len(self.schema)

    @property
    def values(self) -> Floats:
        """The cells as a float64 array; a sparse table too large for that is refused."""
        if self.is_sparse or self.cells.dtype != np.float64:
            return self.prepared("dense", lambda: as_array(self.cells))
        return self.cells

    @cached_property
    def has_missing(self) -> bool:
        numbers = self.cells.data if self.is_sparse else self.cells
        return bool(numbers.size and np.isnan(numbers.min()))

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        """Each column's least and greatest value, or NaN if it has none."""
        if self.is_sparse:
            least, most = self.cells.nanmin(axis=0), self.cells.nanmax(axis=0)
            return least.toarray().ravel(), most.toarray().ravel()
        return down_columns(np.fmin, self.cells), down_columns(np.fmax, self.cells)

    def prepared(self, key: Hashable, build: Callable[[], Prepared]) -> Prepared:
        """Build a form of this table once, and share it among learners. Never change it."""
        if key not in self._prepared:
            self._prepared[key] = build()
        return self._prepared[key]

    def in_float64(self) -> "Table":
        if self.cells.dtype == np.float64:
            return self
        table = Table(self.schema, as_array(self.cells))
        vars(table)["has_missing"] = self.has_missing
        return table

    def take(self, rows: Ints | slice) -> "Table":
        return Table(self.schema, rows_of(self.cells, rows))

    def select(self, columns: Sequence[int]) -> "Table":
        schema = Schema(tuple(self.schema.columns[i] for i in columns), self.schema.named)
        if self.is_sparse:
            return Table(schema, self.cells[:, list(columns)])
        return Table(schema, self.cells.take(columns, axis=1))

    def without_texts(self) -> "Table":
        """The table with its text columns emptied, for whatever a model keeps of it."""
        if not self.schema.is_text.any():
            return self
        return Table(
            self.schema.without_texts(), np.where(self.schema.is_text, np.nan, self.values)
        )

    def for_training(self) -> "Table":
        """Keep only the levels that occur, so that other rows leave no trace in a model."""
        return self.recoded(self._occurring) if self.schema.has_categories else self

    @cached_property
    def _occurring(self) -> Schema:
        columns = list(self.schema.columns)
        for position in np.flatnonzero(self.schema.categorical & ~self.schema.is_text):
            codes, levels = self.cells[:, position], columns[position].levels
            seen = np.flatnonzero(np.bincount(codes[~np.isnan(codes)].astype(np.int64)))
            if len(seen) < len(levels):
                kept = tuple(levels[code] for code in seen)
                columns[position] = replace(columns[position], levels=kept)
        if columns == list(self.schema.columns):
            return self.schema
        return Schema(tuple(columns), self.schema.named)

    def recoded(self, schema: Schema) -> "Table":
        """Express the same columns in `schema`'s levels. A level that it lacks becomes missing."""
        if schema is self.schema:
            return self
        if schema.is_text.any():
            pairs = zip(self.schema.columns, schema.columns, strict=True)
            schema = replace(schema, columns=tuple(a if b.is_text else b for a, b in pairs))
        cells = self.cells
        for position in np.flatnonzero(schema.categorical):
            ours, theirs = self.schema.columns[position].levels, schema.columns[position].levels
            if ours != theirs:
                cells = self.values.copy() if cells is self.cells else cells
                code_of = {level: code for code, level in enumerate(theirs)}
                lookup = np.array([*(code_of.get(level, np.nan) for level in ours), np.nan])
                codes = np.nan_to_num(cells[:, position], nan=len(ours)).astype(np.int64)
                cells[:, position] = lookup[codes]
        return Table(schema, cells)


def rows_of(cells: Any, rows: Ints | slice) -> Any:
    """`cells[rows]`. A span of CSR rows shares their memory, where SciPy's would be a copy."""
    if isinstance(cells, np.ndarray) or not isinstance(rows, slice) or rows.step:
        return cells[rows]
    first, stop, _ = rows.indices(cells.shape[0])
    starts = cells.indptr[first : max(first, stop) + 1]
    span, entries = (
        sparse.csr_array((len(starts) - 1, cells.shape[1])),
        slice(starts[0], starts[-1]),
    )
    span.data, span.indices = cells.data[entries], cells.indices[entries]
    span.indptr = starts - starts[0]
    return span


def down_columns(combine: np.ufunc, cells: Any) -> Floats:
    """`combine.reduce(cells)`. Short rows are first laid side by side, which is far quicker."""
    n_rows, width = cells.shape
    group = _LONG_ROW // max(width, 1)
    if group > 1 and n_rows > 2 * group:
        n_whole = n_rows - n_rows % group
        partial = combine.reduce(cells[:n_whole].reshape(-1, group * width)).reshape(group, width)
        cells = np.concatenate([partial, cells[n_whole:]])
    return combine.reduce(cells).astype(np.float64)


def side_by_side(columns: Sequence[Floats]) -> Floats:
    """Columns as a table's cells. They are turned a part at a time, within the cache."""
    cells = np.empty((len(columns[0]), len(columns)))
    for rows in blocks(len(cells), max(500, _CACHED_CELLS // len(columns))):
        cells[rows] = np.array([column[rows] for column in columns]).T
    return cells


def as_array(cells: Any, job: str = "This work needs dense rows, and") -> Floats:
    """Dense or sparse cells as a float64 array."""
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64, copy=False)
    n_rows, n_columns = cells.shape
    require_memory(
        3 * 8 * n_rows * n_columns,  # Whoever asks makes about two more copies.
        f"{job} a {n_rows:,} x {n_columns:,} table",
        "Use a method that keeps it sparse, such as a linear model, or select fewer columns.",
    )
    return cells.toarray()


def _unpickled(schema: Schema, cells: Any) -> Table:
    # Arrays can arrive read-only, for which every kernel would be compiled again.
    is_dense = isinstance(cells, np.ndarray)
    return Table(schema, np.require(cells, requirements=["C", "W"]) if is_dense else cells)
