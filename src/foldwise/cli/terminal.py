"""Results go to standard output, and everything else to standard error. Nothing is markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from foldwise.runtime.atomic import is_stream
from foldwise.runtime.messages import Finding
from foldwise.runtime.terminal_text import aligned, printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_written(out: Path, text: str) -> None:
    """Confirm a file, but not on standard output if the file itself may have gone there."""
    (note if is_stream(out) else say)(text)


def warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        note(f"Warning: {finding.message}")


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    say(aligned(header, rows))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))
