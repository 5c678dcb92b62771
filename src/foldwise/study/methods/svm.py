"""The kernel support vector machine in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.kernel.svm import SVC
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [
        grid(gamma_factor=[0.1, 0.4, 1.0, 3.0], C=[0.3, 1.0, 5.0, 30.0]),
        grid(gamma_factor=[0.3, 1.0, 3.0], C=[1.0, 10.0]),
        grid(gamma_factor=[0.4, 2.0], C=[1.0, 10.0]),
    ]


def cost_model(shape: Shape, setting: Setting, *, cell: float = 0.02, solve: float = 500) -> Cost:
    per_row = shape.rows * NS * (0.8 + cell * shape.features)
    return Cost(shape.rows * (per_row + solve * NS * shape.classes), 0.5 * per_row)


LEARNER = Learner(
    "svm",
    "a support vector machine",
    SVC(),
    grids,
    cost_model,
    fixed={"scale": True, "multiclass": "margin"},
    priority=2.5,
    cost_per_setting=0.5,
)
