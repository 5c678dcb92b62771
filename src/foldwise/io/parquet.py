"""Parquet files."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from foldwise.io.batch import RawBatch, refuse_width, typed_batch
from foldwise.io.context import ReadContext
from foldwise.io.expansion import decoded_apart
from foldwise.io.pandas_types import PandasTypes

_BATCH_CELLS = 1_000_000
_WIDE = 2000  # Each batch has a cost for each column, so wider ones get no fewer rows.
_INTERVAL = pl.Struct({"months": pl.Int32, "days": pl.Int32, "nanoseconds": pl.Duration("ns")})
_REMEDY = "Leave out long text that repeats, or write it in smaller row groups."


def parquet_batches(source: Path | bytes, context: ReadContext) -> Iterator[RawBatch]:
    context.read_as, context.has_types, first = "Parquet", True, 1
    for frame, saved, unread in decoded_apart(_decode, context, _REMEDY, source, _BATCH_CELLS):
        refuse_width(context, frame.width)
        for name in unread:
            message = (
                f"Column {name!r} holds intervals, which are read as missing. Save it as days."
            )
            context.note("unread_column", name, message)
        batch = typed_batch(frame, first, context)
        frame = pl.DataFrame({column.name: saved.restored(column) for column in frame})
        yield replace(batch, frame=frame, index=saved.index)
        first += len(frame)


def _decode(
    context: ReadContext, source: Path | bytes, batch_cells: int
) -> Iterator[tuple[pl.DataFrame, PandasTypes, list[str]]]:
    """Each frame, with pandas' types, and the columns that Polars cannot decode."""
    file = source if isinstance(source, Path) else io.BytesIO(source)
    scanned = partial(pl.scan_parquet, file, glob=False, hive_partitioning=False)
    scan, saved = scanned(), PandasTypes.of(pl.read_parquet_metadata(file))
    types, width = scan.collect_schema(), len(scan.collect_schema())
    # Spark's INT96 is taken for nanoseconds, whose last moment stands for any that do not fit.
    latest = scan.select(pl.selectors.datetime("ns").to_physical().max()).collect()
    if distant := {c.name: pl.Datetime("us") for c in latest if c[0] == 2**63 - 1}:
        scan = scanned(schema={**types, **distant})
    unread = [name for name, dtype in types.items() if dtype == _INTERVAL]
    scan = scan.with_columns(pl.lit(None, pl.Float64).alias(name) for name in unread)
    n_rows = 0
    for frame in scan.collect_batches(chunk_size=batch_cells // min(max(width, 10), _WIDE)):
        n_rows += len(frame)
        yield frame, saved, unread
    if n_rows != scan.select(pl.len()).collect().item():
        raise OSError("it holds another number of rows than it says")
