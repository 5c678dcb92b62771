"""Results go to standard output, and everything else to standard error. Nothing is markup."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from foldwise.runtime.atomic import is_stream
from foldwise.runtime.messages import Finding, Message, Setting, message_to_json, worded
from foldwise.runtime.progress import is_for_program, write_event
from foldwise.runtime.terminal_text import aligned, printable

_FLAGS = {
    "groups": "group",
    "sample_weight": "weight",
    "kinds": "kind",
    "costs": "cost",
    "class_weights": "class_weight",
    "settings": "set",
    "monotone": "increasing",
    "n_jobs": "jobs",
    "random_state": "seed",
}


def as_flags(setting: Setting) -> str:
    """A setting as it is typed, once for each of its choices."""
    name = _FLAGS.get(setting.name, setting.name).replace("_", "-")

    def typed(value: Any) -> str:
        flag = name if value is not False else "not-text" if name == "text" else f"no-{name}"
        given = [setting.column, None if isinstance(value, bool) else value]
        argument = "=".join(str(each) for each in given if each is not None)
        return f"--{flag} {shlex.quote(argument)}" if argument else f"--{flag}"

    return " or ".join(map(typed, setting.choices or [None]))


def say(text: str = "") -> None:
    print(printable(worded(text, as_flags)), flush=True)


def note(text: str) -> None:
    print(printable(worded(text, as_flags)), file=sys.stderr, flush=True)


def complain(level: str, message: str) -> None:
    """Give a "Warning" or an "Error". A program that follows the progress gets its parts."""
    if is_for_program():
        write_event(**{level.lower(): message_to_json(message)})
    else:
        note(Message(f"{level}: ", message))


def say_written(out: Path, text: str) -> None:
    """Confirm a file, but not on standard output if the file itself may have gone there."""
    (note if is_stream(out) else say)(text)


def warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        complain("Warning", finding.message)


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    say(aligned(header, rows))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))
