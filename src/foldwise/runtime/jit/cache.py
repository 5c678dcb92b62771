"""Compiled code on disk, keyed on the whole source.

Numba's own cache sees edits to a kernel's file alone, so after an upgrade it would load code that
holds an old callee or constant. Here each entry is one file with a checksum, and there is no index:
processes may compile side by side or be killed, and any fault costs only a compilation.
"""

import hashlib
import os
import pickle
import secrets
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from foldwise.runtime.atomic import replacing
from foldwise.runtime.version import PACKAGE, source_digest

SOURCE_DIGEST = source_digest()
_BESIDE_SOURCE = PACKAGE / "__pycache__"
_FROM_BUILD = PACKAGE / "_compiled"  # Filled as the wheel is built, and never written to after.
_FOLDER = f"foldwise-{SOURCE_DIGEST}"
_CHECKSUM_BYTES = 32


def _folders() -> list[Path]:
    """A new entry goes to the first of these that takes it."""
    user_wide = AppDirs(appname="numba", appauthor=False).user_cache_dir
    roots = [config.CACHE_DIR] if config.CACHE_DIR else [_BESIDE_SOURCE, user_wide]
    return [Path(root) / _FOLDER for root in roots]


def folders_in_use() -> list[Path]:
    return [folder for folder in (_FROM_BUILD / _FOLDER, *_folders()) if os.path.isdir(folder)]  # noqa: PTH112


def can_save() -> bool:
    """Whether any cache folder takes a new file."""
    for folder in _folders():
        # On Windows `tempfile` takes a refusal for a clash of names, and tries billions more.
        trial = folder / f"trial-{secrets.token_hex(8)}"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                trial.write_bytes(b"0")
            finally:
                trial.unlink()
            return True
    return False


def read(name: str) -> bytes | None:
    for folder in (_FROM_BUILD / _FOLDER, *_folders()):
        with suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return payload
    return None


def write(name: str, payload: bytes) -> None:
    # A process that outlives an upgrade may have imported parts of both versions.
    if source_digest() != SOURCE_DIGEST:
        return
    for folder in _folders():
        with suppress(OSError):
            with replacing(folder / name) as draft:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            _remove_earlier_versions(folder)
            return


def marker_name(example: str) -> str:
    """The entry which says that an example has been run, and so that its kernels are here."""
    return _entry_name(f"example-{example}")


def _entry_name(stem: str, *identity: object) -> str:
    tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    build = cpu_target.target_context.codegen().magic_tuple(), config.BOUNDSCHECK
    return f"{stem}-{hashlib.sha256(repr((identity, tools, build)).encode()).hexdigest()[:24]}"


class KernelCache(caching.NullCache):
    """The compiled signatures of one kernel. Numba's dispatcher calls the two public methods."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = sorted(options)

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = read(self._name(signature))
        if payload is None:
            return None
        # Numba's own cache loads the whole compiler here, which takes a third of a second.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:
            write(self._name(signature), serialize.dumps(compiled._reduce()))

    def _name(self, signature: Any) -> str:
        module, name = self._function.__module__, self._function.__qualname__
        return _entry_name(name, module, signature, self._options)


def _remove_earlier_versions(folder: Path) -> None:
    """Only beside the source: other installs may share the other folders."""
    if folder.parent == _BESIDE_SOURCE:
        for earlier in {*_BESIDE_SOURCE.glob("foldwise-*")} - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)
