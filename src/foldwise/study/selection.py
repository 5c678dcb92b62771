"""Within one contest: calibrate each method, weigh a blend, set the decision rule, and choose.

Only `trial_predictions` reads the contest's outer fold.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foldwise.data.labels import Labels
from foldwise.evaluation.no_skill import NoSkill
from foldwise.evaluation.predictions import Predictions
from foldwise.model.blend import blend_weights
from foldwise.model.calibration import PROBABILITY_FLOOR, Calibration
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Floats32, softmax
from foldwise.runtime.threads import checkpoint
from foldwise.study.design import Contest, Design
from foldwise.study.goal import Goal
from foldwise.study.ledger import Ledger, Pick
from foldwise.study.methods import BASELINE, BLEND

INNER_CELLS = 400_000
"""Calibration and choice read at most this many held-out scores of each method."""
_BLENDED_METHODS = 6
_LEADERS = 2
_EXTRA_PICKS_PER_LEADER = 2


class Part(NamedTuple):
    pick: Pick
    calibration: Calibration | None
    weight: float = 1.0

    def logits(self, gaps: Floats32) -> Floats:
        if self.calibration is not None:
            return self.weight * self.calibration.logits(gaps)
        # The baseline's class shares need no calibration, only reading back from their gaps.
        shares = softmax(-gaps.astype(np.float64)) * (1 + PROBABILITY_FLOOR * gaps.shape[1])
        return np.log(np.maximum(shares - PROBABILITY_FLOOR, 1e-9))


@dataclass(frozen=True)
class Recipe:
    """How to make a model, and the loss that it had on the contest's inner folds."""

    parts: tuple[Part, ...]
    decision: Decision
    loss: float


def recipes(
    ledger: Ledger, contest: Contest, labels: Labels, goal: Goal, blend: bool
) -> dict[str, Recipe]:
    """A recipe for each candidate, simplest first."""
    inner = _Inner(ledger, contest, labels, goal)
    picks = ledger.picks(contest)
    parts = {name: inner.calibrated(ranked[0]) for name, ranked in picks.items()}
    found = {name: inner.recipe(part) for name, part in parts.items()}
    by_log_loss = sorted(parts.keys() - {BASELINE}, key=lambda n: (inner.log_loss(parts[n]), n))
    if blend and len(by_log_loss) > 1:
        members = [parts[name] for name in by_log_loss[:_BLENDED_METHODS]]
        for name in by_log_loss[:_LEADERS]:
            members += map(inner.calibrated, picks[name][1 : 1 + _EXTRA_PICKS_PER_LEADER])
        found[BLEND] = inner.recipe(*inner.weighted(members))
    return found


def no_skill(design: Design, contest: Contest, labels: Labels, goal: Goal) -> NoSkill:
    """The baseline for the study's measure, from the classes of the inner rows."""
    rows = np.unique(np.concatenate([design.rows(slot) for slot in contest.inner]))
    return NoSkill.fit(goal.measure, labels.classes, labels.take(rows).class_totals)


def simplest_best(losses: dict[str, float]) -> str:
    """The first name with the least loss; differences of rounding alone are ties."""
    return min(losses, key=lambda name: round(float(np.nan_to_num(losses[name], nan=1e30)), 10))


def trial_predictions(
    ledger: Ledger, contest: Contest, recipe: Recipe, labels: Labels, goal: Goal
) -> Predictions:
    assert contest.outer is not None
    rows = ledger.design.rows(contest.outer)
    logits = [part.logits(ledger.gaps(part.pick, [contest.outer])) for part in recipe.parts]
    probabilities = softmax(sum(logits[1:], logits[0]))
    return goal.predictions(recipe.decision, probabilities, labels.codes[rows], rows)


class _Inner:
    """A contest's inner rows, and each pick's calibrated logits on them."""

    def __init__(self, ledger: Ledger, contest: Contest, labels: Labels, goal: Goal) -> None:
        self._ledger, self._slots, self._goal = ledger, contest.inner, goal
        rows = np.concatenate([ledger.design.rows(slot) for slot in contest.inner])
        most = max(INNER_CELLS // labels.n_classes, 20 * labels.n_classes)
        self._kept = np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.int64)
        rows = rows[self._kept]
        self._truth = labels.codes[rows]
        self._weights = 1.0 / np.bincount(rows)[rows]  # Repeats score a row more than once.
        self._logits: dict[Pick, Floats] = {}
        self.no_skill = no_skill(ledger.design, contest, labels, goal)

    def calibrated(self, pick: Pick) -> Part:
        checkpoint()
        gaps = self._ledger.gaps(pick, self._slots).take(self._kept, axis=0)
        is_baseline = pick.grid.method == BASELINE
        part = Part(
            pick, None if is_baseline else Calibration.learn(gaps, self._truth, self._weights)
        )
        self._logits[pick] = part.logits(gaps)
        return part

    def log_loss(self, part: Part) -> float:
        shares = softmax(self._logits[part.pick])[np.arange(len(self._truth)), self._truth]
        return float(-np.log(np.maximum(shares, 1e-300)).mean())

    def weighted(self, parts: list[Part]) -> list[Part]:
        logits = [self._logits[part.pick] for part in parts]
        weights = blend_weights(logits, self._truth, self._weights).tolist()
        weighed = [part._replace(weight=w) for part, w in zip(parts, weights, strict=True)]
        return [part for part in weighed if part.weight] or parts[:1]

    def recipe(self, *parts: Part) -> Recipe:
        if len(parts) == 1:  # A blend of one is that method, and so ties with it.
            parts = (parts[0]._replace(weight=1.0),)
        logits = [part.weight * self._logits[part.pick] for part in parts]
        probabilities = softmax(sum(logits[1:], logits[0]))
        if parts[0].pick.grid.method == BASELINE:
            decision = self._goal.constant_decision(self.no_skill, probabilities)
        else:
            decision = self._goal.decision_for(probabilities, self._truth)
        predictions = self._goal.predictions(decision, probabilities, self._truth)
        return Recipe(parts, decision, self._goal.loss(replace(predictions, weights=self._weights)))
