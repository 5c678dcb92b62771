"""Whether a study's model is fit to use, for a reader who knows no statistics."""

import math
from functools import cached_property, partial

import numpy as np

from foldwise.evaluation.inference.intervals import estimate
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.model.constraint import ConstraintCheck, unmet
from foldwise.runtime.messages import Finding, listed
from foldwise.study.methods import BASELINE
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.tally import Tally
from foldwise.study.results.verdict import COPIES

USE, ACTION = "Can I use this?", "What should I do with it?"
DRIVERS, EVIDENCE = "What drives it?", "How do we know?"

# Kinds of finding. Under the first the score is probably too good; under the others it may be.
_FLATTERING = ("leak", "date_leak", "too_good", "repeated_identifier", *COPIES)
_DOUBTFUL = ("row_order", "repeated_key", "index_mismatch", "rare_class")
_SAID_IN_ROWS = ("accuracy", "cost")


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
        objective = self._outcome.objective
        is_untested = len(objective.classes) == 2 and objective.measure_of_skill.name != "roc_auc"
        return is_untested and self._ranks_rows(self._outcome.held_out)

    @cached_property
    def ranking_rival(self) -> str | None:
        """Where the model has no skill, a method that does order rows better than chance."""
        outcome = self._outcome
        rivals = {name: p for name, p in outcome.held_out_by_method.items() if name != BASELINE}
        if self.has_skill or outcome.objective.measure_of_skill.needs != "labels" or not rivals:
            return None
        log_loss = measure_named("log_loss", outcome.objective.classes)
        best = min(rivals, key=lambda name: log_loss(rivals[name]))
        return best if self._ranks_rows([rivals[best]]) else None

    @property
    def is_usable(self) -> bool:
        """Whether nothing speaks against using the model, if only to rank rows."""
        return self.has_skill and not self._is_flattered

    @property
    def tone(self) -> str:
        if not self.has_skill:
            return "bad"
        is_in_doubt = self._is_flattered or self._outcome.predictor.decision.shortfall
        return "good" if self._beats_baseline and not is_in_doubt else "doubt"

    @property
    def sentence(self) -> str:
        """What the model lacks comes before any warning, which could only lower its worth."""
        if self._is_baseline:
            return "No: no method could be shown to do better than ignoring the columns."
        rule = self._outcome.predictor.decision
        if not self.has_skill:
            found = f"Not on this evidence: {self._claim('gets')}, and luck could explain that."
            return f"{found} {unmet(rule)}" if rule.shortfall else found
        if rule.shortfall:
            return f"Not for that minimum. {unmet(rule)} Then {self._claim('gets')}."
        if not self._beats_baseline:
            return (
                f"Only to put rows in order: it ranks {self.tally.positive} rows above the rest "
                "better than chance, but its answers cannot be shown to beat ignoring the columns."
            )
        if self._is_flattered:
            return f"Not until you have checked the warnings: {self._claim('seems to get')}."
        use = "to rank rows" if self._only_ranks else "on rows"
        return f"Yes, {use} like these: {self._claim('gets')}."

    @property
    def warnings(self) -> list[Finding]:
        """The findings that could change the answer, gravest first. Each names its remedy."""
        found = filter(self._could_change_answer, self._outcome.findings)
        return sorted(found, key=lambda finding: finding.kind not in _FLATTERING)

    @property
    def hints(self) -> list[str]:
        """What to do with a model that has skill, beyond scoring rows."""
        hint = "Its likeliest class says little, so sort rows by probability, or set a threshold."
        return [hint] if self._only_ranks else []

    @property
    def remedies(self) -> list[str]:
        """What to do with a model that has no skill."""
        outcome, sentences = self._outcome, ["Do not act on its answers."]
        if self.ranking_rival:
            return [
                *sentences,
                f"But {self.ranking_rival} does put rows in order better than chance, which "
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

    def _claim(self, gets: str) -> str:
        return self._constraint.record if self._constraint else f"it {gets} {self._record}"

    @cached_property
    def _constraint(self) -> ConstraintCheck | None:
        outcome, rule = self._outcome, self._outcome.predictor.decision
        label = outcome.objective.classes[rule.positive]
        measure = partial(measure_named, classes=outcome.objective.classes, positive=label)
        return ConstraintCheck.of(rule, label, lambda n: outcome.forecast.estimate(measure(n)))

    @property
    def _record(self) -> str:
        tally, measure = self.tally, self._outcome.objective.measure
        record = f"{tally.right:,} of {tally.total:,} right"
        value, of_baseline = self._outcome.estimate.value, self._outcome.baseline.estimate.value
        if measure.name == "cost" and self._beats_baseline and 0 <= value < 0.99 * of_baseline:
            saved = math.floor(100 * (1 - value / of_baseline))
            return f"{record}, and costs {saved}% less than giving every row the same answer"
        if not self._outcome.objective.is_metric_default and measure.name not in _SAID_IN_ROWS:
            return f"{measure.title} of {value:.3f}, against {of_baseline:.3f} without the columns"
        if self._only_ranks:
            return self._ranking_record
        if measure.name == "accuracy" or tally.right > tally.commonest_right:
            always = f"{tally.commonest_right:,} for always answering {tally.commonest}"
            return f"{record}, against {always}"
        # A model that was chosen to find a rare class gives up plain accuracy on purpose.
        if not self._beats_baseline:
            return record
        return f"{record}, and beats guessing on {measure.title}, the aim it was given"

    @property
    def _only_ranks(self) -> bool:
        """Whether it was judged by its probabilities, and its answers add little to those."""
        objective, tally = self._outcome.objective, self.tally
        is_by_scores = (
            objective.measure.needs != "labels" and self._outcome.predictor.decision.is_plain
        )
        return is_by_scores and 10 * tally.wrong > 9 * (tally.total - tally.commonest_right)

    @property
    def _ranking_record(self) -> str:
        """ROC AUC in words, for the positive class or else the rarest."""
        objective, held_out = self._outcome.objective, self._outcome.held_out
        code = objective.decision.positive
        if not objective.names_positive:
            totals = np.bincount(held_out[0].truth, held_out[0].weights)
            code = int(np.where(totals > 0, totals, np.inf).argmin())
        label = objective.classes[code]
        area = measure_named("roc_auc", objective.classes, positive=label)
        wins = round(100 * np.nanmean([area(each) for each in held_out]))
        return f"{listed([label])} rows ahead of others {wins} times in 100, against 50 by chance"

    def _ranks_rows(self, repeats: list[Predictions]) -> bool:
        objective, groups = self._outcome.objective, self._outcome.problem.groups
        return estimate(measure_named("roc_auc", objective.classes), repeats, groups).low > 0.5

    def _could_change_answer(self, finding: Finding) -> bool:
        if finding.kind == "imbalance":
            return self._outcome.objective.measure.name == "accuracy"
        is_of_labels = finding.kind == "mixed_spelling" and finding.column is None
        return is_of_labels or finding.kind in (*_FLATTERING, *_DOUBTFUL)
