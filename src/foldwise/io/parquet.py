"""Parquet files."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from foldwise.data.table import Kind
from foldwise.io.batch import RawBatch, numbered_rows, refuse_long_cells, refuse_width
from foldwise.io.context import ReadContext
from foldwise.io.expansion import decoded_apart
from foldwise.io.pandas_types import PandasTypes

_BATCH_CELLS = 1_000_000
_WIDE = 2000  # Each batch has a cost for each column, so wider ones get no fewer rows.
_REMEDY = "Leave out long text that repeats, or write it in smaller row groups."


def parquet_batches(source: Path | bytes, context: ReadContext) -> Iterator[RawBatch]:
    context.read_as, context.has_types, first = "Parquet", True, 1
    for frame, saved in decoded_apart(_decode, context, _REMEDY, source, _BATCH_CELLS):
        refuse_width(context, frame.width)
        kinds: dict[str, Kind] = {
            c.name: "categorical" for c in frame if c.dtype in (pl.Categorical, pl.Enum)
        }
        frame = pl.DataFrame({column.name: saved.restored(column) for column in frame})
        lines, first = numbered_rows(len(frame), first), first + len(frame)
        refuse_long_cells(context, frame, lines)
        yield RawBatch(frame, lines, kinds=kinds, index=saved.index)


def _decode(
    context: ReadContext, source: Path | bytes, batch_cells: int
) -> Iterator[tuple[pl.DataFrame, PandasTypes]]:
    file = source if isinstance(source, Path) else io.BytesIO(source)
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    saved, width = PandasTypes.of(pl.read_parquet_metadata(file)), len(scan.collect_schema())
    n_rows = 0
    for frame in scan.collect_batches(chunk_size=batch_cells // min(max(width, 10), _WIDE)):
        n_rows += len(frame)
        yield frame, saved
    if n_rows != scan.select(pl.len()).collect().item():
        raise OSError("it holds another number of rows than it says")
