"""AdaBoost in a study."""

from foldwise.classifiers.adaboost import AdaBoostClassifier
from foldwise.classifiers.base import Setting
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.methods.tree import growing_seconds
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    stumps = grid(max_depth=[1], n_estimators=[10, 25, 50, 100, 200])
    deeper = grid(max_depth=[2 + shape.classes.bit_length()], n_estimators=[10, 25, 50])
    return [stumps + deeper, stumps if shape.classes == 2 else deeper]


def cost_model(shape: Shape, setting: Setting, *, grow: float = 0.7, steer: float = 70_000) -> Cost:
    trees, depth = setting["n_estimators"], setting["max_depth"] or shape.rows.bit_length()
    each = grow * growing_seconds(shape, shape.columns, depth) + steer * NS
    return Cost(trees * each, 5 * NS * trees * depth)


LEARNER = Learner(
    "adaboost",
    "AdaBoost",
    AdaBoostClassifier(),
    grids,
    cost_model,
    python_overhead=0.08,
)
