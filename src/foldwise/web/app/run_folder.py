"""One study: an ordinary run folder, with its table in `data` and the app's notes in `.app`."""

import json
import shlex
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from foldwise.report.folder import JOURNAL, OUTPUTS
from foldwise.runtime.atomic import remove_drafts, replacing
from foldwise.web.app import commands
from foldwise.web.app.jobs import Job

State = Literal["draft", "running", "cancelled", "failed", "finished"]

_CHANGING = threading.RLock()


@dataclass(frozen=True)
class Notes:
    """What the app remembers of a study.

    data : the table as the command line names it, unless the command line made the study.
    settings : the form, as typed.
    wish : what the user last asked for. `RunFolder.state` is what came of it.
    threshold, positive : a decision rule in place of the model's own.
    prices : of a miss and of a false alarm, as typed in the report's control.
    """

    title: str
    data: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    arguments: Sequence[str] = ()
    wish: Literal["draft", "running", "cancelled"] = "draft"
    process: Sequence[Any] | None = None
    threshold: float | None = None
    positive: str | None = None
    prices: Sequence[str] = ()


class RunFolder:
    """A study on disk. Nothing of it is held in memory, so a restart forgets nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self.private = path, path / ".app"
        self.url = f"/studies/{quote(path.name, errors='replace')}"
        self._notes, self._log = self.private / "study.json", self.private / "log.txt"

    @property
    def exists(self) -> bool:
        return self.notes.data is not None or self.results is not None

    @property
    def notes(self) -> Notes:
        try:
            return Notes(**json.loads(self._notes.read_bytes()))
        except (OSError, ValueError, TypeError):
            return Notes(self.path.name)

    @property
    def results(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            results = json.loads((self.path / "results.json").read_bytes())
            if "foldwise" in results["versions"] and all(
                (self.path / n).exists() for n in OUTPUTS[:3]
            ):
                return dict(results)
        return None

    @property
    def log(self) -> commands.Log:
        return commands.Log.read(self._log)

    @property
    def source(self) -> str:
        data = self.notes.data or ""
        return data if data.startswith("example:") else str(self.path / data)

    @property
    def test_file(self) -> Path | None:
        name = self.notes.settings.get("test")
        return next((path for path in self.private.glob("test/*") if path.name == name), None)

    @property
    def jobs(self) -> list[Job]:
        """Newest first, within each kind."""
        return [Job(path.parent) for path in sorted(self.private.glob("*/job.json"), reverse=True)]

    def job(self, key: str) -> Job:
        if (found := next((job for job in self.jobs if job.key == key), None)) is None:
            raise ValueError("That result was deleted.")
        return found

    @property
    def state(self) -> State:
        notes = self.notes
        if commands.is_alive(notes.process):
            return "running"
        if self.results is not None:
            return "finished"
        return "failed" if notes.wish == "running" else notes.wish

    @property
    def command(self) -> str | None:
        """What repeats the study in a terminal."""
        if arguments := self.notes.arguments:
            words = ["foldwise", *arguments, "--out", "repeat"]
            return f"cd {shlex.quote(str(self.path))}\n{shlex.join(words)}"
        return (self.results or {}).get("command")

    def change(self, **changes: Any) -> None:
        with _CHANGING, replacing(self._notes) as draft:
            draft.write_text(json.dumps(asdict(replace(self.notes, **changes)), indent=1))

    def edit(self, settings: dict[str, str]) -> None:
        """Make it a draft with these settings too, unless it is running or finished."""
        with _CHANGING:
            if self.exists and self.state not in ("running", "finished"):
                self.change(settings=self.notes.settings | settings, wish="draft")

    def start(self, arguments: Sequence[str]) -> None:
        with _CHANGING:
            if arguments and self.state not in ("running", "finished"):
                process = commands.launch([*arguments, "--out", "."], self.path, self._log)
                self.change(arguments=arguments, wish="running", process=process)

    def cancel(self) -> None:
        with _CHANGING:
            if self.state == "running":
                self.change(wish="cancelled")
                commands.stop(self.notes.process)

    def stop(self) -> None:
        """End all its processes."""
        commands.stop(self.notes.process)
        for job in self.jobs:
            job.stop()

    def delete(self) -> None:
        """Remove what Foldwise put here, and then the folder if it holds nothing else."""
        with _CHANGING:
            notes = self.notes
            self.stop()
            for name in (*OUTPUTS, ".lock"):
                remove_drafts(self.path / name)
                (self.path / name).unlink(missing_ok=True)
            for folder in (self.path / JOURNAL, self.private):
                shutil.rmtree(folder, ignore_errors=True)
            if notes.data and notes.data.startswith("data/"):
                table = self.path / "data" / Path(notes.data).name
                table.unlink(missing_ok=True)
                with suppress(OSError):
                    table.parent.rmdir()
            with suppress(OSError):
                self.path.rmdir()
