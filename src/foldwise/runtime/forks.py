"""Copies of this process, for work that is mostly Python and so gains nothing from threads.

Forking is safe only where we know all that the process holds, so the command line allows it and
the library never does. The work must not use Polars, whose threads a copy lacks.

It is here for speed alone: on two cores, a small study takes up to a third longer without it.
"""

import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn, TypeVar

from foldwise.runtime.jit.watching import watch_compiling

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_PROCESSES = 8
_MOST_ITEMS = 2048  # Whose positions fit in the smallest pipe.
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
    n_copies = min(n_processes, len(items), _MOST_PROCESSES) - 1
    if n_copies > 0 and len(items) <= _MOST_ITEMS and can_fork():
        for position, result in _shared(lambda at: function(items[at]), len(items), n_copies):
            del left[position]
            yield position, result
    for position, item in left.items():
        yield position, function(item)


def forked_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_processes: int
) -> list[Result]:
    results = dict(forked(function, items, n_processes))
    return [results[position] for position in range(len(items))]


def _shared(
    work: Callable[[int], Result], n_items: int, n_copies: int
) -> Iterator[tuple[int, Result]]:
    """This process and its copies each take the next position from one pipe, until it is empty."""
    from multiprocessing.connection import Pipe

    with ExitStack() as stack:
        queue, filling = os.pipe()
        stack.callback(os.close, queue)
        os.write(filling, b"".join(position.to_bytes(2) for position in range(n_items)))
        os.close(filling)
        taken = map(int.from_bytes, iter(partial(os.read, queue, 2), b""))
        done = ((position, work(position)) for position in taken)
        copies: list[Any] = []
        for _ in range(n_copies):
            ours, theirs = map(stack.enter_context, Pipe(duplex=False))
            try:
                with warnings.catch_warnings(action="ignore"):  # Of libraries' idle threads.
                    child = os.fork()
            except OSError:
                break
            copies.append(ours)
            if not child:
                _serve(done, theirs, copies)
            stack.callback(_end, child)
            theirs.close()
        for each in done:
            yield each
            yield from _received(copies, timeout=0)
        yield from _received(copies, timeout=None)


def _received(copies: list[Any], timeout: float | None) -> Iterator[Any]:
    """What has arrived. A copy that has ended leaves the list."""
    from multiprocessing.connection import wait

    connection: Any
    while copies and (ready := wait(copies, timeout)):
        for connection in ready:
            try:
                yield pickle.loads(connection.recv_bytes())
            except (EOFError, OSError):
                copies.remove(connection)


def _serve(results: Iterator[Any], connection: Any, parents_ends: Sequence[Any]) -> NoReturn:
    """A copy's whole life. It ends at an error, or when its parent is gone.

    It also ends rather than compile, which the parent then does once, and announces.
    """
    try:
        _is_allowed.set(False)
        for each in parents_ends:
            each.close()
        # Another thread sends, so that work goes on while the parent is too busy to read.
        with watch_compiling(lambda _: os._exit(0)), ThreadPoolExecutor(1) as sender:
            for result in results:
                sending = sender.submit(connection.send_bytes, pickle.dumps(result))
                sending.add_done_callback(lambda sent: sent.exception() and os._exit(0))
    finally:
        os._exit(0)


def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
