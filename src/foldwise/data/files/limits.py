"""Refusing a small file that would expand to a huge table, before it is expanded."""

from foldwise.data.files.cells import Job
from foldwise.runtime.memory import require_memory

FREE_BYTES = 100_000_000
MOST_EXPANSION = 100

_RESERVED_BYTES = 1_100_000_000


def allowed_bytes(packed: int) -> int:
    return max(FREE_BYTES, MOST_EXPANSION * packed)


def refuse_expansion(job: Job, packed: int, expanded: float, remedy: str) -> None:
    if expanded > allowed_bytes(packed):
        raise ValueError(
            f"{job.name} holds {packed:,} bytes that expand to over {allowed_bytes(packed):,}. "
            f"The limit is {FREE_BYTES // 10**6} MB, or {MOST_EXPANSION} times a file's size if "
            f"that is more. {remedy}"
        )


def require_room(n_bytes: float, task: str, remedy: str) -> None:
    """Count what the process holds already: a Rust reader that runs out of memory aborts it."""
    if n_bytes > FREE_BYTES / 10:
        import psutil

        process = psutil.Process()
        usage, cap = process.memory_info(), getattr(psutil, "RLIMIT_AS", None)
        is_capped = cap is not None and process.rlimit(cap)[0] > 0
        if is_capped:  # Threads reserve address space, much of which is free to use again.
            n_bytes = 0.8 * (n_bytes + min(usage.vms, usage.rss + _RESERVED_BYTES))
        else:
            n_bytes += usage.rss
    require_memory(n_bytes, task, remedy)
