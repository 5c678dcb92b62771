"""Work on an upload with a finished study: scoring it, validating on it, or refitting on it."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from foldwise.runtime.atomic import is_draft, replacing
from foldwise.web.app import commands

_RESULTS = {"score": "*", "validate": "validation.html", "refit": "*.fw"}


@dataclass(frozen=True)
class Order:
    """What a job was asked: the upload's name, and the form as typed.

    rule : the user's threshold and class at that moment.
    words : which model answered, and by what rule.
    """

    file: str
    form: dict[str, str]
    rule: list[Any]
    words: str
    process: Sequence[Any] | None = None


class Job:
    """A folder named KIND-TIME, with the upload in `in` and what a command made of it in `out`."""

    def __init__(self, path: Path) -> None:
        self.path, self.key, self.out = path, path.name, path / "out"
        self.kind, nanoseconds = path.name.split("-")
        self.started = time.strftime("%d %b %Y, %H:%M", time.localtime(int(nanoseconds) / 1e9))

    @property
    def order(self) -> Order:
        return Order(**json.loads((self.path / "job.json").read_bytes()))

    @property
    def upload(self) -> Path:
        return next((self.path / "in").iterdir())

    @property
    def log(self) -> commands.Log:
        return commands.Log.read(self.path / "log.txt")

    @property
    def result(self) -> Path | None:
        return next((p for p in self.out.glob(_RESULTS[self.kind]) if not is_draft(p)), None)

    @property
    def state(self) -> Literal["running", "failed", "finished"]:
        if commands.is_alive(self.order.process):
            return "running"
        return "finished" if self.result and not self.log.error else "failed"

    def start(self, order: Order, arguments: Sequence[str]) -> None:
        self.out.mkdir()
        process = commands.launch(arguments, self.path / "in", self.path / "log.txt")
        with replacing(self.path / "job.json") as draft:
            draft.write_text(json.dumps(asdict(replace(order, process=process))))

    def stop(self) -> None:
        commands.stop(self.order.process)

    def delete(self) -> None:
        self.stop()
        shutil.rmtree(self.path, ignore_errors=True)
