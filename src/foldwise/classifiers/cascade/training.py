"""Training a cascade, whatever its examples are: rows of a table, or patches of an image."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic

import numpy as np

from foldwise.classifiers.adaboost.samme import Round, Tree
from foldwise.classifiers.cascade.stages import Stage
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import counted

NEGATIVE, POSITIVE, HELD_OUT = range(3)

GOAL_RULES = {
    "max_stages": rules.whole(1),
    "max_stage_size": rules.whole(1),
    "stage_recall": rules.number(0, 1, "(]"),
    "stage_false_alarm_rate": rules.number(0, 1, "[)"),
    "validation_fraction": rules.number(0, 1),
}

_STALLED = 0.99  # A stage that passes this share of the negatives is not worth its time.


@dataclass(frozen=True)
class Goals:
    """The rates that each stage must reach, and the limits on a cascade's size."""

    max_stages: int
    max_stage_size: int
    recall: float
    false_alarm_rate: float

    @classmethod
    def of(cls, model: Any) -> "Goals":
        """Read them from an estimator's parameters."""
        rates = model.stage_recall, model.stage_false_alarm_rate
        return cls(model.max_stages, model.max_stage_size, *rates)


@dataclass(frozen=True, eq=False)
class Examples:
    """Those still in play. A role is NEGATIVE, POSITIVE or HELD_OUT, which is also positive."""

    items: np.ndarray
    roles: Ints
    weights: Floats
    scores: Floats

    @classmethod
    def of(cls, items: np.ndarray, role: int, scores: np.ndarray | float = 0.0) -> "Examples":
        ones = np.ones(len(items))
        return cls(items, np.full(len(items), role), ones, ones * scores)

    def __add__(self, other: "Examples") -> "Examples":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Examples(*map(np.concatenate, pairs))

    def take(self, chosen: Bools) -> "Examples":
        return Examples(*(field[chosen] for field in vars(self).values()))

    def count(self, role: int) -> int:
        return int(np.count_nonzero(self.roles == role))


class CascadeTrainer(Generic[Tree]):
    """Trains a cascade stage by stage.

    Each stage boosts on from the last one's scores, with the examples that it let through.
    """

    def __init__(self, examples: Examples, goals: Goals) -> None:
        self.examples = examples
        self.goals = goals
        self.rounds: list[Round[Tree]] = []
        self.stages: tuple[Stage, ...] = ()

    def boosted(self, training: Bools, weights: Floats) -> Iterator[tuple[Round[Tree], Floats]]:
        """Boost on the `training` examples. Yield each round, and its votes on all examples."""
        raise NotImplementedError

    def replenish(self) -> str | None:
        """Get ready for another stage, or say why there are too few negatives for one."""
        return None if self.examples.count(NEGATIVE) else "it rejects every training negative"

    def train(self, report: Callable[[str], None] | None = None) -> str:
        """Fill `rounds` and `stages`, and return why training ended. One stage is always kept."""
        while len(self.stages) < self.goals.max_stages:
            if shortage := self.replenish():
                return self._ended(f"the negatives ran out, as {shortage}")
            if not self.examples.count(POSITIVE):
                return self._ended("it rejects every training positive")
            rounds, stage, scores = self._next_stage()
            stalled = stage.false_alarm_rate > max(_STALLED, self.goals.false_alarm_rate)
            if not (stalled and self.stages):
                self.rounds += rounds
                self.stages += (stage,)
                if report:
                    report(
                        f"Stage {len(self.stages)}: {counted(stage.size, 'feature')}, recall "
                        f"{stage.recall:.1%}, false alarms {stage.false_alarm_rate:.1%}"
                    )
            if stalled:
                return self._ended("the remaining negatives cannot be told from the positives")
            self.examples = replace(self.examples, scores=scores).take(scores > stage.threshold)
        return self._ended("that is the limit, max_stages")

    def _ended(self, cause: str) -> str:
        return f"Stopped after {counted(len(self.stages), 'stage')}: {cause}."

    def _next_stage(self) -> tuple[list[Round[Tree]], Stage, Floats]:
        roles, weights, goals = self.examples.roles, self.examples.weights, self.goals
        held, negative = np.flatnonzero(roles == HELD_OUT), np.flatnonzero(roles == NEGATIVE)
        training, scores, rounds = roles != HELD_OUT, self.examples.scores, []
        boosting = self.boosted(training, _opening_weights(self.examples)[training])
        for latest, votes in islice(boosting, goals.max_stage_size):
            rounds.append(latest)
            scores = scores + votes
            threshold = _threshold(scores[held], weights[held], scores[negative], goals.recall)
            recall, false_alarm_rate = (
                float(np.average(scores[rows] > threshold, weights=weights[rows]))
                for rows in (held, negative)
            )
            if false_alarm_rate <= goals.false_alarm_rate:
                break
        return rounds, Stage(len(rounds), threshold, recall, false_alarm_rate), scores


def held_out(n_positives: int, fraction: float, random: np.random.Generator, run: int = 1) -> Bools:
    """Choose the positives that set the thresholds, leaving at least one on each side.

    They are taken in runs of `run` neighbours.
    """
    if n_positives < 2:
        raise ValueError(
            f"A cascade was given {counted(n_positives, 'positive sample')}, but it needs some to "
            "learn from and others to set its thresholds. Give at least 2, and hundreds if you can."
        )
    turns = random.permutation(math.ceil(n_positives / run)).repeat(run)[:n_positives]
    count = min(math.ceil(fraction * n_positives), n_positives - 1)
    held = np.zeros(n_positives, np.bool_)
    held[np.argsort(turns, kind="stable")[:count]] = True
    return held


def _opening_weights(examples: Examples) -> Floats:
    """AdaBoost's weights after the earlier stages' votes, with the two classes made equal."""
    weights = np.zeros(len(examples.roles))
    for role, sign in ((NEGATIVE, 1), (POSITIVE, -1)):
        chosen = examples.roles == role
        logs = np.log(examples.weights[chosen]) + sign * examples.scores[chosen] / 2
        powers = np.exp(logs - logs.max())
        weights[chosen] = powers / powers.sum()
    return weights


def _threshold(positives: Floats, weights: Floats, negatives: Floats, recall: float) -> float:
    """Midway between the lowest positive that must pass and the next negative below it."""
    order = np.argsort(positives)
    lost = np.cumsum(weights[order]) / weights.sum()
    lowest = positives[order[np.searchsorted(lost[:-1], 1 - recall, "right")]]
    below = negatives[negatives < lowest - 1e-3]  # Far enough to outlast float32 rounding.
    return float(lowest + (below.max() if len(below) else lowest - 2)) / 2
