"""Dates written by a pattern of Java's SimpleDateFormat, as ARFF declares them."""

import re
from datetime import date, datetime

import polars as pl

_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*|.", re.DOTALL)
_DIRECTIVES = {
    **{"yy": "%y", "y": "%Y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d"},
    **{"D": "%j", "E": "%a", "EEEE": "%A", "H": "%H", "k": "%H", "h": "%I", "a": "%p"},
    **{"m": "%M", "s": "%S", "S": "%f", "Z": "%z", "X": "%z", "z": "%Z"},
}
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def strptime_pattern(java: str) -> str | None:
    """The same pattern for `strptime`; None if it has no like, or names no day of the calendar."""
    parts = []
    for part in _PART.finditer(java):
        if not part[2]:
            parts.append((part[0] if part[1] is None else part[1] or "'").replace("%", "%%"))
        elif directive := _DIRECTIVES.get(part[0], _DIRECTIVES.get(part[2])):
            if directive in parts:
                return None
            parts.append(directive)
        else:
            return None
    lacks_month = "%d" in parts and not {"%m", "%b", "%B"} & {*parts}  # As in yyyy-mm-dd.
    return "".join(parts) if {"%y", "%Y"} & {*parts} and not lacks_month else None


def as_iso(text: pl.Series, pattern: str) -> pl.Series:
    """Each date as ISO text, or null where it fits neither the pattern nor ISO's."""

    def converted(cell: str) -> str | None:
        try:
            moment = datetime.strptime(cell, pattern)
            if "%y" in pattern:  # Java takes it from 80 years ago to 20 years ahead.
                first = date.today().year - 80
                moment = moment.replace(year=first + (moment.year - first) % 100)
        except (ValueError, OverflowError):
            return cell if _ISO.match(cell) else None
        return moment.isoformat(" ").removesuffix(" 00:00:00")

    distinct = text.drop_nulls().unique()
    dates = pl.Series([converted(cell) for cell in distinct], dtype=pl.String)
    return text.replace_strict(distinct, dates, default=None, return_dtype=pl.String)
