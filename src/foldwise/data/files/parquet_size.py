"""Measuring what a Parquet file expands to, which Polars learns only by expanding it."""

import io
import struct
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.data.files.cells import Job, damage_explained
from foldwise.data.files.limits import refuse_expansion, require_room

# The fields of the footer that give sizes, numbered as in the format's specification.
_FOOTER = """
struct Sizes { 1: optional i64 text_bytes }
struct Statistics { 5: optional binary largest }
struct Column {
    2: list<i32> encodings, 3: list<string> path, 5: i64 n_values, 6: i64 unpacked_bytes,
    12: optional Statistics statistics, 16: optional Sizes sizes
}
struct Chunk { 3: optional Column column }
struct RowGroup { 1: list<Chunk> chunks }
struct Footer { 4: list<RowGroup> row_groups }
"""
_SHORT_TEXT = 100  # Categories repeat in any file, and cost little.
_BYTES_A_VALUE = 16
_DELTA_BYTE_ARRAY = 7
_FIRST_ROWS = 500
_REMEDY = "Leave out long text that repeats, or split the file."


def refuse_huge_parquet(source: Path | bytes, packed: int, job: Job) -> None:
    with damage_explained(job, "Parquet", Exception):  # Thrift fails in many ways.
        groups = [[chunk.column for chunk in group.chunks] for group in _footer(source).row_groups]
        columns = [column for group in groups for column in group]
        n_values = sum(column.n_values for column in columns)
        stated = n_values + sum(column.unpacked_bytes for column in columns)
        largest = max((sum(map(_decoded_bytes, group)) for group in groups), default=0)
        long_text, unstated = 0, Counter[str]()
        for column in columns:
            if _may_repeat_long_prefix(column):
                long_text += column.n_values * column.unpacked_bytes
            elif column.sizes and column.sizes.text_bytes is not None:
                long_text += max(0, column.sizes.text_bytes - _SHORT_TEXT * column.n_values)
            else:
                unstated[column.path[0]] += column.n_values
    refuse_expansion(job, packed, stated + long_text, _REMEDY)
    reading = f"Reading {job.name}"
    require_room(largest, reading, "Write it in smaller row groups.")
    if job.like is None:
        require_room(_BYTES_A_VALUE * n_values, reading, "Use a sample of its rows.")
    for n_rows in (_FIRST_ROWS, None):  # The first rows may spare decoding the rest.
        measured = long_text + _long_text(source, set(unstated), n_rows, job)
        refuse_expansion(job, packed, stated + measured, _REMEDY)
    require_room(3 * measured, reading, _REMEDY)


def _may_repeat_long_prefix(column: Any) -> bool:
    """Whether values reuse most of the one before, and were too long for the statistics."""
    return (
        _DELTA_BYTE_ARRAY in column.encodings
        and column.unpacked_bytes < _SHORT_TEXT * column.n_values
        and column.statistics is not None
        and column.statistics.largest is None
        and bool(column.sizes and column.sizes.text_bytes)
    )


def _decoded_bytes(column: Any) -> int:
    return column.unpacked_bytes + _BYTES_A_VALUE // 2 * column.n_values


def _long_text(source: Path | bytes, names: set[str], n_rows: int | None, job: Job) -> int:
    """Polars points each row at its dictionary's entry, so lengths can be summed cheaply."""
    with damage_explained(job, "Parquet", pl.exceptions.PolarsError, OSError):
        file = source.resolve() if isinstance(source, Path) else io.BytesIO(source)
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False, n_rows=n_rows)
        lengths = [
            length
            for at, (name, dtype) in enumerate(scan.collect_schema().items())
            if name in names
            for length in _lengths(pl.nth(at), dtype)
        ]
        if not lengths:
            return 0
        excess = [(length.cast(pl.Int64) - _SHORT_TEXT).clip(0).sum() for length in lengths]
        return scan.select(pl.sum_horizontal(excess)).collect(engine="streaming").item() or 0


def _lengths(column: pl.Expr, dtype: Any) -> list[pl.Expr]:
    if isinstance(dtype, pl.List | pl.Array):
        return _lengths(column.explode(), dtype.inner)
    if isinstance(dtype, pl.Struct):
        fields = enumerate(dtype.fields)
        return [size for at, field in fields for size in _lengths(column.struct[at], field.dtype)]
    if dtype in (pl.Categorical, pl.Enum):
        return [column.cat.len_bytes()]
    if dtype == pl.Binary:
        return [column.bin.size()]
    return [column.str.len_bytes()] if dtype == pl.String else []


def _footer(source: Path | bytes) -> Any:
    from thriftpy2.protocol.compact import TCompactProtocol

    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        size = file.seek(-8, 2)
        length, mark = struct.unpack("<I4s", file.read(8))
        if mark != b"PAR1" or length > size:
            raise ValueError("its footer is missing")
        file.seek(size - length)
        footer = _footer_type()()
        TCompactProtocol(io.BytesIO(file.read(length))).read_struct(footer)
    return footer


@cache
def _footer_type() -> Any:
    import thriftpy2

    return thriftpy2.load_fp(io.StringIO(_FOOTER), "foldwise_parquet_thrift").Footer
