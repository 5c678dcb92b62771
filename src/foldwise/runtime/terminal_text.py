"""Users' text on a terminal stays text."""

import re
from collections.abc import Sequence
from itertools import zip_longest

# Control characters but the line feed, and the marks that reorder text on screen.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+<]?[\d.,]+%?|-|")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def aligned(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """Lay out a table in plain text, with columns of numbers to the right."""
    from rich.cells import cell_len  # Rich's own tables take seconds for 10,000 rows.

    def padded(column: Sequence[str]) -> list[str]:
        lengths = [*map(cell_len, column)]
        width, to_right = max(lengths), all(map(_NUMBER.fullmatch, column[1:]))
        pads = (" " * (width - length) for length in lengths)
        return [
            pad + cell if to_right else cell + pad for pad, cell in zip(pads, column, strict=True)
        ]

    cells = [[printable(str(c)).replace("\n", "\\n") for c in row] for row in (header, *rows)]
    columns = map(padded, zip_longest(*cells, fillvalue=""))
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
