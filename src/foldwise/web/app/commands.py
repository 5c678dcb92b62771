"""The command line in a process of its own, and what it says."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from foldwise.runtime.messages import message_from_json
from foldwise.runtime.threads import checkpoint

_COMMAND = (sys.executable, "-P", "-m", "foldwise")  # -P: import nothing from the user's folder.
_CLOCK_SLACK = 2.0
_POLL_SECONDS = 0.02


@dataclass
class Log:
    """What a command has written to standard error so far."""

    steps: list[str] = field(default_factory=list)
    share: float | None = None  # Of the latest step, if that is measured.
    warnings: list[str] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Log":
        log = cls()
        text = path.read_text("utf-8", "replace") if path.exists() else ""
        for line in text.split("\n"):
            if line.startswith('{"') and line.endswith("}"):
                match json.loads(line):
                    case {"warning": parts}:
                        log.warnings.append(message_from_json(parts))
                    case {"error": parts}:
                        log.error = message_from_json(parts)
                    case {"message": step}:
                        log.steps, log.share = [*log.steps, step], None
                    case {"share": share}:
                        log.share = share
        return log


def launch(arguments: Sequence[str], folder: Path, log: Path) -> tuple[int, float]:
    """Start a command that outlives this process. Return its id and its time of birth."""
    checkpoint()  # An app that has stopped its studies must not start another.
    with log.open("wb") as errors:
        child = subprocess.Popen(
            [*_COMMAND, *arguments],
            cwd=folder,
            env=os.environ | {"FOLDWISE_PROGRESS": "json", "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
    identity = child.pid, psutil.Process(child.pid).create_time()
    threading.Thread(target=child.wait, daemon=True).start()
    return identity


def is_alive(identity: Sequence[Any] | None) -> bool:
    """Ids are used again, so the time of birth must agree too."""
    if identity is None:
        return False
    try:
        process = psutil.Process(identity[0])
        is_same = abs(process.create_time() - identity[1]) < _CLOCK_SLACK
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def stop(identity: Sequence[Any] | None) -> None:
    """A study records each task as it ends, so killing it loses only those in hand."""
    while identity is not None and is_alive(identity):
        _kill(identity[0])
        time.sleep(_POLL_SECONDS)


def _kill(pid: int) -> None:
    """End a command, with the processes that it started to compile or to share its work."""
    with suppress(psutil.NoSuchProcess):
        command = psutil.Process(pid)
        for process in (command, *command.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
