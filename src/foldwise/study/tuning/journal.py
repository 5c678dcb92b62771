"""Finished tasks on disk, so that a study that was cut short can resume."""

import hashlib
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np

from foldwise.runtime.fingerprint import fingerprint
from foldwise.runtime.jit.cache import SOURCE_DIGEST
from foldwise.study.tuning.tasks import Context, Task, TaskResult

_LARGEST_KEPT_BYTES = 50_000_000
_RECORD = re.compile(r"[0-9a-f]{24}/[0-9a-f]{24}\.npz")
_FIRST_ENTRY, _NAME_OFFSET = b"losses.npy", 30  # Where a zip file names its first entry.


class Journal:
    """One file per task, in a folder named for everything that the results depend on."""

    def __init__(self, root: Path, context: Context, options: Iterable[object]) -> None:
        self._folder = root / _study_digest(context, options)
        self._folder.mkdir(parents=True, exist_ok=True)
        _delete([path for path in _records(root) if path.parent != self._folder])

    def read(self, task: Task) -> TaskResult | None:
        try:
            with self._path(task).open("rb") as file, np.load(file) as saved:
                gaps = dict(zip(saved["settings"].tolist(), saved["gaps"], strict=True))
                return TaskResult(saved["losses"], gaps)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None  # Absent, or cut short by a crash or a full disk: its checksums tell.

    def write(self, task: Task, result: TaskResult) -> None:
        self._folder.mkdir(exist_ok=True)  # Through a link, other studies may share the root.
        np.savez(
            self._path(task),
            losses=result.losses,
            settings=list(result.gaps),
            gaps=list(result.gaps.values()),
        )

    def _path(self, task: Task) -> Path:
        return self._folder / f"{hashlib.sha256(task.identity.encode()).hexdigest()[:24]}.npz"


def discard_if_large(root: Path) -> None:
    """Once the outputs are safe, a journal only speeds a rerun, which is not worth much disk."""
    records = _records(root)
    if sum(path.stat().st_size for path in records) > _LARGEST_KEPT_BYTES:
        _delete(records)
        with suppress(OSError):
            root.rmdir()


def _records(root: Path) -> list[Path]:
    """The files that a journal wrote, by name and by content. The user's own may lie beside."""
    found = []
    for path in root.glob("*/*.npz"):
        is_linked = path.is_symlink() or path.parent.is_symlink()
        if _RECORD.fullmatch(path.relative_to(root).as_posix()) and not is_linked:
            with suppress(OSError), path.open("rb") as file:
                file.seek(_NAME_OFFSET)
                if file.read(len(_FIRST_ENTRY)) == _FIRST_ENTRY:
                    found.append(path)
    return found


def _delete(records: list[Path]) -> None:
    for path in records:
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # Which succeeds only once it is empty.


def _study_digest(context: Context, options: Iterable[object]) -> str:
    problem = context.problem
    described = (
        problem.table.schema,
        problem.labels.classes.tolist(),
        context.seed,
        *options,
    )
    digest = hashlib.sha256(repr((_code_version(), described)).encode(errors="backslashreplace"))
    digest.update(problem.table.values.data)
    digest.update(problem.labels.codes.data)
    digest.update(problem.labels.weights.data)
    digest.update(fingerprint((problem.X, problem.groups, problem.times)).encode())
    for fit in context.fits:
        digest.update(
            repr(fit.parts).encode() + fit.split.train.tobytes() + fit.split.test.tobytes()
        )
    return digest.hexdigest()[:24]


def _code_version() -> str:
    return repr((SOURCE_DIGEST, version("numba"), np.__version__))
