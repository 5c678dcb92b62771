"""What a study knows of a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from foldwise.classifiers.base import Setting
from foldwise.features.recipe import FeatureRecipe
from foldwise.model.calibration import Calibration
from foldwise.study.planning.shape import Shape

NS = 1e-9
Grids = list[list[Setting]]
"""Alternatives, from the most thorough to the cheapest. In each, simpler models come first."""


class Cost(NamedTuple):
    """Seconds of one core for one fit, and for scoring one row."""

    fit: float
    per_row: float


@dataclass(frozen=True, eq=False)
class Learner:
    """A classifier that a study can tune: its estimator, its grids and its cost model.

    grids : for a shape and, as keywords, the style of a portfolio's entry.
    cost_model : need be right only within a factor of about three. Its keyword defaults are the
        constants that `benchmarks/cost_models.py` refits.
    fixed : parameters that every fit gets.
    priority : its share of the time, relative to the other methods.
    cost_per_setting : the time that one more setting adds to a sweep, as a share of one fit.
    python_overhead : a task of fewer seconds than this spends most of them in Python.
    is_essential : whether it takes part however large the table, on a sample if need be.
    tunes_by_log_loss : whether log loss chooses its settings in a study of accuracy. Being less
        noisy, it then finds the more accurate ones.
    calibrate : learns its `Calibration` from held-out gaps, classes and weights.
    is_custom : whether the user brought it. Only a budget then cuts its grid or its rows.
    is_guest : whether it is of another library, and so gets the user's rows as they were given.
    on_terms : if it takes a text's sparse terms, the fields that then replace these.
    recipe : the derived columns that it is fitted on, which `planning/derived.py` sets.
    """

    name: str
    title: str
    estimator: Any
    grids: Callable[..., Grids]
    cost_model: Callable[[Shape, Setting], Cost]
    fixed: Setting = field(default_factory=dict)
    priority: float = 1.0
    cost_per_setting: float = 0.0
    python_overhead: float = 0.008
    is_essential: bool = False
    tunes_by_log_loss: bool = False
    calibrate: Callable[..., Calibration] = Calibration.learn
    is_custom: bool = False
    is_guest: bool = False
    on_terms: Mapping[str, Any] | None = None
    recipe: FeatureRecipe | None = None


def grid(**values: Sequence[Any]) -> list[Setting]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
