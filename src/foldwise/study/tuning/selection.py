"""For one outer fold: calibrate each method, weigh a blend, set the decision rule, and choose.

None of these choices reads its test rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foldwise.evaluation.metrics.no_skill import NoSkill
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.design import FoldScores, OuterFold, ResamplingDesign
from foldwise.model.blend import blend_weights
from foldwise.model.calibration import PROBABILITY_FLOOR, Calibration
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Floats32, softmax
from foldwise.runtime.threads import checkpoint
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.objective import Objective, decided
from foldwise.study.problem import Problem
from foldwise.study.tuning.score_store import BestSetting, ScoreStore

INNER_CELLS = 400_000
"""Calibration and choice read at most this many held-out scores of each method."""
STORABLE_BLEND = ""
"""The name, which no method can have, of a blend that leaves the guests out."""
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

    @property
    def has_guests(self) -> bool:
        return any(part.best_setting.grid.learner.is_guest for part in self.parts)


def candidates(
    store: ScoreStore, outer: OuterFold, problem: Problem, objective: Objective, blend: bool
) -> dict[str, Candidate]:
    """Each method as tuned and calibrated, simplest first, and then their blends."""
    inner = _InnerScores(store, outer, problem, objective)
    ranked = store.best_settings(outer)
    parts = {name: inner.calibrated(settings[0]) for name, settings in ranked.items()}
    found = {name: inner.candidate(part) for name, part in parts.items()}
    by_log_loss = sorted(parts.keys() - {BASELINE}, key=lambda n: (inner.log_loss(parts[n]), n))
    blends = {BLEND: by_log_loss}
    if (ours := [n for n in by_log_loss if not store.learners[n].is_guest]) != by_log_loss:
        blends[STORABLE_BLEND] = ours
    for blend_name, names in blends.items():
        if blend and len(names) > 1:
            members = [parts[name] for name in names[:_BLENDED_METHODS]]
            for name in names[:_LEADERS]:
                members += map(inner.calibrated, _runners_up(ranked[name]))
            found[blend_name] = inner.candidate(*inner.weighted(members))
    return found


def _runners_up(ranked: list[BestSetting]) -> list[BestSetting]:
    """A leader's next best settings, and its best on each other set of derived columns."""
    recipes = [each.grid.learner.recipe for each in ranked]
    return [
        each
        for place, each in enumerate(ranked)
        if place and (place <= _EXTRA_SETTINGS_PER_LEADER or recipes[place] not in recipes[:place])
    ]


def no_skill(
    design: ResamplingDesign, outer: OuterFold, problem: Problem, objective: Objective
) -> NoSkill:
    """The baseline for the study's measure, from the rows that the fold's model is trained on."""
    rows = design.fits[outer.test.fit].split.train if outer.test else np.arange(len(problem.table))
    return NoSkill.fit(objective.measure, problem.truths(rows))


def simplest_best(losses: dict[str, float]) -> str:
    """The first name with the least loss; differences of rounding alone are ties."""
    return min(losses, key=lambda name: round(float(np.nan_to_num(losses[name], nan=1e30)), 10))


def predictions_on(
    store: ScoreStore, folds: Sequence[FoldScores], candidate: Candidate, problem: Problem
) -> Predictions:
    """The candidate's calibrated answers for the held-out rows of `folds`."""
    rows = np.concatenate([store.design.rows(fold) for fold in folds])
    logits = [part.logits(store.gaps(part.best_setting, folds)) for part in candidate.parts]
    probabilities = softmax(sum(logits[1:], logits[0]))
    return problem.predictions(rows, candidate.decision.codes(probabilities), probabilities)


class _InnerScores:
    """An outer fold's inner rows, and each best setting's calibrated logits on them."""

    def __init__(
        self, store: ScoreStore, outer: OuterFold, problem: Problem, objective: Objective
    ) -> None:
        self._store, self._folds, self._objective = store, outer.inner, objective
        rows = np.concatenate([store.design.rows(fold) for fold in outer.inner])
        n_classes = problem.labels.n_classes
        most = max(INNER_CELLS // n_classes, 4 * n_classes)
        self._kept = np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.int64)
        rows = rows[self._kept]
        self._truth = problem.labels.codes[rows]
        # Repeats score a row more than once.
        self._weights = problem.labels.weights[rows] / np.bincount(rows)[rows]
        self._truths = replace(problem.truths(rows), weights=self._weights)
        self._logits: dict[BestSetting, Floats] = {}

    def calibrated(self, best: BestSetting) -> CandidateMember:
        checkpoint()
        gaps = self._store.gaps(best, self._folds).take(self._kept, axis=0)
        part = CandidateMember(best, None)
        if best.grid.method != BASELINE:
            part = CandidateMember(
                best, best.grid.learner.calibrate(gaps, self._truth, self._weights)
            )
        self._logits[best] = part.logits(gaps)
        return part

    def log_loss(self, part: CandidateMember) -> float:
        shares = softmax(self._logits[part.best_setting])[np.arange(len(self._truth)), self._truth]
        return float(-np.log(np.maximum(shares, 1e-300)) @ self._weights)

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
        held_out = replace(self._truths, probabilities=probabilities)
        decision = self._objective.decision_for(held_out)
        return Candidate(parts, decision, self._objective.loss(decided(held_out, decision)))
