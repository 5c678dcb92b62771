"""Finished tasks on disk, so that a study that was cut short can resume."""

import hashlib
import shutil
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from foldwise.runtime.version import VERSION
from foldwise.study.tasks import Context, Swept, Task

_LARGEST_KEPT_BYTES = 50_000_000


class Journal:
    """One file per task, in a folder named for everything that the results depend on."""

    def __init__(self, root: Path, context: Context, options: Iterable[object]) -> None:
        self._folder = root / _fingerprint(context, options)
        self._folder.mkdir(parents=True, exist_ok=True)
        for stale in root.iterdir():
            if stale != self._folder:
                shutil.rmtree(stale, ignore_errors=True)

    def read(self, task: Task) -> Swept | None:
        try:
            with self._path(task).open("rb") as file, np.load(file) as saved:
                gaps = dict(zip(saved["settings"].tolist(), saved["gaps"], strict=True))
                return Swept(saved["losses"], gaps)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None  # Absent, or cut short by a crash or a full disk: its checksums tell.

    def write(self, task: Task, swept: Swept) -> None:
        np.savez(
            self._path(task),
            losses=swept.losses,
            settings=list(swept.gaps),
            gaps=list(swept.gaps.values()),
        )

    def _path(self, task: Task) -> Path:
        return self._folder / f"{hashlib.sha256(task.identity.encode()).hexdigest()[:24]}.npz"


def discard_if_large(root: Path) -> None:
    """Once the outputs are safe, a journal only speeds a rerun, which is not worth much disk."""
    if sum(path.stat().st_size for path in root.rglob("*.npz")) > _LARGEST_KEPT_BYTES:
        shutil.rmtree(root, ignore_errors=True)


def _fingerprint(context: Context, options: Iterable[object]) -> str:
    described = (context.table.schema, context.labels.classes.tolist(), context.seed, *options)
    digest = hashlib.sha256(repr((_code_version(), described)).encode(errors="backslashreplace"))
    digest.update(context.table.values.data)
    digest.update(context.labels.codes.data)
    for fit in context.fits:
        digest.update(
            repr(fit.parts).encode() + fit.split.train.tobytes() + fit.split.test.tobytes()
        )
    return digest.hexdigest()[:24]


@cache
def _code_version() -> str:
    """The source counts too, since an install from git can change without a new version."""
    digest = hashlib.sha256(repr((VERSION, version("numba"), np.__version__)).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
