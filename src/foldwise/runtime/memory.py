"""Refusing work that cannot fit, before it starts."""

import os
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """A job that would need more memory than this process may use."""


@cache
def memory_limit() -> float:
    """Bytes this process may use: the machine's, or less under a container or `ulimit -v`."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    limits += [int(text) for text in texts if text.isdigit()]
    return float(min(limit for limit in limits if limit > 0))


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise unless `n_bytes` fit, with a fifth left for everything else."""
    if n_bytes > 0.8 * memory_limit():
        raise TooLargeError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory_limit() / 1e9:,.1f} GB in all. {remedy}"
        )
