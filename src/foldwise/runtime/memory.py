"""Refusing work that cannot fit, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_PROGRAM_BYTES, _PROGRAM_ADDRESS_SPACE = 700e6, 2e9


class TooLargeError(MemoryError, ValueError):
    """A job that would need more memory than this process may use."""


@cache
def memory_limit() -> float:
    """Bytes this process may use: the machine's, or less under a control group or `ulimit`."""
    import psutil

    limits = [psutil.virtual_memory().total, *_group_limits()]
    if sys.platform != "win32":
        import resource

        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return float(min(limit for limit in limits if limit > 0))


def _group_limits() -> Iterator[int]:
    """Containers, Slurm and systemd set a limit on the process's group, or on any above it."""
    lines = ["0::/", "0:memory:/"]
    with suppress(OSError):
        lines += _OWN_GROUPS.read_text(errors="surrogateescape").splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, or 2.
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # It is hidden from a container, or says "max".
                yield int((_GROUPS / controllers / folder / name).read_text())


def spare_memory() -> float:
    """Bytes left for data beside the program. It ignores what is in use, so runs plan alike."""
    program = _PROGRAM_ADDRESS_SPACE if _counted_as() == "vms" else _PROGRAM_BYTES
    return max(0.85 * memory_limit() - program, memory_limit() / 10)


def unused_memory() -> float:
    """Bytes that this process could still take, less a margin."""
    import psutil

    usage = psutil.Process().memory_info()
    used = getattr(usage, _counted_as(), usage.rss)
    return max(0.95 * memory_limit() - used, memory_limit() / 20)


def _counted_as() -> str:
    """What the limit counts, in psutil's words."""
    if sys.platform != "win32":
        import resource

        for name, kind in (("vms", resource.RLIMIT_AS), ("data", resource.RLIMIT_DATA)):
            if resource.getrlimit(kind)[0] == memory_limit():
                return name
    return "rss"


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` fit, with a fifth left for everything else."""
    if n_bytes > 0.8 * memory_limit():
        raise TooLargeError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB in all. {remedy}"
        )
