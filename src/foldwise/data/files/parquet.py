"""Parquet files."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from foldwise.data.files.cells import Cells, Job, damage_explained, refuse_long_cells, refuse_width
from foldwise.data.files.dates import looks_like_dates
from foldwise.data.table import Kind

_BATCH_CELLS = 1_000_000
_SAMPLE_ROWS = 2_000
_MOST_CODES = 20


def parquet_batches(source: Path | bytes, job: Job) -> Iterator[Cells]:
    job.unit, job.read_as = "row", "Parquet"
    with damage_explained(job, "Parquet", pl.exceptions.PolarsError, OSError):
        file = source.resolve() if isinstance(source, Path) else io.BytesIO(source)
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        width = len(scan.collect_schema())
        refuse_width(job, width)
        start, kinds = 1, dict[str, Kind]()
        for frame in scan.collect_batches(chunk_size=_BATCH_CELLS // max(width, 10)):
            if start == 1:
                kinds = {
                    column.name: "categorical"
                    for column in frame
                    if _is_categorical(column.alias(""))
                }
            lines = pl.int_range(start, start + len(frame), eager=True)
            refuse_long_cells(job, frame, lines)
            yield Cells(frame, lines, kinds=kinds)
            start += len(frame)
        if start - 1 != scan.select(pl.len()).collect().item():
            raise OSError("it holds another number of rows than it says")


def _is_categorical(column: pl.Series) -> bool:
    """Text stays text, unless it is plainly dates or measurements that were never converted."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Categorical, pl.Enum)
    distinct = column.drop_nulls().head(_SAMPLE_ROWS).unique()
    if len(distinct) <= _MOST_CODES:
        return True
    are_fractions = 2 * distinct.str.contains(r"^-?\d*\.\d+$").sum() > len(distinct)
    return not (are_fractions or looks_like_dates(distinct))
