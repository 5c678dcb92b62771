"""What held-out rows said of a model, kept so that later rows can be held against it."""

import numpy as np

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measures import is_measure
from foldwise.evaluation.metrics.rates import Totals
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored

N_SCORE_BINS = 20


@stored("Answers")
class Answers:
    """A model's answers on some rows, in sum.

    called, expected : for each class, the rows given it and the sum of its probabilities.
    histogram : the rows by the probability of the second of two classes, or of the likeliest.
    """

    called: Ints
    expected: Floats
    histogram: Ints

    @classmethod
    def of(cls, codes: Ints, probabilities: Floats) -> "Answers":
        n_classes = probabilities.shape[1]
        shown = probabilities[:, 1] if n_classes == 2 else probabilities.max(axis=1)
        bins = (shown * N_SCORE_BINS).astype(np.int64).clip(0, N_SCORE_BINS - 1)
        return cls(
            np.bincount(codes, minlength=n_classes).astype(np.int64),
            np.einsum("rc->c", probabilities, dtype=np.float64),
            np.bincount(bins, minlength=N_SCORE_BINS).astype(np.int64),
        )

    @property
    def n_rows(self) -> int:
        return int(self.called.sum())

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(
            self.called + other.called,
            self.expected + other.expected,
            self.histogram + other.histogram,
        )

    def check(self, n_classes: int) -> None:
        require(
            self.called.shape == self.expected.shape == (n_classes,)
            and self.histogram.shape == (N_SCORE_BINS,)
            and all((each >= 0).all() and each.any() for each in vars(self).values()),
            "its summary of held-out scores does not match its classes",
        )


@stored("Promise")
class Promise:
    """The measures and the answers to expect of a model on new rows, each row counting once.

    names, values : measures, and for each its value, low and high. The first is the one to keep.
    decision : the rule that they were measured under.
    held_out : the answers of the folds' models, on rows that they had not seen.
    in_sample : the model's own answers, on some of its training rows.
    names_positive, costs, class_weights : what the measures were taken with.
    scorer : the name of the study's metric, if that was a function, which no file can hold.
    was_weighted : whether the study weighted its rows, so that its own estimate differs.
    class_totals : (2, classes), the held-out rows rightly given each class, and those truly of it.
    design_effect : how many rows' mistakes are worth one independent row's, given groups.
    values_as_tested : in time order, `values` for the periods tested. Those of `values` are for any
        one period to come, and can be so wide that no decay would ever leave them.
    is_usable, advice : the study's verdict on the model, and its words. None without a study.
    """

    names: tuple[str, ...]
    values: Floats
    decision: Decision
    held_out: Answers
    in_sample: Answers
    names_positive: bool = False
    costs: Floats | None = None
    class_weights: Floats | None = None
    scorer: str | None = None
    was_weighted: bool = False
    class_totals: Floats | None = None
    design_effect: float = 1.0
    values_as_tested: Floats | None = None
    is_usable: bool | None = None
    advice: str | None = None

    @property
    def estimates(self) -> dict[str, Estimate]:
        return self._by_name(self.values)

    @property
    def as_tested(self) -> dict[str, Estimate]:
        """The estimates that a verdict goes by."""
        values = self.values if self.values_as_tested is None else self.values_as_tested
        return self._by_name(values)

    @property
    def totals(self) -> Totals:
        """Of the held-out rows. Without `class_totals`, the accuracy is spread over the classes."""
        called = self.held_out.called.astype(np.float64)
        if self.class_totals is not None:
            return Totals(self.class_totals[0], self.class_totals[1], called)
        actual = self.held_out.expected  # Calibrated probabilities add up to the true rows.
        most = np.minimum(actual, called)
        n_right = self.estimates["accuracy"].value * called.sum()
        return Totals(most * min(n_right / max(most.sum(), 1e-300), 1), actual, called)

    def is_for(self, decision: Decision) -> bool:
        """Whether this rule is still the one that was measured."""
        ours = self.decision
        return (ours.positive, ours.threshold) == (decision.positive, decision.threshold) and (
            ours.costs is decision.costs
            if ours.costs is None or decision.costs is None
            else np.array_equal(ours.costs, decision.costs)
        )

    def check(self, n_classes: int) -> None:
        require(
            self.values.shape == (len(self.names), 3)
            and "accuracy" in self.names
            and all(map(is_measure, self.names))
            and (self.class_totals is None or self.class_totals.shape == (2, n_classes))
            and (self.values_as_tested is None or self.values_as_tested.shape == self.values.shape)
            and self.design_effect >= 1
            and (self.costs is None or self.costs.shape == (n_classes, n_classes))
            and (self.class_weights is None or self.class_weights.shape == (n_classes,)),
            "its promised measures are out of range",
        )
        for part in (self.decision, self.held_out, self.in_sample):
            part.check(n_classes)

    def _by_name(self, values: Floats) -> dict[str, Estimate]:
        return {name: Estimate(*row) for name, row in zip(self.names, values.tolist(), strict=True)}
