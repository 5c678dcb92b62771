"""The folder of studies."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from foldwise.web.app import commands
from foldwise.web.app.run_folder import RunFolder

_LONGEST_NAME = 60


class Shelf:
    """The studies directly under `root`, whether the app or the command line made them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def studies(self) -> list[RunFolder]:
        """Newest first."""
        found = [study for study in map(RunFolder, self._folders()) if study.exists]
        return sorted(found, key=lambda study: -study.path.stat().st_mtime)

    def find(self, name: str) -> RunFolder | None:
        """A name from the browser is only ever compared, and never joined to a path."""
        named = (RunFolder(path) for path in self._folders() if path.name == name)
        return next((study for study in named if study.exists), None)

    def add_example(self, source: str, title: str) -> RunFolder:
        study = self._new(title)
        study.change(title=title, data=source)
        return study

    def add_file(self, name: str, content: IO[bytes]) -> RunFolder:
        name = plain_name(name)
        study = self._new(Path(name).stem)
        study.change(title=Path(name).stem, data=f"data/{name}")
        try:
            store(content, Path(study.source))
        except OSError:
            study.delete()
            raise
        return study

    def add_copy(self, original: RunFolder) -> RunFolder:
        """A draft with the same table and settings."""
        notes, title = original.notes, f"{original.notes.title} (copy)"
        if original.source.startswith("example:"):
            study = self.add_example(original.source, title)
        else:
            with Path(original.source).open("rb") as content:
                study = self.add_file(original.source, content)
        study.change(title=title, settings=notes.settings)
        return study

    def _folders(self) -> list[Path]:
        return [path for path in self.root.iterdir() if path.is_dir() and not path.is_symlink()]

    def _new(self, title: str) -> RunFolder:
        stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:40] or "study"
        for number in count(1):
            path = self.root / (stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir(0o700)
            except FileExistsError:
                continue
            break
        return RunFolder(path)


@contextmanager
def opened(root: Path) -> Iterator[Shelf]:
    """Hold a folder against other apps. Its studies resume now, and pause at the end."""
    root = root.expanduser().resolve()
    if root.is_file():
        raise NotADirectoryError(f"{str(root)!r} is a file. Name a folder to keep the studies in.")
    root.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(root / ".foldwise-app.lock").acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"Another Foldwise app has {str(root)!r} open. Use its address, or name another folder."
        ) from None
    with held:
        shelf = Shelf(root)
        try:
            for study in shelf.studies():
                study.forget("unfinished")  # Uploads that a crash left behind.
                if study.state == "failed" and study.log.error is None:
                    study.start(study.notes.arguments)
            yield shelf
        finally:
            for study in shelf.studies() if root.is_dir() else ():
                commands.stop(study.notes.process)


def plain_name(name: str) -> str:
    """An upload's name, with nothing that a path, a flag or a shell would read."""
    name = re.sub(r"[^\w ().-]", "_", re.split(r"[/\\]", name)[-1])
    return name[-_LONGEST_NAME:].lstrip(" .-").rstrip(" .") or "table"


def store(content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
