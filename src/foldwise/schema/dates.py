"""Dates as people write them, read as days since 1970 by the clock that they show."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.data.table import Notation
from foldwise.runtime.arrays import Floats
from foldwise.schema.languages import (
    ENGLISH,
    WORD,
    DateWords,
    bare,
    date_words,
    languages,
    words_in,
    zone_offset,
)

ORDERS = ("dmy", "mdy")
SERIAL = "serial"
EPOCH = datetime(1970, 1, 1)

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)|(?:19|20)\d\d[01]\d[0-3]\d(?:T.*)?$")
_TIME = re.compile(
    r"(?:(?<![\d:])T?(?=\d\d?\s?[:h時时시])|(?<=\d{4})[ :]|(?<=klo |kl\. ))"  # Some write 14.30.
    r"(?P<hour>[01]?\d|2[0-3])(?:[:.]|\s?[h時时시]\s?)(?P<minute>[0-5]\d)(?![\d/])"
    r"(?:(?:[:.]|[分분]\s?)(?P<second>[0-5]\d(?:[.,]\d+)?))?[分분秒초]?"
    r"(?P<half>\s?(?i:[ap]\.? ?m\b\.?))?\s?(?P<zone>Z\b|[A-Z]\w+/[\w/]+|UTC|[A-Z]{1,4}[TK]\b)?"
    r"\s?(?:(?P<sign>[-+\u2212])(?P<zone_hour>[01]?\d):?(?P<zone_minute>[0-5]\d)?\b)?"
    r"(?:\s?[(\[].*[)\]])?"
)
_TOKEN = re.compile(rf"\d+|{WORD}|[^-/.,\s'\u2019\u060c]")
# Looking a word up in every language is slow, and "18 bis 24" is no date.
_MAY_BE_FOREIGN = re.compile(r"\b(?:19|20)\d\d(?!\d)|\d[-/.] ?[^\W\d]{3}|\d [^\W\d]{4,}\.? \d")
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/m](?P<month>\d\d)",
        rf"{_YEAR}年(?P<month>\d\d?)月",
        rf"(?P<month>\d\d|\d(?=/))[-/]{_YEAR}",
        rf"{_YEAR}[- ]?(?:q(?P<quarter>[1-4])|w(?P<week>\d\d))",
        rf"q(?P<quarter>[1-4])[-/ ]{_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)/\d{{4}}-\d\d-\d\d",  # A week, to pandas.
    )
]
_VERSION = re.compile(r"(?:\d|1[0-2])\.(?:\d|[1-9]\d)\.\d\d?")
_DAY, _MICROSECONDS_A_DAY = timedelta(days=1), 86_400_000_000
_SERIAL_OF_1970, _DAYS_TO_2100 = 25_569, 47_481
_LONGEST = 100
_PLAIN = Notation("")


class Moment(NamedTuple):
    """A cell's clock with the day first and with the month first, in days; NaN for none.

    offset : how far that clock is ahead of UTC, if the cell says.
    short_year : its year, if it has only two digits.
    """

    by_day: float = nan
    by_month: float = nan
    offset: float = nan
    short_year: float = nan


@dataclass
class DateReadings:
    """The fields of `Moment` for many cells."""

    by_day: Floats
    by_month: Floats
    offsets: Floats
    short_years: Floats

    def in_order(self, order: str | None) -> Floats:
        """The days by an order. Without one, no cell has two readings."""
        if order is None:
            return np.fmax(self.by_day, self.by_month)
        return self.by_day if order == "dmy" else self.by_month


class _Day(NamedTuple):
    """The part of a cell beside its time. `half` is the hours that a word for a.m. or p.m. adds."""

    by_day: float = nan
    by_month: float = nan
    short_year: float = nan
    half: int | None = None


def moments(cells: Sequence[Any], notation: Notation) -> DateReadings:
    """Read each cell by the notation's pattern if that fits, or else as `moment` does."""
    found = DateReadings(*np.array([moment(cell, notation) for cell in cells]).reshape(-1, 4).T)
    if "%" in (pattern := notation.date_format or ""):
        patterned, order = _by_pattern(cells, pattern, notation.first_year), order_of(pattern)
        fits = ~np.isnan(patterned.by_day)
        ours, other = (found.by_day, found.by_month)[:: -1 if order == "mdy" else 1]
        np.copyto(
            other, patterned.by_day, where=fits & (ours != patterned.by_day) if order else fits
        )
        np.copyto(ours, patterned.by_day, where=fits)
        np.copyto(found.offsets, patterned.offsets, where=fits)
        np.copyto(found.short_years, patterned.short_years, where=fits)
    return found


def moment(cell: Any, notation: Notation = _PLAIN) -> Moment:
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, str) and _ISO.match(cell := cell.strip()):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    if isinstance(cell, date):
        offset = cell.utcoffset() if isinstance(cell, datetime) else None
        return Moment(days := _days(cell), days, nan if offset is None else offset / _DAY)
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return Moment()
    clock = _TIME.search(cell)
    rest = f"{cell[: clock.start()]} {cell[clock.end() :]}".strip() if clock else cell
    day = _day(rest, notation.language, notation.first_year)
    if clock is None or (isnan(day.by_day) and isnan(day.by_month)):
        return Moment(day.by_day, day.by_month, nan, day.short_year)
    half = 12 * ("p" in clock["half"].lower()) if clock["half"] else day.half
    hour = int(clock["hour"]) if half is None else int(clock["hour"]) % 12 + half
    seconds = float((clock["second"] or "0").replace(",", "."))
    micros = 60_000_000 * (60 * hour + int(clock["minute"])) + round(1e6 * seconds)
    by_day, by_month = (
        nan if isnan(days) else (int(days) * _MICROSECONDS_A_DAY + micros) / _MICROSECONDS_A_DAY
        for days in day[:2]
    )
    return Moment(by_day, by_month, _offset(clock, np.fmax(by_day, by_month)), day.short_year)


def looks_like_dates(sample: Sequence[Any]) -> bool:
    """Whether most cells are dates, leaving aside what may as well be numbers or versions."""
    texts = [cell.strip() for cell in sample if isinstance(cell, str)]
    n_spans = sum(text.startswith(("1899-12-3", "1900-01-")) for text in texts)  # A sheet's times.
    if texts and (n_spans > 0.9 * len(texts) or all(map(_VERSION.fullmatch, texts))):
        return False
    dated = (cell for cell in sample if not (isinstance(cell, str) and cell.strip().isdigit()))
    return 3 * sum(not all(map(isnan, moment(cell)[:2])) for cell in dated) >= len(sample)


def language_of(cells: Sequence[Any]) -> str:
    """The first language that knows most of the words in some dates."""
    words = [words_in(_TIME.sub(" ", cell)) for cell in cells if isinstance(cell, str)]
    if not any(words):
        return ENGLISH

    def n_known(language: str) -> int:
        return sum(map(date_words(language).known.issuperset, words))

    return ENGLISH if n_known(ENGLISH) >= 0.95 * len(words) else max(languages(), key=n_known)


def first_year_for(short_years: Floats) -> int:
    """The first of the hundred years that two-digit years are taken from.

    It keeps the column's years together, and near the present, but rather before it than after.
    """
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    start = int(years[gaps.argmax()] + np.ceil(gaps.max() / 2)) % 100
    this_year = date.today().year

    def distance(first: int) -> float:
        ahead = first + (short_years - first) % 100 - this_year
        return np.maximum(6 * ahead, -ahead).sum()

    # Where every year occurs there is no gap, and the century ends with the present.
    return min(range(1800 + start, 2100, 100), key=distance) if gaps.max() > 3 else this_year - 99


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
        return float(day.toordinal() - EPOCH.toordinal())
    return (datetime.combine(day.date(), day.time()) - EPOCH) / _DAY


def _offset(clock: re.Match[str], days: float) -> float:
    if clock["sign"]:
        minutes = 60 * int(clock["zone_hour"]) + int(clock["zone_minute"] or 0)
        return (minutes if clock["sign"] == "+" else -minutes) / 1440
    zone = "UTC" if clock["zone"] == "Z" else clock["zone"]
    offset = zone_offset(zone, EPOCH + days * _DAY) if zone else None
    return nan if offset is None else offset / _DAY


@lru_cache(maxsize=2**14)
def _day(text: str, language: str, first_year: int) -> _Day:
    text = bare(text)
    for period in filter(None, (period.fullmatch(text) for period in _PERIODS)):
        return _Day(start := _start_of(period.groupdict()), start)
    tokens = _TOKEN.findall(text)
    numbers = [token for token in tokens if token.isdecimal()]
    words = [token for token in tokens if not token.isdecimal()]
    if not 0 < len(numbers) <= 3 or re.match(r"\d+,\s?\d|\d+ \d+/|-", text):  # 1,2,10 or 5 1/16.
        return _Day()
    if not words or date_words(language).known.issuperset(words):
        return _named_day(text, numbers, words, date_words(language) if words else None, first_year)
    if not _MAY_BE_FOREIGN.search(text) or len(words) > 6 or max(map(len, numbers)) > 4:
        return _Day()
    knowing = (each for each in map(date_words, languages()) if each.known.issuperset(words))
    found = [_named_day(text, numbers, words, each, first_year) for each in knowing]
    found = [day for day in found if not (isnan(day.by_day) and isnan(day.by_month))]
    return found[0] if len({str(day) for day in found}) == 1 else _Day()


def _named_day(
    text: str, numbers: list[str], words: list[str], language: DateWords | None, first_year: int
) -> _Day:
    months = [language.months[word] for word in words if language and word in language.months]
    half = next((language.halves[w] for w in words if language and w in language.halves), None)
    if months and len(numbers) == 1 and (len(numbers[0]) == 4 or re.search(r"\D-\d\d$", text)):
        numbers = ["1", *numbers]
    if len(numbers) != (2 if months else 3):
        return _Day()
    is_year_first = len(numbers[0]) == 4 or "年" in text
    year, *parts = numbers if is_year_first else (numbers[-1], *numbers[:-1])
    if len(year) not in (2, 4) or max(map(len, parts)) > 2:
        return _Day()
    full = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
    first, second = (months[-1], int(parts[0])) if months else map(int, parts)
    by_month = _day_number(full, first, second)
    by_day = by_month if months or is_year_first else _day_number(full, second, first)
    return _Day(by_day, by_month, int(year) if len(year) == 2 else nan, half)


def _start_of(period: dict[str, Any]) -> float:
    year = int(period["year"])
    if period.get("week"):
        try:
            return _days(date.fromisocalendar(year, int(period["week"]), 1))
        except ValueError:
            return nan
    month = int(period.get("month") or 3 * int(period["quarter"]) - 2)
    return _day_number(year, month, int(period.get("day", 1)))


def _day_number(year: int, month: int, day: int) -> float:
    try:
        return _days(date(year, month, day))
    except ValueError:
        return nan


def _by_pattern(cells: Sequence[Any], pattern: str, first_year: int) -> DateReadings:
    text = pl.Series([c.strip() if isinstance(c, str) else None for c in cells], dtype=pl.String)
    no_zone = re.sub(r" ?%[:#]*z", "", pattern)
    try:
        pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.strftime(pattern)  # A bad one raises.
        instants = text.str.to_datetime(pattern, time_unit="us", strict=False)
        clocks = text.str.to_datetime(
            no_zone, time_unit="us", strict=False, exact=no_zone == pattern
        )
    except pl.exceptions.PolarsError:
        raise ValueError(
            f"{pattern!r} is not a date pattern. Give one such as '%d.%m.%Y %H:%M'."
        ) from None

    def in_days(moments: pl.Series) -> Floats:
        return moments.dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY

    none, years = np.full(len(text), nan), clocks.dt.year()
    offsets = none if no_zone == pattern else in_days(clocks) - in_days(instants)
    if "%y" in pattern:
        shifts = first_year + (years - first_year) % 100 - years
        clocks = clocks.dt.offset_by(shifts.cast(pl.String) + "y")
    short_years = (years % 100).cast(pl.Float64).to_numpy() if "%y" in pattern else none
    return DateReadings(in_days(clocks), none, offsets, short_years)
