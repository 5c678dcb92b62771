"""The one wrapper of Numba's compiler, and a way to hear when it is at work."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**options)(function)


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk and release the GIL.

    The cache misses edits to a callee in another file, so compiled callees share a file.
    """
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and infinity still work."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def borrowing_kernel(function: Function) -> Function:
    """A kernel that allocates and returns no array, so it need not count references.

    That makes it quicker to compile, and to call from other kernels.
    """
    return _compiled(function, _nrt=False)


def borrowing_vector_kernel(function: Function) -> Function:
    """A borrowing kernel whose sums may be reordered."""
    return _compiled(function, _nrt=False, fastmath={"reassoc", "contract"})


def inner_kernel(function: Function) -> Function:
    """A borrowing kernel that only other kernels call. With no Python entry it compiles sooner."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True)


def inline_kernel(function: Function) -> Function:
    """A small helper that is pasted into its callers and takes on their arithmetic."""
    return _compiled(function, inline="always")


class CompileClock(event.Listener):
    """Seconds spent compiling. Loading from the disk cache does not count."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = announce
        self._depth = 0  # Numba compiles under one lock, so events only ever nest.
        self._started = 0.0
        self._finished_seconds = 0.0
        self._was_collecting = False

    @property
    def seconds(self) -> float:
        running = time.monotonic() - self._started if self._depth else 0.0
        return self._finished_seconds + running

    def on_start(self, _: Any) -> None:
        if not self._started:
            self._announce()
        if not self._depth:
            self._started = time.monotonic()
            self._was_collecting = gc.isenabled()
            gc.disable()  # The collector would take a sixth of the time, and free little.
        self._depth += 1

    def on_end(self, _: Any) -> None:
        if self._depth == 1:
            self._finished_seconds = self.seconds
            if self._was_collecting:
                gc.enable()
        self._depth = max(self._depth - 1, 0)


@contextmanager
def watch_compiling(announce: Callable[[], None]) -> Iterator[CompileClock]:
    """Call `announce` once, if and when anything inside the block starts to compile."""
    clock = CompileClock(announce)
    with event.install_listener("numba:compile", clock):
        yield clock
