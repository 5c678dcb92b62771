"""Values that differ only in how they were typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.0*)?")
_ORNAMENTS = re.compile(r"(?<![\d\s_])[\s_]+|(?<=\d)[\s_]++(?!\d)|(?<=[^\W\d])(-(?=[^\W\d])|\.$)")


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


def _essence(value: str) -> str:
    """A value without its case and spacing, or the zeros that spreadsheets add and remove."""
    value = unicodedata.normalize("NFKC", value).casefold().strip()
    return str(int(float(value))) if _WHOLE_NUMBER.fullmatch(value) else _ORNAMENTS.sub("", value)
