"""What a study knows of a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.features.recipe import FeatureRecipe
from foldwise.model.calibration import Calibration
from foldwise.study.planning.shape import Shape

NS = 1e-9
Grids = list[list[Setting]]
"""Alternatives, from the most thorough to the cheapest. In each, simpler models come first."""
Random = np.random.Generator


class Cost(NamedTuple):
    """Seconds of one core for one fit, and for scoring one row."""

    fit: float
    per_row: float


@dataclass(frozen=True, eq=False)
class Learner:
    """A classifier that a study can tune: its estimator, its grids and its cost model.

    grids : the first round of its search.
    cost_model : need be right only within a factor of about three. Its keyword defaults are the
        constants that `benchmarks/cost_models.py` refits.
    later_grids : for each further round of a budgeted search, from 1; empty once exhausted.
    fixed : parameters that every fit gets.
    priority : its share of the time, relative to the other methods.
    cost_per_setting : the time that one more setting adds to a sweep, as a share of one fit.
    python_overhead : a task of fewer seconds than this spends most of them in Python.
    is_essential : whether it takes part however large the table, on a sample if need be.
    calibrate : learns its `Calibration` from held-out gaps, classes and weights.
    is_custom : whether the user brought it. Only a budget then cuts its grid or its rows.
    is_guest : whether it is of another library, and so gets the user's rows as they were given.
    on_terms : if it takes a text's sparse terms, the fields that then replace these.
    optional_columns : the derived columns that a budgeted search tries it with, as fields of a
        `FeatureRecipe`.
    recipe : the derived columns that it is fitted on, which `planning/derived.py` sets.
    """

    name: str
    title: str
    estimator: Any
    grids: Callable[[Shape], Grids]
    cost_model: Callable[[Shape, Setting], Cost]
    later_grids: Callable[[Shape, int, Random], Grids] | None = None
    fixed: Setting = field(default_factory=dict)
    priority: float = 1.0
    cost_per_setting: float = 0.0
    python_overhead: float = 0.008
    is_essential: bool = False
    calibrate: Callable[..., Calibration] = Calibration.learn
    is_custom: bool = False
    is_guest: bool = False
    on_terms: Mapping[str, Any] | None = None
    optional_columns: tuple[str, ...] = ()
    recipe: FeatureRecipe | None = None


def grid(**values: Sequence[Any]) -> list[Setting]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
