"""The random forest in a study."""

import math
from typing import Any

from foldwise.classifiers.base import Setting
from foldwise.classifiers.trees.forest import RandomForestClassifier
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.methods.tree import growing_seconds
from foldwise.study.planning.shape import Shape

_MOST_LEAVES = 40_000  # In a tree, roughly, or the model would take gigabytes.


def grids(shape: Shape, **style: Any) -> Grids:
    if (leaf := shape.rows // _MOST_LEAVES) > style.get("min_samples_leaf", 1):
        style["min_samples_leaf"] = leaf
    return [
        [{**setting, **style} for setting in grid(n_estimators=[n], max_depth=[4, 8, 14, None])]
        for n in (200, 100)
    ]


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
    priority=4,
    is_essential=True,
    tunes_by_log_loss=True,
)
