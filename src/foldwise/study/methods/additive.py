"""The additive model in a study."""

import math

from foldwise.classifiers.additive.estimator import AdditiveClassifier
from foldwise.classifiers.base import Setting
from foldwise.model.calibration import Calibration
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    """It finds its own number of rounds, so there is little to search."""
    return [
        grid(max_bins=[255], interactions=[0, 10]),
        grid(max_bins=[48], interactions=[0, 10], learning_rate=[0.3], max_iter=[60]),
        grid(max_bins=[32], interactions=[0], learning_rate=[0.4], max_iter=[30]),
    ]


def cost_model(shape: Shape, setting: Setting, *, row: float = 6, scan: float = 25) -> Cost:
    rounds = min(setting.get("max_iter", math.inf), 30 + math.sqrt(shape.rows))
    terms = shape.columns + setting["interactions"] / 2
    step = row * shape.rows + scan * min(setting["max_bins"], shape.rows)
    return Cost(NS * rounds * terms * shape.n_outputs * step, 40 * NS * terms)


LEARNER = Learner(
    "additive",
    "an additive model",
    AdditiveClassifier(),
    grids,
    cost_model,
    priority=2,
    calibrate=Calibration.learn_linear,
)
