"""The random forest in a study."""

import math
from typing import Any

from foldwise.classifiers.base import Setting
from foldwise.classifiers.trees.forest import RandomForestClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, Random, grid
from foldwise.study.methods.tree import growing_seconds
from foldwise.study.planning.shape import Shape

_MOST_LEAVES = 40_000  # In a tree, roughly, or the model would take gigabytes.
_VARIATIONS: list[dict[str, Any]] = [
    {"criterion": ["entropy"], "max_features": [0.3]},
    {"criterion": ["entropy"], "max_features": ["log2"], "bootstrap": [False]},
    {"max_features": [0.6], "min_samples_leaf": [3]},
]


def grids(shape: Shape, sizes: tuple[int, ...] = (200, 100), **style: Any) -> Grids:
    if (leaf := shape.rows // _MOST_LEAVES) > 1:
        style["min_samples_leaf"] = [leaf]
    return [grid(n_estimators=[n], max_depth=[4, 8, 14, None], **style) for n in sizes]


def later_grids(shape: Shape, search_round: int, random: Random) -> Grids:
    if search_round > len(_VARIATIONS):
        return []
    return grids(shape, (500, 200, 100), **_VARIATIONS[search_round - 1])


def cost_model(shape: Shape, setting: Setting, *, grow: float = 0.85, walk: float = 40) -> Cost:
    share, trees = setting.get("max_features"), setting["n_estimators"]
    tried = share * shape.columns if isinstance(share, float) else math.sqrt(shape.columns)
    each = growing_seconds(shape, tried, math.log2(shape.rows))
    return Cost(grow * trees * each, walk * NS * trees)


LEARNER = Learner(
    "forest",
    "a random forest",
    RandomForestClassifier(),
    grids,
    cost_model,
    later_grids,
    priority=4,
    is_essential=True,
)
