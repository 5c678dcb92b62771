"""Estimators that the user brings to a study."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from foldwise.classifiers.base import Setting
from foldwise.evaluation.resampling.engine import configured
from foldwise.evaluation.resampling.inputs import is_ours, is_pairwise, require_classifier
from foldwise.study.methods import forest
from foldwise.study.methods.learner import Cost, Grids, Learner
from foldwise.study.planning.shape import Shape

_PRIORITY = 8.0


@dataclass(frozen=True, eq=False)
class Method:
    """A scikit-learn classifier or pipeline for `compare`, with the settings to tune it over.

    Parameters
    ----------
    estimator : classifier
        It is cloned, and gets the rows as they were given to `compare`. A `random_state` of
        None is set to the study's seed.
    grid : dict or list of dicts, optional
        As for `GridSearchCV`. Of settings that tie, the first wins.
    name : str, optional
        Its name in the ranking. By default, that of its class.

    Notes
    -----
    These also hold for a bare estimator in `methods`.

    - It gets every column, even those that were set aside, and labels of their own type.
    - The study's groups and time replace the folds of any `cv` parameter inside it.
    - Row weights go to `fit`, or to a pipeline's last step. If it takes none, a note says so.
    - One such estimator is fitted at a time, since some are not safe on threads, unless the study
      has `n_jobs`.
    - Under a budget it is timed on small samples, then its grid is thinned and its rows are sampled
      to fit. A fit that has begun cannot be stopped.
    - A setting that fails on some fold is skipped, and a note says so.
    - A resumed study runs it again, since its code may have changed. Only a Foldwise estimator
      whose parameters are plain values is resumed.
    """

    estimator: Any
    grid: Any = None
    name: str | None = None

    def __post_init__(self) -> None:
        require_classifier(self.estimator)
        if is_pairwise(self.estimator):
            raise ValueError("A study needs rows of features, not a precomputed kernel.")
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"A method's name must be some text, not {self.name!r}.")
        configured(self.estimator, self._settings()[0])  # Refuses a parameter that it lacks.

    def _settings(self) -> list[Setting]:
        from sklearn.model_selection import ParameterGrid  # Slow, and only guests need it.

        try:
            settings = list(ParameterGrid(self.grid or {}))
        except TypeError as error:
            raise ValueError(f"grid must map each parameter to a list of values. {error}") from None
        return [
            {name: v.item() if isinstance(v, np.generic) else v for name, v in setting.items()}
            for setting in settings
        ]


@dataclass(frozen=True)
class _Thinned:
    """The user's grid, then ever fewer of its settings, for a budget that cannot afford all."""

    settings: list[Setting]

    def __call__(self, shape: Shape) -> Grids:
        order = np.random.default_rng(0).permutation(len(self.settings))
        counts = [len(order) >> halvings for halvings in range(len(order).bit_length())]
        return [[self.settings[at] for at in np.sort(order[:count])] for count in counts]


def default_name(estimator: Any) -> str:
    name = type(estimator).__name__
    return (
        f"{name}({default_name(estimator.steps[-1][1])})" if hasattr(estimator, "steps") else name
    )


def custom_learner(method: Method, name: str, is_thread_safe: bool) -> Learner:
    is_guest = not is_ours(method.estimator)
    return Learner(
        name,
        name,
        clone(method.estimator),
        _Thinned(method._settings()),
        _as_a_forest,
        priority=_PRIORITY,
        python_overhead=np.inf if is_guest and not is_thread_safe else 0.0,
        is_custom=True,
        is_guest=is_guest,
    )


def _as_a_forest(shape: Shape, setting: Setting) -> Cost:
    """A guess, which a budgeted study replaces with a measurement."""
    return forest.cost_model(shape, {"n_estimators": 500})
