"""Naming columns, and finding the one that a user or a model means."""

import re
import unicodedata
from collections.abc import Sequence

from foldwise.data.files.cells import Job
from foldwise.runtime.messages import shortened, suggestion

_QUOTED = re.compile("""(["'\u2018\u201c])(.*)(?:\\1|[\u2019\u201d])""")
_JOINERS = re.compile(r"[\s_.()\[\]]|-(?=\w)")


def folded(name: str) -> str:
    """A name without its letter case, quotes and ways of joining words."""
    return _JOINERS.sub("", unicodedata.normalize("NFKC", _bare(name)).casefold())


def numbered(position: int) -> str:
    return f"column_{position + 1}"


def distinct_names(job: Job, header: Sequence[str | None]) -> list[str]:
    names = [_bare(cell or "") or numbered(position) for position, cell in enumerate(header)]
    taken = set(names)
    copies: dict[str, int] = {}
    for position, name in enumerate(list(names)):
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            new = f"{name}_{copies[name]}"
            while new in taken:
                new += "_"
            names[position] = new
            taken.add(new)
            job.note(
                "repeated_name",
                new,
                f"More than one column is named {shortened(name)!r}, so column {position + 1} "
                f"is called {shortened(new)!r}.",
            )
    return names


def matching(name: str, names: Sequence[str]) -> str | None:
    """The column spelt as `name`, or else the only one that is spelt nearly so."""
    if name in names:
        return name
    key = folded(name)
    near = [other for other in names if key and folded(other) == key]
    return near[0] if len(near) == 1 else None


def find_column(wanted: str | int, names: Sequence[str], file: str) -> str:
    """Resolve a name, or a position from 1. A column named like a number wins over a position."""
    if isinstance(wanted, str) and (found := matching(wanted, names)) is not None:
        return found
    if re.fullmatch(r"-?[0-9]{1,9}", str(wanted)):
        if 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise ValueError(
            f"{file} has no column {wanted}. Give a name, or a position from 1 to {len(names)}."
        )
    raise ValueError(
        f"{file} has no column {shortened(str(wanted))!r}. {suggestion(wanted, names)}"
    )


def _bare(name: str) -> str:
    name = re.sub(r"\s*\n\s*", " ", name.strip())
    quoted = _QUOTED.fullmatch(name)
    return quoted[2].strip() if quoted else name
