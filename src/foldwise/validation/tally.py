"""Running totals of one model's answers on some rows, labelled or not."""

from dataclasses import replace

import numpy as np

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.ranking import Ranking
from foldwise.evaluation.metrics.scorecard import Scorecard
from foldwise.evaluation.streaming.file_tally import add_numbers
from foldwise.evaluation.streaming.tally import ScoreTally
from foldwise.runtime.arrays import Floats, Ints
from foldwise.validation.calibration import CalibrationCheck
from foldwise.validation.measures import Yardstick

UNKNOWN, UNLABELLED = -1, -2
"""True codes of a label that is no class of the model, and of a row that has none."""


class AnswerTally:
    """All that measures and calibration need. A row with an unknown label is a mistake."""

    def __init__(self, yardstick: Yardstick, room: float = 1.0) -> None:
        self._yardstick, n_classes = yardstick, len(yardstick.classes)
        self._counts = np.zeros((n_classes + 2, n_classes), dtype=np.int64)  # From UNLABELLED up.
        self._scores = ScoreTally(yardstick.classes, room)
        self._likeliest = None
        if yardstick.positive is None and yardstick.gives_probabilities:
            self._likeliest = ScoreTally(np.array([False, True]), room)

    @property
    def called(self) -> Ints:
        return self._counts.sum(axis=0)

    @property
    def n_labelled(self) -> int:
        return int(self._counts[1:].sum())

    @property
    def class_rows(self) -> Ints:
        return self._scores.counts

    def add(self, truth: Ints, codes: Ints, numbers: Floats) -> None:
        cells = (truth - UNLABELLED) * self._counts.shape[1] + codes
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)
        if truth.max() < 0:
            return
        add_numbers(self._scores, truth, numbers, not self._yardstick.gives_probabilities)
        if self._likeliest is not None:
            came_true = np.where(truth < 0, UNKNOWN, numbers.argmax(axis=1) == truth)
            top = numbers.max(axis=1)
            add_numbers(self._likeliest, came_true, np.column_stack([1 - top, top]), False)

    def scorecard(self) -> Scorecard:
        classes, counts, unknown = self._yardstick.classes, self._counts[2:], self._counts[1]
        if unknown.any():
            classes = np.append(classes, "")  # No label is empty.
            counts = np.pad(np.vstack([counts, unknown]), ((0, 0), (0, 1)))
        scores = self._scores if self._scores.counts.any() else None
        return Scorecard(Contingency(classes, counts), scores, self._yardstick.options)

    def selection_rate(self) -> Estimate | None:
        positive, classes = self._yardstick.positive, self._yardstick.classes
        if positive is None:
            return None
        # It is the accuracy that the answers would have if every row were positive.
        counts = np.outer(np.arange(len(classes)) == positive, self.called)
        found = Scorecard(Contingency(classes, counts), None, {}).estimate("accuracy")
        return replace(found, title="selection rate")

    def ranking(self) -> Ranking | None:
        """By the probability of the positive class, or else of each row's likeliest."""
        positive = self._yardstick.positive
        if not (self._yardstick.gives_probabilities and self._scores.counts.any()):
            return None
        if positive is not None:
            return self._scores.probability_ranking(positive)
        return self._likeliest.probability_ranking(1) if self._likeliest else None

    def calibration(self) -> CalibrationCheck | None:
        ranking = self.ranking()
        return ranking and CalibrationCheck.of(ranking, self._yardstick.options["positive"])
