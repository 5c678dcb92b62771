"""Monotone constraints: reading `monotonic_cst`, and making a grown tree obey it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.classifiers.trees.walk import ALL_PRESENT, LEAF
from foldwise.data.table import Schema
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.messages import counted, listed, suggestion


def _holds_signs(value: Any) -> bool:
    signs = list(value.values()) if isinstance(value, Mapping) else value
    signs = np.asarray(signs, dtype=object)
    return signs.ndim == 1 and all(np.isscalar(sign) and sign in (-1, 0, 1) for sign in signs)


MONOTONIC_CST = rules.NONE | rules.Rule(
    "-1, 0 or 1 for each column, in a list or in a dict by column name", _holds_signs
)


def column_directions(monotonic_cst: Any, schema: Schema, n_classes: int) -> Ints:
    """1 where the second class's probability may only rise with a column, -1 fall, and else 0."""
    if monotonic_cst is None:
        return np.zeros(len(schema), np.int64)
    if isinstance(monotonic_cst, Mapping):
        if monotonic_cst and not schema.named:
            raise ValueError(
                "monotonic_cst is a dict, but the columns have no names. Pass a dataframe, or a "
                "list with -1, 0 or 1 for each column."
            )
        for name in monotonic_cst:
            if name not in schema.names:
                raise ValueError(
                    f"monotonic_cst names {name!r}, which is not a column. "
                    f"{suggestion(name, schema.names)}"
                )
        monotonic_cst = [monotonic_cst.get(name, 0) for name in schema.names]
    directions = np.array(monotonic_cst, dtype=np.int64)
    if len(directions) != len(schema):
        raise ValueError(
            f"monotonic_cst has {counted(len(directions), 'entry', 'entries')} for "
            f"{counted(len(schema), 'column')}. Give one for each column, with 0 for no constraint."
        )
    if unordered := [schema.names[at] for at in np.flatnonzero(directions * schema.categorical)]:
        raise ValueError(
            f"monotonic_cst constrains {listed(unordered)}, but categories have no order. Code "
            "them as numbers, or drop the constraint."
        )
    if directions.any() and n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs two classes, and there are {n_classes:,}. Set one class against "
            "the rest, or drop the constraint."
        )
    return directions


@borrowing_kernel
def clip_shares(
    column: Ints32,
    link: Ints32,
    threshold: Floats,
    directions: Ints,
    shares: Floats,
    bounds: Floats,
) -> None:
    """Clip one tree's nodes' `shares` of the second class, so that any pruning of it is monotone.

    A split of a constrained column, whose children's shares must already be in order, holds each
    side's descendants to its own side of their midpoint. `bounds` is (nodes, 2) scratch.
    """
    bounds[0, 0], bounds[0, 1] = 0.0, 1.0
    for node in range(len(column)):
        if column[node] == LEAF:
            continue
        left, low, high = link[node], bounds[node, 0], bounds[node, 1]
        for child in range(left, left + 2):
            shares[child] = min(max(shares[child], low), high)
            bounds[child, 0], bounds[child, 1] = low, high
        direction = directions[column[node]]
        if direction and threshold[node] != ALL_PRESENT:
            lower, upper = left + (direction < 0), left + (direction > 0)
            middle = (shares[lower] + shares[upper]) / 2
            bounds[lower, 1] = bounds[upper, 0] = middle
            shares[lower] = min(shares[lower], middle)  # Against rounding in the search.
            shares[upper] = max(shares[upper], middle)
