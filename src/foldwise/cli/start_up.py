"""Starting a command quickly. The process is ours here, so we may do what a library must not."""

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
# commands never use them.
_SELDOM_USED = ("pandas", "scipy.stats")


def starting_quickly(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that `--help` does not wait for its imports."""

    @wraps(command)
    def started(**arguments: Any) -> None:
        with _imported_on_first_use(*_SELDOM_USED):
            import_module("sklearn")
        with allowing_forks():
            command(**arguments)

    return started


class _LazyModule(ModuleType):
    """A stand-in that imports the module of its name when asked for any of its content.

    `importlib.util.LazyLoader` would not do: an `import` statement is enough to set it off.
    """

    def __getattr__(self, attribute: str) -> Any:
        if attribute == "__file__":  # `inspect` asks every module for it.
            raise AttributeError(attribute)
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def _imported_on_first_use(*names: str) -> Iterator[None]:
    stand_ins = [
        _LazyModule(name)
        for name in names
        if name not in sys.modules and find_spec(name.partition(".")[0])
    ]
    for module in stand_ins:
        module.__spec__ = ModuleSpec(module.__name__, None)
        sys.modules[module.__name__] = module
    try:
        yield
    finally:
        for module in stand_ins:
            module.withdraw()
