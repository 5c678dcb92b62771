"""How a study is to be run, checked before any row is read."""

import time
from dataclasses import dataclass, field
from typing import Any

from foldwise.classifiers.base import as_seed
from foldwise.data.labels import Labels
from foldwise.model.kept_rows import keeps_rows
from foldwise.runtime import rules
from foldwise.runtime.threads import thread_count
from foldwise.study.fixed_settings import by_method
from foldwise.study.methods.registry import chosen_methods

_MOST_FOLDS = 20
_TEXT = rules.Rule("text", lambda value: isinstance(value, str))


@dataclass(kw_only=True)
class Options:
    """A study's methods and resources.

    A `seed` of None draws one, which the results then record. A budget runs from `started`.
    """

    methods: Any = None
    folds: int | None = None
    budget: float | None = None
    seed: Any = 0
    n_jobs: int | None = None
    scheduler: Any = None
    prefer: str = "best"
    keep_rows: bool = False
    max_columns: int | None = None
    settings: Any = None
    title: str | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        (rules.NONE | rules.whole(2, _MOST_FOLDS)).check("folds", self.folds)
        (rules.NONE | rules.POSITIVE).check("budget, in seconds,", self.budget)
        rules.one_of("best", "simple").check("prefer", self.prefer)
        rules.FLAG.check("keep_rows", self.keep_rows)
        (rules.NONE | rules.whole(1)).check("max_columns", self.max_columns)
        (rules.NONE | _TEXT).check("title", self.title)
        rules.SEED.check("The seed", self.seed)
        self.seed = as_seed(self.seed)
        self.n_threads = thread_count(self.n_jobs)
        # As in `evaluate`, another library's fits run side by side only if threads are asked for.
        is_thread_safe = self.n_jobs is not None
        self.learners, self.blend, self._named = chosen_methods(self.methods, is_thread_safe)
        self.settings = by_method(self.settings, self.learners)

    def withheld(self, labels: Labels) -> set[str]:
        """The methods that would keep training rows unasked. They are ranked, never delivered."""
        keeping = {
            name for name, each in self.learners.items() if keeps_rows(each.estimator, labels)
        }
        return set() if self.keep_rows else keeping - self._named

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"scheduler": None}  # A live connection cannot be pickled.

    @property
    def has_guests(self) -> bool:
        return any(learner.is_guest for learner in self.learners.values())
