"""Where tasks run: on this machine's cores, or on a Dask cluster. The task code is the same."""

import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

from foldwise.runtime.forks import can_fork, forked
from foldwise.runtime.jit.cache import SOURCE_DIGEST
from foldwise.runtime.stale_modules import edit_times, refuse_stale_modules
from foldwise.runtime.threads import Workers, blocks, checkpoint, serial_blas, thread_count
from foldwise.runtime.version import VERSION

Task = TypeVar("Task")
Result = TypeVar("Result")

_FEWEST_FORKED_TASKS = 100
_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS_SECONDS = 30
_WAIT_FOR_RETURN_SECONDS = 15  # Enough for Dask to restart a worker that died.
_ROLL_CALL_SECONDS = 1
_POLL_SECONDS = 0.05
_PART = 8_000_000  # Bytes. Dask warns of a larger task.
_LOST = (
    "The Dask cluster lost its scheduler, or a task killed one worker after another. "
    "Check the cluster's logs and memory limits, then run again."
)


@contextmanager
def executor(
    context: Any,
    n_jobs: int | None = None,
    scheduler: Any = None,
    fork_by: Callable[[Any], Hashable] | None = None,
) -> Iterator["Pool"]:
    """`context` is what all tasks share. `scheduler` is None, a Dask address or a Client.

    With `fork_by`, tasks may run in copies of this process, those of one key in the same copy.
    """
    if scheduler is None:
        yield _ThisMachine(context, thread_count(n_jobs), fork_by)
        return
    with _connected(scheduler) as client:
        yield _Cluster(context, client)


class _ThisMachine:
    """A pool of this machine's cores. `slots` tasks run at once, and share a context."""

    is_local = True

    def __init__(self, context: Any, slots: int, fork_by: Callable[[Any], Hashable] | None) -> None:
        self._context, self._fork_by = context, fork_by
        self.slots = slots

    def run(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        one_at_a_time: Collection[int] = (),
    ) -> Iterator[tuple[int, Result]]:
        """Yield (position, `function(context, task)`) as tasks finish.

        Threads run only one of the tasks at the `one_at_a_time` positions at once. They are mostly
        Python, and handing the interpreter's lock to and fro would cost more than they gain.
        """
        if self._fork_by and can_fork() and len(tasks) >= _FEWEST_FORKED_TASKS:
            return self._in_forks(function, tasks, self._fork_by)
        return self._on_threads(function, tasks, one_at_a_time)

    def _in_forks(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        key: Callable[[Task], Hashable],
    ) -> Iterator[tuple[int, Result]]:
        batches = defaultdict(list)
        for position, task in enumerate(tasks):
            batches[key(task)].append(position)

        def run_batch(positions: list[int]) -> list[tuple[int, Result]]:
            return [(at, _call(function, self._context, tasks[at])) for at in positions]

        for _, done in forked(run_batch, list(batches.values()), self.slots):
            yield from done

    def _on_threads(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        one_at_a_time: Collection[int],
    ) -> Iterator[tuple[int, Result]]:
        serial, lane = deque(sorted(one_at_a_time)), Lock()
        others = deque(sorted(set(range(len(tasks))).difference(one_at_a_time)))

        def run_first(queue: deque[int]) -> tuple[int, Result] | None:
            try:
                position = queue.popleft()
            except IndexError:
                return None
            return position, _call(function, self._context, tasks[position])

        def run_any(_: object) -> tuple[int, Result]:
            done = None
            while done is None:
                if serial and lane.acquire(blocking=not others):
                    try:
                        done = run_first(serial)
                    finally:
                        lane.release()
                else:
                    done = run_first(others)
            return done

        with Workers(self.slots if others else 1) as workers:
            for _, done in workers.completed(run_any, tasks):
                yield done


class _Cluster:
    """A pool of a Dask cluster's workers, with the interface of `_ThisMachine`."""

    is_local = False

    def __init__(self, context: Any, client: Any) -> None:
        import cloudpickle

        self._client = client
        self._checked: set[str] = set()
        self._guard = _version_guard()
        # Tasks rather than scattered data: Dask can rebuild them if their holders all die.
        packed = cloudpickle.dumps(context)
        parts = [client.submit(bytes, packed[p], pure=False) for p in blocks(len(packed), _PART)]
        joined = client.submit(b"".join, parts, pure=False)
        self._context = client.submit(self._guard, pickle.dumps(pickle.loads), joined, pure=False)
        # Only now, since an adaptive cluster starts no worker until it has a task.
        _wait_for_first_worker(client)
        self._roll_call()

    def run(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Sequence[Task],
        one_at_a_time: Collection[int] = (),
    ) -> Iterator[tuple[int, Result]]:
        import cloudpickle
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        finished: SimpleQueue[int] = SimpleQueue()
        pending = {}
        try:
            for position, task in enumerate(tasks):
                call = cloudpickle.dumps(partial(_call, function, task=task))
                pending[position] = self._client.submit(
                    self._guard, call, self._context, pure=False
                )
                pending[position].add_done_callback(lambda _, done=position: finished.put(done))
            while pending:
                checkpoint()
                try:
                    position = finished.get(timeout=_POLL_SECONDS)
                except Empty:
                    if monotonic() > self._next_roll_call:
                        self._roll_call()
                    continue
                yield position, self._result(pending.pop(position))
        except (KilledWorker, FutureCancelledError) as error:
            raise ConnectionError(_LOST) from error
        finally:
            pending.clear()  # Dask drops the tasks that nobody holds a future for.

    def _result(self, future: Any) -> Any:
        """A finished task's worker may leave before it hands over the result."""
        patience = _CONNECT_SECONDS
        while True:
            try:
                return future.result(timeout=patience)
            except TimeoutError:
                if future.status == "error":  # The task's own.
                    raise
                self._roll_call()
                patience *= 2  # A large result may just be slow to arrive.

    def _roll_call(self) -> None:
        """Raise if no worker is left, or if a newcomer runs another version or stale code."""
        _wait_for_worker(self._client, _WAIT_FOR_RETURN_SECONDS)
        threads = self._client.nthreads()
        self.slots = max(1, sum(threads.values()))
        if new := threads.keys() - self._checked:
            check = pickle.dumps(refuse_stale_modules), edit_times()
            answers = self._client.run(self._guard, *check, workers=list(new), on_error="return")
            for answer in answers.values():
                if isinstance(answer, ValueError):  # Any other error is a worker that just left.
                    raise answer
            self._checked |= new
        self._next_roll_call = monotonic() + _ROLL_CALL_SECONDS


Pool = _ThisMachine | _Cluster


def _call(function: Callable[[Any, Task], Result], context: Any, task: Task) -> Result:
    with serial_blas:
        return function(context, task)


def _version_guard() -> Callable[..., Any]:
    """Return a function that checks its worker's version, then makes a pickled call.

    Being local, it travels as code rather than by name, so it runs on any version or on none.
    """
    module, ours = __name__, (VERSION, SOURCE_DIGEST)

    def guard(call: bytes | None = None, argument: Any = None) -> Any:
        try:
            found = vars(import_module(module))
        except ImportError:
            found = {}
        theirs = found.get("VERSION", "unknown"), found.get("SOURCE_DIGEST", "unknown")
        if theirs != ours:
            raise ValueError(
                f"A Dask worker runs Foldwise {theirs[0]} (source {theirs[1]}), and the client "
                f"{ours[0]} (source {ours[1]}). Install the same version on every machine, and "
                "restart the workers."
            )
        return call and pickle.loads(call)(argument)

    return guard


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            'Running on a cluster needs Dask. In the Foldwise folder, run: pip install ".[dask]"'
        ) from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {str(scheduler)!r}. Check the address (it looks like "
            "tcp://host:8786), or start one with `dask scheduler`."
        ) from error
    with client:
        yield client


def _wait_for_first_worker(client: Any) -> None:
    """Workers that a cluster has asked for may wait in a job queue for any length of time."""
    while True:
        try:
            return _wait_for_worker(client, _WAIT_FOR_WORKERS_SECONDS)
        except ConnectionError:
            if client.status != "running" or not getattr(client.cluster, "plan", None):
                raise
            checkpoint()


def _wait_for_worker(client: Any, seconds: float) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        raise ConnectionError(
            f"The Dask scheduler had no worker for {seconds:g} seconds. Start one with "
            f"`dask worker {client.scheduler.address}`, then run again: a study with an output "
            "folder resumes."
        ) from None
    except OSError as error:
        raise ConnectionError(_LOST) from error
