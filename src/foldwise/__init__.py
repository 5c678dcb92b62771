"""Foldwise: from a labelled table to a classifier you can defend.

Public are the names in `__init__.pyi`, and in `__all__` of `foldwise.metrics`, `foldwise.plots` and
`foldwise.vision`. Each loads on first use, so that `foldwise --help` starts at once.
"""

import ast
from importlib import import_module
from typing import Any

from foldwise.runtime.version import PACKAGE
from foldwise.runtime.version import VERSION as __version__

_HOMES = {
    alias.name: line.module
    for line in ast.parse((PACKAGE / "__init__.pyi").read_text(encoding="utf-8")).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}

__all__ = ["__version__", *(name for name, home in _HOMES.items() if home != __name__)]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"{__name__}.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(["__version__", *_HOMES])
