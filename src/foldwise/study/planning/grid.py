"""A batch of one method's settings, with the rows it may train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from foldwise.classifiers.base import Setting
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

    def estimator(self, seed: int, n_threads: int) -> Any:
        estimator, shared = self.learner.estimator, {"random_state": seed, "n_jobs": n_threads}
        taken = {name: shared[name] for name in shared if hasattr(estimator, name)}
        return estimator._with({**self.learner.fixed, **taken})
