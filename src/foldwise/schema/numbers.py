"""Numbers, times of day and durations as people write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import time, timedelta
from decimal import Decimal
from math import nan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldwise.runtime.arrays import Floats

NUMBER_TYPES = (Real, Decimal, np.bool_)
HOURS, DAYS, PERCENT = "h:m", "days", "%"
POINTS = "% points"
"""The unit of a column in which 5% is 5. In one of `PERCENT`, it is 0.05."""

# For a unit, another that its cells may come in, and the size of each.
_CONVERSIONS = {HOURS: (DAYS, 86_400, 3600), DAYS: (HOURS, 3600, 86_400), POINTS: (PERCENT, 100, 1)}

_PLAIN = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)", re.I)
_FORMS = {
    ".": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[, ']\d{2,3})*[, ']\d{3}|\d*)(?:\.\d*)?(?:[eE].*)?"),
    ",": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:[eE].*)?"),
}
_AS_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")
_MONEY = r"(?:US|[ACRS]|AU|CA|HK|NZ|MX)?\$|[£¥\u20a0-\u20bf฿]"
_CURRENCY = re.compile(rf"^([-+(]?)({_MONEY}|(?:USD|EUR|GBP|CHF)(?= )) ?|\s?({_MONEY})(\)?)$")
_LIMIT = re.compile(r"(?:[<>]=?|[\u2264\u2265\uff1c\uff1e])\s?([^<>]+)|([^+]*\d)\+")
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_UNIT = re.compile(
    r"(?<=\d)(?:\s?(%)|\s((?:[^\W\d_]|°)(?:[^\W\d_]|[/²³]){0,5})|([kcm]?[gml]|°[CF]))$"
)
_CLOCK = re.compile(
    r"(?:1899-12-3[01] |1900-01-(?P<sheet_days>\d\d) "  # A sheet counts time from day zero.
    r"|(?P<days>-?\d{1,6}) days?,? \+?)?"
    r"(?P<sign>-)?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?",
    re.I,
)
_ISO_DURATION = re.compile(
    r"(-)?P(?=.*\d[DHMS])(?:(\d{1,6})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,6})M)?(?:(\d{1,9}\.?\d*)S)?)?"
)
_LONGEST = 400  # No float needs more characters.
_FEWEST_FOR_POLARS = 500


class Figure(NamedTuple):
    """A cell's number by a decimal point and by a decimal comma, with NaN where it has none."""

    by_point: float
    by_comma: float
    unit: str | None = None
    currency: str | None = None
    is_limit: bool = False  # As <0.2 or 90+ is.


@dataclass
class Figures:
    """The figures of many cells. The other fields give the positions that have each trait."""

    by_point: Floats
    by_comma: Floats
    units: dict[str, list[int]] = field(default_factory=dict)
    currencies: dict[str, list[int]] = field(default_factory=dict)
    limits: list[int] = field(default_factory=list)

    def discard(self, positions: Any) -> None:
        self.by_point[positions] = self.by_comma[positions] = nan

    def convert(self, unit: str | None) -> None:
        """Express in `unit` the cells whose own unit converts to it."""
        other, before, after = _CONVERSIONS.get(unit or "", ("", 1, 1))
        if unit and (positions := self.units.pop(other, None)):
            for values in (self.by_point, self.by_comma):
                values[positions] = np.round(values[positions] * before, 6) / after
            self.units.setdefault(unit, []).extend(positions)


_NO_FIGURE = Figure(nan, nan)


def is_number(cell: Any) -> bool:
    return isinstance(cell, NUMBER_TYPES) and not isinstance(cell, np.timedelta64)


def figures(cells: Sequence[Any], exact: bool = False) -> Figures:
    """Read each cell as `figure` does."""
    found = Figures(np.full(len(cells), nan), np.full(len(cells), nan))
    rest: Iterable[int] = range(len(cells))
    if len(cells) >= _FEWEST_FOR_POLARS and not exact:
        rest = _read_simple(cells, found)
    for at in rest:
        found.by_point[at], found.by_comma[at], unit, currency, is_limit = figure(cells[at], exact)
        if is_limit:
            found.limits.append(at)
        if unit:
            found.units.setdefault(unit, []).append(at)
        if currency:
            found.currencies.setdefault(currency, []).append(at)
    return found


def figure(cell: Any, exact: bool = False) -> Figure:
    """Read one cell. If `exact`, a plain 1.250 has a decimal point. 5% is 0.05."""
    if not isinstance(cell, str):
        return _of_object(cell)
    text = cell.strip()
    if len(text) > _LONGEST:
        return _NO_FIGURE
    if _PLAIN.fullmatch(text):
        value = float(text)
        return Figure(value, value if exact or "." not in text else _number(text, ","))
    if limit := _LIMIT.fullmatch(text):
        number = figure(limit[1] or limit[2], exact)
        return _NO_FIGURE if number is _NO_FIGURE else number._replace(is_limit=True)
    if ":" in text or text.startswith(("P", "-P")):
        return _of_time(text)
    unit = currency = None
    if found := _UNIT.search(text):
        text, unit = text[: found.start()], found[found.lastindex or 0]
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    if found := _CURRENCY.search(text):
        text, currency = _CURRENCY.sub(r"\1\4", text).strip(), found[2] or found[3]
    if found := _NEGATIVE.fullmatch(text):
        text = "-" + (found[1] or found[2]).strip()
    hundredths = unit == PERCENT
    by_point, by_comma = _number(text, ".", hundredths), _number(text, ",", hundredths)
    if by_point != by_point and by_comma != by_comma:
        return _NO_FIGURE
    return Figure(by_point, by_comma, unit, currency)


def _number(text: str, decimal: str, hundredths: bool = False) -> float:
    if not _FORMS[decimal].fullmatch(text):
        return nan
    plain = text.translate(_AS_PLAIN[decimal])
    if not _PLAIN.fullmatch(plain):
        return nan
    if hundredths and "e" not in plain.lower():
        return float(plain + "e-2")  # Unlike 12.3 / 100, this is the very float 0.123.
    return float(plain) / 100 if hundredths else float(plain)


def _of_object(cell: Any) -> Figure:
    if isinstance(cell, time):
        seconds = 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
        return _of_seconds(seconds, HOURS)
    if isinstance(cell, np.timedelta64):
        return _of_seconds(float(cell / np.timedelta64(1, "s")), DAYS)
    if isinstance(cell, timedelta):
        return _of_seconds(cell.total_seconds(), DAYS)
    try:
        return Figure(float(cell), float(cell)) if isinstance(cell, NUMBER_TYPES) else _NO_FIGURE
    except OverflowError:
        return _NO_FIGURE


def _of_time(text: str) -> Figure:
    if found := _ISO_DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        return _of_seconds(-seconds if found[1] else seconds, DAYS)
    if not (found := _CLOCK.fullmatch(text)):
        return _NO_FIGURE
    hours = int(found["hours"])
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] in "pP")
    seconds = float((found["seconds"] or "0").replace(",", "."))
    days = int(found["days"] or found["sheet_days"] or 0)
    seconds += 60 * (int(found["minutes"]) + 60 * (hours + 24 * days))
    return _of_seconds(-seconds if found["sign"] else seconds, DAYS if found["days"] else HOURS)


def _of_seconds(seconds: float, unit: str) -> Figure:
    value = seconds / (3600 if unit == HOURS else 86_400)
    return Figure(value, value, unit)


def _read_simple(cells: Sequence[Any], found: Figures) -> list[int]:
    """Read the commonest forms in bulk, and return the positions of the other cells."""
    text = pl.Series([cell if type(cell) is str else "" for cell in cells], dtype=pl.String)
    bare = text.str.replace(r"^(-?)[$€£]|^(.*[0-9]) ?[$€£]$", "${1}${2}")
    simple = np.zeros(len(cells), dtype=bool)
    for readings, mark, other in ((found.by_point, ".", ","), (found.by_comma, ",", ".")):
        whole = f"[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}}){{1,9}}|[0-9]{{1,40}}"
        fits = bare.str.contains(f"^-?(?:{whole})(?:[{mark}][0-9]{{1,40}})?$")
        plain = bare.filter(fits).str.replace_many([other, mark], ["", "."])
        readings[fits.to_numpy()] = plain.cast(pl.Float64).to_numpy()
        simple |= fits.to_numpy()
    for sign in "$€£":
        if positions := np.flatnonzero(
            simple & text.str.contains(sign, literal=True).to_numpy()
        ).tolist():
            found.currencies[sign] = positions
    return np.flatnonzero(~simple).tolist()
