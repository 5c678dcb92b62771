"""The grids that a study tries after each method's first, in the order that serves a blend best.

`benchmarks/portfolio.py` learns the entries. Each added the most to those before it, for its cost.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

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
    Entry("logistic", STATISTICS, {}),
    _boosting(BOTH, 4, 0.1, 0.5, None, 255, 1, 0.0, 0.5, None),
    Entry("forest", (), {"criterion": "entropy", "max_features": "log2", "bootstrap": False}),
    _boosting(RATIOS, 0.2, 0.1, 0.5, None, 32, 1, 10.0, 1.0, None),
    _boosting(RATIOS, 2.5, 0.1, 0.5, None, 255, 1, 0.0, 1.0, 4),
    Entry("additive", RATIOS, {}),
    Entry("forest", RATIOS, {"criterion": "entropy", "max_features": 0.3}),
    _boosting(STATISTICS, 0.2, 0.04, 0.2, 2, 63, 1, 0.0, 1.0, None),
    Entry("boosting", BOTH, {"size": 2.5, "max_features": 0.15}),
    _boosting(RATIOS, 0.7, 0.1, 0.05, 4, 63, 25, 1.0, 1.0, None),
    _boosting(BOTH, 1.5, 0.06, 0.8, 4, 255, 1, 1.0, 0.5, 4),
]


def portfolio_grids(learners: Mapping[str, Learner], shape: Shape) -> Iterator[list[Grid]]:
    """The alternatives of each entry, unless on this table it only repeats a method's first."""
    for entry in PORTFOLIO:
        learner = learners.get(entry.method)
        if learner and not learner.is_custom:
            options = entry.alternatives(learner, shape)
            if entry.style or options[0].learner is not learner:
                yield options
