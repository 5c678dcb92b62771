"""The averaged perceptron in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.linear.perceptron import Perceptron
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [grid(max_iter=[1, 3, 10, 30]), grid(max_iter=[1, 3, 10])]


def cost_model(shape: Shape, setting: Setting, *, per_weight: float = 0.15) -> Cost:
    per_row = per_weight * NS * (shape.features + 30) * (shape.n_outputs + 1)
    return Cost(setting["max_iter"] * per_row * shape.rows, per_row)


def term_cost(shape: Shape, setting: Setting) -> Cost:
    per_row = 2 * NS * (shape.kinds.terms + shape.columns + 30) * shape.n_outputs
    return Cost(setting["max_iter"] * per_row * shape.rows, per_row)


LEARNER = Learner(
    "perceptron",
    "an averaged perceptron",
    Perceptron(),
    grids,
    cost_model,
    fixed={"scale": True, "average": True},
    on_terms={"cost_model": term_cost, "fixed": {"average": True}},
)
