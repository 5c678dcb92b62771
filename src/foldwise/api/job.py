"""What `compare`, `scorecard` and `fit` are asked to do, from Python or the command line."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from foldwise.api.from_file import problem_from_path
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.evaluation.metrics.measures import needs_order
from foldwise.evaluation.resampling.inputs import indexable_rows
from foldwise.schema.sampling import Sampling
from foldwise.study.contradictions import CONSTRAINTS, refuse_contradictions
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import DataSpec, Problem, build_problem, is_count
from foldwise.validation.own_test import OwnTest

_RULE = ("metric", "costs", "class_weights", "positive", "threshold", *CONSTRAINTS)


@dataclass(frozen=True, eq=False)
class Job:
    """The rows, what counts as better on them, how to search, and any test rows: all checked."""

    problem: Problem
    objective: Objective
    options: Options
    test: OwnTest | None = None

    @classmethod
    def of(cls, asked: Mapping[str, Any], sampling: Sampling | None) -> "Job":
        """From any of `compare`'s arguments, by name. `sampling` is for a file past memory."""
        X, y, metric, test = map(asked.get, ("X", "y", "metric", "test"))
        options = options_of(asked)
        refuse_contradictions(asked)
        spec = DataSpec(**_fields_of(DataSpec, asked), needs_order=needs_order(metric))
        per_row = {name: getattr(spec, name) for name in ("groups", "time", "sample_weight")}
        warn_of_index_mismatch(X, y=y, **per_row)
        if isinstance(X, str | os.PathLike):
            sampling = sampling and sampling._replace(seed=options.seed)
            problem = problem_from_path(
                X, y, spec, sampling, options.has_guests or callable(metric)
            )
            X, options.started = problem.X, time.monotonic()  # A budget leaves out the reading.
        else:
            problem = build_problem(X, y, spec, options.has_guests)
        objective = objective_of(asked, problem, indexable_rows(X) if callable(metric) else None)
        return cls(
            problem, objective, options, None if test is None else OwnTest.given(problem, test)
        )


def options_of(asked: Mapping[str, Any]) -> Options:
    given = _fields_of(Options, {**asked, "seed": asked["random_state"]})
    if not is_count(given.get("folds")):  # The splits themselves are the problem's.
        del given["folds"]
    return Options(**given)


def objective_of(asked: Mapping[str, Any], problem: Problem, X: Any = None) -> Objective:
    return Objective.of(problem, X=X, **{name: asked.get(name) for name in _RULE})


def _fields_of(record: Any, asked: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: asked[each.name] for each in fields(record) if each.name in asked}
