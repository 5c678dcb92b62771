"""Naming columns, and finding the one that a user or a model means."""

import re
import unicodedata
from collections.abc import Container, Sequence
from functools import lru_cache

from foldwise.data.files.cells import Cells, Job
from foldwise.runtime.messages import shortened, suggestion

_QUOTED = re.compile("""(["'\u2018\u201c])(.*)(?:\\1|[\u2019\u201d])""")
_JOINERS = re.compile(r"[\s_.()\[\]]|-(?=\w)")


@lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    """A name without its letter case, quotes and ways of joining words."""
    return _JOINERS.sub("", unicodedata.normalize("NFKC", _bare(name)).casefold())


def numbered(position: int) -> str:
    return f"column_{position + 1}"


def unused(name: str, *taken: Container[str]) -> str:
    while any(name in names for names in taken):
        name += "_"
    return name


def distinct_names(job: Job, header: Sequence[str | None]) -> list[str]:
    names = [_bare(cell or "") or numbered(position) for position, cell in enumerate(header)]
    taken = set(names)
    copies: dict[str, int] = {}
    for position, name in enumerate(list(names)):
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            new = unused(f"{name}_{copies[name]}", taken)
            names[position] = new
            taken.add(new)
            job.note(
                "repeated_name",
                new,
                f"More than one column is named {shortened(name)!r}, so column {position + 1} "
                f"is called {shortened(new)!r}.",
            )
    return names


def usable(cells: Cells, job: Job) -> Cells:
    """Polars takes a name such as ^a$ for a pattern, even inside a single column's methods."""
    names = cells.frame.columns
    renaming = {name: unused(name, names) for name in names if name[:1] + name[-1:] == "^$"}
    if not renaming:
        return cells
    for name, new in renaming.items():
        job.note("renamed", new, f"Column {shortened(name)!r} is called {shortened(new)!r}.")
    return cells.renamed([renaming.get(name, name) for name in names])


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
    are_several = all(matching(part, names) for part in str(wanted).split(","))
    remedy = "Repeat the flag for each column." if are_several else suggestion(wanted, names)
    raise ValueError(f"{file} has no column {shortened(str(wanted))!r}. {remedy}")


def _bare(name: str) -> str:
    name = " ".join(filter(None, map(str.strip, name.split("\n"))))
    quoted = _QUOTED.fullmatch(name)
    return quoted[2].strip() if quoted else name
