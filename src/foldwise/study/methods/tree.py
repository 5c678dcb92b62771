"""The decision tree in a study."""

import math

from foldwise.classifiers.base import Setting
from foldwise.classifiers.trees.tree import DecisionTreeClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    pruning = [float(f"{rows / shape.rows:.2g}") for rows in (32, 16, 8, 4, 2, 1)] + [0.0]
    depths = grid(max_depth=[1, 2, 3, 5]) + grid(ccp_alpha=pruning)
    criteria = ("gini", "entropy")
    return [[{"criterion": name, **setting} for setting in depths for name in criteria], depths]


def growing_seconds(shape: Shape, columns: float, depth: float) -> float:
    if shape.kinds.texts:  # Each text score peels off one class, so the trees grow lopsided.
        depth *= max(1, shape.n_outputs / 3)
    return NS * shape.rows * depth * (columns + 2) * (2.5 + 0.1 * shape.classes)


def cost_model(shape: Shape, setting: Setting, *, grow: float = 1, walk: float = 60) -> Cost:
    return Cost(grow * growing_seconds(shape, shape.columns, math.log2(shape.rows)), walk * NS)


LEARNER = Learner(
    "tree",
    "a decision tree",
    DecisionTreeClassifier(),
    grids,
    cost_model,
    cost_per_setting=0.05,
    is_essential=True,
)
