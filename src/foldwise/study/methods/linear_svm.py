"""The linear support vector machine in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.linear.svm import LinearSVC
from foldwise.study.methods import logistic
from foldwise.study.methods.learner import Cost, Grids, Learner, grid
from foldwise.study.methods.logistic import WIDE_FEATURES, cost_model
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    if shape.features > WIDE_FEATURES:
        return [grid(C=[0.0001, 0.001, 0.01, 0.1]), grid(C=[0.001, 0.01])]
    return [grid(C=[0.001, 0.01, 0.1, 1.0, 10.0]), grid(C=[0.01, 0.1, 1.0])]


def term_grids(shape: Shape) -> Grids:
    return [grid(C=[0.05, 0.2, 0.8]), grid(C=[0.4])]


def term_cost(shape: Shape, setting: Setting) -> Cost:
    return logistic.term_cost(shape, setting, passes=120)


LEARNER = Learner(
    "linear-svm",
    "a linear support vector machine",
    LinearSVC(),
    grids,
    cost_model,
    fixed={"scale": True, "tol": 1e-2},
    cost_per_setting=0.6,
    on_terms={"grids": term_grids, "cost_model": term_cost, "fixed": {"tol": 0.1}, "priority": 4},
)
