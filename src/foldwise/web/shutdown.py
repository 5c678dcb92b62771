"""Ending a server's process on a signal, within 20 seconds whatever is running."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Timer

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Each system has three of them.
_EXIT_SECONDS = 19

_received: list[int] = []


def has_begun() -> bool:
    """Whether a signal has come. Its exception is lost if it arrives in a callback from LLVM."""
    return bool(_received)


@contextmanager
def on_signals() -> Iterator[None]:
    """End the block quietly on Ctrl-C, SIGTERM or the closing of the terminal."""
    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)  # A launcher's mask is inherited.
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # As `nohup` asks.
            numbers.remove(signal.SIGHUP)
    earlier = {number: signal.signal(number, _begin) for number in numbers}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_IGN if has_begun() else handler)


def _begin(number: int, _: object) -> None:
    """Only Ctrl-C interrupts again. A terminal that closes may send its signal twice."""
    is_first = not _received
    _received.append(number)
    if is_first:
        # Python waits at its exit for every thread, and one may be far from its next checkpoint.
        last_resort = Timer(_EXIT_SECONDS, os._exit, [0])
        last_resort.daemon = True
        last_resort.start()
    if is_first or number == signal.SIGINT:
        raise KeyboardInterrupt
