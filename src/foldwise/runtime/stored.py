"""Marks the records that a model file may hold."""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np

Record = TypeVar("Record")

STORED_TYPES: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def stored(cls: type[Record]) -> type[Record]:
    """Make `cls` a frozen dataclass that the model file can hold.

    Its name and field names are part of the file format: a new field needs a default. Fields
    are arrays, scalars, Literals, other stored records, and tuples or unions of these. Loading
    checks each value against its annotation, an array's dtype included.
    """
    STORED_TYPES[cls.__name__] = cls
    return dataclass(frozen=True, eq=False)(cls)


def require(condition: Any, what: str) -> None:
    """Kernels do not check bounds, so a loaded record must prove its shapes and indices."""
    if not condition:
        raise ValueError(what)


def all_within(indices: np.ndarray, low: int, stop: int) -> bool:
    return bool(indices.size == 0 or (indices.min() >= low and indices.max() < stop))
