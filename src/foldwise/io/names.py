"""Naming columns, and finding the one that a user or a model means."""

import re
from collections.abc import Container, Sequence

from foldwise.data.spelling import bare_name, matching
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.runtime.messages import shortened, suggestion


def numbered(position: int) -> str:
    return f"column_{position + 1}"


def unused(name: str, *taken: Container[str]) -> str:
    while any(name in names for names in taken):
        name += "_"
    return name


def distinct_names(context: ReadContext, header: Sequence[str | None]) -> list[str]:
    names = [bare_name(cell or "") or numbered(position) for position, cell in enumerate(header)]
    taken = set(names)
    copies: dict[str, int] = {}
    for position, name in enumerate(list(names)):
        copies[name] = copies.get(name, 0) + 1
        if copies[name] > 1:
            new = unused(f"{name}_{copies[name]}", taken)
            names[position] = new
            taken.add(new)
            context.note(
                "repeated_name",
                new,
                f"More than one column is named {shortened(name)!r}, so column {position + 1} "
                f"is called {shortened(new)!r}.",
            )
    return names


def usable(batch: RawBatch, context: ReadContext) -> RawBatch:
    """Polars takes a name such as ^a$ for a pattern, even inside a single column's methods."""
    names = batch.frame.columns
    renaming = {name: unused(name, names) for name in names if name[:1] + name[-1:] == "^$"}
    if not renaming:
        return batch
    for name, new in renaming.items():
        context.note("renamed", new, f"Column {shortened(name)!r} is called {shortened(new)!r}.")
    return batch.renamed([renaming.get(name, name) for name in names])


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
