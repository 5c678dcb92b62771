"""Which Foldwise this is."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

VERSION = "0.1.0"
PACKAGE = Path(__file__).parents[1]
_TOOLS = re.compile(r"extra == .(test|lint)")


def source_digest() -> str:
    """A digest of the package's source as it is on disk. Two commits may share a `VERSION`."""
    digest = hashlib.sha256(VERSION.encode())
    for name in sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")):
        if (PACKAGE / name).is_file():  # An editor's lock may be a dangling link.
            digest.update(name.encode() + (PACKAGE / name).read_bytes())
    return digest.hexdigest()[:16]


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
