"""From a path, standard input or an example's name to batches of cells."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.data.files import attributes, delimited, parquet, workbook
from foldwise.data.files.cells import Cells, Job, damage_explained
from foldwise.data.files.layout import laid_out
from foldwise.data.files.names import usable
from foldwise.data.files.options import Reading, ReadOptions, Source
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import suggestion

_EXAMPLE_TARGETS = {
    "iris": "species",
    "wine": "cultivar",
    "breast-cancer": "diagnosis",
    "digits": "digit",
}
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_BLOCK_LENGTH = 2**22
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
        require_memory(2 * size, f"Reading {job.name}", "Use a sample of its rows.")
        batches.append(cells)
    frame = pl.concat([cells.frame for cells in batches]).rechunk()
    return replace(batches[0], frame=frame, lines=pl.concat([cells.lines for cells in batches]))


def _batches(source: Source, job: Job) -> Iterator[Cells]:
    if isinstance(source, str) and source.startswith("example:"):
        yield _example(source.removeprefix("example:"), job)
        return
    if source == "-" and sys.stdin.isatty():
        raise ValueError("Nothing is piped to standard input. Name a file in place of -.")
    with ExitStack() as stack:
        file = sys.stdin.buffer if source == "-" else stack.enter_context(_opened(source, job))
        stream: Any = io.BufferedReader(file)  # type: ignore[type-var]
        stack.callback(stream.detach)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stack.enter_context(
                damage_explained(job, "gzip", EOFError, zlib.error, gzip.BadGzipFile)
            )
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
            source = "-"
        format_ = job.options.format or _SIGNATURES.get(stream.peek(4)[:4])
        if format_ == "parquet":
            path = Path(source).expanduser()
            regular = source != "-" and path.is_file()
            yield from parquet.parquet_batches(path if regular else stream.read(), job)
        elif format_ == "xlsx":
            yield from workbook.workbook_batches(stream.read(), job)
        else:
            text = io.TextIOWrapper(stream, job.options.encoding)
            stack.callback(text.detach)
            yield from _text_batches(_blocks(text, job), job)


def _opened(source: Source, job: Job) -> Any:
    path = Path(source).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{job.name} is a folder. Name a file in it.")
    if not path.exists():
        near = suggestion(path.name, [other.name for other in path.parent.glob("*")])
        hint = near if near.endswith("?") else "Check the path, or try example:iris."
        raise FileNotFoundError(f"There is no file {job.name}. {hint}")
    return path.open("rb")


def _text_batches(blocks: Iterator[str], job: Job) -> Iterator[Cells]:
    start = next(blocks, "").removeprefix("\ufeff")
    if "\x00" in start.partition("\n")[0].strip("\x00"):
        raise _not_text(job)
    blocks = chain([start], blocks)
    format_ = job.options.format or attributes.format_of(start)
    if format_ == "arff":
        yield attributes.arff_cells(blocks, job)
    elif format_ == "libsvm":
        yield attributes.libsvm_cells(blocks, job)
    else:
        yield from laid_out(delimited.grids(blocks, job), job)


def _blocks(text: io.TextIOWrapper, job: Job) -> Iterator[str]:
    """Pieces of whole lines, each ended by a line feed."""
    try:
        while block := text.read(_BLOCK_LENGTH):
            block += text.readline(_MAX_LINE_LENGTH)
            if len(block) - block.rfind("\n", 0, -1) > _MAX_LINE_LENGTH:
                raise ValueError(
                    f"{job.name} has a line longer than the limit of {_MAX_LINE_LENGTH:,} "
                    "characters. Check that it is a table, with one row to a line."
                )
            yield block if block.endswith("\n") else block + "\n"
    except UnicodeError:
        raise _not_text(job) from None


def _not_text(job: Job) -> ValueError:
    return ValueError(
        f"{job.name} is not {job.options.encoding} text, nor a Parquet or xlsx file. Save it as "
        "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def _example(name: str, job: Job) -> Cells:
    from sklearn import datasets

    if name not in _EXAMPLE_TARGETS:
        raise ValueError(f"There is no example {name!r}. {suggestion(name, _EXAMPLE_TARGETS)}")
    job.unit, job.read_as = "row", "a built-in example"
    example, target = getattr(datasets, f"load_{name.replace('-', '_')}")(), _EXAMPLE_TARGETS[name]
    frame = pl.DataFrame(example.data, list(map(str, example.feature_names)), orient="row")
    frame = frame.with_columns(pl.Series(target, example.target_names[example.target]))
    return Cells(frame, pl.int_range(1, len(frame) + 1, eager=True), target=target)
