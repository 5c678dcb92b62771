"""Progress on standard error: a live line on a terminal, an occasional one in a log."""

import sys
import time

from foldwise.runtime.terminal_text import printable

_LIVE_SECONDS = 0.1
_LOG_SECONDS = 10.0
_BAR_WIDTH = 24


class Progress:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._live = shown and sys.stderr.isatty()
        self._last_drawn = time.monotonic()
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        if self._shown:
            self.clear()
            print(printable(text), file=sys.stderr, flush=True)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def advance(self, stage: str, share_done: float) -> None:
        now = time.monotonic()
        if now - self._last_drawn < (_LIVE_SECONDS if self._live else _LOG_SECONDS):
            return
        self._last_drawn, share_done = now, min(share_done, 1.0)
        if self._live:
            bar = ("#" * round(_BAR_WIDTH * share_done)).ljust(_BAR_WIDTH, "-")
            print(f"\r[{bar}] {share_done:4.0%} {stage}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            self.say(f"{stage}: {share_done:.0%}")

    def clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
