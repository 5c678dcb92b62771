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


def baseline(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [[{}]]


def bayes(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(alpha=[1.0, 0.1], var_smoothing=[0.1, 1e-3, 1e-9])]


def logistic(shape: Shape, turn: int, random: Random) -> Alternatives:
    strengths = [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0]
    return [] if turn else [_grid(C=strengths), _grid(C=[0.1, 1.0, 10.0]), _grid(C=[1.0])]


def linear_svm(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(C=[0.001, 0.01, 0.1, 1.0, 10.0]), _grid(C=[0.01, 0.1, 1.0])]


def perceptron(shape: Shape, turn: int, random: Random) -> Alternatives:
    return [] if turn else [_grid(max_iter=[1, 3, 10, 30]), _grid(max_iter=[1, 3, 10])]


def tree(shape: Shape, turn: int, random: Random) -> Alternatives:
    if turn:
        return []
    pruning = [float(f"{rows / shape.rows:.2g}") for rows in (32, 16, 8, 4, 2, 1)] + [0.0]
    depths = _grid(max_depth=[1, 2, 3, 5]) + _grid(ccp_alpha=pruning)
    both = [{"criterion": name, **setting} for setting in depths for name in ("gini", "entropy")]
    return [both, depths]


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
    sizes = (500, 200, 100) if turn else (200, 100)
    return [_grid(n_estimators=[n], max_depth=[4, 8, 14, None], **variations[turn]) for n in sizes]


def boosting(shape: Shape, turn: int, random: Random) -> Alternatives:
    roomy = int(np.clip(2 ** round(np.log2(shape.rows / shape.scorers) / 2 - 2), 6, 128))
    style: dict[str, Any]
    if turn == 0:
        style = {"max_leaf_nodes": roomy, "max_features": 0.5, "min_samples_leaf": 10}
    else:
        style = {
            "max_leaf_nodes": max(3, round(roomy * 2 ** random.uniform(-1.5, 1.5))),
            "max_features": float(random.choice([0.15, 0.3, 0.5])),
            "min_samples_leaf": int(random.choice([2, 5, 10, 20])),
            "subsample": float(random.choice([0.6, 0.8, 1.0])),
            "l2_regularization": float(random.choice([0.1, 1.0, 5.0])),
        }
    style["min_samples_leaf"] = min(style["min_samples_leaf"], max(1, shape.rows // 30))
    paces = [(0.03, 1000), (0.06, 500), (0.1, 250), (0.2, 120), (0.3, 60)][0 if turn else 2 :]
    return [
        [{"n_estimators": n, "learning_rate": rate, **style} for n in _prefixes(most)]
        for rate, most in paces
    ]


def _prefixes(most: int) -> list[int]:
    return [round(most * share) for share in (0.08, 0.14, 0.22, 0.33, 0.5, 0.72, 1.0)]


def _grid(**values: Any) -> list[Setting]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
