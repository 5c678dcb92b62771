"""Marks the records that a model file may hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numpy as np

Record = TypeVar("Record")
Migration = Callable[[dict[str, Any]], dict[str, Any]]


class WireFormat(NamedTuple):
    """How one class is written in a model file. `fields` maps attributes to wire names."""

    record_type: type
    name: str
    fields: dict[str, str]
    migrate: Migration | None


BY_NAME: dict[str, WireFormat] = {}
BY_TYPE: dict[type, WireFormat] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def stored(
    name: str, *, wire_names: Mapping[str, str] | None = None, migrate: Migration | None = None
) -> Callable[[type[Record]], type[Record]]:
    """Make a class a frozen dataclass that model files hold under `name`, which never changes.

    Fields are arrays, scalars, Literals, other stored records, and tuples or unions of these.
    Loading checks each value against its annotation, an array's dtype included. A new field
    needs a default.

    wire_names : the name in files of each field that the source has since renamed.
    migrate : turns the fields read from a file, by wire name, into today's. It is given files of
        every age, and what it returns is checked.
    """

    def register(cls: type[Record]) -> type[Record]:
        record: Any = dataclass(frozen=True, eq=False)(cls)
        names = {field.name: field.name for field in fields(record)} | dict(wire_names or {})
        if len(set(names.values())) != len(names) or len(names) != len(fields(record)):
            raise TypeError(f"wire_names must give fields of {cls.__name__} distinct names.")
        # A module that is reloaded, as notebooks do, defines the same class again.
        if name in BY_NAME and (other := _path(BY_NAME[name].record_type)) != _path(cls):
            raise TypeError(f"{_path(cls)} cannot take the wire name {name!r}: {other} has it.")
        BY_NAME[name] = BY_TYPE[cls] = WireFormat(cls, name, names, migrate)
        return record

    if not isinstance(name, str):
        raise TypeError('A stored class needs a wire name, as in @stored("Name").')
    return register


def retired(name: str) -> None:
    """Let a record of older files load as a dict of its fields, for its owner's `migrate`."""
    BY_NAME[name] = WireFormat(dict, name, {}, None)


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def require(condition: Any, what: str) -> None:
    """Kernels do not check bounds, so a loaded record must prove its shapes and indices."""
    if not condition:
        raise ValueError(what)


def all_within(indices: np.ndarray, low: int, stop: int) -> bool:
    return bool(indices.size == 0 or (indices.min() >= low and indices.max() < stop))
