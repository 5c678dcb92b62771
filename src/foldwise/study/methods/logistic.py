"""Logistic regression in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.linear.logistic import LogisticRegression
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape

WIDE_FEATURES = 200  # With more, weak penalties overfit and are slow to converge.


def grids(shape: Shape) -> Grids:
    if shape.features > WIDE_FEATURES:
        return [grid(C=C) for C in ([0.001, 0.01, 0.1, 1.0], [0.01, 0.1], [0.03])]
    return [grid(C=C) for C in ([0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0], [0.1, 1.0, 10.0], [1.0])]


def cost_model(shape: Shape, setting: Setting, *, passes: float = 5, width: float = 60) -> Cost:
    per_row = NS * (shape.features + 20) * (shape.n_outputs + 2)
    return Cost((passes + shape.features / width) * per_row * shape.rows, per_row / 4)


LEARNER = Learner(
    "logistic",
    "logistic regression",
    LogisticRegression(),
    grids,
    cost_model,
    fixed={"scale": True, "tol": 1e-2},
    priority=2,
    cost_per_setting=0.6,
    is_essential=True,
)
