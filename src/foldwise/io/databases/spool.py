"""Batches whose types are known only when the last has been read."""

import pickle
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import polars as pl


def with_common_types(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Hold the frames on disk, then give each column the one type that fits all its cells."""
    with TemporaryFile() as spool:
        empty = []
        for frame in frames:
            pickle.dump(frame, spool)
            empty.append(pl.DataFrame(schema=frame.schema))
        spool.seek(0)
        common = pl.concat(empty or [pl.DataFrame()], how="vertical_relaxed").schema
        for _ in empty:
            yield pickle.load(spool).cast(common)
