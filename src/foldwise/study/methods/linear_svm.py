"""The linear support vector machine in a study."""

from foldwise.classifiers.linear.svm import LinearSVC
from foldwise.study.methods.learner import Grids, Learner, grid
from foldwise.study.methods.logistic import WIDE_FEATURES, cost_model
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    if shape.features > WIDE_FEATURES:
        return [grid(C=[0.0001, 0.001, 0.01, 0.1]), grid(C=[0.001, 0.01])]
    return [grid(C=[0.001, 0.01, 0.1, 1.0, 10.0]), grid(C=[0.01, 0.1, 1.0])]


LEARNER = Learner(
    "linear-svm",
    "a linear support vector machine",
    LinearSVC(),
    grids,
    cost_model,
    fixed={"scale": True, "tol": 1e-2},
    cost_per_setting=0.6,
)
