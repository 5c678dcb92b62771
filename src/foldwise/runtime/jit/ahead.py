"""Compiling ahead of use, on every core. Numba compiles on one, so this takes other processes.

Each process runs some of the examples in `foldwise.api.warm_up`, and so fills the cache.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from numba.core import config

from foldwise.runtime.jit import cache, watching
from foldwise.runtime.memory import memory_limit
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import Workers

_SWITCH = "FOLDWISE_COMPILE_AHEAD"
_BYTES_PER_PROCESS = 600e6
_MOST_PROCESSES = 8


def compile_ahead(examples: Sequence[str], progress: Progress, n_processes: int) -> list[str]:
    """Run those of the named examples that have not been run for this cache.

    Return why any failed. Their kernels still compile on first use.
    """
    wanted = [name for name in examples if cache.read(cache.marker_name(name)) is None]
    if not wanted:
        return []
    if not cache.can_save():
        return ["No cache folder can be written: set NUMBA_CACHE_DIR to one with free space."]
    affordable = max(1, int(memory_limit() // _BYTES_PER_PROCESS))
    n_processes = min(n_processes, len(wanted), affordable, _MOST_PROCESSES)
    idle: SimpleQueue[subprocess.Popen[str]] = SimpleQueue()

    def run(name: str) -> str:
        process = idle.get()
        assert process.stdin and process.stdout
        try:
            with suppress(OSError):
                os.write(process.stdin.fileno(), f"{name}\n".encode())
            failure = (process.stdout.readline() or "its process ended").strip()
            return failure and f"{name}: {failure}"
        finally:
            idle.put(process)

    failures = []
    with Workers(n_processes) as workers, ExitStack() as stack:
        watching.compiling_starts(cache.can_save)
        stack.callback(watching.compiling_ends)
        try:
            for _ in range(n_processes):
                idle.put(process := stack.enter_context(_new_process()))
                stack.callback(process.kill)
        except OSError as error:
            return [f"No process could be started: {error}"]
        progress.advance("Compiling", 0)
        for done, (_, failure) in enumerate(workers.completed(run, wanted), 1):
            failures.append(failure)
            progress.advance("Compiling", done / len(wanted))
    return sorted(filter(None, failures))


def is_wanted() -> bool:
    """Whether a study may start processes to compile. A frozen program has no Python to start."""
    is_off = os.environ.get(_SWITCH) == "0" or config.DISABLE_JIT
    return not is_off and bool(sys.executable) and not getattr(sys, "frozen", False)


def _new_process() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "foldwise.api.warm_up"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {_SWITCH: "0", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        text=True,
    )
