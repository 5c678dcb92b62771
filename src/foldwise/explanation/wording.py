"""Cells, numbers and users' names as short text."""

import math
from collections.abc import Sequence

import numpy as np

from foldwise.data.table import Column
from foldwise.runtime.messages import shortened
from foldwise.runtime.terminal_text import printable


def one_line(text: object, limit: int = 60) -> str:
    return shortened(printable(str(text)).replace("\n", "\\n"), limit)


def cell_words(column: Column, value: float, in_full: bool = False) -> str:
    """A table's cell as the user knows it. A number has six figures, unless it is `in_full`."""
    if math.isnan(value):
        return "missing"
    if column.kind == "categorical":
        return column.levels[int(value)]
    if column.kind == "date" and abs(value) < 1e7:
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    if in_full:
        # A number that came in single precision should not show the digits that widening added.
        is_single = value % 1 and abs(value) > 1e-30 and float(np.float32(value)) == value
        return f"{float(str(np.float32(value))) if is_single else value + 0.0:.15g}"
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"


def decimal(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def in_a_row(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
