"""The content of results.json."""

import math
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from foldwise.data.weights import effective_size
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.model.kept_rows import count_kept_rows
from foldwise.runtime.version import VERSION
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.verdict import derived_columns, qualifications, verdict
from foldwise.study.sampled import sample_record
from foldwise.study.tuning.selection import Candidate

RESULTS_FORMAT = 1
INFINITY = "Infinity"
_MOST_LISTED_ROWS = 1_000
_OF_SCHEME = ("kind", "folds", "repeats", "inner_folds")


def as_dict(outcome: Outcome) -> dict[str, Any]:
    """Nothing here depends on the clock, the threads or the output folder."""
    problem, rule, costs = outcome.problem, outcome.predictor.decision, outcome.costs
    stored = outcome.storable.row if outcome.storable else outcome.winner
    classes = [str(label) for label in problem.labels.classes]
    return as_json(
        {
            "format": RESULTS_FORMAT,
            "metric": outcome.objective.measure.name,
            "winner": outcome.winner.name,
            "estimate": outcome.estimate,
            "test": _test(outcome),
            "title": outcome.options.title,
            "best_method": outcome.best_method.name,
            "blend_gain": outcome.blend_gain,
            "model_file": {
                "name": stored.name,
                "is_winner": stored is outcome.winner,
                "params": stored.params,
                "training_rows": count_kept_rows(
                    (outcome.storable or outcome).predictor, problem.labels
                ),
                "estimate": stored.estimate if outcome.storable else outcome.estimate,
            },
            "summary": " ".join([verdict(outcome), *qualifications(outcome)]),
            "methods": [
                {
                    "name": row.name,
                    "params": row.params,
                    "estimate": row.estimate,
                    "p_value": row.p_value,
                    "worse_than_winner": row.is_worse,
                    "withheld": row.name in outcome.withheld,
                    **outcome.footprints[row.name]._asdict(),
                }
                for row in outcome.ranking
            ],
            "baseline": {"beaten": outcome.baseline.is_worse, "p_value": outcome.baseline.p_value},
            "decision": {
                "positive": classes[rule.positive],
                "threshold": rule.threshold,
                "costs": rule.costs,
                "constraint": rule.constraint
                and {
                    rule.constraint: rule.level,
                    "reached": rule.reached if rule.minimum_of else rule.flagged,
                    "met": not rule.shortfall,
                },
            },
            "cost": costs and costs._asdict(),
            "warnings": [asdict(finding) for finding in outcome.findings],
            "notes": outcome.notes,
            "failures": [{"name": name, "error": why} for name, why in outcome.failures.items()],
            "data": {
                "target": problem.origin.target,
                "rows": len(problem.table),
                "effective_rows": effective_size(problem.labels.weights),
                "columns": problem.table.schema.names,
                "classes": dict(zip(classes, problem.labels.counts, strict=True)),
            },
            "sample": sample_record(problem, outcome.predictor),
            "protocol": {
                **{name: getattr(outcome.design.scheme, name) for name in _OF_SCHEME},
                "grouped": problem.groups is not None,
                "timed": problem.times is not None,
                "gap": problem.typed_gap,
                "roles": dict(problem.roles),
            },
            "settings": outcome.options.settings,
            "derived": derived_columns(outcome.predictor),
            "order": problem.origin.order,
            "ordinal": outcome.ordinal or None,
            "monotone": dict(problem.monotone),
            "prefer": outcome.options.prefer,
            "estimate_of_best": outcome.estimate_of_best,
            "keep_rows": outcome.options.keep_rows,
            "max_columns": outcome.options.max_columns,
            "panel": _panel(outcome),
            "estimate_with_rows": outcome.estimate_with_rows,
            "refit": refit_terms(outcome),
            "seed": outcome.seed,
            "budget": outcome.budget,
            "command": problem.source.command,
            "versions": versions(),
            "tasks": outcome.n_tasks,
            "reused_tasks": outcome.reused_tasks,
        }
    )


def refit_terms(outcome: Outcome) -> dict[str, Any]:
    """What `refit` needs beyond the model: how its rule was tuned, and every method's members."""
    return {
        "rule": outcome.objective.rule_arguments,
        "model_file": _members((outcome.storable or outcome).candidate),
        "methods": {name: _members(each) for name, each in outcome.finals.items()},
    }


def _members(candidate: Candidate) -> list[dict[str, Any]]:
    members = []
    for best, _, weight in candidate.parts:
        learner, recipe = best.grid.learner, best.grid.learner.recipe
        params = {**learner.fixed, **best.setting}.items()
        members.append(
            {
                "name": learner.name,
                "weight": weight,
                "params": {name: _spelt(value) for name, value in params},
                "recipe": recipe and {k: v for k, v in recipe._asdict().items() if v != ()},
                "most_rows": best.grid.most_final_rows,
            }
        )
    return members


def _spelt(value: Any) -> Any:
    """JSON has no infinity, and null would mean another setting."""
    return INFINITY if isinstance(value, float) and value == math.inf else value


def _test(outcome: Outcome) -> dict[str, Any] | None:
    if (test := outcome.test) is None:
        return None
    return {
        "rows": test.n_rows,
        "estimate": test.estimate,
        "verdict": test.verdict,
        "summary": " ".join(outcome.on_test),
        "rows_in_training": len(test.in_training),
        "in_training": test.in_training[:_MOST_LISTED_ROWS],
        "constraint": test.constraint and test.constraint.to_dict(),
        "measures": test.measures,
    }


def _panel(outcome: Outcome) -> dict[str, Any] | None:
    if not outcome.fold_panels:
        return None
    return {
        "columns": outcome.predictor.schema.names,
        "folds": len(outcome.fold_panels),
        "times_chosen": outcome.times_chosen,
    }


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    return {"foldwise": VERSION, "python": platform.python_version(), **libraries}


def as_json(value: Any) -> Any:
    """Make strict JSON of it: no NumPy types, and null for a number that is undefined."""
    if isinstance(value, Estimate):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # A guest's setting may be any object.
    return value if isinstance(value, str | int | None) else getattr(value, "__name__", repr(value))
