"""Headers of several rows, as survey and data-mining tools and spreadsheets write them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from foldwise.data.spelling import MISSING_MARKS, folded
from foldwise.data.table import Kind
from foldwise.io.context import ReadContext
from foldwise.io.header import Row, figure_columns, is_figure
from foldwise.io.names import numbered

_MOST_ROWS = 5
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_PLAIN_ANSWERS = ("Response", "Open-Ended Response")
_ORANGE_KINDS: dict[str, Kind | None] = {
    **dict.fromkeys(("d", "discrete"), "categorical"),
    **dict.fromkeys(("c", "continuous", "s", "string", "text", "t", "time", "basket")),
}
_ORANGE_ASIDE = {"m", "meta", "i", "ignore", "w", "weight"}
_ORANGE_FLAG = re.compile(r"(?:(?:c|class|m|meta|i|ignore|w|weight|\S+=(?:\\ |\S)*)(?: +|$))+")
_TYPE_NAME = re.compile(
    r"(?i)<?(?:u?int(?:eger)?|float|double|real|num(?:eric|ber)?|dbl|str(?:ing)?|text|chr|fct|"
    r"(?:var)?char(?:acter)?|object|bool(?:ean)?|logical|factor|(?:poly|bi)?nomi[an]+l|ordinal|"
    r"categor(?:y|ical)|discrete|continuous|binary|date|time|datetime)\d*>?"
)
_DESCRIPTION = re.compile(r".*[?:]|[(\[].*[)\]]|\S+(?:\s+\S+){2,}", re.DOTALL)


@dataclass(frozen=True)
class Header:
    """The rows from `start` up to `stop` that head a table, and what they say of its columns.

    kinds, target, aside : by the position of the column.
    """

    start: int
    stop: int
    names: Row
    is_certain: bool = True
    kinds: Mapping[int, Kind] = field(default_factory=dict)
    target: int | None = None
    aside: Sequence[int] = ()


def whole_header(rows: Sequence[Row], at: int, context: ReadContext) -> Header:
    """Widen the row of names at position `at` to all the rows that belong with it."""
    if context.options.all_rows:
        return Header(at, at + 1, rows[at])
    figures = figure_columns(rows[at + 1 :])
    header = _qualtrics(rows, at) or _orange(rows, at, figures) or _two_tiers(rows, at, figures)
    if header is None:
        stop = at + 1
        while stop < at + _MOST_ROWS and _describes_columns(rows[at], rows[stop:], context):
            stop += 1
        return Header(at, stop, rows[at], is_certain=False)

    wanted = {folded(name) for name in context.wanted}

    def n_wanted(names: Row) -> int:  # A caller, or a model, may know the columns by one row.
        return len(wanted & {folded(name or numbered(at)) for at, name in enumerate(names)})

    return replace(header, names=max(header.names, *rows[header.start : header.stop], key=n_wanted))


def _qualtrics(rows: Sequence[Row], at: int) -> Header | None:
    """Names, questions, and then cells such as {"ImportId": "QID2"}."""
    for last in range(max(at, 1), min(at + 3, len(rows))):
        if any(cell and _IMPORT_ID.match(cell) for cell in rows[last]):
            start = min(at, max(last - 2, 0))
            return Header(start, last + 1, rows[start])
    return None


def _orange(rows: Sequence[Row], at: int, figures: list[int]) -> Header | None:
    """Names; types, or lists of values; and roles, which may all be blank."""
    if len(rows) < at + 3:
        return None
    types, flags, below = rows[at + 1], rows[at + 2], rows[at + 3 :]
    if not all(cell is None or cell in _ORANGE_KINDS or " " in cell for cell in types):
        return None
    has_flags = all(cell is None or _ORANGE_FLAG.fullmatch(cell) for cell in flags)
    has_flags = has_flags and (None in flags or "class" in flags)
    typed = [column for column, cell in enumerate(types) if cell in _ORANGE_KINDS]
    # Data may be letters too, but then they recur.
    is_new = [all(row[column] != types[column] for row in below) for column in typed]
    is_typed = 2 * sum(is_new) > len(types) and (
        bool({*typed} & {*figures}) or bool({"discrete", "continuous"} & {*types})
    )
    if not (is_typed or (has_flags and ("class" in flags or 2 * sum(is_new) > len(typed)))):
        return None
    roles = [set((cell or "").split()) for cell in flags] if has_flags else []
    targets = [column for column, role in enumerate(roles) if role & {"c", "class"}]
    kinds = {c: _ORANGE_KINDS.get(cell, "categorical") for c, cell in enumerate(types) if cell}
    return Header(
        at,
        at + 2 + has_flags,
        rows[at],
        kinds={column: kind for column, kind in kinds.items() if kind},
        target=targets[0] if len(targets) == 1 else None,
        aside=[column for column, role in enumerate(roles) if role & _ORANGE_ASIDE],
    )


def _two_tiers(rows: Sequence[Row], at: int, figures: list[int]) -> Header | None:
    """A row of names, some of which span several columns, above a row that names those."""
    for start in (at, at - 1):
        if start < 0 or start + 2 >= len(rows):
            continue
        upper, lower, below = rows[start], rows[start + 1], rows[start + 2 :]
        new = [cell for c, cell in enumerate(lower) if cell and all(r[c] != cell for r in below)]
        is_survey = lower[0] is None and (
            any(cell in _PLAIN_ANSWERS for cell in new)
            or (folded(upper[0] or "") == "respondentid" and all(row[0] for row in below))
        )
        if is_survey:
            return Header(start, start + 2, _joined(upper, lower, always=True))
        pairs = list(zip(upper, lower, strict=True))
        are_merged = any(below and not above for above, below in pairs) and any(
            above and not below for above, below in pairs[start < at :]
        )
        are_repeated = start == at and len({*upper}) < len({*pairs}) and None not in upper
        if (
            (are_merged or are_repeated)
            and figures
            and len(new) == len(lower) - lower.count(None)
            and not any(is_figure(lower[column]) for column in figures)
        ):
            return Header(start, start + 2, _joined(upper, lower, always=False), is_certain=False)
    return None


def _joined(upper: Row, lower: Row, always: bool) -> Row:
    """Put the upper name before the lower: `always`, or where the lower alone is ambiguous."""
    names, counts, group = [], Counter(lower), None
    for above, below in zip(upper, lower, strict=True):
        group = above or group
        if below is None or below in _PLAIN_ANSWERS:
            names.append(above)
        else:
            names.append(f"{group} - {below}" if group and (always or counts[below] > 1) else below)
    return names


def _describes_columns(names: Row, rows: Sequence[Row], context: ReadContext) -> bool:
    """Whether the first of `rows` holds units, types, questions or a rule, and no data."""
    if len(rows) < 3 or any(map(is_figure, rows[0])):
        return False
    first, below, figures = rows[0], rows[1:], figure_columns(rows)
    cells = {at: cell for at, cell in enumerate(first) if cell is not None}
    if all(not cell.strip("-=:+") for cell in cells.values()):
        # Among new rows, a short dash is a missing value, and its row is owed a prediction.
        is_rule = any(len(cell) > 2 for cell in cells.values())
        return is_rule or (bool(figures) and len(rows) > 3 and context.like is None)
    cells = {at: cell for at, cell in cells.items() if cell.strip("-")}  # A dash is no unit.
    counts = {at: Counter(row[at] for row in below) for at in cells}
    new = {
        at
        for at, cell in cells.items()
        if cell not in counts[at]
        and cell not in context.options.missing
        and cell.casefold() not in MISSING_MARKS
    }
    is_lone_unit = len(first) > 2 and new == {*cells} <= {*figures}
    if (len(new & {*figures}) > 1 or is_lone_unit) and len(rows) > 3:
        return True
    if len(new) < max(len(cells), 1 if figures else 2):
        return False
    if len(cells) > 1 and all(map(_TYPE_NAME.fullmatch, cells.values())):
        return True
    # Only where values are figures, or recur, does a new one stand out.
    telling = [at for at in new if at in figures or 3 * len(counts[at]) <= len(below)]
    if None not in first and len(below) >= 10 and len(telling) + bool(new & {*figures}) > 2:
        return True
    wordy = sum(
        bool(_DESCRIPTION.fullmatch(cells[at]))
        or folded(names[at] or numbered(at)) in folded(cells[at])
        for at in telling
    )
    return len(telling) >= min(2, len(cells)) and 2 * wordy >= len(telling)
