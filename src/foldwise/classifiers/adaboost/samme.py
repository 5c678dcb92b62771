"""SAMME (Zhu, Zou, Rosset and Hastie), which for two classes is discrete AdaBoost."""

import math
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.jit.compiling import borrowing_vector_kernel
from foldwise.runtime.threads import checkpoint

Tree = TypeVar("Tree")

_LEAST_WEIGHT = float(np.finfo(np.float64).eps)  # A row that fell to zero could never return.
_ROUNDING = 1e-12


class Round(NamedTuple, Generic[Tree]):
    """A tree, its weighted error, and its say in the vote: 0 if it is no better than chance."""

    tree: Tree
    error: float
    say: float


def boost(
    grow: Callable[[Floats], tuple[Tree, Bools]],
    weights: Floats,
    n_classes: int,
    learning_rate: float = 1.0,
) -> Iterator[Round[Tree]]:
    """Yield rounds until one is perfect or useless, which is then the last.

    `grow` takes row weights that add up to 1, and returns a tree and the rows that it gets wrong.
    """
    weights = weights / weights.max()
    weights /= weights.sum()
    while True:
        checkpoint()
        tree, wrong = grow(weights)
        error = _weight_of(wrong, weights)
        if error == 0 or error >= 1 - 1 / n_classes - _ROUNDING:
            yield Round(tree, error, say=float(error == 0))
            return
        say = learning_rate * (math.log1p(-error) - math.log(error) + math.log(n_classes - 1))
        yield Round(tree, error, say)
        # Lightening the right rows equals weighting up the wrong ones, and cannot overflow.
        lighter = math.exp(-say)
        _reweigh(wrong, weights, lighter, error + (1 - error) * lighter)


@borrowing_vector_kernel
def _weight_of(wrong: Bools, weights: Floats) -> float:
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * wrong[row]
    return total


@borrowing_vector_kernel
def _reweigh(wrong: Bools, weights: Floats, lighter: float, total: float) -> None:
    for row in range(len(weights)):
        factor = 1.0 if wrong[row] else lighter
        weights[row] = max(weights[row] * factor / total, _LEAST_WEIGHT)
