"""Users' text on a terminal stays text."""

import io
import re
from collections.abc import Sequence
from typing import Any

# Control characters but the line feed, and the marks that reorder text on screen.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+<]?[\d.,]+%?|-|")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def aligned(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Lay out a table in plain text, with columns of numbers to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text  # Unlike a string, it is never read as markup.

    names, *body = [[printable(str(c)).replace("\n", "\\n") for c in r] for r in (header, *rows)]
    table = Table(box=None, pad_edge=False)
    for at, name in enumerate(names):
        to_right = all(_NUMBER.fullmatch(row[at]) for row in body)
        table.add_column(Text(name), justify="right" if to_right else "left", no_wrap=True)
    for row in body:
        table.add_row(*map(Text, row))
    text = io.StringIO()  # Never cut to a terminal's width: it may be bound for a file or notebook.
    plain: dict[str, Any] = {"color_system": None, "force_jupyter": False, "legacy_windows": False}
    Console(file=text, width=1_000_000, height=1, **plain).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().split("\n")[:-1])
