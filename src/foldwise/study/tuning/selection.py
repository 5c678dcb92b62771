"""For one outer fold: calibrate each method, weigh a blend, set the decision rule, and choose.

None of these choices reads its test rows.
"""

from collections.abc import Collection, Mapping, Sequence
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
from foldwise.study.methods import BASELINE
from foldwise.study.objective import Objective, decided
from foldwise.study.problem import Problem
from foldwise.study.tuning.score_store import BestSetting, ScoreStore

INNER_CELLS = 400_000
"""Calibration and choice read at most this many held-out scores of each method."""
_BLENDED_METHODS = 6
_MOST_FURTHER_SETTINGS = 16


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
    """How to make a model, with the study's loss and the log loss that it had on inner folds."""

    parts: tuple[CandidateMember, ...]
    decision: Decision
    loss: float
    log_loss: float

    @property
    def has_guests(self) -> bool:
        return any(part.best_setting.grid.learner.is_guest for part in self.parts)


@dataclass(frozen=True, eq=False)
class Entrant:
    """A way to make a model: the candidate that it gives in each outer fold, and in the end.

    It is a method, a blend, or a whole procedure that chooses among those. `name` is `final`'s.
    """

    name: str
    of_folds: list[Candidate]
    final: Candidate


class FoldCandidates:
    """What one outer fold can choose from: its `methods`, simplest first, or a `blend` of some."""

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
        if objective.is_timed and objective.decision.constraint:
            sizes = [len(store.design.rows(fold)) for fold in outer.inner]
            periods = np.repeat(np.arange(len(sizes)), sizes)[self._kept]
            self._truths = replace(self._truths, folds=periods)
        self._ranked = store.best_settings(outer)
        self._members: dict[BestSetting, CandidateMember] = {}
        self.methods: dict[str, Candidate] = {}
        for name, (best, *_) in self._ranked.items():
            member, logits = self._calibrated(best)
            self.methods[name] = self._candidate((member,), logits)

    def blend(self, names: Collection[str]) -> Candidate:
        """The weighted sum of these methods' logits that has the least log loss."""
        leaders = sorted(names, key=lambda name: (self.methods[name].log_loss, name))
        ranked = [self._ranked[name] for name in leaders[:_BLENDED_METHODS]]
        # A method's other grids may be poor alone and still complement its best.
        further = [setting for each in ranked for setting in each[1:]]
        settings = [each[0] for each in ranked] + further[:_MOST_FURTHER_SETTINGS]
        members, logits = zip(*map(self._calibrated, settings), strict=True)
        weights = blend_weights(logits, self._truth, self._weights)
        used = np.flatnonzero(weights).tolist() or [0]
        if len(used) == 1:  # A blend of one is that member, and so ties with its method.
            return self._candidate((members[used[0]],), logits[used[0]])
        parts = tuple(members[at]._replace(weight=float(weights[at])) for at in used)
        return self._candidate(parts, np.sum([weights[at] * logits[at] for at in used], axis=0))

    def _calibrated(self, best: BestSetting) -> tuple[CandidateMember, Floats]:
        """A setting with its calibration, and its logits on the inner rows."""
        checkpoint()
        gaps = self._store.gaps(best, self._folds).take(self._kept, axis=0)
        if best not in self._members:
            calibration = None
            if best.grid.method != BASELINE:
                calibration = best.grid.learner.calibrate(gaps, self._truth, self._weights)
            self._members[best] = CandidateMember(best, calibration)
        return self._members[best], self._members[best].logits(gaps)

    def _candidate(self, parts: tuple[CandidateMember, ...], logits: Floats) -> Candidate:
        probabilities = softmax(logits)
        of_truth = probabilities[np.arange(len(self._truth)), self._truth]
        log_loss = float(-np.log(np.maximum(of_truth, 1e-300)) @ self._weights)
        held_out = replace(self._truths, probabilities=probabilities)
        decision = self._objective.decision_for(held_out)
        loss = self._objective.loss(decided(held_out, decision, self._objective.is_timed))
        return Candidate(parts, decision, loss, log_loss)


def no_skill(
    design: ResamplingDesign, outer: OuterFold, problem: Problem, objective: Objective
) -> NoSkill:
    """The baseline for the study's measure, from the rows that the fold's model is trained on."""
    rows = design.fits[outer.test.fit].split.train if outer.test else np.arange(len(problem.table))
    found, rule = NoSkill.fit(objective.measure, problem.truths(rows)), objective.decision
    if rule.minimum_of == "precision" and found.constant == rule.positive:  # That would miss it.
        codes = np.arange(len(found.shares))
        answers = codes == np.where(codes == rule.positive, 0, found.shares).argmax()
        return replace(found, answers=answers.astype(np.float64), is_perfect=False)
    return found


def nearest_to_minimum(found: Mapping[str, Candidate]) -> dict[str, Candidate]:
    """Those that meet the study's least precision or recall, or else come nearest to it."""
    least = min(candidate.decision.shortfall for candidate in found.values())
    return {name: each for name, each in found.items() if each.decision.shortfall == least}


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
    held_out = replace(problem.truths(rows), probabilities=probabilities)
    return decided(held_out, candidate.decision, problem.times is not None)
