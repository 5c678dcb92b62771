"""An output folder, which may also hold the user's own files."""

import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from foldwise.runtime.atomic import is_stream, remove_drafts, require_writable

REPORT_SIGNATURE = "<!-- Foldwise report -->\n"
JOURNAL = ".tasks"

_REPORT_MARKS = (REPORT_SIGNATURE.encode(), b'<p class="maker">Foldwise report</p>')


def _is_report(path: Path) -> bool:
    page = path.read_bytes()
    return any(mark in page for mark in _REPORT_MARKS)  # Early reports have only the second.


def _is_model(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open("manifest.json") as manifest:
        return bool(re.match(rb'\{"format": \d+, "foldwise":', manifest.read(64)))


def _is_results(path: Path) -> bool:
    results = json.loads(path.read_bytes())
    return "winner" in results and "foldwise" in results["versions"]


def _is_validation(path: Path) -> bool:
    return {"format", "drift", "against", "passed"} <= set(json.loads(path.read_bytes()))


def _is_changes(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(32).strip().endswith((b"line,old,new", b"row,old,new"))


_IS_OURS: dict[str, Callable[[Path], bool]] = {
    "report.html": _is_report,
    "model.fw": _is_model,
    "results.json": _is_results,
    "validation.html": _is_report,
    "validation.json": _is_validation,
    "validation-changes.csv": _is_changes,
}
OUTPUTS, VALIDATION_OUTPUTS = tuple(_IS_OURS)[:3], tuple(_IS_OURS)[3:]


@contextmanager
def claimed(folder: Path, names: Sequence[str] = OUTPUTS) -> Iterator[None]:
    """Hold an output folder against other runs. The system frees it if this process dies."""
    require_folder(folder)
    if names is OUTPUTS:
        require_folder(folder / JOURNAL)
    refuse_foreign_outputs(folder, names)
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / ".lock"
    if lock.is_symlink() or lock.is_dir() or (lock.exists() and lock.stat().st_size):
        lock = folder / ".foldwise.lock"  # Ours is empty, and locking may truncate or delete.
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"Another study is writing to {str(folder)!r}. Wait for it, or choose another folder."
        ) from None
    with held:
        for name in names:
            remove_drafts(folder / name)
        yield


def require_folder(place: Path) -> None:
    if (place.exists() or place.is_symlink()) and not place.is_dir():
        raise NotADirectoryError(
            f"{str(place)!r} is a file. Move it, or name another folder for the outputs."
        )


def refuse_foreign_outputs(folder: Path, names: Sequence[str] = OUTPUTS) -> None:
    """The user named the folder, not these files, so only Foldwise's own may be replaced."""
    for name in names:
        path = folder / name
        require_writable(path)
        if not path.exists() or is_stream(path) or not path.stat().st_size:
            continue
        try:
            may_replace = _IS_OURS[name](path)
        except (ValueError, LookupError, TypeError, zipfile.BadZipFile):
            may_replace = False
        if not may_replace:
            raise FileExistsError(
                f"{str(path)!r} was not written by Foldwise, or is damaged, and this run would "
                "replace it. Move it, or name another folder for the outputs."
            )
