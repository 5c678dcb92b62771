"""Ctrl-C during compiling. Python drops an exception that is raised in a callback from LLVM."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class _Handler:
    """Raises `KeyboardInterrupt` as usual, but only notes it where it would be dropped."""

    was_pressed = False

    def __call__(self, _: int, frame: FrameType | None) -> None:
        self.was_pressed = True
        modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(frame))
        if not any(name.startswith("llvmlite.binding") for name in modules):
            raise KeyboardInterrupt


@contextmanager
def hearing_interrupts() -> Iterator[None]:
    """Make sure that Ctrl-C inside the block ends it. A program's own handler is left alone."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = earlier = signal.getsignal(signal.SIGINT)
    if earlier is signal.default_int_handler:
        signal.signal(signal.SIGINT, handler := _Handler())
    try:
        yield
    finally:
        if handler is not earlier:
            signal.signal(signal.SIGINT, earlier)
        if isinstance(handler, _Handler) and handler.was_pressed:
            raise KeyboardInterrupt
