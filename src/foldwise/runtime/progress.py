"""Progress on standard error: a live bar on a terminal, an occasional line in a log.

With FOLDWISE_PROGRESS=json it is for a program: lines of {"message"} or {"stage", "share"}.
The command line then adds {"warning"} and {"error"}, each a list of a message's parts.
"""

import json
import os
import sys
import threading
import time
from typing import Any

from foldwise.runtime.terminal_text import printable

_LIVE_SECONDS = 0.1
_LOG_SECONDS = 10.0


class Progress:
    """What a long job tells its user while it runs. Call `clear` when it ends."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._as_json = shown and is_for_program()
        self._live = shown and sys.stderr.isatty()
        self._bar: Any = None
        self._lock = threading.Lock()  # Any worker may announce that it compiles.
        self._last_drawn = time.monotonic()

    def say(self, text: str) -> None:
        if self._as_json:
            write_event(message=text)
        elif self.shown:
            self.clear()
            print(printable(text), file=sys.stderr, flush=True)

    def advance(self, stage: str, share_done: float) -> None:
        now, is_watched = time.monotonic(), self._live or self._as_json
        if now - self._last_drawn < (_LIVE_SECONDS if is_watched else _LOG_SECONDS):
            return
        self._last_drawn, share_done = now, min(share_done, 1.0)
        if self._as_json:
            write_event(stage=stage, share=round(share_done, 4))
            return
        if not self._live:
            self.say(f"{stage}: {share_done:.0%}")
            return
        with self._lock:
            self._bar = self._bar or _new_bar()
            self._bar.update(0, description=printable(stage), completed=share_done, refresh=True)
            self._bar.start()

    def clear(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.stop()
                self._bar = None


def is_for_program() -> bool:
    return os.environ.get("FOLDWISE_PROGRESS") == "json"


def write_event(**fields: Any) -> None:
    line = json.dumps(fields, default=str) + "\n"
    print(line, end="", file=sys.stderr, flush=True)  # One write, so one line.


def _new_bar() -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,  # Those streams belong to the whole process.
        redirect_stderr=False,
    )
    bar.add_task("", total=1)
    return bar
