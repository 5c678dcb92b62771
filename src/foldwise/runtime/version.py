"""Which Foldwise this is."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

VERSION = "0.2.0"
PACKAGE = Path(__file__).parents[1]
_TOOLS = re.compile(r"extra == .(test|lint)")


def source_digest() -> str:
    """A digest of the package's source as it is on disk. Two commits may share a `VERSION`."""
    digest = hashlib.sha256(VERSION.encode())
    for name, path in sorted(_source_files(str(PACKAGE))):
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            digest.update(name.encode() + file.read())
    return digest.hexdigest()[:16]


def _source_files(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each one's name in the package, and its path. pathlib would slow every command's start."""
    for entry in os.scandir(folder):
        if entry.name.endswith(".py") and entry.is_file():  # An editor's lock may be a dead link.
            yield prefix + entry.name, entry.path
        elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _source_files(entry.path, f"{prefix}{entry.name}/")


def environment() -> str:
    """What a bug report needs: the system, and the version of each library that is installed."""
    import platform
    from importlib.metadata import PackageNotFoundError, requires, version

    names = {"llvmlite", "numba", "numpy", "pandas", "polars", "pyarrow", "scikit-learn", "scipy"}
    with suppress(PackageNotFoundError):
        declared = (each for each in requires("foldwise") or () if not _TOOLS.search(each))
        names |= {re.split(r"[^\w.-]", each)[0] for each in declared} - {"foldwise"}
    libraries = []
    for name in sorted(names):
        with suppress(PackageNotFoundError):
            libraries.append(f"{name} {version(name)}")
    return (
        f"foldwise {VERSION} (source {source_digest()}), Python {platform.python_version()}, "
        f"{platform.platform()}\n{', '.join(libraries)}"
    )
