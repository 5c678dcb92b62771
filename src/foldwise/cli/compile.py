"""`foldwise compile`."""

from foldwise.cli import options
from foldwise.cli.terminal import say


def compile_(jobs: options.Jobs = None) -> None:
    """Compile every method now, as for a container or a read-only install."""
    from foldwise.api.warm_up import EXAMPLES
    from foldwise.runtime.jit.ahead import compile_ahead
    from foldwise.runtime.jit.cache import folders_in_use
    from foldwise.runtime.progress import Progress
    from foldwise.runtime.threads import thread_count

    progress = Progress(shown=True)
    try:
        failures = compile_ahead(list(EXAMPLES), progress, thread_count(jobs))
    finally:
        progress.clear()
    if failures:
        raise ValueError("Not everything was compiled.\n" + "\n".join(failures))
    say(f"Everything is compiled, in {' and '.join(map(str, folders_in_use()))}.")
