"""Users' text on a terminal stays text."""

import re
import unicodedata
from collections.abc import Sequence

# Control characters but the line feed, and the marks that reorder text on screen.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+<]?[\d.,]+%?|-|")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def aligned(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Lay out a table in plain text, with columns of numbers to the right."""
    lines = [[printable(str(c)).replace("\n", "\\n") for c in row] for row in (header, *rows)]
    columns = []
    for cells in zip(*lines, strict=True):
        width = max(map(_width, cells))
        to_right = all(_NUMBER.fullmatch(cell) for cell in cells[1:])
        spaces = [" " * (width - _width(cell)) for cell in cells]
        columns.append([s + c if to_right else c + s for c, s in zip(cells, spaces, strict=True)])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
