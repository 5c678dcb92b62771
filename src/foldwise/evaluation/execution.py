"""Where tasks run: on this machine's threads, or on a Dask cluster. The task code is the same."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, Protocol, TypeVar

from foldwise.runtime.threads import Workers, checkpoint, serial_blas, thread_count
from foldwise.runtime.version import VERSION

Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS_SECONDS = 30
_POLL_SECONDS = 0.05


class Pool(Protocol):
    slots: int
    """How many tasks run at once."""
    is_local: bool

    def run(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        brief: Collection[int] = (),
    ) -> Iterator[tuple[int, Result]]:
        """Yield (position, `function(context, task)`) as tasks finish.

        Tasks at the `brief` positions are mostly Python. Threads run only one of those at a time,
        because handing the interpreter's lock to and fro costs more than they gain.
        """
        ...


@contextmanager
def executor(context: Any, n_jobs: int | None = None, scheduler: Any = None) -> Iterator[Pool]:
    """`context` is what all tasks share. `scheduler` is None, a Dask address or a Client."""
    if scheduler is None:
        yield _Threads(context, thread_count(n_jobs))
        return
    with _connected(scheduler) as client:
        yield _Cluster(context, client)


class _Threads:
    is_local = True

    def __init__(self, context: Any, slots: int) -> None:
        self._context = context
        self.slots = slots

    def run(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        brief: Collection[int] = (),
    ) -> Iterator[tuple[int, Result]]:
        briefs, lane = deque(sorted(brief)), Lock()
        others = deque(sorted(set(range(len(tasks))).difference(brief)))

        def run_first(queue: deque[int]) -> tuple[int, Result] | None:
            try:
                position = queue.popleft()
            except IndexError:
                return None
            return position, _call(function, self._context, tasks[position])

        def run_any(_: object) -> tuple[int, Result]:
            done = None
            while done is None:
                if briefs and lane.acquire(blocking=not others):
                    try:
                        done = run_first(briefs)
                    finally:
                        lane.release()
                else:
                    done = run_first(others)
            return done

        with Workers(self.slots if others else 1) as workers:
            for _, done in workers.completed(run_any, tasks):
                yield done


class _Cluster:
    is_local = False

    def __init__(self, context: Any, client: Any) -> None:
        import cloudpickle

        self._client = client
        self.slots = max(1, sum(client.nthreads().values()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A task rather than scattered data: Dask can rebuild it if its holders all die.
            self._context = client.submit(
                _unpacked, cloudpickle.dumps(context), VERSION, pure=False
            )

    def run(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        brief: Collection[int] = (),
    ) -> Iterator[tuple[int, Result]]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        finished: SimpleQueue[int] = SimpleQueue()
        pending = {}
        try:
            for position, task in enumerate(tasks):
                # Bound in a partial, so that Dask does not search the task for keys of its own.
                call = partial(_call, function, task=task)
                pending[position] = self._client.submit(call, self._context, pure=False)
                pending[position].add_done_callback(lambda _, done=position: finished.put(done))
            while pending:
                checkpoint()
                try:
                    position = finished.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                yield position, pending.pop(position).result()
        except (KilledWorker, FutureCancelledError) as error:
            raise ConnectionError(
                "The Dask cluster lost its scheduler, or a task killed one worker after another. "
                "Check the cluster's logs and memory limits, then run again."
            ) from error
        finally:
            pending.clear()  # Dask drops the tasks that nobody holds a future for.


def _call(function: Callable[[Any, Task], Result], context: Any, task: Task) -> Result:
    with serial_blas:
        return function(context, task)


def _unpacked(context: bytes, version: str) -> Any:
    if version != VERSION:
        raise ValueError(
            f"A Dask worker runs Foldwise {VERSION}, and the client {version}. "
            "Install the same version on every machine."
        )
    return pickle.loads(context)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            'Running on a cluster needs Dask. In the Foldwise folder, run: pip install ".[dask]"'
        ) from None
    if isinstance(scheduler, Client):
        yield _with_a_worker(scheduler)
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {str(scheduler)!r}. Check the address (it looks like "
            "tcp://host:8786), or start one with `dask scheduler`."
        ) from error
    with client:
        yield _with_a_worker(client)


def _with_a_worker(client: Any) -> Any:
    try:
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
    except TimeoutError:
        raise ConnectionError(
            f"The Dask scheduler had no worker for {_WAIT_FOR_WORKERS_SECONDS} seconds. "
            f"Start one with `dask worker {client.scheduler.address}`."
        ) from None
    return client
