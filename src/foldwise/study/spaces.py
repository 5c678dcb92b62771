"""Where each method looks for its settings.

A space gives, for each round of a search, alternative grids from the most thorough to the
cheapest, and none once it is exhausted. Within a grid, simpler models come first.
"""

from itertools import product
from typing import Any

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.study.shape import Shape

Alternatives = list[list[Setting]]
Random = np.random.Generator

_LARGE_ROWS = 15_000
_MOST_LEAVES = 40_000  # In a forest's tree, roughly, or the model would take gigabytes.
_WIDE_FEATURES = 200  # With more, weak penalties overfit and are slow to converge.


def baseline(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [[{}]]


def bayes(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(alpha=[1.0, 0.1], var_smoothing=[0.1, 1e-3, 1e-9])]


def logistic(shape: Shape, turn: int, random: Random) -> Alternatives:
    if shape.features > _WIDE_FEATURES:
        grids = [[0.001, 0.01, 0.1, 1.0], [0.01, 0.1], [0.03]]
    else:
        grids = [[0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0], [0.1, 1.0, 10.0], [1.0]]
    return [] if turn else [_grid(C=values) for values in grids]


def linear_svm(shape: Shape, turn: int, random: Random) -> Alternatives:
    if shape.features > _WIDE_FEATURES:
        grids = [[0.0001, 0.001, 0.01, 0.1], [0.001, 0.01]]
    else:
        grids = [[0.001, 0.01, 0.1, 1.0, 10.0], [0.01, 0.1, 1.0]]
    return [] if turn else [_grid(C=values) for values in grids]


def perceptron(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(max_iter=[1, 3, 10, 30]), _grid(max_iter=[1, 3, 10])]


def tree(shape: Shape, turn: int, random: Random) -> Alternatives:
    if turn:
        return []
    pruning = [float(f"{rows / shape.rows:.2g}") for rows in (32, 16, 8, 4, 2, 1)] + [0.0]
    depths = _grid(max_depth=[1, 2, 3, 5]) + _grid(ccp_alpha=pruning)
    criteria = ("gini", "entropy")
    return [[{"criterion": name, **setting} for setting in depths for name in criteria], depths]


def knn(shape: Shape, turn: int, random: Random) -> Alternatives:
    if turn:
        return []
    counts = [k for k in (45, 25, 15, 9, 5, 3, 1) if k <= max(1, shape.rows // 4)]
    votes = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
    return [_grid(**votes, metric=["euclidean", "manhattan"]), _grid(**votes)]


def svm(shape: Shape, turn: int, random: Random) -> Alternatives:
    if turn == 0:
        return [
            _grid(gamma_factor=[0.1, 0.4, 1.0, 3.0], C=[0.3, 1.0, 5.0, 30.0]),
            _grid(gamma_factor=[0.3, 1.0, 3.0], C=[1.0, 10.0]),
        ]
    factor = float(f"{[2.0, 0.2, 6.0, 0.03, 0.6][(turn - 1) % 5] * random.uniform(0.8, 1.25):.2g}")
    return [] if turn > 10 else [_grid(gamma_factor=[factor], C=[0.5, 2.0, 10.0, 50.0, 250.0])]


def kernel_perceptron(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(gamma_factor=[0.3, 1.0, 3.0])]


def adaboost(shape: Shape, turn: int, random: Random) -> Alternatives:
    if turn:
        return []
    stumps = _grid(max_depth=[1], n_estimators=[10, 25, 50, 100, 200])
    deeper = _grid(max_depth=[2 + shape.classes.bit_length()], n_estimators=[10, 25, 50])
    return [stumps + deeper, stumps if shape.classes == 2 else deeper]


def forest(shape: Shape, turn: int, random: Random) -> Alternatives:
    variations: list[dict[str, Any]] = [
        {},
        {"criterion": ["entropy"], "max_features": [0.3]},
        {"criterion": ["entropy"], "max_features": ["log2"], "bootstrap": [False]},
        {"max_features": [0.6], "min_samples_leaf": [3]},
    ]
    if turn >= len(variations):
        return []
    sizes, style = (500, 200, 100) if turn else (200, 100), variations[turn]
    if (leaf := shape.rows // _MOST_LEAVES) > 1:
        style |= {"min_samples_leaf": [leaf]}
    return [_grid(n_estimators=[n], max_depth=[4, 8, 14, None], **style) for n in sizes]


def boosting(shape: Shape, turn: int, random: Random) -> Alternatives:
    """Few rows want small trees and random thresholds; many rows can afford exact ones."""
    is_large = shape.rows / shape.scorers > _LARGE_ROWS
    leaves = float(np.clip(np.sqrt(shape.rows) / 6, 8, 128))
    style: dict[str, Any] = {
        "max_features": 0.7 if is_large else 0.3,
        "max_thresholds": None if is_large else 2,
        "max_bins": 255 if is_large else 63,
        "min_samples_leaf": 10 if is_large else 2,
        "l2_regularization": 1.0 if is_large else 0.3,
    }
    if turn:
        # How much the columns interact is the great unknown, so the first turns go far apart.
        leaves *= {1: 0.3, 2: 2.5}.get(turn) or 2 ** random.uniform(-1.5, 1.5)
    if turn > 2:
        style |= {
            "max_features": _one_of(random, *((0.4, 1.0) if is_large else (0.1, 0.3, 0.6))),
            "max_thresholds": _one_of(random, *((2, 16, None) if is_large else (1, 2, 4))),
            "l2_regularization": _one_of(random, 0.0, 0.3, 2.0),
        }
    style = {"max_leaf_nodes": max(3, round(leaves))} | style
    paces = [(0.05, 900), (0.1, 400), (0.15, 200), (0.25, 100), (0.4, 50)][0 if turn else 1 :]
    return [
        [{"n_estimators": n, "learning_rate": rate, **style} for n in _prefixes(most)]
        for rate, most in paces
    ]


def _prefixes(most: int) -> list[int]:
    return [round(most * share) for share in (0.04, 0.08, 0.14, 0.22, 0.33, 0.5, 0.72, 1.0)]


def _one_of(random: Random, *options: Any) -> Any:
    return options[random.integers(len(options))]


def _grid(**values: Any) -> list[Setting]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
