"""The one bound on what a small file may expand to.

Whatever comes out of a file is counted as it comes. A library that decodes a binary format may ask
for any amount of memory before anything comes out, and abort if it gets none. So it runs in a
process of its own, which is stopped when it holds too much.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl

from foldwise.io.context import ReadContext, damaged
from foldwise.runtime.memory import memory_limit, require_memory

FREE_BYTES = 100_000_000
MOST_EXPANSION = 100

_SHORT_TEXT = 100  # Categories repeat in any file, and cost little.
_MEMORY_A_BYTE = 10  # A number counts as one byte, and takes eight.
_RESERVED_BYTES = 1_100_000_000
_SECONDS_BETWEEN_LOOKS = 0.005
_PIECE = 2**20


class Refusal(ValueError):
    """A decoder's own message for the user, as opposed to a library's complaint."""


def refuse_expansion(context: ReadContext, expanded: float, remedy: str) -> None:
    if expanded > _allowed_bytes(context):
        raise Refusal(
            f"{context.name} holds {context.packed:,} bytes that expand to over "
            f"{_allowed_bytes(context):,}. The limit is {FREE_BYTES // 10**6} MB, or "
            f"{MOST_EXPANSION} times a file's size if that is more. {remedy}"
        )


def unpacked_size(stream: IO[bytes], context: ReadContext, remedy: str, before: int = 0) -> int:
    """Count the bytes of a compressed stream, on top of `before`, and rewind it."""
    while piece := stream.read(_PIECE):
        before += len(piece)
        refuse_expansion(context, before, remedy)
    stream.seek(0)
    return before


def expanded_size(column: pl.Series) -> int:
    """One byte for each value, and the length of text beyond what a category may have."""
    column = column.alias("cells")  # Polars takes a name such as ^a$ for a pattern.
    if isinstance(column.dtype, pl.List | pl.Array):
        return expanded_size(column.explode())
    if isinstance(column.dtype, pl.Struct):
        return sum(map(expanded_size, column.struct.unnest()))
    if column.dtype in (pl.Categorical, pl.Enum):
        lengths = column.cat.len_bytes()
    elif column.dtype in (pl.String, pl.Binary):
        lengths = column.cast(pl.Binary).bin.size()
    else:
        return len(column)
    return len(column) + int((lengths.cast(pl.Int64) - _SHORT_TEXT).clip(0).sum())


def require_room(n_bytes: float, context: ReadContext, remedy: str) -> None:
    """Count what the process holds already: Polars aborts it if it runs out of memory."""
    if n_bytes > FREE_BYTES / 10:
        import psutil

        process = psutil.Process()
        usage, cap = process.memory_info(), getattr(psutil, "RLIMIT_AS", None)
        is_capped = cap is not None and process.rlimit(cap)[0] > 0
        if is_capped:  # Threads reserve address space, much of which is free to use again.
            n_bytes = 0.8 * (n_bytes + min(usage.vms, usage.rss + _RESERVED_BYTES))
        else:
            n_bytes += usage.rss
        require_memory(n_bytes, f"Reading {context.name}", remedy)


def decoded_apart(
    decode: Callable[..., Iterator[Any]], context: ReadContext, remedy: str, *arguments: Any
) -> Iterator[Any]:
    """Yield what `decode(context, *arguments)` yields, running it in another process.

    Each item is a frame, or a tuple that starts with one. The frames count toward the limit.
    """
    bare = ReadContext(context.name, context.options, packed=context.packed)
    most = min(_MEMORY_A_BYTE * _allowed_bytes(context), 0.8 * memory_limit())
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
        "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1",  # Or one such column hides all the others.
    }
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **pipes) as child:
        assert child.stdin is not None and child.stdout is not None
        threading.Thread(target=_watch, args=(child, most), daemon=True).start()
        try:
            with child.stdin:
                pickle.dump((decode, bare, remedy, arguments), child.stdin)
            while (item := pickle.load(child.stdout)) is not None:
                if isinstance(item, Refusal):
                    raise ValueError(str(item))
                if isinstance(item, str):
                    raise damaged(context.name, context.read_as, item)
                yield item
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):  # It was stopped, or aborted.
            if most < _MEMORY_A_BYTE * _allowed_bytes(context):
                require_memory(1.25 * most, f"Reading {context.name}", remedy)
            refuse_expansion(context, float("inf"), f"{remedy} Or it may be damaged.")
        finally:
            child.kill()


def _watch(child: subprocess.Popen[bytes], most: float) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        while child.returncode is None:
            # On Windows, a virtual environment's Python is a launcher of the real one.
            for each in [process, *(process.children() if os.name == "nt" else ())]:
                if each.memory_info().rss > most:
                    each.kill()
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _serve() -> None:
    """The other process. It sends items, and ends with None, a `Refusal` or a complaint."""
    decode, context, remedy, arguments = pickle.load(sys.stdin.buffer)
    out, sys.stdout = sys.stdout.buffer, sys.stderr
    ending: Any = None
    expanded = 0
    try:
        for item in decode(context, *arguments):
            expanded += sum(map(expanded_size, item[0] if isinstance(item, tuple) else item))
            refuse_expansion(context, expanded, remedy)
            pickle.dump(item, out, pickle.HIGHEST_PROTOCOL)
            out.flush()
    except BaseException as error:  # Damage surfaces as any error, or as a panic in Rust.
        if isinstance(error, MemoryError) or "Cell limit exceeded" in str(error):  # Calamine's.
            return
        ending = error if isinstance(error, Refusal) else str(error)
    pickle.dump(ending, out)
    out.flush()


def _allowed_bytes(context: ReadContext) -> int:
    return max(FREE_BYTES, MOST_EXPANSION * context.packed)
