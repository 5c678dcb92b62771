"""Gradient boosting in a study."""

import math
from typing import Any

from foldwise.classifiers.base import Setting
from foldwise.classifiers.boosting.estimator import GradientBoostingClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner
from foldwise.study.planning.shape import Shape

_LARGE_ROWS = 15_000
_ROUNDS = (1000, 500, 250, 120, 50)
_STAGES = (0.03, 0.06, 0.1, 0.15, 0.22, 0.33, 0.5, 0.72, 1.0)
_FASTEST_RATE = 0.4


def grids(shape: Shape, **style: Any) -> Grids:
    """Few rows want small trees and random thresholds; many rows can afford exact ones.

    Beside the estimator's parameters, `style` may scale the trees by `size`, and give the `rate`
    for 500 rounds. A cheaper grid takes fewer, longer steps.
    """
    rounds = _ROUNDS if style else _ROUNDS[2:]  # The first grid leaves time for the portfolio.
    size, rate = style.pop("size", 1), style.pop("rate", 0.08)
    is_large = shape.rows / shape.n_outputs > _LARGE_ROWS
    style = {
        "max_leaf_nodes": max(3, round(size * min(max(math.sqrt(shape.rows) / 6, 8), 128))),
        "max_features": 0.7 if is_large else 0.3,
        "max_thresholds": None if is_large else 2,
        "max_bins": 255 if is_large else 63,
        "min_samples_leaf": 10 if is_large else 2,
        "l2_regularization": 1.0 if is_large else 0.3,
        "min_gradient": 0.02,
    } | style
    rates = [round(min(rate * (500 / most) ** 0.8, _FASTEST_RATE), 3) for most in rounds]
    return [
        [{"n_estimators": round(most * stage), "learning_rate": pace, **style} for stage in _STAGES]
        for pace, most in zip(rates, rounds, strict=True)
    ]


def cost_model(
    shape: Shape, setting: Setting, *, row: float = 8, cell: float = 0.45, scan: float = 0.6
) -> Cost:
    trees = setting["n_estimators"] * shape.n_outputs
    leaves = max(2, min(setting["max_leaf_nodes"] or shape.rows, shape.rows / 8))
    used = shape.rows / shape.n_outputs**0.6  # Most rows are soon far from most classes.
    passes = used * (row + cell * shape.columns * math.sqrt(math.log2(leaves)))
    scans = leaves * shape.columns * (14 + scan * min(setting["max_bins"], shape.rows / 4))
    return Cost(NS * trees * (passes + scans), 4 * NS * trees * math.log2(leaves))


LEARNER = Learner(
    "boosting",
    "gradient-boosted trees",
    GradientBoostingClassifier(),
    grids,
    cost_model,
    priority=12,
    is_essential=True,
    tunes_by_log_loss=True,
)
