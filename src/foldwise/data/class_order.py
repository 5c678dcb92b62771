"""The order of classes that lie on a scale, such as low, medium and high."""

from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.labels import label_meaning, matching_codes
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed


def given_order(order: Any) -> list[Any]:
    """Check an order as a user gives it: labels from lowest to highest."""
    if isinstance(order, str | bytes | Set | Mapping) or not np.iterable(order):
        raise ValueError('order is a list of the classes, lowest first, as in ["low", "high"].')
    labels = list(order)
    names = [str(label) for label in labels]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"The order names {listed(twice)} twice. Name each class once.")
    return labels


def declared_order(y: Any, classes: np.ndarray, is_needed: bool) -> list[Any] | None:
    """The order of an ordered pandas categorical; where one `is_needed`, of an Enum or numbers too.

    An Enum is often only a fixed set of names. Two classes need no order, and taking one
    unasked would change which of them is positive.
    """
    dtype: Any = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) and (is_needed or len(classes) > 2):
        steps = list(dtype.categories)
        return None if np.isnan(class_ranks(classes, steps)).any() else steps
    if not is_needed:
        return None
    return list(dtype.categories) if isinstance(dtype, pl.Enum) else natural_order(classes)


def natural_order(classes: np.ndarray) -> list[Any] | None:
    """Numbers by value, even if written as text. Of two classes, either order is as good."""
    values: list[Any] = [label_meaning(label) for label in classes]
    if all(isinstance(value, Decimal) for value in values):
        return [classes[code] for code in sorted(range(len(classes)), key=values.__getitem__)]
    return list(classes) if len(classes) <= 2 else None


def class_ranks(classes: np.ndarray, order: Any = None) -> Floats:
    """Each class's place in `order`, or in the natural one; NaN where it has none.

    A step of the order that is no class still counts in the distance between those around it.
    """
    steps = natural_order(classes) if order is None else order
    if steps is None:
        return np.full(len(classes), np.nan)
    places = matching_codes(classes, np.fromiter(steps, dtype=object))
    return np.where(places < 0, np.nan, places)


def codes_in_order(classes: np.ndarray, order: list[Any]) -> Ints:
    """The positions in `classes` from lowest to highest, refusing an order that lacks any."""
    ranks = class_ranks(classes, order)
    if np.isnan(ranks).any():
        raise ValueError(
            f"The order {listed(order, 12)} lacks {listed(classes[np.isnan(ranks)])}. Name every "
            "class, lowest first, spelt as in the data."
        )
    return np.argsort(ranks, kind="stable")
