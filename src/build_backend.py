"""The build: Hatchling's, except that a wheel carries the kernels compiled for this machine.

On another processor, or beside other versions of Python, Numba or NumPy, they are passed over and
compiled afresh. So the wheel stays universal, and a failure here fails no install.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403  The backend's other hooks.
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPILES = os.environ.get("FOLDWISE_COMPILE_AHEAD") != "0"


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Hatchling's `require-runtime-dependencies` would slow editable installs too."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    to_compile = project["dependencies"] if _COMPILES else []
    return [*build.get_requires_for_build_wheel(config_settings), *to_compile]


class CompileHook(BuildHookInterface):
    """Runs `foldwise compile`, and packs the cache that it fills."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._cache = tempfile.TemporaryDirectory()
        if version == "editable" or not _COMPILES:
            return
        paths = os.pathsep.join([str(Path(self.root, "src")), *sys.path])
        variables = os.environ | {"NUMBA_CACHE_DIR": self._cache.name, "PYTHONPATH": paths}
        subprocess.run([sys.executable, "-m", "foldwise", "compile"], env=variables, check=False)
        build_data["force_include"][self._cache.name] = "foldwise/_compiled"

    def finalize(self, *_: Any) -> None:
        self._cache.cleanup()
