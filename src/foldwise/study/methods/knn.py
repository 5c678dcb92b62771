"""k-nearest neighbours in a study."""

from typing import Any

from foldwise.classifiers.base import Setting
from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    counts = [k for k in (45, 25, 15, 9, 5, 3, 1) if k <= max(1, shape.rows // 4)]
    votes: dict[str, Any] = {"n_neighbors": counts, "weights": ["uniform", "distance"]}
    return [grid(**votes, metric=["euclidean", "manhattan"]), grid(**votes)]


def cost_model(shape: Shape, setting: Setting, *, scan: float = 0.7, vote: float = 5000) -> Cost:
    per_feature = 0.1 if setting.get("metric") == "manhattan" else 0.03
    return Cost(0.0, NS * (scan * shape.rows * (0.5 + per_feature * shape.features) + vote))


LEARNER = Learner(
    "knn",
    "k-nearest neighbours",
    KNeighborsClassifier(),
    grids,
    cost_model,
    fixed={"scale": True},
    priority=1.5,
    cost_per_setting=0.01,
)
