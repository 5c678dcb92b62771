"""An output folder, which may also hold the user's own files."""

import csv
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from foldwise.runtime import outputs
from foldwise.runtime.atomic import remove_drafts

REPORT_SIGNATURE = outputs.REPORT_SIGNATURE
JOURNAL = ".tasks"


def _is_held_out(path: Path) -> bool:
    """With a column of the user's own, such as her notes on the labels, it is no longer ours."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header = next(csv.reader(file), [])
    return [*header[:3], *{name[:2] for name in header[3:]}] == ["row", "truth", "prediction", "p_"]


def _is_predictions(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "foldwise.npy" in archive.namelist()


_KINDS = {
    "report.html": outputs.REPORT,
    "model.fw": outputs.MODEL,
    "results.json": outputs.RESULTS,
    "held_out.csv": outputs.FileKind("held-out answers", (".csv",), _is_held_out),
    "predictions.npz": outputs.FileKind("held-out predictions", (".npz",), _is_predictions),
    "validation.html": outputs.REPORT,
    "validation.json": outputs.VALIDATION,
    "validation-changes.csv": outputs.CHANGES,
}
OUTPUTS, VALIDATION_OUTPUTS = tuple(_KINDS)[:-3], tuple(_KINDS)[-3:]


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
    for name in names:
        outputs.require_output(folder / name, _KINDS[name])
