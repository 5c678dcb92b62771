"""Screening cuts as rows join a branch one by one, at a cost that does not grow with the classes.

A row changes only its own class's term in each branch's purity. Such running sums gather rounding,
so they are raised to cover it, and only say which cuts are worth scoring exactly.
"""

from math import log2
from typing import NamedTuple

from numba import int64

from foldwise.classifiers.trees.workspace import ENTROPY, GINI, Limits, Node, Work
from foldwise.runtime.jit.compiling import inline_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from

GINI_SHARE = 1e-9  # Most splits leave the error rate as it was, so Gini decides among them.

_ROUNDING = 1e-9  # Relative. More than running sums can lose.


class RoughSums(NamedTuple):
    """The weight of a branch, whose classes are in `work.left`, and its and the other's terms."""

    weight: float
    inside: float
    outside: float


@inner_kernel
def term(work: Work, weight: float, criterion: int) -> float:
    """What a class of this weight adds to the sum in a branch's purity."""
    if criterion != ENTROPY:
        return weight * weight
    is_listed = weight < len(work.x_log_x)
    return items_from(work.x_log_x, 0)[int64(weight)] if is_listed else weight * log2(weight)


@inner_kernel
def empty_branch(limits: Limits, work: Work, node: Node) -> RoughSums:
    keep_compact()
    outside = _ROUNDING * term(work, node.weight, limits.criterion)
    for label in range(node.k):
        work.left[label] = 0.0
        outside += term(work, work.totals[label], limits.criterion)
    return RoughSums(0.0, 0.0, outside)


@inline_kernel
def joined(limits: Limits, work: Work, sums: RoughSums, label: int, weight: int) -> RoughSums:
    """The sums once a row has joined the branch."""
    left, total, criterion = items_from(work.left, label), work.totals[label], limits.criterion
    before = left[0]
    left[0] = after = before + weight
    gained = term(work, after, criterion) - term(work, before, criterion)
    lost = term(work, total - before, criterion) - term(work, total - after, criterion)
    return RoughSums(sums.weight + weight, sums.inside + gained, sums.outside - lost)


@inline_kernel
def may_score(limits: Limits, work: Work, node: Node, sums: RoughSums, best: float) -> bool:
    """False only if the cut scores less than `best`."""
    (weight, inside, outside), rest, criterion = sums, node.weight - sums.weight, limits.criterion
    if criterion == GINI:
        return inside * rest + outside * weight >= best * weight * rest
    if criterion == ENTROPY:
        return (
            inside + outside - term(work, weight, criterion) - term(work, rest, criterion) >= best
        )
    left, totals, most_in, most_out = items_from(work.left, 0), items_from(work.totals, 0), 0.0, 0.0
    for label in range(node.k):
        most_in, most_out = max(most_in, left[label]), max(most_out, totals[label] - left[label])
    score = most_in + most_out + GINI_SHARE * (inside / weight + outside / rest)
    return score * (1 + 2.0**-50) >= best
