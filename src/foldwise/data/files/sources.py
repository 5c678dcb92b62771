"""From a path, standard input or an example's name to batches of cells."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
import webencodings

from foldwise.data.files import archives, attributes, delimited, parquet, signatures, workbook
from foldwise.data.files.cells import Cells, Job
from foldwise.data.files.examples import example_cells
from foldwise.data.files.json_tables import JSON_START, json_batches
from foldwise.data.files.layout import laid_out
from foldwise.data.files.limits import require_room
from foldwise.data.files.names import usable
from foldwise.data.files.options import Reading, ReadOptions, Source
from foldwise.data.files.parquet_size import refuse_huge_parquet
from foldwise.data.files.statistical import PACKAGES, statistical_cells
from foldwise.runtime.messages import suggestion

_MOST_LAYERS = 2
_BLOCK_LENGTH = 2**22
_LONG_LINE = 10_000
_MAX_LINE_LENGTH = 10_000_000


def new_job(
    source: Source, options: ReadOptions, wanted: Sequence[Any] = (), like: Reading | None = None
) -> Job:
    name = "standard input" if source == "-" else repr(os.fspath(source))
    return Job(name, options, [name for name in wanted if isinstance(name, str)], like)


def read_batches(source: Source, job: Job) -> Iterator[Cells]:
    """Yield at least one batch, and no empty one. Delimited text and Parquet are streamed."""
    found = False
    for cells in _batches(source, job):
        if len(cells):
            found = True
            yield usable(cells, job)
    if not found:
        raise ValueError(
            f"{job.name} is empty: it has no rows of data. Check the step that made it."
        )


def read_whole(source: Source, job: Job) -> Cells:
    batches, size = [], 0.0
    for cells in read_batches(source, job):
        size += 16 * len(cells) * cells.frame.width + cells.frame.estimated_size()
        require_room(2 * size, f"Reading {job.name}", "Use a sample of its rows.")
        batches.append(cells)
    frame = pl.concat([cells.frame for cells in batches]).rechunk()
    return replace(batches[0], frame=frame, lines=pl.concat([cells.lines for cells in batches]))


def _batches(source: Source, job: Job) -> Iterator[Cells]:
    if isinstance(source, str) and source.startswith("example:"):
        yield example_cells(source.removeprefix("example:"), job)
        return
    if source == "-" and sys.stdin.isatty():
        raise ValueError("Nothing is piped to standard input. Name a file in place of -.")
    with ExitStack() as stack:
        file = sys.stdin.buffer if source == "-" else stack.enter_context(_opened(source, job))
        path = None if source == "-" else Path(source).expanduser()
        yield from _stream_batches(file, path if path and path.is_file() else None, stack, job)


def _stream_batches(file: Any, path: Path | None, stack: ExitStack, job: Job) -> Iterator[Cells]:
    """Unwrap any compression, and read what is inside. `path` is set if it is a plain file."""
    packed = 0
    for _ in range(_MOST_LAYERS + 1):
        stream: Any = io.BufferedReader(file)
        stack.callback(stream.detach)
        head = stream.peek(signatures.HEAD_LENGTH)[: signatures.HEAD_LENGTH]
        found = signatures.format_of(head, job)
        if found == "zip" or found in archives.DECOMPRESSORS:
            stream = stream if path else archives.spooled(stream, stack)
            packed = packed or archives.size_of(stream)
        if found in archives.DECOMPRESSORS:
            file = archives.decompressed(stream, found, packed, job)
        elif found == "zip" and not archives.is_workbook(
            zipped := archives.opened_zip(stream, job)
        ):
            file = archives.only_table(zipped, packed, job)
        else:
            break
        path = None
    else:
        raise signatures.not_a_table(job, "an archive within archives")
    if found == "zip":
        found = "xlsx"
        stream.seek(0)

    format_ = job.options.format or found
    if format_ == "parquet":
        source = path or stream.read()
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        refuse_huge_parquet(source, packed or size, job)
        yield from parquet.parquet_batches(source, job)
    elif format_ == "xlsx":
        data = stream.read()
        yield from workbook.workbook_batches(data, packed or len(data), job)
    elif format_ in PACKAGES:
        data = stream.read()
        yield statistical_cells(data, format_, path, packed or len(data), job)
    else:
        encoding = job.options.encoding
        if encoding == "utf-8":  # The default yields to a byte-order mark.
            encoding = webencodings.decode(head, encoding)[1].codec_info.name
        text = io.TextIOWrapper(stream, encoding)
        stack.callback(text.detach)
        try:
            yield from _text_batches(text, job)
        except UnicodeError:
            raise signatures.not_text(head, job) from None


def _opened(source: Source, job: Job) -> Any:
    path = Path(source).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{job.name} is a folder. Name a file in it.")
    if not path.exists():
        near = suggestion(path.name, [other.name for other in path.parent.glob("*")])
        hint = near if near.endswith("?") else "Check the path, or try example:iris."
        raise FileNotFoundError(f"There is no file {job.name}. {hint}")
    return path.open("rb")


def _text_batches(text: IO[str], job: Job) -> Iterator[Cells]:
    start = text.read(_BLOCK_LENGTH).removeprefix("\ufeff")
    if "\x00" in start.partition("\n")[0].strip("\x00"):
        raise UnicodeError
    if job.options.format == "json" or (job.options.format is None and JSON_START.match(start)):
        yield from json_batches(start, text, job)
        return
    blocks = _blocks(start, text, job)
    start = next(blocks, "")
    blocks = chain([start], blocks)
    format_ = job.options.format or attributes.format_of(start)
    if format_ == "arff":
        yield attributes.arff_cells(blocks, job)
    elif format_ == "libsvm":
        yield attributes.libsvm_cells(blocks, job)
    else:
        yield from laid_out(delimited.grids(blocks, job), job)


def _blocks(block: str, text: IO[str], job: Job) -> Iterator[str]:
    """Pieces of whole lines, each ended by a line feed. The first begins with `block`."""
    while block:
        block += text.readline(_MAX_LINE_LENGTH)
        if len(block) - block.rfind("\n", 0, -1) > _MAX_LINE_LENGTH:
            raise ValueError(
                f"{job.name} has a line longer than the limit of {_MAX_LINE_LENGTH:,} "
                "characters. Check that it is a table, with one row to a line."
            )
        yield block if block.endswith("\n") else block + "\n"
        # Each block has a cost for each column, so long lines come in larger ones.
        is_wide = len(block) > _LONG_LINE * (1 + block.count("\n"))
        block = text.read(_BLOCK_LENGTH * (8 if is_wide else 1))
