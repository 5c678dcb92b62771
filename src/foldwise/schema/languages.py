"""The words in dates: each language's, from Babel, and the names of time zones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

ENGLISH = "en"
WORD = r"[^\W\d_][^\d\s!-@\[-`\u2019\u060c]*"  # With the vowel signs that are no letters to Python.

_INNER_DOT = re.compile(r"(?<=[^\W\d])\.(?: ?(?=m\b)|(?=[^\W\d]))")  # As in p.m.
_ACCENT = re.compile("[\u0300-\u036f\u200e\u200f]")
# Ordinals' endings, and words before or after a time, which Babel's patterns lack.
_LINKS = "st nd rd th of at er o a as las la alle um uhr om kl klo h \u0432 \u043e"
_OLDER_NAMES = {"de": {"mrz": 3, "jan": 1, "janner": 1}}  # Windows' and Austria's.
# Where two zones share an abbreviation, it means the later.
_ZONES = (
    *("Asia/Jerusalem", "Asia/Kolkata", "Asia/Karachi", "Asia/Jakarta", "Asia/Hong_Kong"),
    *("Asia/Seoul", "Asia/Tokyo", "Australia/Perth", "Australia/Adelaide", "Australia/Sydney"),
    *("Pacific/Auckland", "Africa/Lagos", "Africa/Nairobi", "Africa/Johannesburg", "UTC"),
    *("Europe/Moscow", "Europe/Athens", "Europe/Paris", "Europe/Lisbon", "Europe/London"),
    *("Pacific/Honolulu", "America/Anchorage", "America/Halifax", "America/Los_Angeles"),
    *("America/Denver", "America/Chicago", "America/New_York"),
)


class DateWords(NamedTuple):
    """A language's words in dates, with English beside them.

    halves : for the morning 0, and for the afternoon 12.
    known : those, the months, and words that add nothing, such as weekdays.
    """

    months: dict[str, int]
    halves: dict[str, int]
    known: set[str]


def bare(text: str) -> str:
    """Text without case, accents, or dots inside its words."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _INNER_DOT.sub("", text.casefold())


def words_in(text: str) -> list[str]:
    return re.findall(WORD, bare(text))


@cache
def date_words(language: str) -> DateWords:
    from babel import Locale  # Dates of digits alone never need it.
    from babel.dates import format_date

    locale, meanings, known = Locale.parse(language), defaultdict(set), {*_LINKS.split()}
    names = list(_names(locale.months))
    for length in ("medium", "long"):  # Some languages join a name to the word before it.
        written = [words_in(format_date(date(2023, n, 1), length, locale)) for n in range(1, 13)]
        for number, words in enumerate(written, 1):
            names += [(number, word) for word in words if not all(word in w for w in written)]
    for day in range(1, 8):
        known.update(words_in(format_date(date(2023, 1, day), "full", locale)))
    for number, name in names:
        known.update(words := words_in(name))
        if words and not any(map(str.isdigit, name)):  # Or the number says which month it is.
            for n_letters in range(min(3, len(words[-1])), len(words[-1]) + 1):
                meanings[words[-1][:n_letters]].add(number)
    months = {word: min(numbers) for word, numbers in meanings.items() if len(numbers) == 1}
    months |= _OLDER_NAMES.get(language, {})
    periods = _names(locale.day_periods)
    halves = {bare(n).strip("."): 12 * (key == "pm") for key, n in periods if key in ("am", "pm")}
    known.update(word for _, name in _names(locale.days) for word in words_in(name))
    for formats in (locale.date_formats, locale.time_formats, locale.datetime_formats):
        for pattern in formats.values():  # Letters are fields, unless they are in quotes.
            known.update(words_in(re.sub(r"'([^']*)'|[A-Za-z]", r" \1 ", str(pattern))))
    english = DateWords({}, {}, set()) if language == ENGLISH else date_words(ENGLISH)
    months, halves = english.months | months, english.halves | halves
    return DateWords(months, halves, {*known, *months, *halves, *english.known})


@cache
def languages() -> list[str]:
    """The official languages of the world, the most widespread first."""
    from babel import localedata
    from babel.core import get_global
    from babel.languages import get_official_languages

    places = get_global("territory_languages")
    official = Counter(
        language.partition("_")[0]
        for place in places
        for language in get_official_languages(place, de_facto=True)
    )
    found = [language for language, _ in official.most_common() if localedata.exists(language)]
    return [ENGLISH, *(language for language in found if language != ENGLISH)]


def zone_offset(name: str, clock: datetime) -> timedelta | None:
    """How far a zone such as CET or Europe/Paris is ahead of UTC, if it is known."""
    if "/" not in name:
        return _abbreviations().get(name)
    try:
        return ZoneInfo(name).utcoffset(clock)
    except (KeyError, ValueError, OSError):
        return None


@cache
def _abbreviations() -> dict[str | None, timedelta | None]:
    days = (datetime(2024, month, 1, tzinfo=ZoneInfo(zone)) for zone in _ZONES for month in (1, 7))
    return {day.tzname(): day.utcoffset() for day in days}


def _names(table: Mapping) -> Iterator[tuple]:
    """The names in one of Babel's tables, in full and abbreviated, each with its key."""
    for widths in table.values():
        for width in ("wide", "abbreviated"):
            yield from widths[width].items()
