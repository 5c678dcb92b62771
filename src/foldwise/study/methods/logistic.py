"""Logistic regression in a study."""

import math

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


def term_grids(shape: Shape) -> Grids:
    return [grid(C=C) for C in ([0.3, 1.0, 4.0, 16.0, 64.0], [1.0, 4.0, 16.0], [8.0])]


def term_cost(shape: Shape, setting: Setting, *, passes: float = 70) -> Cost:
    """A pass reads each term of each row, for sixteen classes at a time, and then each weight."""
    per_term = min(1.5 * shape.n_outputs, 6 * math.ceil(shape.n_outputs / 16))
    per_row = NS * ((shape.kinds.terms + shape.columns) * per_term + 10 * shape.n_outputs)
    weights = min(shape.kinds.vocabulary, 4 * shape.rows) * shape.n_outputs
    return Cost(passes * (per_row * shape.rows + 10 * NS * weights), 2 * per_row)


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
    on_terms={
        "grids": term_grids,
        "cost_model": term_cost,
        "fixed": {"tol": 0.1},
        "priority": 12,
        "cost_per_setting": 0.9,
    },
)
