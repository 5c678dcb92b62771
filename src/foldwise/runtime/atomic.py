"""Files that appear whole or not at all."""

import errno
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
_MOST_LINKS = 40


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write. Only if the block succeeds does it take the place of `path`.

    An earlier file's owner and permissions are kept. A stream is added to, never replaced.
    """
    path = Path(path)
    require_writable(path)
    with _appending(path) if is_stream(path) else _swapping(path.resolve()) as draft:
        yield draft


def require_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Name a file to write.")
    # Renaming would get round the file's own protection, since it asks only the folder's.
    if path.is_file() and not is_stream(path) and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is write-protected", str(path))


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device, or an open descriptor such as /dev/stdout."""
    return (path.exists() and not path.is_file()) or _descriptor(path) is not None


def is_draft(path: Path) -> bool:
    """Whether `path` is named as those that `replacing` yields."""
    return bool(_DRAFT.fullmatch(path.name))


def remove_drafts(path: Path) -> None:
    """Delete the drafts of `path` that a killed process left. Nobody may be writing it now."""
    ours = re.compile(rf"\.+{re.escape(path.name)}(\.[0-9a-f]{{8}}\.partial)+")
    for draft in path.parent.iterdir():
        if ours.fullmatch(draft.name) and draft.is_file():
            draft.unlink()


def _draft_name(path: Path) -> str:
    return f".{path.name[:50]}.{secrets.token_hex(4)}.partial"


@contextmanager
def _swapping(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(_draft_name(path))
    try:
        draft.touch(0o600 if path.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            _copy_access(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(earlier: Path, draft: Path) -> None:
    was = earlier.stat()
    if sys.platform != "win32":
        for owners in ((-1, was.st_gid), (was.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(draft, *owners)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copystat(earlier, draft)  # Access control lists too.
        if draft.stat().st_gid != was.st_gid:
            draft.chmod(stat.S_IMODE(was.st_mode) & ~stat.S_IRWXG)
    os.utime(draft)


@contextmanager
def _appending(path: Path) -> Iterator[Path]:
    # A stream can neither seek, as zip and Parquet writers do, nor take back half a file.
    with TemporaryDirectory(prefix="foldwise-") as folder:
        yield (draft := Path(folder, _draft_name(path)))
        target: Path | int = path
        if (found := _descriptor(path)) and found["process"] in (None, str(os.getpid())):
            sys.stdout.flush()
            target = os.dup(int(found["number"]))  # Opening it anew would lose its position.
        with draft.open("rb") as written, open(target, "ab") as stream:  # noqa: PTH123
            shutil.copyfileobj(written, stream)


def _descriptor(path: Path) -> re.Match[str] | None:
    """Follow links one at a time: the last leads past the descriptor, to the file behind it."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if (found := _DESCRIPTOR.fullmatch(path.as_posix())) or not path.is_symlink():
            return found
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
