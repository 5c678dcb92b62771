"""From a path, a URL, standard input or an example's name to raw batches."""

import codecs
import io
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import polars as pl

from foldwise.io import archives, attributes, signatures
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.io.databases.reading import database_batches, engine_of_url
from foldwise.io.delimited import delimited_batches
from foldwise.io.examples import example_batch
from foldwise.io.expansion import require_room
from foldwise.io.json_tables import JSON_START, json_batches
from foldwise.io.names import usable
from foldwise.io.options import Reading, ReadOptions, Source
from foldwise.io.parquet import parquet_batches
from foldwise.io.statistical import PACKAGES, statistical_batch
from foldwise.io.workbook import workbook_batches
from foldwise.runtime.messages import Message, Setting, suggestion
from foldwise.runtime.urls import is_url, without_password

_MOST_LAYERS = 2
_BLOCK_LENGTH = 2**22
_HEAD_LENGTH, _HEAD_LINES = 2**17, 128  # The least that the layout is read from.
_MAX_LINE_LENGTH = 10_000_000
_FEWER_ROWS = "Use a sample of its rows."


def file_context(
    source: Source, options: ReadOptions, wanted: Sequence[Any] = (), like: Reading | None = None
) -> ReadContext:
    name = without_password(str(source)).partition("?")[0] if is_url(source) else os.fspath(source)
    if options.table or options.query:
        name += f" (table {options.table})" if options.table else " (query)"
    name = "standard input" if source == "-" else repr(name)
    return ReadContext(name, options, [name for name in wanted if isinstance(name, str)], like)


def read_batches(source: Source, context: ReadContext) -> Iterator[RawBatch]:
    """Yield at least one batch, and no empty one. Text, Parquet and databases are streamed."""
    found = False
    for batch in _batches(source, context):
        if len(batch):
            found = True
            yield usable(batch, context)
    if not found:
        raise ValueError(
            f"{context.name} is empty: it has no rows of data. Check the step that made it."
        )


def read_whole(source: Source, context: ReadContext) -> RawBatch:
    batches, size, context.streams = [], 0.0, False
    for batch in read_batches(source, context):
        size += 8 * len(batch) * batch.frame.width
        require_room(2 * size, context, _FEWER_ROWS)
        batches.append(batch)
    frame, lines = pl.concat(b.frame for b in batches), pl.concat(b.lines for b in batches)
    return replace(batches[0], frame=frame, lines=lines)


def _batches(source: Source, context: ReadContext) -> Iterator[RawBatch]:
    if is_url(source):
        yield from database_batches(engine_of_url(str(source)), str(source), context)
        return
    if isinstance(source, str) and source.startswith("example:"):
        _refuse_database_options(source, context)
        yield example_batch(source.removeprefix("example:"), context)
        return
    with ExitStack() as stack:
        stream, format_, path = _unwrapped(source, stack, context)
        if format_ in signatures.ENGINES:
            if path is None:
                raise ValueError(f"{context.name} is a piped or packed database. Name its file.")
            stack.close()  # Closing a file later would drop the engine's locks on it.
            yield from database_batches(format_, Path(source).expanduser(), context)
            return
        _refuse_database_options(source, context)
        format_ = context.options.format or format_
        if format_ not in ("parquet", "xlsx", *PACKAGES):
            try:
                yield from _text_batches(_blocks(stream, stack, context), context)
            except UnicodeError:
                raise signatures.not_text(context) from None
        elif format_ == "parquet":
            yield from parquet_batches(path or stream.read(), context)
        elif format_ == "xlsx":
            yield from workbook_batches(stream.read(), context)
        else:
            yield statistical_batch(stream.read(), format_, path, context)


def _refuse_database_options(source: Source, context: ReadContext) -> None:
    for name in ("table", "query"):
        if getattr(context.options, name) is not None:
            found = f"{os.fspath(source)!r} is no SQLite or DuckDB database. Leave out "
            raise ValueError(Message(found, Setting(name), "."))


def _unwrapped(
    source: Source, stack: ExitStack, context: ReadContext
) -> tuple[Any, str | None, Path | None]:
    """The bytes inside any compression; their format, unless text; and a plain file's path."""
    if source == "-" and sys.stdin.isatty():
        raise ValueError("Nothing is piped to standard input. Name a file in place of -.")
    named = Path(source).expanduser()
    file: Any = sys.stdin.buffer if source == "-" else stack.enter_context(_opened(named, context))
    path = named.resolve() if source != "-" and named.is_file() else None
    context.packed = path.stat().st_size if path else 0
    for _ in range(_MOST_LAYERS + 1):
        stream: Any = io.BufferedReader(file)
        stack.callback(stream.detach)
        found = signatures.format_of(stream.peek(signatures.HEAD_LENGTH), context)
        if found and not path:  # A pipe cannot be measured or read twice, nor zip seek in gzip.
            spool = stack.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, spool)
            stream, context.packed = spool, context.packed or spool.tell()
            stream.seek(0)
        if found not in archives.PACKINGS:
            return stream, found, path
        if (file := archives.unpacked(stream, found, context)) is None:
            stream.seek(0)
            return stream, "xlsx", path
        path = None
    raise signatures.not_a_table(context, "an archive within archives")


def _opened(path: Path, context: ReadContext) -> Any:
    if path.is_dir():
        raise IsADirectoryError(f"{context.name} is a folder. Name a file in it.")
    if not path.exists():
        near = suggestion(path.name, [other.name for other in path.parent.glob("*")])
        hint = near if near.endswith("?") else "Check the path, or try example:iris."
        raise FileNotFoundError(f"There is no file {str(path)!r}. {hint}")
    return path.open("rb")


def _text_batches(blocks: Iterator[bytes], context: ReadContext) -> Iterator[RawBatch]:
    first, context.unit = next(blocks, b"").removeprefix(codecs.BOM_UTF8), "line"
    start, blocks = first[:_BLOCK_LENGTH].decode(errors="ignore"), chain([first], blocks)
    if "\x00" in start.partition("\n")[0].strip("\x00"):
        raise UnicodeError
    format_ = context.options.format or attributes.format_of(start)
    if format_ == "json" or (context.options.format is None and JSON_START.match(start)):
        yield from json_batches(_whole_text(blocks, 30, context), context)
    elif format_ == "arff":
        yield attributes.arff_batch(_whole_text(blocks, 10, context), context)
    elif format_ == "libsvm":
        yield attributes.libsvm_batch(_whole_text(blocks, 10, context), context)
    else:
        yield from delimited_batches(blocks, context)


def _whole_text(blocks: Iterator[bytes], bytes_a_character: int, context: ReadContext) -> str:
    text, context.is_ascii = bytearray(), False  # It may escape any character.
    for block in blocks:
        text += block
        require_room(bytes_a_character * len(text), context, "Convert it to CSV or Parquet.")
    return text.decode()


def _blocks(stream: Any, stack: ExitStack, context: ReadContext) -> Iterator[bytes]:
    """Whole lines of UTF-8, each ended by a line feed.

    Unless the context streams, there are two blocks: the head of the file, and all the rest.
    """
    encoding, head = context.options.encoding, stream.peek(signatures.HEAD_LENGTH)
    if encoding == "utf-8" and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    if encoding != "utf-8" or (b"\r" in head and b"\n" not in head):
        stream = io.TextIOWrapper(stream, encoding)
        stack.callback(stream.detach)

    context.is_ascii = True

    def lines(length: int) -> bytes:
        require_room(4 * length, context, _FEWER_ROWS)
        block = stream.read(length)
        block += (end := stream.readline(_MAX_LINE_LENGTH))
        block, end = (part.encode() if isinstance(part, str) else part for part in (block, end))
        if len(end) >= _MAX_LINE_LENGTH and not JSON_START.match(head.decode(errors="ignore")):
            raise ValueError(
                f"{context.name} has a line longer than the limit of {_MAX_LINE_LENGTH:,} "
                "characters. Check that it is a table, with one row to a line."
            )
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not block.isascii():
            context.is_ascii = False
            block.decode()  # It raises for other than UTF-8.
        is_ended = not block or block.endswith(b"\n") or len(end) >= _MAX_LINE_LENGTH
        return block if is_ended else block + b"\n"

    first = lines(_BLOCK_LENGTH if context.streams else min(_HEAD_LENGTH, _BLOCK_LENGTH))
    line_length = len(first) // (first.count(b"\n") + 1)
    # Each block has a cost for each column, so long lines come in larger ones.
    length = _BLOCK_LENGTH * (8 if line_length > 2000 else 1)
    yield first + lines(min(_HEAD_LINES * line_length, length)) if line_length > 500 else first
    if context.streams:
        yield from iter(lambda: lines(length), b"")
    elif rest := b"".join(iter(lambda: lines(max(context.packed, length)), b"")):
        yield rest
