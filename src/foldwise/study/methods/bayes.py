"""Naive Bayes in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.bayes.estimator import NaiveBayes
from foldwise.study.methods import logistic
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [grid(alpha=[1.0, 0.1], var_smoothing=[0.1, 1e-3, 1e-9])]


def cost_model(shape: Shape, setting: Setting, *, count: float = 5, score: float = 2) -> Cost:
    return Cost(count * NS * shape.rows * shape.columns, score * NS * shape.columns * shape.classes)


def term_grids(shape: Shape) -> Grids:
    return [grid(alpha=[0.3, 0.1, 0.02])]


def term_cost(shape: Shape, setting: Setting) -> Cost:
    return logistic.term_cost(shape, setting, passes=2)


LEARNER = Learner(
    "bayes",
    "naive Bayes",
    NaiveBayes(),
    grids,
    cost_model,
    fixed={"robust": True},
    cost_per_setting=0.5,
    is_essential=True,
    on_terms={
        "grids": term_grids,
        "cost_model": term_cost,
        "fixed": {"distribution": "multinomial"},
    },
)
