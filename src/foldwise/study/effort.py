"""Rough seconds of one core for each method, from a table's shape alone.

Each function gives the cost of one fit and of scoring one row. The constants were fitted to
`benchmarks/effort.py`; planning needs them right only to within a factor of about three.
"""

import math
from typing import NamedTuple

from foldwise.classifiers.base import Setting
from foldwise.study.shape import Shape

_NS = 1e-9


class Effort(NamedTuple):
    fit: float
    per_row: float


def counting(shape: Shape, setting: Setting) -> Effort:
    return Effort(5 * _NS * shape.rows * shape.columns, 2 * _NS * shape.columns * shape.classes)


def linear(shape: Shape, setting: Setting) -> Effort:
    per_row = _NS * (shape.features + 20) * (shape.scorers + 2)
    return Effort((5 + shape.features / 60) * per_row * shape.rows, per_row / 4)


def perceptron(shape: Shape, setting: Setting) -> Effort:
    per_row = 0.15 * _NS * (shape.features + 30) * (shape.scorers + 1)
    return Effort(setting["max_iter"] * per_row * shape.rows, per_row)


def tree(shape: Shape, setting: Setting) -> Effort:
    return Effort(_growing(shape, shape.columns, _depth(shape)), 60 * _NS)


def forest(shape: Shape, setting: Setting) -> Effort:
    share = setting.get("max_features")
    tried = share * shape.columns if isinstance(share, float) else math.sqrt(shape.columns)
    trees = setting["n_estimators"]
    return Effort(0.85 * trees * _growing(shape, tried, _depth(shape)), 40 * _NS * trees)


def adaboost(shape: Shape, setting: Setting) -> Effort:
    trees, depth = setting["n_estimators"], setting["max_depth"]
    each = 0.7 * _growing(shape, shape.columns, depth) + 70_000 * _NS
    return Effort(trees * each, 5 * _NS * trees * depth)


def boosting(shape: Shape, setting: Setting) -> Effort:
    trees = setting["n_estimators"] * shape.scorers
    leaves = max(2, min(setting["max_leaf_nodes"], shape.rows / 8))
    passes = shape.rows * (8 + 0.35 * shape.columns * math.sqrt(math.log2(leaves)))
    scans = leaves * shape.columns * (14 + 1.2 * min(setting["max_bins"], shape.rows / 4))
    return Effort(_NS * trees * (passes + scans), 4 * _NS * trees * math.log2(leaves))


def knn(shape: Shape, setting: Setting) -> Effort:
    per_feature = 0.1 if setting.get("metric") == "manhattan" else 0.03
    return Effort(0.0, _NS * (0.7 * shape.rows * (0.5 + per_feature * shape.features) + 5000))


def kernel_machine(shape: Shape, setting: Setting) -> Effort:
    per_value = _NS * (0.8 + 0.02 * shape.features)
    return Effort(
        shape.rows * (shape.rows * per_value + 500 * _NS * shape.classes),
        0.5 * shape.rows * per_value,
    )


def _depth(shape: Shape) -> float:
    return math.log2(shape.rows)


def _growing(shape: Shape, columns: float, depth: float) -> float:
    return _NS * shape.rows * depth * (columns + 2) * (2.5 + 0.1 * shape.classes)
