"""Results go to standard output, and everything else to standard error. Nothing is markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from foldwise.runtime.messages import Finding
from foldwise.runtime.terminal_text import aligned, printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        note(f"Warning: {finding.message}")


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    say(aligned(header, rows))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))
