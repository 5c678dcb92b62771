"""The kernel support vector machine in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.kernel.svm import SVC
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, Random, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [
        grid(gamma_factor=[0.1, 0.4, 1.0, 3.0], C=[0.3, 1.0, 5.0, 30.0]),
        grid(gamma_factor=[0.3, 1.0, 3.0], C=[1.0, 10.0]),
    ]


def later_grids(shape: Shape, search_round: int, random: Random) -> Grids:
    if search_round > 10:
        return []
    factor = [2.0, 0.2, 6.0, 0.03, 0.6][(search_round - 1) % 5] * random.uniform(0.8, 1.25)
    return [grid(gamma_factor=[float(f"{factor:.2g}")], C=[0.5, 2.0, 10.0, 50.0, 250.0])]


def cost_model(shape: Shape, setting: Setting, *, cell: float = 0.02, solve: float = 500) -> Cost:
    per_row = shape.rows * NS * (0.8 + cell * shape.features)
    return Cost(shape.rows * (per_row + solve * NS * shape.classes), 0.5 * per_row)


LEARNER = Learner(
    "svm",
    "a support vector machine",
    SVC(),
    grids,
    cost_model,
    later_grids,
    fixed={"scale": True, "multiclass": "margin"},
    priority=5,
    cost_per_setting=0.5,
)
