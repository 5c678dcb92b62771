"""The user's modules that were edited after a cluster's worker imported them.

Estimators and scorers travel by name, so such a worker would go on scoring the old code.
"""

import os
import platform
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_edited_when_imported: dict[str, int] = {}


class EditTimes(NamedTuple):
    """When each of the user's modules that a `process` has imported was last edited."""

    process: tuple[str, int]
    by_module: dict[str, int]


def edit_times() -> EditTimes:
    times = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        # A script's own code travels whole, and our own version has a check of its own.
        if isinstance(path, str) and not (
            name.startswith(("__", "foldwise")) or _is_installed(path)
        ):
            with suppress(OSError):
                times[name] = Path(path).stat().st_mtime_ns
    return EditTimes(_this_process(), times)


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "-packages" in path


def refuse_stale_modules(client: EditTimes) -> None:
    """Call on a worker, before each job."""
    if client.process == _this_process():  # It shares the client's modules.
        return
    for name, edited in client.by_module.items():
        if name not in sys.modules:
            _edited_when_imported[name] = edited
        elif _edited_when_imported.setdefault(name, edited) != edited:
            raise ValueError(
                f"The module {name} was edited after a Dask worker imported it, so the worker "
                "would run the old code. Restart the workers, as with Client.restart()."
            )
