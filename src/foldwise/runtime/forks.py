"""Copies of this process, for work that is mostly Python and so gains nothing from threads.

Forking is safe only where we know all that the process holds, so the command line allows it and
the library never does. The work must not use Polars, whose threads a copy lacks.
"""

import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from foldwise.runtime.jit.watching import watch_compiling

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_PROCESSES = 8
_is_allowed = ContextVar("forks", default=False)


@contextmanager
def allowing_forks() -> Iterator[None]:
    token = _is_allowed.set(sys.platform == "linux")
    try:
        yield
    finally:
        _is_allowed.reset(token)


def can_fork() -> bool:
    return _is_allowed.get() and threading.active_count() == 1


def forked(
    function: Callable[[Item], Result], items: Sequence[Item], n_processes: int
) -> Iterator[tuple[int, Result]]:
    """Yield (position, result) as each item finishes. Only the results are pickled.

    Whatever no copy finishes is done here, so an error is raised as it would be without copies.
    """
    left = dict(enumerate(items))
    n_processes = min(n_processes, len(items), _MOST_PROCESSES)
    if n_processes > 1 and can_fork():
        for position, result in _from_copies(
            lambda at: function(items[at]), len(items), n_processes
        ):
            del left[position]
            yield position, result
    for position, item in left.items():
        yield position, function(item)


def forked_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_processes: int
) -> list[Result]:
    results = dict(forked(function, items, n_processes))
    return [results[position] for position in range(len(items))]


def _from_copies(
    work: Callable[[int], Result], n_items: int, n_processes: int
) -> Iterator[tuple[int, Result]]:
    from multiprocessing.connection import Pipe, wait

    waiting, busy = deque(range(n_items)), {}

    def assign(connection: Any) -> None:
        if waiting:
            with suppress(OSError):
                connection.send(position := waiting.popleft())
                busy[connection] = position

    with ExitStack() as stack:
        for _ in range(n_processes):
            ours, theirs = map(stack.enter_context, Pipe())
            try:
                with warnings.catch_warnings(action="ignore"):  # Of libraries' idle threads.
                    child = os.fork()
            except OSError:
                break
            if not child:
                _serve(work, theirs, [ours, *busy])
            stack.callback(_end, child)
            theirs.close()
            assign(ours)
        while busy:
            ready: list[Any] = wait(list(busy))
            for connection in ready:
                position = busy.pop(connection)
                try:
                    result = connection.recv()
                except (EOFError, OSError):
                    continue
                assign(connection)
                yield position, result


def _serve(work: Callable[[int], Any], connection: Any, parents_ends: Sequence[Any]) -> NoReturn:
    """A copy's whole life. It ends at its first error, or when its parent is gone."""
    try:
        _is_allowed.set(False)
        for each in parents_ends:
            each.close()
        with watch_compiling(lambda _: os._exit(0)):  # The parent compiles once, and says so.
            while True:
                connection.send(work(connection.recv()))
    finally:
        os._exit(0)


def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
