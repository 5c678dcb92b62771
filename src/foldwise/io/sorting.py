"""Sorting more rows than memory holds, through a temporary file."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import polars as pl

from foldwise.runtime.threads import checkpoint

_RUN_BYTES = 2**24
_BLOCKS_PER_RUN = 64
_BLOCKS_AT_ONCE = 32


class _Block(NamedTuple):
    """Successive rows of a sorted run: the keys of the first, and where they are in the file."""

    first: tuple[Any, Any]
    start: int
    size: int


def sorted_frames(
    frames: Iterable[pl.DataFrame], keys: tuple[str, str], most: Callable[[int], int]
) -> Iterator[pl.DataFrame]:
    """The rows by two rising columns: the first `most(n)` of them, where there are n in all.

    Runs are sorted in memory, and stored in blocks. These are read back in the order of their first
    rows, and a row is given once no unread block starts before it. So memory holds about one block
    of each run, and blocks past the limit are never read.
    """
    with TemporaryFile(prefix="foldwise-") as spool:
        blocks, n_rows = [], 0
        for run in _runs(frames):
            n_rows += len(run)
            for rows in run.sort(keys).iter_slices(math.ceil(len(run) / _BLOCKS_PER_RUN)):
                rows.write_ipc(packed := io.BytesIO(), compression="lz4")
                first, start = rows.select(keys).row(0), spool.tell()
                blocks.append(_Block(first, start, spool.write(packed.getbuffer())))
        blocks.sort()
        held: list[pl.DataFrame] = []
        n_left, (major, minor) = most(n_rows), keys
        while blocks and n_left:
            checkpoint()
            for block in blocks[:_BLOCKS_AT_ONCE]:
                spool.seek(block.start)
                held.append(pl.read_ipc(spool.read(block.size)))
            del blocks[:_BLOCKS_AT_ONCE]
            rows = pl.concat(held, how="vertical_relaxed").sort(keys)
            n_ready = len(rows)
            if blocks:
                key, place = blocks[0].first
                is_tied_ahead = (rows[major] == key) & (rows[minor] <= place)
                n_ready = int(((rows[major] < key) | is_tied_ahead).sum())
            yield (ready := rows.head(min(n_ready, n_left)))
            held, n_left = [rows[n_ready:]], n_left - len(ready)


def _runs(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held, n_bytes = [], 0.0
    for frame in frames:
        held.append(frame)
        if (n_bytes := n_bytes + frame.estimated_size()) >= _RUN_BYTES:
            yield pl.concat(held, how="vertical_relaxed")
            held, n_bytes = [], 0.0
    if held:
        yield pl.concat(held, how="vertical_relaxed")
