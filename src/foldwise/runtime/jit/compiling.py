"""The one wrapper of Numba's compiler, and a way to hear when it is at work."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from foldwise.runtime.jit.cache import KernelCache, can_save
from foldwise.runtime.jit.interrupts import hearing_interrupts

Function = TypeVar("Function", bound=Callable[..., Any])

_ONCE = "Compiling the methods for this machine. This happens once per install."
_EVERY_RUN = (
    "Compiling the methods for this machine. The result cannot be saved, so this happens on every "
    "run: set NUMBA_CACHE_DIR to a writable folder with free space."
)


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = njit(**options)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set.
        return function
    # The digest of the source says nothing of other packages, or of a closure's values.
    if str(function.__module__).startswith("foldwise.") and not function.__closure__:
        dispatcher._cache = KernelCache(function, options)
    dispatcher.compile = _compiling()(dispatcher.compile)
    return dispatcher


@contextmanager
def _compiling() -> Iterator[None]:
    with global_compiler_lock, hearing_interrupts():
        was_collecting = gc.isenabled()
        gc.disable()  # The collector would take a sixth of the time, and free little.
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk and release the GIL."""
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

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._depth = 0  # Numba compiles under one lock, so events only ever nest.
        self._started = 0.0
        self._finished_seconds = 0.0

    @property
    def seconds(self) -> float:
        running = time.monotonic() - self._started if self._depth else 0.0
        return self._finished_seconds + running

    def on_start(self, _: Any) -> None:
        if not self._started:
            self._announce(_ONCE if can_save() else _EVERY_RUN)
        if not self._depth:
            self._started = time.monotonic()
        self._depth += 1

    def on_end(self, _: Any) -> None:
        if self._depth == 1:
            self._finished_seconds = self.seconds
        self._depth = max(self._depth - 1, 0)


@contextmanager
def watch_compiling(announce: Callable[[str], None]) -> Iterator[CompileClock]:
    """Give `announce` one message, if and when anything inside the block starts to compile."""
    clock = CompileClock(announce)
    with event.install_listener("numba:compile", clock):
        yield clock
