"""Whether a study's model is fit to use, for a reader who knows no statistics."""

import math
from functools import cached_property

from foldwise.evaluation.inference.intervals import estimate
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.runtime.messages import Finding
from foldwise.study.methods import BASELINE
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.tally import Tally
from foldwise.study.results.verdict import COPIES

USE, ACTION = "Can I use this?", "What should I do with it?"
DRIVERS, EVIDENCE = "What drives it?", "How do we know?"

# Kinds of finding. Under the first the score is probably too good; under the others it may be.
_FLATTERING = ("leak", "date_leak", "repeated_identifier", *COPIES)
_DOUBTFUL = ("row_order", "index_mismatch", "rare_class")


class Advice:
    """The answer to "Can I use this?", and what to do where it is no."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self.tally = outcome, Tally.of(outcome)
        self._is_baseline = outcome.winner.name == BASELINE
        self._beats_baseline = not self._is_baseline and outcome.baseline.is_worse
        self._is_flattered = any(each.kind in _FLATTERING for each in outcome.findings)

    @cached_property
    def has_skill(self) -> bool:
        """Whether it beats the baseline, or at least orders two classes better than chance.

        A rare class is often well ranked by a model that is no more accurate than the baseline.
        """
        if self._beats_baseline or self._is_baseline:
            return self._beats_baseline
        return self._ranks_rows(self._outcome.held_out)

    @property
    def tone(self) -> str:
        if not self.has_skill:
            return "bad"
        return "good" if self._beats_baseline and not self._is_flattered else "doubt"

    @property
    def sentence(self) -> str:
        if self._is_baseline:
            return "No: no method could be shown to do better than ignoring the columns."
        if self.has_skill and self._is_flattered:
            return f"Not until you have checked the warnings: it seems to get {self._record}."
        if self._beats_baseline:
            return f"Yes, on rows like these: it gets {self._record}."
        if self.has_skill:
            return (
                f"Only to put rows in order: it ranks {self.tally.positive} rows above the rest "
                "better than chance, but its answers cannot be shown to beat ignoring the columns."
            )
        return f"Not on this evidence: it gets {self._record}, and luck could explain that."

    @property
    def warnings(self) -> list[Finding]:
        """The findings that could change the answer, gravest first. Each names its remedy."""
        found = filter(self._could_change_answer, self._outcome.findings)
        return sorted(found, key=lambda finding: finding.kind not in _FLATTERING)

    @property
    def remedies(self) -> list[str]:
        """What to do with a model that has no skill."""
        outcome, sentences = self._outcome, ["Do not act on its answers."]
        rival = next((row.name for row in outcome.ranking if row.name != BASELINE), None)
        if self._is_baseline and rival and self._ranks_rows([outcome.held_out_by_method[rival]]):
            return [
                *sentences,
                f"But {rival} does put rows in order better than chance, which "
                f"{outcome.objective.measure.title} does not reward here. Compare again by "
                "roc_auc, or give the cost of a miss.",
            ]
        sentences.append("Add rows, or columns that say more about the class, and compare again.")
        tally, measure = self.tally, self._outcome.objective.measure
        if measure.name == "accuracy" and 3 * tally.commonest_right > 2 * tally.total:
            sentences.append(
                "If a rarer class matters most, compare by balanced_accuracy, or give costs."
            )
        return sentences

    @property
    def _record(self) -> str:
        tally, measure = self.tally, self._outcome.objective.measure
        record = f"{tally.right:,} of {tally.total:,} right"
        cost, of_baseline = self._outcome.estimate.value, self._outcome.baseline.estimate.value
        if measure.name == "cost" and self._beats_baseline and 0 <= cost < 0.99 * of_baseline:
            saved = math.floor(100 * (1 - cost / of_baseline))
            return f"{record}, and costs {saved}% less than giving every row the same answer"
        if measure.name == "accuracy" or tally.right > tally.commonest_right:
            always = f"{tally.commonest_right:,} for always answering {tally.commonest}"
            return f"{record}, against {always}"
        # A model that was chosen to find a rare class gives up plain accuracy on purpose.
        if not self._beats_baseline:
            return record
        return f"{record}, and beats guessing on {measure.title}, the aim it was given"

    def _ranks_rows(self, repeats: list[Predictions]) -> bool:
        objective, groups = self._outcome.objective, self._outcome.problem.groups
        if len(objective.classes) > 2 or objective.measure.name == "roc_auc":  # Already tested.
            return False
        return estimate(measure_named("roc_auc", objective.classes), repeats, groups).low > 0.5

    def _could_change_answer(self, finding: Finding) -> bool:
        if finding.kind == "imbalance":
            return self._outcome.objective.measure.name == "accuracy"
        is_of_labels = finding.kind == "mixed_spelling" and finding.column is None
        return is_of_labels or finding.kind in (*_FLATTERING, *_DOUBTFUL)
