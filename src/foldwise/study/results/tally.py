"""A study's held-out answers, scaled to a round number of rows."""

from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.metrics.predictions import row_weights
from foldwise.runtime.messages import listed
from foldwise.study.results.outcome import Outcome

_TOTALS = (100, 1_000, 10_000, 100_000)
_FEWEST_OF_A_CLASS = 3


@dataclass(frozen=True)
class Tally:
    """How many of `total` rows get each kind of answer, by weight and over all repeats.

    total : 100, unless the mistakes, one of two classes or a constraint's catch would round away.
    commonest, commonest_right : the commonest class, and the rows that always answering it gets.
    positive : of two classes, the one that is `caught` or `missed`; else None.
    """

    total: int
    right: int
    commonest: str
    commonest_right: int
    positive: str | None = None
    caught: int = 0
    missed: int = 0

    @classmethod
    def of(cls, outcome: Outcome) -> "Tally":
        classes, repeats = outcome.objective.classes, outcome.held_out
        truth = np.concatenate([each.truth for each in repeats])
        is_right = np.concatenate([each.predicted for each in repeats]) == truth
        weights = np.concatenate([row_weights(each) for each in repeats])
        rights, wrongs = (
            np.bincount(truth, weights * chosen, len(classes)) / weights.sum()
            for chosen in (is_right, ~is_right)
        )
        shares = rights + wrongs
        visible = [wrongs.sum(), *(shares / _FEWEST_OF_A_CLASS if len(classes) == 2 else [])]
        if (rule := outcome.objective.decision).constraint:
            visible.append(rights[rule.positive] / _FEWEST_OF_A_CLASS)
        least = min(filter(None, visible), default=1)
        total = next((each for each in _TOTALS if each * least >= 1), _TOTALS[-1])
        right = round(total * float(rights.sum()))
        commonest = int(outcome.problem.labels.class_totals.round(9).argmax())
        common = total, right, listed([classes[commonest]]), round(total * shares[commonest])
        if len(classes) > 2:
            return cls(*common)
        # Sums are rounded first and parts made to fit, so that the figures add up.
        yes = outcome.objective.decision.positive
        positives = common[-1] if yes == commonest else total - common[-1]
        missed = min(max(round(total * wrongs[yes]), positives - right), total - right, positives)
        return cls(*common, listed([classes[yes]]), positives - missed, missed)

    @property
    def wrong(self) -> int:
        return self.total - self.right

    @property
    def false_alarms(self) -> int:
        return self.wrong - self.missed

    @property
    def cleared(self) -> int:
        return self.right - self.caught

    @property
    def sentence(self) -> str:
        """For two classes, the kinds of mistake."""
        if self.positive is None:
            return ""
        return (
            f"Of {self.total:,} rows, {self.caught + self.missed:,} are {self.positive}: it "
            f"catches {self.caught:,}, misses {self.missed:,}, and wrongly flags "
            f"{self.false_alarms:,} of the rest."
        )
