"""A batch of one method's settings, with the rows it may train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.base import Setting
from foldwise.classifiers.sweep import sharing_groups
from foldwise.evaluation.resampling.engine import configured
from foldwise.study.methods.learner import Learner


@dataclass(frozen=True, eq=False)
class Grid:
    """Settings of one learner, from simplest to most complex, because a tie goes to the first.

    Tuning trains on at most `most_rows` rows, and the final fit on at most `most_final_rows`.
    """

    learner: Learner
    settings: Sequence[Setting]
    most_rows: int | None = None
    most_final_rows: int | None = None

    @property
    def method(self) -> str:
        return self.learner.name

    @cached_property
    def identity(self) -> str | None:
        """All that its scores depend on, beside the rows and our own code.

        None for a guest, or where a parameter is more than plain values, such as a function.
        """
        learner = self.learner
        if learner.is_guest:
            return None
        parameters = learner.estimator.get_params(deep=False), learner.fixed, self.settings
        kind = learner.name, type(learner.estimator).__name__
        described = kind, learner.recipe, parameters, self.most_rows
        return repr(described) if _is_plain(described) else None

    def estimator(self, seed: int, n_threads: int) -> Any:
        estimator = self.learner.estimator
        if self.learner.is_guest:
            parameters = estimator.get_params()
            unset = [name for name, value in parameters.items() if value is None]
            seeds = {name: seed for name in unset if name.split("__")[-1] == "random_state"}
            return configured(estimator, seeds)
        shared = {"random_state": seed, "n_jobs": n_threads}
        unset = [name for name in shared if getattr(estimator, name, 0) is None]
        return estimator._with({**self.learner.fixed, **{name: shared[name] for name in unset}})

    def sharing_groups(self) -> list[list[int]]:
        """Positions of the settings that one fit serves."""
        if self.learner.is_guest:
            return [[position] for position in range(len(self.settings))]
        return sharing_groups(self.learner.estimator, self.settings)


def _is_plain(value: Any) -> bool:
    """Whether its repr says all that it is."""
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.number | np.bool_)
