"""A tree's branches in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.walk import ALL_PRESENT
from foldwise.data.table import Column, Schema
from foldwise.runtime.arrays import Bools, Ints
from foldwise.schema.notation import spell

_MOST_OTHER_LEVELS = 8


class Branch(NamedTuple):
    """Rows of `parent` that meet `condition` reach `node`, which is `depth` splits down."""

    node: int
    parent: int
    depth: int
    condition: str


class _Reach(NamedTuple):
    """What a column can hold in a node: these levels, and perhaps a missing value."""

    levels: Ints
    missing: bool


def outline(
    tree: Trees, is_joint: Bools, schema: Schema, had_missing: Bools, max_depth: int | None = None
) -> Iterator[Branch]:
    """Yield every branch, depth first. It mentions missing values only where training met some."""
    known: dict[int, _Reach] = {}
    waiting = [(Branch(0, -1, 0, ""), known)]
    while waiting:
        branch, known = waiting.pop()
        if branch.node:
            yield branch
        position = int(tree.column[branch.node])
        if position == LEAF or branch.depth == max_depth:
            continue
        column = schema.columns[position]
        anything = _Reach(np.arange(len(column.levels)), bool(had_missing[position]))
        ends = _ends(tree, is_joint, branch.node, column, known.get(position, anything))
        for end, reach, condition in reversed(ends):
            below = Branch(end, branch.node, branch.depth + 1, condition)
            waiting.append((below, known | {position: reach}))


def number_text(column: Column, value: float) -> str:
    """A threshold. Between whole days, the earlier one decides the same."""
    is_day = column.kind == "date" and not column.has_time_of_day
    return spell(column, value // 1 if is_day else value, 12)


def levels_text(column: Column, levels: Ints) -> str:
    names = ", ".join(column.levels[level] for level in levels)
    return f"{column.name} = {names}" if len(levels) == 1 else f"{column.name} in {{{names}}}"


def _ends(
    tree: Trees, is_joint: Bools, node: int, column: Column, reach: _Reach
) -> list[tuple[int, _Reach, str]]:
    """Where a node's split ends, what the column holds there, and that in words."""
    if column.kind != "categorical":
        return _number_ends(tree, node, column, reach)
    ends, waiting = [], [(node, reach)]
    while waiting:
        at, (levels, missing) = waiting.pop()
        if at != node and not is_joint[at]:
            ends.append((at, _Reach(levels, missing)))
            continue
        left, goes_left = int(tree.link[at]), np.isin(levels, tree.levels_left(at))
        waiting.append(
            (left + 1, _Reach(levels[~goes_left], missing and not tree.missing_left[at]))
        )
        waiting.append((left, _Reach(levels[goes_left], missing and bool(tree.missing_left[at]))))
    rest = ends[-1][0]  # The rightmost branch also takes the levels that the node never met.
    worded = []
    for end, (levels, missing) in sorted(ends, key=lambda end: _reading_order(end[1].levels)):
        if not len(levels):
            condition = f"{column.name} is missing"
        elif end == rest and len(levels) > _MOST_OTHER_LEVELS:
            condition = _or_missing(f"{column.name} is anything else", missing)
        else:
            condition = _or_missing(levels_text(column, levels), missing)
        worded.append((end, _Reach(levels, missing), condition))
    return sorted(
        worded, key=lambda end: end[0] == rest and len(end[1].levels) > _MOST_OTHER_LEVELS
    )


def _or_missing(condition: str, takes_missing: bool) -> str:
    return f"{condition} or missing" if takes_missing else condition


def _reading_order(levels: Ints) -> float:
    return levels[0] if len(levels) else np.inf


def _number_ends(
    tree: Trees, node: int, column: Column, reach: _Reach
) -> list[tuple[int, _Reach, str]]:
    left, threshold = int(tree.link[node]), tree.threshold[node]
    missing = [reach.missing and bool(tree.missing_left[node]) == side for side in (True, False)]
    if threshold == ALL_PRESENT:
        tests = ["is present", "is missing"]
    else:
        limit = number_text(column, threshold)
        tests = [
            _or_missing(f"{sign} {limit}", is_missing)
            for sign, is_missing in zip(("<=", ">"), missing, strict=True)
        ]
    return [
        (left + side, reach._replace(missing=missing[side]), f"{column.name} {tests[side]}")
        for side in (0, 1)
    ]
