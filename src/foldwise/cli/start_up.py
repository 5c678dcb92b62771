"""Starting a command. The process is ours here, so we may do what a library must not."""

import atexit
import gc
import os
import signal
import sys


def reset_inherited_state() -> None:
    """Undo what a launcher, such as a daemon or a job scheduler, may have left to this process."""
    # While it is ignored, a child vanishes as it ends, along with its exit status.
    if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def tune_process() -> None:
    """Spare the process two costs of its imports. Call it before NumPy is imported."""
    # We hold BLAS to one thread anyway, and its idle threads would spin as we start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live to the end. Searching them for garbage takes a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
