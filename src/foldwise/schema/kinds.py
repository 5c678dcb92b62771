"""Telling quantities from what only looks like them: codes, bands, labelled steps and slips."""

import re

import numpy as np
import polars as pl

from foldwise.data.spelling import as_level
from foldwise.runtime.arrays import Bools, Floats
from foldwise.schema.cells import RawColumn
from foldwise.schema.numbers import Figures

_FRACTION = re.compile(r"-?\d*\.\d+")
_WHOLE = re.compile(r"[-+]?\d+")
_DIGITS = re.compile(f"{_WHOLE.pattern}|{_FRACTION.pattern}")
_PADDED = re.compile(r"0\d+")
_CODE = re.compile(r"[A-Z]{1,3}[- ]?\d[\d.]*[A-Z]?|\d+[AC-JN-Z]")  # But 5K is a quantity.
_MISSING_CODE = re.compile(r"9*[789]")
_FEWEST_CODES = 3
_MOST_CODES = 20
_MOST_STEPS = 30


def scale_labels(column: RawColumn) -> dict[str, float]:
    """The value labels that mark steps of a scale of numbers, unlike 99 for "Refused"."""
    if not (labels := column.value_labels):
        return {}
    numbers = np.sort([float(cell) for cell in column.cells if cell not in labels])
    if len(numbers) < max(2, len(column.cells) - len(numbers) - 1):
        return {}
    low, high, step = numbers[0], numbers[-1], np.diff(numbers).max()
    below = max((code for code in labels.values() if code < low), default=None)
    above = min((code for code in labels.values() if code > high), default=None)

    def is_on_scale(word: str, code: float) -> bool:
        reach = step if _MISSING_CODE.fullmatch(as_level(code)) else max(2 * step, (high - low) / 4)
        is_end = code in (below, above) and low - reach <= code <= high + reach
        says_so = as_level(code) in re.findall(r"\d+", word)  # As "89 or older" does.
        return low <= code <= high or says_so or (is_end and not code < 0 <= low)

    return {word: float(code) for word, code in labels.items() if is_on_scale(word, code)}


def are_few(n_odd: int, n_rows: int) -> bool:
    """Whether so many odd cells in a column may be slips."""
    return 20 * n_odd <= n_rows or (n_odd <= 3 and 4 * n_odd <= n_rows)


def are_bands(column: RawColumn, found: Figures, values: Floats) -> bool:
    """Whether limits are categories, as "3+" is among 0, 1 and 2, and not a measure's ends."""
    share = column.rows(found.limits) / column.rows(column.filled)
    numbers = np.unique(values[np.isfinite(values)])
    if share <= 0.05 or not len(numbers):
        return False
    are_steps = np.ptp(numbers) <= _MOST_STEPS and not (numbers % 1).any()
    return bool(are_steps or (share > 0.5 and len(numbers) <= 10))


def are_slips(column: RawColumn, values: Floats, strays: Bools) -> bool:
    """Whether the other cells among numbers are slips, unlike V43 among 428 and 250.8."""
    n_strays = column.rows(strays)
    share = n_strays / column.rows(column.filled)
    n_numbers = len(np.unique(values[~np.isnan(values)]))
    read = (column.cells[at] for at in np.flatnonzero(~np.isnan(values)))
    is_typed_scale = column.context.has_types and n_numbers <= _MOST_STEPS
    if is_typed_scale and all(isinstance(cell, str) and _DIGITS.fullmatch(cell) for cell in read):
        return False
    n_codes = sum(bool(_CODE.fullmatch(str(column.cells[at]))) for at in np.flatnonzero(strays))
    if (
        n_codes >= _FEWEST_CODES
        and share >= 0.002
        and 5 * column.rows(values % 1 == 0) > column.rows(column.filled)
    ):
        return False
    if n_strays == 1:
        return share <= 0.25
    if n_numbers <= 10:
        return share <= 0.01
    has_digits = any(re.search(r"\d", str(column.cells[at])) for at in np.flatnonzero(strays))
    if n_numbers <= _MOST_STEPS and has_digits:  # A scale that ends in "over 20".
        return share <= 0.05
    return bool(share <= 0.05 or (strays.sum() <= 3 and share < 0.5))


def are_codes(column: RawColumn) -> bool:
    """Whether digits name things: by their leading zeros, or by being kept as text."""
    cells = column.cells
    if not all(isinstance(cell, str) for cell in cells):
        return False
    if column.context.has_types:
        if not column.filled.any() or all(map(_WHOLE.fullmatch, cells)):
            return True
        filled = (cells[at] for at in np.flatnonzero(column.filled))
        if len(cells) <= _MOST_CODES and all(map(_DIGITS.fullmatch, filled)):
            return True
    padded = np.array([_PADDED.fullmatch(cell) is not None for cell in cells])
    has_pattern = "%" in (column.context.options.date_format or "")
    if not padded.any() or has_pattern or any(map(_FRACTION.fullmatch, cells)):
        return False
    # One 05 among ages is 5, and one 0000 among years is 0.
    n_padded, n_rows = column.rows(padded), column.rows(column.filled)
    are_long = all(len(cells[at]) >= 4 for at in np.flatnonzero(column.filled))
    is_usual = 20 * n_padded >= n_rows and (n_padded > 1 or n_rows < 10)
    return is_usual or (are_long and padded.sum() >= _FEWEST_CODES)


def are_long_codes(column: RawColumn) -> bool:
    """Whether most cells have more digits than a float keeps, and recur or differ only in those."""
    if column.native:
        dtype = column.source.dtype
        is_whole = (
            dtype.is_integer()
            if isinstance(dtype, pl.DataType)
            else getattr(dtype, "kind", "") in ("i", "u")
        )
        if not is_whole or (column.source.max() or 0) <= 2**53:
            return False
    long = [text for text in map(str, column.sample) if len(text) > 15 and text.isdecimal()]
    n_floats = len({*map(float, long)})
    return 2 * len(long) > len(column.sample) and (
        2 * n_floats <= len(long) or n_floats < len({*long})
    )
