"""The one bound on what a small file may expand to.

Whatever comes out of a file is counted as it comes. A library that decodes a binary format may ask
for any amount of memory before anything comes out, and abort if it gets none. So it runs in a
process of its own, which is stopped when it holds too much.
"""

import atexit
import math
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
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
_MOST_IDLE_BYTES = 250_000_000
_PIECE = 2**20
_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1",  # Or one such column hides all the others.
}

_idle: dict[int, Any] = {}  # By the process that started it, which a forked copy is not.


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

    Each item is a tuple that starts with a frame, which counts toward the limit.
    """
    bare = ReadContext(context.name, context.options, packed=context.packed)
    most = min(_MEMORY_A_BYTE * _allowed_bytes(context), 0.8 * memory_limit())
    with _decoder(most) as child:
        try:
            pickle.dump((decode, bare, remedy, arguments), child.stdin)
            child.stdin.flush()
            while isinstance(item := pickle.load(child.stdout), tuple):
                yield item
        except (EOFError, OSError, pickle.UnpicklingError):  # It was stopped, or aborted.
            if most < _MEMORY_A_BYTE * _allowed_bytes(context):
                require_memory(1.25 * most, f"Reading {context.name}", remedy)
            refuse_expansion(context, math.inf, f"{remedy} Or it may be damaged.")
    if isinstance(item, Refusal):
        raise ValueError(str(item))
    if item is not None:
        raise damaged(context.name, context.read_as, item)


@contextmanager
def _decoder(most: float) -> Iterator[Any]:
    """A process that is stopped if it holds `most` bytes. A small one is kept for the next file."""
    import psutil

    child = _idle.pop(os.getpid(), None)
    if child is None or child.poll() is not None:
        environment = (
            os.environ | _SETTINGS | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        )
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
        child = psutil.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)

    def held() -> float:
        # On Windows, a virtual environment's Python is a launcher of the real one.
        with suppress(psutil.Error):
            family = [child, *(child.children() if os.name == "nt" else ())]
            return sum(each.memory_info().rss for each in family)
        return math.inf

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            if held() > most:
                with suppress(psutil.Error):
                    child.kill()

    done, is_kept = threading.Event(), False
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield child
        is_kept = held() < _MOST_IDLE_BYTES and _idle.setdefault(os.getpid(), child) is child
    finally:
        done.set()
        if not is_kept:
            _end(child)


@atexit.register
def _end(child: Any = None) -> None:
    """Stop a decoder; by default the idle one."""
    if child := child or _idle.pop(os.getpid(), None):
        import psutil

        with suppress(OSError, psutil.Error), child:
            child.kill()


def _serve() -> None:
    """The decoder. For each file it sends items, and then None, a `Refusal` or a complaint."""
    out, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:
        decode, context, remedy, arguments = pickle.load(sys.stdin.buffer)
        ending: Any = None
        expanded = 0
        try:
            for item in decode(context, *arguments):
                expanded += sum(map(expanded_size, item[0]))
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
