"""Hearing when the compiler is at work. It does not import Numba, so any command may listen."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ONCE = "Compiling the methods for this machine. This happens once per install."
_EVERY_RUN = (
    "Compiling the methods for this machine. The result cannot be saved, so this happens on every "
    "run: set NUMBA_CACHE_DIR to a writable folder with free space."
)


class CompileClock:
    """Seconds spent compiling. Loading from the disk cache does not count."""

    def __init__(self, announce: Callable[[str], None] | None) -> None:
        self.announce = announce
        self.has_started = False
        self._depth = 0
        self._started = 0.0
        self._finished_seconds = 0.0

    @property
    def seconds(self) -> float:
        running = time.monotonic() - self._started if self._depth else 0.0
        return self._finished_seconds + running

    def start(self) -> None:
        if not self._depth:
            self._started = time.monotonic()
        self.has_started = True
        self._depth += 1

    def stop(self) -> None:
        if self._depth == 1:
            self._finished_seconds = self.seconds
        self._depth = max(self._depth - 1, 0)


_clocks: list[CompileClock] = []


@contextmanager
def watch_compiling(announce: Callable[[str], None] | None = None) -> Iterator[CompileClock]:
    """Time the compiling in a block. Of nested blocks, the innermost `announce` gets a message."""
    _clocks.append(clock := CompileClock(announce))
    try:
        yield clock
    finally:
        _clocks.remove(clock)


def compiling_starts(can_save: Callable[[], bool]) -> None:
    """Start every clock. Calls may nest, and each needs its `compiling_ends`."""
    clocks = list(_clocks)
    listeners = [clock.announce for clock in clocks if clock.announce]
    if listeners and not any(clock.has_started for clock in clocks):
        listeners[-1](_ONCE if can_save() else _EVERY_RUN)
    for clock in clocks:
        clock.start()


def compiling_ends() -> None:
    for clock in list(_clocks):
        clock.stop()
