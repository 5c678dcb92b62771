"""Compiled code on disk, keyed on the whole source.

Numba's own cache sees edits to a kernel's file alone, so after an upgrade it would load code that
holds an old callee or constant. Here each entry is one file with a checksum, and there is no index:
processes may compile side by side or be killed, and any fault costs only a compilation.
"""

import hashlib
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.misc.appdirs import AppDirs

from foldwise.runtime.atomic import replacing
from foldwise.runtime.version import PACKAGE, source_digest

SOURCE_DIGEST = source_digest()
_BESIDE_SOURCE = PACKAGE / "__pycache__"
_CHECKSUM_BYTES = 32


def _folders() -> list[Path]:
    """Where entries are looked for. A new one goes to the first folder that takes it."""
    user_wide = AppDirs(appname="numba", appauthor=False).user_cache_dir
    roots = [config.CACHE_DIR] if config.CACHE_DIR else [_BESIDE_SOURCE, user_wide]
    return [Path(root) / f"foldwise-{SOURCE_DIGEST}" for root in roots]


def can_save() -> bool:
    """Whether any cache folder takes a new file."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
                trial.write(b"0")
            return True
    return False


class KernelCache(caching.NullCache):
    """The compiled signatures of one kernel. Numba's dispatcher calls the two public methods."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._options = sorted(options)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            with suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A process that outlives an upgrade may have imported parts of both versions.
        if compiled.library.has_dynamic_globals or source_digest() != SOURCE_DIGEST:
            return
        name = self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(compiled._reduce())
        for folder in _folders():
            with suppress(OSError):
                with replacing(folder / name) as draft:
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                _remove_earlier_versions(folder)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        build = codegen.magic_tuple(), config.BOUNDSCHECK, self._options
        key = hashlib.sha256(repr((self._name, signature, tools, build)).encode()).hexdigest()
        return f"{self._name.rpartition('.')[2]}-{key[:24]}"


def _remove_earlier_versions(folder: Path) -> None:
    """Only beside the source: other installs may share the other folders."""
    if folder.parent == _BESIDE_SOURCE:
        for earlier in {*_BESIDE_SOURCE.glob("foldwise-*")} - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)
