"""Single values that JSON lacks, such as labels that are dates, as a tag and plain parts."""

import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any
from uuid import UUID

_Codec = tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]

# By tag: the type, to parts, and from parts. datetime comes before date, which it also is.
_STANDARD: dict[str, _Codec] = {
    "float": (float, str, float),
    "datetime": (datetime, str, datetime.fromisoformat),
    "date": (date, str, date.fromisoformat),
    "time": (time, str, time.fromisoformat),
    "duration": (timedelta, lambda d: (d.days, d.seconds, d.microseconds), lambda p: timedelta(*p)),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (UUID, str, UUID),
}


def as_parts(value: Any) -> tuple[str, Any] | None:
    """The tag and parts of `value`, or None if it is of no type known here."""
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.Period):
            return "period", (str(value), value.ordinal, value.freqstr)
        if isinstance(value, pandas.Interval):
            return "interval", (str(value), value.left, value.right, value.closed)
    for tag, (kind, split, _) in _STANDARD.items():
        if isinstance(value, kind):
            return tag, split(value)
    return None


def from_parts(tag: str, parts: Any) -> Any:
    """Undo `as_parts`. Where pandas is not installed, its values come back as their text."""
    if tag not in ("period", "interval"):
        return _STANDARD[tag][2](parts)
    try:
        pandas = import_module("pandas")
    except ImportError:
        return str(parts[0])
    if tag == "period":
        return pandas.Period(ordinal=parts[1], freq=parts[2])
    left, right = pandas.Series(parts[1:3]).tolist()  # Moments and durations become pandas' own.
    return pandas.Interval(left, right, parts[3])
