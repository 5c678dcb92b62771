"""Gradient boosting in a study."""

import math
from typing import Any

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.classifiers.boosting.estimator import GradientBoostingClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, Random
from foldwise.study.planning.shape import Shape

_LARGE_ROWS = 15_000
_RATES_AND_ROUNDS = [(0.05, 900), (0.1, 400), (0.15, 200), (0.25, 100), (0.4, 50)]
_STAGES = (0.04, 0.08, 0.14, 0.22, 0.33, 0.5, 0.72, 1.0)


def grids(shape: Shape) -> Grids:
    return _staged(shape, 1, {})[1:]


def later_grids(shape: Shape, search_round: int, random: Random) -> Grids:
    # How much the columns interact is the great unknown, so the first rounds go far apart.
    if search_round <= 2:
        return _staged(shape, (0.3, 2.5)[search_round - 1], {})
    size, is_large = 2 ** random.uniform(-1.5, 1.5), _is_large(shape)
    options: dict[str, tuple[Any, ...]] = {
        "max_features": (0.4, 1.0) if is_large else (0.1, 0.3, 0.6),
        "max_thresholds": (2, 16, None) if is_large else (1, 2, 4),
        "l2_regularization": (0.0, 0.3, 2.0),
    }
    return _staged(shape, size, {k: v[random.integers(len(v))] for k, v in options.items()})


def _is_large(shape: Shape) -> bool:
    return shape.rows / shape.n_outputs > _LARGE_ROWS


def _staged(shape: Shape, tree_size: float, changes: dict[str, Any]) -> Grids:
    """Few rows want small trees and random thresholds; many rows can afford exact ones."""
    is_large, leaves = _is_large(shape), float(np.clip(np.sqrt(shape.rows) / 6, 8, 128))
    style = {
        "max_leaf_nodes": max(3, round(leaves * tree_size)),
        "max_features": 0.7 if is_large else 0.3,
        "max_thresholds": None if is_large else 2,
        "max_bins": 255 if is_large else 63,
        "min_samples_leaf": 10 if is_large else 2,
        "l2_regularization": 1.0 if is_large else 0.3,
    } | changes
    return [
        [{"n_estimators": round(most * stage), "learning_rate": rate, **style} for stage in _STAGES]
        for rate, most in _RATES_AND_ROUNDS
    ]


def cost_model(
    shape: Shape, setting: Setting, *, row: float = 8, cell: float = 0.35, scan: float = 1.2
) -> Cost:
    trees = setting["n_estimators"] * shape.n_outputs
    leaves = max(2, min(setting["max_leaf_nodes"], shape.rows / 8))
    passes = shape.rows * (row + cell * shape.columns * math.sqrt(math.log2(leaves)))
    scans = leaves * shape.columns * (14 + scan * min(setting["max_bins"], shape.rows / 4))
    return Cost(NS * trees * (passes + scans), 4 * NS * trees * math.log2(leaves))


LEARNER = Learner(
    "boosting",
    "gradient-boosted trees",
    GradientBoostingClassifier(),
    grids,
    cost_model,
    later_grids,
    priority=8,
    is_essential=True,
    optional_columns=("ratios", "statistics"),
)
