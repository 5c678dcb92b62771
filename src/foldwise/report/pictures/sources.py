"""What a picture needs, from whichever object the user has."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.result import Evaluation
from foldwise.report.saved_outcome import SavedOutcome
from foldwise.runtime import rules
from foldwise.study.results.outcome import Outcome

Kind = TypeVar("Kind")


def outcome_if_study(result: Any) -> Outcome | SavedOutcome | None:
    outcome = getattr(result, "_outcome", result)
    return outcome if isinstance(outcome, Outcome | SavedOutcome) else None


def outcome_of(study: Any) -> Outcome | SavedOutcome:
    outcome = outcome_if_study(study)
    if outcome is None:
        raise TypeError(
            f"This picture needs a study, not a {type(study).__name__}. Pass what "
            "foldwise.compare returned."
        )
    return outcome


def outcome_with_table(study: Any) -> Outcome:
    if isinstance(outcome := outcome_of(study), SavedOutcome):
        raise ValueError(
            "This picture needs the study's table, which a folder does not keep. See the folder's "
            "report.html, or draw it from what foldwise.compare returns."
        )
    return outcome


def predictions_of(result: Any) -> Predictions:
    """Held-out predictions; a study's are those of its first repeat."""
    if isinstance(result, Predictions):
        return result
    if isinstance(result, Evaluation):
        return result.predictions
    return outcome_of(result).held_out[0]


def positive_of(result: Any, positive: Any) -> Any:
    """The class named here, or else the one that the study named."""
    outcome = outcome_if_study(result)
    if positive is None and outcome and outcome.objective.names_positive:
        return outcome.objective.classes[outcome.objective.decision.positive]
    return positive


def required(model: Any, kind: type[Kind]) -> Kind:
    """`model`, if it is an estimator of this kind."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, kind):
        raise TypeError(
            f"This picture is of a fitted foldwise.{kind.__name__}, not a {type(model).__name__}. "
            "A study's estimators are in `study.model.estimators_`."
        )
    return model


def chosen_stages(asked: Sequence[int] | None, count: int, noun: str) -> list[int]:
    """The stages of training to draw, from 1: by default six or so, and more of the early ones."""
    if asked is None:
        spread = np.geomspace(3, max(count, 3), 4).round().astype(int).tolist()
        asked = range(1, count + 1) if count <= 6 else sorted({1, 2, *spread})
    if not len(asked):
        raise ValueError(f"There is no {noun} to draw. Name one, of a model that has learnt.")
    for stage in asked:
        rules.whole(1, count).check(f"A {noun}", stage)
    return list(asked)
