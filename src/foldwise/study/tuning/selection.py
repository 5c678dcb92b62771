"""For one outer fold: calibrate each method, weigh a blend, set the decision rule, and choose.

Only `outer_predictions` reads its test rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foldwise.data.labels import Labels
from foldwise.evaluation.metrics.no_skill import NoSkill
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.design import OuterFold, ResamplingDesign
from foldwise.model.blend import blend_weights
from foldwise.model.calibration import PROBABILITY_FLOOR, Calibration
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Floats32, softmax
from foldwise.runtime.threads import checkpoint
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.objective import Objective
from foldwise.study.tuning.score_store import BestSetting, ScoreStore

INNER_CELLS = 400_000
"""Calibration and choice read at most this many held-out scores of each method."""
_BLENDED_METHODS = 6
_LEADERS = 2
_EXTRA_SETTINGS_PER_LEADER = 2


class CandidateMember(NamedTuple):
    """A tuned method with its calibration, and its weight in a blend."""

    best_setting: BestSetting
    calibration: Calibration | None
    weight: float = 1.0

    def logits(self, gaps: Floats32) -> Floats:
        if self.calibration is not None:
            return self.weight * self.calibration.logits(gaps)
        # The baseline's class shares need no calibration, only reading back from their gaps.
        shares = softmax(-gaps.astype(np.float64)) * (1 + PROBABILITY_FLOOR * gaps.shape[1])
        return np.log(np.maximum(shares - PROBABILITY_FLOOR, 1e-9))


@dataclass(frozen=True)
class Candidate:
    """How to make a model, and the loss that it had on the inner folds."""

    parts: tuple[CandidateMember, ...]
    decision: Decision
    loss: float


def candidates(
    store: ScoreStore, outer: OuterFold, labels: Labels, objective: Objective, blend: bool
) -> dict[str, Candidate]:
    """Each method as tuned and calibrated, simplest first, and then their blend."""
    inner = _InnerScores(store, outer, labels, objective)
    best_settings = store.best_settings(outer)
    parts = {name: inner.calibrated(ranked[0]) for name, ranked in best_settings.items()}
    found = {name: inner.candidate(part) for name, part in parts.items()}
    by_log_loss = sorted(parts.keys() - {BASELINE}, key=lambda n: (inner.log_loss(parts[n]), n))
    if blend and len(by_log_loss) > 1:
        members = [parts[name] for name in by_log_loss[:_BLENDED_METHODS]]
        for name in by_log_loss[:_LEADERS]:
            members += map(
                inner.calibrated, best_settings[name][1 : 1 + _EXTRA_SETTINGS_PER_LEADER]
            )
        found[BLEND] = inner.candidate(*inner.weighted(members))
    return found


def no_skill(
    design: ResamplingDesign, outer: OuterFold, labels: Labels, objective: Objective
) -> NoSkill:
    """The baseline for the study's measure, from the classes of the inner rows."""
    rows = np.unique(np.concatenate([design.rows(fold) for fold in outer.inner]))
    return NoSkill.fit(objective.measure, labels.classes, labels.take(rows).class_totals)


def simplest_best(losses: dict[str, float]) -> str:
    """The first name with the least loss; differences of rounding alone are ties."""
    return min(losses, key=lambda name: round(float(np.nan_to_num(losses[name], nan=1e30)), 10))


def outer_predictions(
    store: ScoreStore, outer: OuterFold, candidate: Candidate, labels: Labels, objective: Objective
) -> Predictions:
    assert outer.test is not None
    rows = store.design.rows(outer.test)
    logits = [part.logits(store.gaps(part.best_setting, [outer.test])) for part in candidate.parts]
    probabilities = softmax(sum(logits[1:], logits[0]))
    return objective.predictions(candidate.decision, probabilities, labels.codes[rows], rows)


class _InnerScores:
    """An outer fold's inner rows, and each best setting's calibrated logits on them."""

    def __init__(
        self, store: ScoreStore, outer: OuterFold, labels: Labels, objective: Objective
    ) -> None:
        self._store, self._folds, self._objective = store, outer.inner, objective
        rows = np.concatenate([store.design.rows(fold) for fold in outer.inner])
        most = max(INNER_CELLS // labels.n_classes, 20 * labels.n_classes)
        self._kept = np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.int64)
        rows = rows[self._kept]
        self._truth = labels.codes[rows]
        self._weights = 1.0 / np.bincount(rows)[rows]  # Repeats score a row more than once.
        self._logits: dict[BestSetting, Floats] = {}
        self.no_skill = no_skill(store.design, outer, labels, objective)

    def calibrated(self, best_setting: BestSetting) -> CandidateMember:
        checkpoint()
        gaps = self._store.gaps(best_setting, self._folds).take(self._kept, axis=0)
        is_baseline = best_setting.grid.method == BASELINE
        part = CandidateMember(
            best_setting,
            None if is_baseline else Calibration.learn(gaps, self._truth, self._weights),
        )
        self._logits[best_setting] = part.logits(gaps)
        return part

    def log_loss(self, part: CandidateMember) -> float:
        shares = softmax(self._logits[part.best_setting])[np.arange(len(self._truth)), self._truth]
        return float(-np.log(np.maximum(shares, 1e-300)).mean())

    def weighted(self, parts: list[CandidateMember]) -> list[CandidateMember]:
        logits = [self._logits[part.best_setting] for part in parts]
        weights = blend_weights(logits, self._truth, self._weights).tolist()
        weighed = [part._replace(weight=w) for part, w in zip(parts, weights, strict=True)]
        return [part for part in weighed if part.weight] or parts[:1]

    def candidate(self, *parts: CandidateMember) -> Candidate:
        if len(parts) == 1:  # A blend of one is that method, and so ties with it.
            parts = (parts[0]._replace(weight=1.0),)
        logits = [part.weight * self._logits[part.best_setting] for part in parts]
        probabilities = softmax(sum(logits[1:], logits[0]))
        if parts[0].best_setting.grid.method == BASELINE:
            decision = self._objective.constant_decision(self.no_skill, probabilities)
        else:
            decision = self._objective.decision_for(probabilities, self._truth)
        predictions = self._objective.predictions(decision, probabilities, self._truth)
        return Candidate(
            parts, decision, self._objective.loss(replace(predictions, weights=self._weights))
        )
