"""What a run folder keeps of a study: all that can be known of it without the table."""

import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import warn
from foldwise.study.objective import Objective
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import MethodResult
from foldwise.study.results.results_file import as_json
from foldwise.validation.criteria import Criteria

_OF_ROWS = ("truth", "rows", "folds", "weights")
_OF_ANSWERS = ("predicted", "scores", "probabilities")
_MOST_CELLS_OF_METHODS = 10_000_000


def write_predictions(outcome: Outcome, path: Path) -> None:
    """Plain arrays. A row's weight is one of its cells, so it is kept only with `keep_rows`."""
    said, by_method = outcome.held_out[0], outcome.held_out_by_method
    if len(by_method) * len(said) * len(said.classes) > _MOST_CELLS_OF_METHODS:
        by_method = {}
    arrays = {name: getattr(said, name) for name in (*_OF_ROWS, *_OF_ANSWERS)}
    arrays["weights"] = said.weights if outcome.options.keep_rows else None
    for place, answers in enumerate(by_method.values()):
        arrays |= {f"{name}{place}": getattr(answers, name) for name in _OF_ANSWERS}
    header = json.dumps(as_json({"methods": [*by_method], "tuning": outcome.tuning}))
    with path.open("wb") as file:
        kept: dict[str, Any] = {name: each for name, each in arrays.items() if each is not None}
        np.savez(file, foldwise=np.array(header.encode()), **kept)


class SavedOutcome:
    """As much of an `Outcome` as results.json, the model and the file of predictions hold."""

    def __init__(self, results: dict[str, Any], predictor: Predictor, predictions: Path) -> None:
        self.results, self.predictor = results, predictor
        self.criteria, decision = Criteria.of(predictor), predictor.decision
        try:
            measure = self.criteria.measure(name := results["metric"])
        except ValueError:  # It was a scorer, of which only the name is left.
            measure = replace(self.criteria.measure("accuracy"), name=name, title=name)
        self.rule = results.get("refit", {}).get("rule", {"threshold": decision.threshold})
        self.objective = Objective(
            predictor.classes,
            measure,
            decision,
            tunes_decision=self.rule.get("threshold") == "auto" or decision.constraint is not None,
            names_positive=self.criteria.positive is not None,
            class_weights=self.criteria.options["class_weights"],
        )
        self.estimate = self.estimate_of(results)
        self.ranking = [
            MethodResult(
                row["name"],
                row["params"],
                self.estimate_of(row),
                _number(row["p_value"]),
                row["worse_than_winner"],
            )
            for row in results["methods"]
        ]
        self.winner = next(row for row in self.ranking if row.name == results["winner"])
        self._arrays: dict[str, Any] = {}
        # A release that wrote no such file would have left that of an earlier study in place.
        if "refit" in results and zipfile.is_zipfile(predictions):
            with np.load(predictions, allow_pickle=False) as archive:
                self._arrays = dict(archive)

    def estimate_of(self, part: dict[str, Any]) -> Estimate:
        found = part["estimate"]
        value, low, high = (_number(found[end]) for end in ("value", "low", "high"))
        return Estimate(
            value, low, high, reason=found["reason"], title=self.objective.measure.title
        )

    @property
    def held_out(self) -> list[Predictions]:
        self._header()
        return [self._predictions("")]

    @property
    def held_out_by_method(self) -> dict[str, Predictions]:
        if not (names := self._header()["methods"]):
            raise ValueError("Each method's predictions were too many to keep. Name no method.")
        return {name: self._predictions(str(place)) for place, name in enumerate(names)}

    @property
    def tuning(self) -> dict[str, list[tuple[Any, float]]]:
        tried = self._header()["tuning"].items()
        return {
            name: [(setting, _number(score)) for setting, score in each] for name, each in tried
        }

    def _header(self) -> dict[str, Any]:
        if not self._arrays:
            raise ValueError(
                "This folder has no held-out predictions or tuning scores: predictions.npz is "
                "absent, or an earlier Foldwise wrote none. See its report.html, or compare again."
            )
        return dict(json.loads(self._arrays["foldwise"].item()))

    def _predictions(self, ending: str) -> Predictions:
        if "sample_weight" in self.results["protocol"]["roles"] and "weights" not in self._arrays:
            warn("The folder does not keep the rows' weights, so here each row counts once.")
        fields: dict[str, Any] = {name: self._arrays.get(name) for name in _OF_ROWS}
        fields |= {name: self._arrays.get(name + ending) for name in _OF_ANSWERS}
        return Predictions(self.predictor.classes, **fields)


def _number(value: float | None) -> float:
    return math.nan if value is None else value
