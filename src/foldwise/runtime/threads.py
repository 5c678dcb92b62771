"""Threads for serial kernels. No pool outlives its call, which keeps `fork` safe."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Integral
from typing import Any, Self, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_stop_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("stop", default=())


class Stopped(BaseException):
    """Raised by `checkpoint` in work whose result is no longer wanted."""


def checkpoint() -> None:
    """Call between kernel calls, a few times a second, so that Ctrl-C and deadlines are heard."""
    for should_stop in _stop_conditions.get():
        if should_stop():
            raise Stopped


@contextmanager
def stop_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Make `checkpoint` raise once `condition` holds, here and in workers started from here."""
    token = _stop_conditions.set((*_stop_conditions.get(), condition))
    try:
        yield
    finally:
        _stop_conditions.reset(token)


@cache
def usable_cores() -> int:
    from joblib import cpu_count  # Honours affinity and container quotas.

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None:
        return usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


class Workers:
    """A pool for the length of a `with` block. Leaving it stops whatever still runs."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._pool: ThreadPoolExecutor | None = None
        self._is_leaving = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_leaving = True
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def completed(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        """Yield (position, result) as each item finishes."""
        items = list(items)
        if self.n_threads == 1 or len(items) == 1:
            for position, item in enumerate(items):
                checkpoint()
                yield position, function(item)
            return
        positions = {self._submit(partial(function, item)): at for at, item in enumerate(items)}
        for future in as_completed(positions):
            yield positions.pop(future), future.result()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return the results in order. The caller works too, as waking a thread takes a while."""
        waiting = deque(enumerate(items))
        results: list[Any] = [None] * len(waiting)

        def work() -> None:
            try:
                while waiting:
                    try:
                        position, item = waiting.popleft()
                    except IndexError:  # Another thread took the last.
                        return
                    checkpoint()
                    results[position] = function(item)
            finally:
                waiting.clear()

        others = [self._submit(work) for _ in range(min(self.n_threads, len(results)) - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
        return results

    def _submit(self, call: Callable[[], Result]) -> Future[Result]:
        def run() -> Result:
            with stop_when(lambda: self._is_leaving):
                checkpoint()
                return call()

        self._pool = self._pool or ThreadPoolExecutor(self.n_threads)
        return self._pool.submit(copy_context().run, run)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Apply `function` to each item on threads, and return the results in order."""
    with Workers(n_threads) as workers:
        return workers.map(function, items)


def overlapped(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on another thread, while the caller makes the next item and uses the last result."""
    with Workers(2) as workers:
        running: list[Future[Result]] = []
        for item in items:
            finished = [each.result() for each in running]
            running = [workers._submit(partial(function, item))]
            yield from finished
        yield from (each.result() for each in running)


def blocks(length: int, size: int) -> list[slice]:
    """Cut by size, never by thread count, so that results do not depend on the threads."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside; its setting is process-wide.

    Threaded BLAS would oversubscribe our workers, and its sums vary with its thread count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                with _in_control_of_blas():
                    self._limit = _blas_libraries().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                with _in_control_of_blas():
                    self._limit.restore_original_limits()


@contextmanager
def _in_control_of_blas() -> Iterator[None]:
    """From 3.8, threadpoolctl heeds one thread only, and our first and last callers may differ."""
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda force=False: None)
    release(force=True)
    try:
        yield
    finally:
        release()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be found too.

    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()
