"""Dates as people write them, read as days since 1970 in UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import isnan, nan
from typing import Any

import numpy as np
import polars as pl

from foldwise.runtime.arrays import Floats

ORDERS = ("dmy", "mdy")
SERIAL = "serial"

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in range(3, 10)
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:T.*)?")
_TIME = re.compile(
    r"[t,\s]\s?(?:at )?(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_DAY = re.compile(
    r"(?:[a-z]{3,9}\.?,? )??"  # A weekday.
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.\s年]+"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s月]+(\d{1,4})[日.,]?"
)
_JOINED = re.compile(r"(\d{1,2})([a-z]{3})(\d{4}|\d\d)")  # As SAS and Stata write it.
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(?:[-/m](?P<month>\d\d)|[- ](?P<name>[a-z]{{3,9}}))",
        rf"{_YEAR}年(?P<month>\d\d?)月",
        rf"(?:(?P<month>\d\d|\d(?=/))[-/]|(?P<name>[a-z]{{3,9}})\.?[-/, ]+){_YEAR}",
        r"(?P<name>[a-z]{3,9})-(?P<year>\d\d)",
        rf"{_YEAR}[- ]?(?:q(?P<quarter>[1-4])|w(?P<week>\d\d))",
        rf"q(?P<quarter>[1-4])[-/ ]{_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)/\d{{4}}-\d\d-\d\d",  # A week, to pandas.
    )
]
_VERSION = re.compile(r"(?:\d|1[0-2])\.(?:\d|[1-9]\d)\.\d\d?")
_EPOCH, _ONE_DAY = datetime(1970, 1, 1), timedelta(days=1)
_SERIAL_OF_1970, _DAYS_TO_2100 = 25_569, 47_481
_LONGEST = 80


def readings(cells: Sequence[Any], pattern: str | None = None) -> tuple[Floats, Floats]:
    """Each cell with the day first and with the month first; NaN where that gives no date."""
    both = np.array([moment(cell) for cell in cells], dtype=np.float64).reshape(-1, 2)
    by_day, by_month = both[:, 0], both[:, 1]
    if pattern and "%" in pattern:
        patterned = _by_pattern(cells, pattern)
        fits, order = ~np.isnan(patterned), order_of(pattern)
        ours, other = (by_month, by_day) if order == "mdy" else (by_day, by_month)
        np.copyto(other, patterned, where=fits & (ours != patterned) if order else fits)
        np.copyto(ours, patterned, where=fits)
    return by_day, by_month


def moment(cell: Any) -> tuple[float, float]:
    """One cell, with the day first and with the month first."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, date):
        return (_days(cell),) * 2
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return nan, nan
    text = cell.strip()
    if _ISO.match(text) or _COMPACT.fullmatch(text):
        try:
            return (_days(datetime.fromisoformat(text)),) * 2
        except ValueError:
            pass
    text, micros = text.lower(), 0
    if clock := _TIME.search(text):
        text, micros = text[: clock.start()], _microseconds(clock)
    by_day, by_month = (
        nan if day is None else (day * 86_400_000_000 + micros) / 86_400_000_000
        for day in _day_numbers(text)
    )
    return by_day, by_month


def looks_like_dates(sample: Sequence[Any]) -> bool:
    """Whether most cells are dates, leaving aside what may as well be numbers or versions."""
    texts = [cell.strip() for cell in sample if isinstance(cell, str)]
    n_spans = sum(text.startswith(("1899-12-3", "1900-01-")) for text in texts)  # A sheet's times.
    if texts and (n_spans > 0.9 * len(texts) or all(map(_VERSION.fullmatch, texts))):
        return False
    dated = (cell for cell in sample if not (isinstance(cell, str) and cell.strip().isdigit()))
    return 2 * sum(not all(map(isnan, moment(cell))) for cell in dated) >= len(sample)


def from_serials(numbers: Floats) -> Floats:
    """Read a spreadsheet's day numbers from 1970 to 2099, to the second."""
    days = numbers - _SERIAL_OF_1970
    days[~((days >= 0) & (days <= _DAYS_TO_2100))] = nan
    return np.round(days * 86_400) / 86_400


def order_of(date_format: str | None) -> str | None:
    """Whether a format has the day or the month first; None if it starts with neither."""
    if date_format in ORDERS:
        return date_format
    first = re.search(r"%-?([bBdemyY])", date_format or "")
    return {"d": "dmy", "e": "dmy", "m": "mdy"}.get(first[1]) if first else None


def _days(day: date) -> float:
    if not isinstance(day, datetime):
        return float(day.toordinal() - _EPOCH.toordinal())
    # Unbound, because pandas' own subtraction overflows on distant dates.
    return datetime.__sub__(day, _EPOCH.replace(tzinfo=UTC) if day.tzinfo else _EPOCH) / _ONE_DAY


def _microseconds(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    zone = 60 * int(clock["zone_hour"] or 0) + int(clock["zone_minute"] or 0)
    minutes = 60 * hour + int(clock["minute"]) + (zone if clock["sign"] == "-" else -zone)
    return 60_000_000 * minutes + round(1e6 * float((clock["second"] or "0").replace(",", ".")))


@lru_cache(maxsize=2**14)
def _day_numbers(text: str) -> tuple[int | None, int | None]:
    if not (parts := _DAY.fullmatch(text) or _JOINED.fullmatch(text)):
        return (_start_of_period(text),) * 2
    a, b, c = (part if part.isdigit() else part[:3] for part in parts.groups())
    if a.isdigit() and len(a) == 4:
        return (_day_number(a, b, c),) * 2
    if not (a.isdigit() and b.isdigit()):
        return (_day_number(c, b, a) if a.isdigit() else _day_number(c, a, b),) * 2
    return _day_number(c, b, a), _day_number(c, a, b)


def _start_of_period(text: str) -> int | None:
    found = next(filter(None, (period.fullmatch(text) for period in _PERIODS)), None)
    if found is None:
        return None
    part = found.groupdict()
    if part.get("week"):
        try:
            return int(_days(date.fromisocalendar(int(part["year"]), int(part["week"]), 1)))
        except ValueError:
            return None
    month = part.get("month") or part.get("name") or str(3 * int(part["quarter"]) - 2)
    return _day_number(part["year"], month, part.get("day", "1"))


def _day_number(year: str, month: str, day: str) -> int | None:
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    try:
        found = date(int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    return int(_days(found)) if len(year) == 4 else None


def _by_pattern(cells: Sequence[Any], pattern: str) -> Floats:
    text = pl.Series([c.strip() if isinstance(c, str) else None for c in cells], dtype=pl.String)
    try:
        pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.strftime(pattern)  # A bad one raises.
        moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise ValueError(
            f"{pattern!r} is not a date pattern. Give one such as '%d.%m.%Y %H:%M'."
        ) from None
    return moments.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400_000_000
