"""Values and names that differ only in how they were typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})

_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]{0,12})?")
_QUOTED = re.compile("""(["'\u2018\u201c])(.*)(?:\\1|[\u2019\u201d])""")
_JOINERS = re.compile(r"[\s_.()\[\]]|-(?=\w)")
_ORNAMENTS = re.compile(r"(?<![\d\s_])[\s_]+|(?<=\d)[\s_]++(?!\d)|(?<=[^\W\d])(-(?=[^\W\d])|\.$)")


def as_level(cell: Any) -> str:
    """Spell a category. 2 and 2.0 are one level, since a missing cell turns integers to floats."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return bool(cell == "" if isinstance(cell, str) else cell != cell)


def bare_name(name: str) -> str:
    """A column's name on one line, without quotes."""
    name = " ".join(filter(None, map(str.strip, name.split("\n"))))
    quoted = _QUOTED.fullmatch(name)
    return quoted[2].strip() if quoted else name


@lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    """A name without its letter case, quotes and ways of joining words."""
    return _JOINERS.sub("", unicodedata.normalize("NFKC", bare_name(name)).casefold())


def matching(name: str, names: Sequence[str]) -> str | None:
    """The column spelt as `name`, or else the only one that is spelt nearly so."""
    if name in names:
        return name
    key = folded(name)
    near = [other for other in names if key and folded(other) == key]
    return near[0] if len(near) == 1 else None


def respellings(found: Iterable[str], known: Iterable[str]) -> dict[str, str | None]:
    """For each of `found`, the only known value that is another spelling of it, or None."""
    only = {key: values[0] for key, values in _by_essence(known).items() if len(values) == 1}
    return {value: only.get(_essence(value)) for value in found}


def lookalikes(values: Iterable[str]) -> list[list[str]]:
    """The groups of values that are spellings of one another."""
    return [alike for alike in _by_essence(values).values() if len(alike) > 1]


def _by_essence(values: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[_essence(value)].append(value)
    return groups


@lru_cache(maxsize=2**14)
def _essence(value: str) -> str:
    """A value without its case and spacing, or the zeros that spreadsheets add and remove."""
    value = unicodedata.normalize("NFKC", value).casefold().strip().removesuffix(" 00:00:00")
    if _NUMBER.fullmatch(value):
        return f"{Decimal(value).normalize() + 0:f}"
    return _ORNAMENTS.sub("", value)
