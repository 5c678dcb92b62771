"""The grids that a study tries after each method's first, in the order that serves a blend best.

`benchmarks/portfolio.py` learns the entries. Each added the most to those before it, for its cost.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from foldwise.classifiers.base import Setting
from foldwise.study.methods.learner import Learner
from foldwise.study.planning.derived import with_optional_columns
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.shape import Shape


class Entry(NamedTuple):
    """A method, the fields of a `FeatureRecipe` to turn on, and keywords for its `grids`."""

    method: str
    columns: tuple[str, ...]
    style: Setting

    def alternatives(self, learner: Learner, shape: Shape) -> list[Grid]:
        learner = with_optional_columns(learner, shape, *self.columns)
        return [Grid(learner, settings) for settings in learner.grids(shape, **self.style)]


RATIOS, STATISTICS, BOTH = ("ratios",), ("statistics",), ("ratios", "statistics")
EXTRA_TREES = {"splitter": "random", "bootstrap": False}
_BOOSTING_STYLE = (
    *("size", "rate", "max_features", "max_thresholds", "max_bins"),
    *("min_samples_leaf", "l2_regularization", "subsample", "max_depth"),
)


def _boosting(columns: tuple[str, ...], *style: float | None) -> Entry:
    return Entry("boosting", columns, dict(zip(_BOOSTING_STYLE, style, strict=True)))


PORTFOLIO = [
    Entry("boosting", BOTH, {"size": 1}),
    Entry("boosting", BOTH, {"size": 0.3}),
    _boosting((), 2.5, 0.06, 0.3, 1, 63, 1, 0.0, 1.0, None),
    Entry("forest", (), {**EXTRA_TREES, "max_features": 0.3}),
    Entry("logistic", BOTH, {}),
    _boosting(BOTH, 4, 0.1, 0.5, None, 255, 1, 0.0, 0.5, None),
    Entry("forest", RATIOS, {"criterion": "entropy", "max_features": 0.3}),
    _boosting(RATIOS, 0.2, 0.1, 0.5, None, 32, 1, 10.0, 1.0, None),
    _boosting(RATIOS, 2.5, 0.1, 0.5, None, 255, 1, 0.0, 1.0, 4),
    Entry("additive", RATIOS, {}),
    Entry(
        "forest",
        BOTH,
        {**EXTRA_TREES, "criterion": "entropy", "max_features": 0.3, "min_samples_leaf": 2},
    ),
    Entry("logistic", STATISTICS, {}),
    _boosting(STATISTICS, 0.2, 0.04, 0.2, 2, 63, 1, 0.0, 1.0, None),
    _boosting(RATIOS, 0.7, 0.1, 0.05, 4, 63, 25, 1.0, 1.0, None),
    _boosting(BOTH, 1.5, 0.06, 0.8, 4, 255, 1, 1.0, 0.5, 4),
    Entry("forest", BOTH, {**EXTRA_TREES, "criterion": "entropy"}),
    Entry("boosting", BOTH, {"size": 2.5, "max_features": 0.15}),
    Entry("kernel-ridge", RATIOS, {}),
]


def portfolio_grids(learners: Mapping[str, Learner], shape: Shape) -> Iterator[list[Grid]]:
    """The alternatives of each entry, unless on this table it only repeats an earlier grid."""
    tried: list[Any] = [(name, learner.recipe, {}) for name, learner in learners.items()]
    for entry in PORTFOLIO:
        learner = learners.get(entry.method)
        if learner and not learner.is_custom:
            options = entry.alternatives(learner, shape)
            if (kind := (entry.method, options[0].learner.recipe, entry.style)) not in tried:
                tried.append(kind)
                yield options
