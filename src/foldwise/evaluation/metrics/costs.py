"""The cost of each kind of mistake."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from foldwise.data.labels import class_code
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed


def cost_matrix(costs: Any, classes: np.ndarray) -> Floats:
    """Return costs indexed [true, predicted]. A mistake not named costs 1, a right answer 0.

    `costs` is a full matrix, or a mapping with entries of these kinds:
    `true: cost` for missing a class, `(true, predicted): cost` and `true: {predicted: cost}`.
    """
    classes = np.asarray(classes)
    matrix = _from_mapping(costs, classes) if isinstance(costs, Mapping) else _full(costs, classes)
    if not matrix.any():
        raise ValueError("Every cost is 0, so no answer beats another. Give some mistake a cost.")
    return matrix


def _from_mapping(costs: Mapping[Any, Any], classes: np.ndarray) -> Floats:
    matrix = 1 - np.eye(len(classes))
    pairs = []
    for key, cost in costs.items():
        if isinstance(key, tuple) and len(key) == 2:
            pairs.append((key, cost))
        elif isinstance(cost, Mapping):
            pairs += [((key, predicted), amount) for predicted, amount in cost.items()]
        else:
            true = class_code(key, classes, "costs")
            matrix[true, np.arange(len(classes)) != true] = _amount(key, cost)
    for pair, cost in pairs:  # Last, so that the particular overrides the general.
        matrix[tuple(class_code(label, classes, "costs") for label in pair)] = _amount(pair, cost)
    return matrix


def _full(costs: Any, classes: np.ndarray) -> Floats:
    cells = np.array(costs, dtype=object)
    if cells.shape != (len(classes), len(classes)):
        raise ValueError(
            f"costs has shape {cells.shape}. Give a dict of class to cost, or a matrix with a row "
            f"for each true class and a column for each predicted one: {listed(classes)}."
        )
    for (true, predicted), cost in np.ndenumerate(cells):
        _amount((str(classes[true]), str(classes[predicted])), cost)
    return cells.astype(np.float64)


def _amount(key: Any, cost: Any) -> float:
    if not isinstance(cost, Real) or not 0 <= float(cost) < np.inf:
        raise ValueError(f"costs gives {cost!r} for {key!r}. Use a finite number of 0 or more.")
    return float(cost)
