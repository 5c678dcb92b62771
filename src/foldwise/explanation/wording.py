"""Cells, numbers and users' names as short text."""

import math
from collections.abc import Sequence

from foldwise.data.table import Column
from foldwise.runtime.messages import shortened
from foldwise.runtime.terminal_text import printable
from foldwise.schema.notation import spell


def one_line(text: object, limit: int = 60) -> str:
    return shortened(printable(str(text)).replace("\n", "\\n"), limit)


def cell_words(column: Column, value: float, in_full: bool = False) -> str:
    """A table's cell as the user writes it. A number has six figures, unless it is `in_full`."""
    return "missing" if math.isnan(value) else spell(column, value, 15 if in_full else 6)


def decimal(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def in_a_row(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
