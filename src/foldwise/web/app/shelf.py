"""The folder of studies."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path, PurePath
from typing import IO

from filelock import FileLock, Timeout

from foldwise.web.app.run_folder import RunFolder

_LONGEST_NAME = 150  # In bytes, which leaves room for what outputs and drafts add.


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
        return self._new(title, source)

    def add_file(self, name: str, content: IO[bytes], title: str = "") -> RunFolder:
        study = self._new(title or name.rpartition(".")[0] or name, f"data/{plain_name(name)}")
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
                study = self.add_file(Path(original.source).name, content, title)
        if test := original.test_file:
            shutil.copytree(test.parent, study.private / "test")
        study.change(settings=notes.settings)
        return study

    def _folders(self) -> list[Path]:
        return [path for path in self.root.iterdir() if path.is_dir() and not path.is_symlink()]

    def distinct(self, title: str, besides: RunFolder | None = None) -> str:
        """The title, with a number if another study has it."""
        taken = {
            each.notes.title for each in self.studies() if not besides or each.url != besides.url
        }
        titles = chain([title], (f"{title} ({number})" for number in count(2)))
        return next(each for each in titles if each not in taken)

    def _new(self, title: str, data: str) -> RunFolder:
        stem = re.sub(r"\W+", "-", title.lower()).strip("-")[:40] or "study"
        for number in count(1):
            path = self.root / (stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir(0o700)
            except FileExistsError:
                continue
            break
        study = RunFolder(path)
        study.change(title=self.distinct(title), data=data)
        return study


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
                if study.state == "failed" and study.log.error is None:
                    study.start(study.notes.arguments)
            yield shelf
        finally:
            for study in shelf.studies() if root.is_dir() else ():
                study.stop()


def plain_name(name: str) -> str:
    """An upload's name, less what some system forbids in one, or takes for a flag or a path."""
    path = PurePath(
        re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).lstrip(" .-~").rstrip(" .") or "table"
    )
    stem = path.stem.encode(errors="ignore")[:_LONGEST_NAME].decode(errors="ignore")
    return stem + path.suffix[:10]


def store(content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
