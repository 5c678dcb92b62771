"""The one wrapper of Numba's compiler."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from foldwise.runtime.jit import watching
from foldwise.runtime.jit.cache import KernelCache, can_save
from foldwise.runtime.jit.interrupts import hearing_interrupts

Function = TypeVar("Function", bound=Callable[..., Any])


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


class _Relay(event.Listener):
    """Passes Numba's news of compiling to our clocks."""

    def on_start(self, _: Any) -> None:
        watching.compiling_starts(can_save)

    def on_end(self, _: Any) -> None:
        watching.compiling_ends()


event.register("numba:compile", _Relay())
