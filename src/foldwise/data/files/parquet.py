"""Parquet files."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from foldwise.data.files.cells import Cells, Job, damage_explained, refuse_long_cells, refuse_width
from foldwise.data.files.pandas_types import PandasTypes
from foldwise.data.table import Kind

_BATCH_CELLS = 1_000_000
_WIDE = 2000  # Each batch has a cost for each column, so wider ones get no fewer rows.


def parquet_batches(source: Path | bytes, job: Job) -> Iterator[Cells]:
    job.unit, job.read_as = "row", "Parquet"
    with damage_explained(job, "Parquet", pl.exceptions.PolarsError, OSError):
        file = source.resolve() if isinstance(source, Path) else io.BytesIO(source)
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        width = len(scan.collect_schema())
        refuse_width(job, width)
        saved = PandasTypes.of(pl.read_parquet_metadata(file))
        start, types = 1, scan.collect_schema().items()
        kinds: dict[str, Kind] = {
            name: "categorical" for name, dtype in types if dtype in (pl.Categorical, pl.Enum)
        }
        for frame in scan.collect_batches(chunk_size=_BATCH_CELLS // min(max(width, 10), _WIDE)):
            frame = pl.DataFrame({column.name: saved.restored(column) for column in frame})
            lines = pl.int_range(start, start + len(frame), eager=True)
            refuse_long_cells(job, frame, lines)
            yield Cells(frame, lines, kinds=kinds, typed=True, index=saved.index)
            start += len(frame)
        if start - 1 != scan.select(pl.len()).collect().item():
            raise OSError("it holds another number of rows than it says")
