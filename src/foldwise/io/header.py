"""Finding where the table starts among the first rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from foldwise.data.spelling import MISSING_MARKS, folded
from foldwise.io.context import ReadContext

Row = Sequence[str | None]

_MOST_TITLE_ROWS = 30
_FIGURE = re.compile(r"[-+(\u2212$€£¥ ]*[.,]?\d[\d.,:/'\s+\-eET]*[%)$€£¥Z]?")


def find_start(rows: Sequence[Row], context: ReadContext) -> tuple[int, bool]:
    """Return the position of the table's first row, and whether that row holds the names.

    No row is blank.
    """
    options = context.options
    reach = 1 if options.skip_rows is not None else min(_MOST_TITLE_ROWS, len(rows))
    named = _row_of_names(rows, reach, context)
    if named is not None and options.header is not False:
        return named, True
    if (
        context.like
        and context.like.header
        and options.header is None
        and _are_all_known(rows[0], context)
    ):
        return 0, True
    if context.like and not context.like.header and not options.header:
        return 0, False

    usual = median_high(_filled(row) for row in rows)
    figures = figure_columns(rows)
    wide = [at for at in range(reach) if 2 * _filled(rows[at]) > usual] or [0]
    first_data = next((at for at in wide if holds_figures(rows[at], figures)), 0)
    above = [at for at in wide if at < first_data]
    if above and options.header is not False:
        # Group names above the header, and units below it, repeat or leave gaps.
        return max(above, key=lambda at: len(set(rows[at]) - {None})), True
    start = wide[0]
    while start and holds_figures(rows[start - 1], figures):  # A sparse row is no title.
        start -= 1
    if options.header is not None:
        return start, options.header
    return start, _looks_like_names(rows[start], rows[start + 1 :], figures)


def is_figure(cell: str | None) -> bool:
    """Whether a cell looks like a number or a date."""
    return cell is not None and _FIGURE.fullmatch(cell) is not None


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold figures, judged by the later rows, which are surely data."""
    later = rows[min(len(rows) // 2, _MOST_TITLE_ROWS) :]
    columns = ([cell for cell in cells if _is_value(cell)] for cells in zip(*later, strict=True))
    return [at for at, cells in enumerate(columns) if 2 * sum(map(is_figure, cells)) > len(cells)]


def holds_figures(row: Row, figures: list[int]) -> bool:
    cells = [row[at] for at in figures if _is_value(row[at])]
    return 2 * sum(map(is_figure, cells)) > len(cells)


def _row_of_names(rows: Sequence[Row], reach: int, context: ReadContext) -> int | None:
    """The row with most of the names that the caller expects. A name does not recur below it."""
    wanted = {folded(name) for name in context.wanted if not is_figure(name)}
    if not wanted:
        return None

    def matches(at: int) -> int:
        below = [row for row in rows[at + 1 :] if row != rows[at]]
        return sum(
            all(row[column] != cell for row in below)
            for column, cell in enumerate(rows[at])
            if cell and not is_figure(cell) and folded(cell) in wanted
        )

    widest = max(map(_filled, rows))
    wide = [at for at in range(reach) if 2 * _filled(rows[at]) > widest]
    best = max(wide, key=lambda at: (matches(at) > 0, len(set(rows[at])), -at), default=None)
    return best if best is not None and matches(best) else None


def _are_all_known(row: Row, context: ReadContext) -> bool:
    """Whether a row repeats the training file's names, which may all be numbers."""
    names = [cell for cell in row if cell is not None]
    return len(set(names)) == len(names) and set(names) <= set(context.wanted)


def _looks_like_names(first: Row, below: Sequence[Row], figures: list[int]) -> bool:
    if figures or 5 * below.count(first) < len(below):  # A header repeats once a page at most.
        below = [row for row in below if row != first]
    counts = [Counter(row[at] for row in below) for at in range(len(first))]
    if not holds_figures(first, figures):
        if any(_is_value(first[at]) for at in figures):
            return True
        recurring = sum(cell is not None and cell in counts[at] for at, cell in enumerate(first))
        return 2 * recurring < _filled(first)
    # Names can be numbers: positions, years or wavelengths.
    cells = [cell for cell in first if cell is not None]
    if not below or len(set(cells)) < len(cells):
        return False
    numbers = [cell for cell in cells if is_figure(cell)]
    if len(numbers) >= 3 and re.fullmatch(r"0|19[0-9]{2}|20[0-9]{2}", numbers[0]):
        start = int(numbers[0])
        counts_up = numbers == [str(start + at) for at in range(len(numbers))]
        if counts_up and (start or len(numbers) == len(cells) or len(numbers) > 4):
            return True
    categories = [
        at
        for at, cell in enumerate(first)
        if _is_value(cell) and not is_figure(cell) and 5 * len(counts[at]) <= len(below)
    ]
    return bool(categories) and all(first[at] not in counts[at] for at in categories)


def _is_value(cell: str | None) -> bool:
    return cell is not None and cell.casefold() not in MISSING_MARKS


def _filled(row: Row) -> int:
    return len(row) - row.count(None)
