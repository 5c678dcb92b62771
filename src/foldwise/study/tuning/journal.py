"""Finished tasks on disk, so that a study that was cut short can resume."""

import hashlib
import io
import re
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np

from foldwise.runtime.jit.cache import SOURCE_DIGEST
from foldwise.study.tuning.tasks import Context, Task, TaskResult

_LARGEST_KEPT_BYTES = 50_000_000
_RECORD = re.compile(r"[0-9a-f]{24}/[0-9a-f]{24}\.task")
_SIGNATURE = b"Foldwise task\n"
_SHAPES = struct.Struct("<5q")  # Of the losses, and of the stacked gaps.


class Journal:
    """One file per task, in a folder named for everything that the results depend on.

    Each is a signature, a checksum, and plain arrays. `np.savez` takes longer than a small task.
    A task with no `identity`, or in which a setting failed, is not recorded.
    """

    def __init__(self, root: Path, context: Context, options: Iterable[object]) -> None:
        self._folder = root / _study_digest(context, options)
        self._folder.mkdir(parents=True, exist_ok=True)
        _delete([path for path in _records(root) if path.parent != self._folder])
        self._written: set[str] = set()

    def is_from_earlier_run(self, task: Task) -> bool:
        """Whether a task that was read is not this run's own: a budgeted search repeats some."""
        return task.identity not in self._written

    def read(self, task: Task) -> TaskResult | None:
        if task.identity is None:
            return None
        try:
            content = self._path(task).read_bytes().removeprefix(_SIGNATURE)
        except OSError:
            return None
        checksum, body = content[:4], io.BytesIO(content[4:])
        if len(content) < 4 + _SHAPES.size or checksum != _checksum(content[4:]):
            return None  # It was cut short by a crash or a full disk.
        n_settings, n_parts, n_kept, *shape = _SHAPES.unpack(body.read(_SHAPES.size))
        losses = np.frombuffer(body.read(16 * n_settings * n_parts), "<f8")
        settings = np.frombuffer(body.read(8 * n_kept), "<i8").tolist()
        gaps = np.frombuffer(body.read(), "<f4").reshape(n_kept, *shape).copy()
        return TaskResult(
            losses.reshape(n_settings, n_parts, 2), dict(zip(settings, gaps, strict=True))
        )

    def write(self, task: Task, result: TaskResult) -> None:
        if task.identity is None or result.errors:
            return
        self._written.add(task.identity)
        gaps = np.array([*result.gaps.values()], "<f4")
        arrays = result.losses.astype("<f8"), np.array([*result.gaps], "<i8"), gaps
        body = _SHAPES.pack(*result.losses.shape[:2], *gaps.shape) + b"".join(
            a.tobytes() for a in arrays
        )
        self._folder.mkdir(exist_ok=True)  # Through a link, other studies may share the root.
        self._path(task).write_bytes(_SIGNATURE + _checksum(body) + body)

    def _path(self, task: Task) -> Path:
        assert task.identity is not None
        return self._folder / f"{hashlib.sha256(task.identity.encode()).hexdigest()[:24]}.task"


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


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
    for path in root.glob("*/*"):
        is_linked = path.is_symlink() or path.parent.is_symlink()
        if _RECORD.fullmatch(path.relative_to(root).as_posix()) and not is_linked:
            with suppress(OSError), path.open("rb") as file:
                if file.read(len(_SIGNATURE)) == _SIGNATURE:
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
        problem.gap,
        *options,
    )
    digest = hashlib.sha256(repr((_code_version(), described)).encode(errors="backslashreplace"))
    digest.update(problem.table.values.data)
    digest.update(problem.labels.codes.data)
    digest.update(problem.labels.weights.data)
    for values in (problem.groups, problem.times):
        digest.update(b"none" if values is None else values.tobytes())
    for fit in context.fits:
        digest.update(
            repr(fit.parts).encode() + fit.split.train.tobytes() + fit.split.test.tobytes()
        )
    return digest.hexdigest()[:24]


def _code_version() -> str:
    return repr((SOURCE_DIGEST, numba.__version__, np.__version__))
