"""Parameters that the user fixes, so that a study tunes only the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from foldwise.evaluation.resampling.engine import configured
from foldwise.runtime.messages import Message, Setting
from foldwise.study.methods.learner import Grids, Learner
from foldwise.study.methods.registry import LEARNERS, method_name
from foldwise.study.planning.shape import Shape


def by_method(settings: Any, learners: Mapping[str, Learner]) -> dict[str, dict[str, Any]]:
    """Check `{method: {name: value}}`, or `{"method.name": value}`, and give it as the first."""
    found: dict[str, dict[str, Any]] = {}
    if not isinstance(settings, Mapping | None):
        raise ValueError("settings maps methods to parameters, as in {'svm': {'C': 10}}.")
    for key, value in (settings or {}).items():
        method, _, name = str(key).rpartition(".")
        if isinstance(value, Mapping) and (key in learners or not method):
            method = key
        elif method:
            value = {name: value}
        else:
            example = Setting("settings", [value], f"boosting.{key}")
            raise ValueError(Message(f"Say which method {key!r} is for, as in ", example, "."))
        method = method if method in learners else method_name(method, [*LEARNERS | {**learners}])
        fixed = found[method] = {**found.get(method, {}), **value}
        learner = learners.get(method) or LEARNERS[method]
        if learner.is_guest:
            configured(learner.estimator, fixed)
        else:
            learner.estimator._with(fixed)._check_parameters()
    return found


def with_fixed(learner: Learner, fixed: Mapping[str, Any] | None) -> Learner:
    return replace(learner, grids=_FixedGrids(learner.grids, fixed)) if fixed else learner


@dataclass(frozen=True)
class _FixedGrids:
    """A learner's grids with some values overruled. Settings that then agree are tried once."""

    grids: Callable[..., Grids]
    fixed: Mapping[str, Any]

    def __call__(self, shape: Shape, **style: Any) -> Grids:
        grids = ([{**each, **self.fixed} for each in grid] for grid in self.grids(shape, **style))
        return [list({repr(sorted(each.items())): each for each in g}.values()) for g in grids]
