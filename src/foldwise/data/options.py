"""Cells that list ticked options, such as "email, phone"."""

from collections import Counter
from collections.abc import Sequence

_SEPARATORS = ";|\n,+/"  # An option may itself hold a later one, as in "rent, bills; food".
WRAPPING = " \t\r[]{}\"'"  # As JSON, Python and PostgreSQL write a list.
_SAMPLE_LEVELS = 2_000
_MOST_WORDS = 6
_LEAST_COVERAGE = 0.9
MOST_OPTIONS = 64


def options_in(cell: str, separator: str) -> list[str]:
    """The different options in a cell, without case."""
    pieces = (piece.strip(WRAPPING).casefold() for piece in cell.split(separator))
    return list(dict.fromkeys(filter(None, pieces)))


def option_separator(levels: Sequence[str]) -> str | None:
    """The sign between options, if these different cells are combinations of a few."""
    levels = levels[:: len(levels) // _SAMPLE_LEVELS + 1]
    for separator in _SEPARATORS:
        if 2 * sum(separator in level for level in levels) < len(levels):
            continue
        lists = [options_in(level, separator) for level in levels]
        counts = Counter(option for each in lists for option in each)
        recurring = {option: n for option, n in counts.most_common(MOST_OPTIONS) if n > 2}
        n_words = sum(len(option.split()) for option in recurring)
        # A date, a place or a name has the same number of parts in every cell.
        has_any_length = len({level.count(separator) for level in levels}) > 1
        if (
            has_any_length
            and len(recurring) < len(levels)
            and sum(recurring.values()) >= _LEAST_COVERAGE * counts.total()
            and 0 < n_words <= _MOST_WORDS * len(recurring)
        ):
            return separator
    return None
