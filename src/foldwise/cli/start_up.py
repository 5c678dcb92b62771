"""Starting a command. The process is ours here, so we may do what a library must not."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from foldwise.runtime.forks import allowing_forks

# Importing scikit-learn imports these too, which takes longer than all the rest, and most
# commands never use them. It takes classes from `scipy.sparse.linalg`, so that cannot wait.
_SELDOM_USED = ("asyncio", "numpy.f2py", "numpy.testing", "pandas", "scipy.stats")


def reset_inherited_state() -> None:
    """Undo what a launcher, such as a daemon or a job scheduler, may have left to this process."""
    # While it is ignored, a child vanishes as it ends, along with its exit status.
    if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def starting_quickly(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that `--help` does not wait for its imports."""

    @wraps(command)
    def started(**arguments: Any) -> None:
        if "sklearn" not in sys.modules:
            _import_scikit_learn()
        with allowing_forks():
            command(**arguments)

    return started


def _import_scikit_learn() -> None:
    # We hold BLAS to one thread anyway, and its idle threads would spin as we start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with _imported_on_first_use(*_SELDOM_USED):
        import_module("sklearn")
    gc.freeze()  # What imports make lives to the end, so searching it for garbage is a waste.


class _LazyModule(ModuleType):
    """A stand-in that imports the module of its name when asked for any of its content.

    `importlib.util.LazyLoader` would not do: an `import` statement is enough to set it off.
    """

    def __getattr__(self, attribute: str) -> Any:
        if attribute == "__file__":  # `inspect` asks every module for it.
            raise AttributeError(attribute)
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def install(self) -> None:
        self.__spec__ = ModuleSpec(self.__name__, None)
        for namespace, name in self._places():
            namespace[name] = self

    def withdraw(self) -> None:
        for namespace, name in self._places():
            if namespace.get(name) is self:
                del namespace[name]

    def _places(self) -> Iterator[tuple[dict[str, Any], str]]:
        """Where importing puts a module: in `sys.modules`, and in its package."""
        package, _, name = self.__name__.rpartition(".")
        if package:
            yield vars(import_module(package)), name
        yield sys.modules, self.__name__


@contextmanager
def _imported_on_first_use(*names: str) -> Iterator[None]:
    stand_ins = [_LazyModule(name) for name in names if name not in sys.modules and find_spec(name)]
    for module in stand_ins:
        module.install()
    try:
        yield
    finally:
        for module in stand_ins:
            module.withdraw()
