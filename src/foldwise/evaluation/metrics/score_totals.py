"""Running totals of scores and probabilities, in bounded memory however many rows pass."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import LossMeasure, places_of_truth
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, class_scores
from foldwise.evaluation.metrics.ranking import Ranking, ranked, ranking_of
from foldwise.runtime.arrays import Floats, Ints

_MOST_WAITING_CELLS = 2**19
_MOST_KEPT_SCORES = 2**18
"""Over all classes. Past it, scores lose their last bits, so that near neighbours tie."""
_FEWEST_KEPT_PER_CLASS = 2**12
_PACKING = 2**31


@dataclass(eq=False)
class LossTotals:
    """The sum, sum of squares and largest of the losses so far, and the largest possible."""

    name: str
    total: float = 0.0
    squares: float = 0.0
    worst: float = 0.0
    possible: float = 0.0

    def add(self, predictions: Predictions, shrink: bool) -> None:
        if predictions.probabilities is not None:
            measure = cast(LossMeasure, measure_named(self.name, predictions.classes))
            losses = measure.losses(predictions)
            self.total += losses.sum()
            self.squares += np.square(losses).sum()
            self.worst = max(self.worst, losses.max())
            self.possible = max(self.possible, measure.worst_possible(predictions))


class _PlaceCounts:
    """The rows so far by their `places_of_truth`, which are packed as one number."""

    def __init__(self) -> None:
        self.rows: Counter[int] = Counter()

    def add(self, predictions: Predictions, shrink: bool) -> None:
        ahead, tied = places_of_truth(predictions)
        kinds, counts = np.unique(ahead * _PACKING + tied, return_counts=True)
        self.rows.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))


class ScoreTotals:
    """All that measures of scores and probabilities need to know of unweighted rows.

    Rows wait until they are many or a total is asked for, so one measure costs no other's work.
    `room` is the share of the usual memory to take, for one tally among many.
    """

    def __init__(self, classes: np.ndarray, room: float = 1.0) -> None:
        self.classes = classes
        self.counts = np.zeros(len(classes), dtype=np.int64)
        self.are_probabilities = False
        self._waiting: list[Predictions] = []
        self._n_taken: dict[Any, int] = {}  # How many of those waiting each total has added.
        self._most_waiting = room * _MOST_WAITING_CELLS
        most = int(room * max(_MOST_KEPT_SCORES // (len(classes) or 1), _FEWEST_KEPT_PER_CLASS))
        self._ranked = [_RunningRanking(code, most) for code in range(len(classes))]
        self._losses = {name: LossTotals(name) for name in ("log_loss", "brier_score_loss")}
        self._places = _PlaceCounts()

    @property
    def is_rounded(self) -> bool:
        return any(each.dropped_bits for each in self._ranked)

    def add(self, predictions: Predictions) -> None:
        if not len(predictions):
            return
        if sum(map(len, self._waiting)) * len(self.classes) > self._most_waiting:
            for total in (*self._ranked, *self._losses.values(), self._places):
                self._caught_up(total, shrink=True)
            self._waiting, self._n_taken = [], {}
        self._waiting.append(predictions)
        self.counts += np.bincount(predictions.truth, minlength=len(self.classes))
        self.are_probabilities |= predictions.probabilities is not None

    def losses(self, name: str) -> LossTotals:
        return self._caught_up(self._losses[name])

    def places(self) -> tuple[Ints, Ints, Ints]:
        """Each distinct pair of `places_of_truth`, and how many rows have it."""
        kinds, counts = np.array([*self._caught_up(self._places).rows.items()]).T
        return kinds // _PACKING, kinds % _PACKING, counts

    def ranking(self, code: int) -> Ranking:
        """Class `code` against the rest. Its `scores` are in order, but may be on another scale."""
        return self._caught_up(self._ranked[code]).ranking

    def probability_ranking(self, code: int) -> Ranking:
        """`ranking`, with probabilities for its scores. The tally must be of probabilities."""
        ranking = self.ranking(code)
        if not self._ranked[code].dropped_bits:
            return ranking
        return ranking._replace(scores=ranking.scores / (1 + ranking.scores))

    def _caught_up(self, total: Any, shrink: bool = False) -> Any:
        if len(self._waiting) > 1 and not self._n_taken:
            self._waiting = [Predictions.joined(self._waiting)]
        for predictions in self._waiting[self._n_taken.get(total, 0) :]:
            total.add(predictions, shrink)
        self._n_taken[total] = len(self._waiting)
        return total


class _RunningRanking:
    """One class's ranking of the rows so far, in bounded memory."""

    def __init__(self, code: int, most: int) -> None:
        self._code, self._most = code, most
        self.ranking = Ranking(*np.zeros((3, 0)))
        self.dropped_bits = 0

    def add(self, predictions: Predictions, shrink: bool) -> None:
        scores, positive = class_scores(predictions, self._code), predictions.truth == self._code
        # Rounded as odds, probabilities near 1 keep as much detail as those near 0.
        rescaled = _odds if predictions.scores is None else np.asarray
        if self.dropped_bits:
            scores = _truncated(rescaled(scores), self.dropped_bits)
        earlier, self.ranking = self.ranking, ranking_of(scores, positive)
        if len(earlier.scores):
            self.ranking, _ = ranked(*map(np.concatenate, zip(earlier, self.ranking, strict=True)))
        if shrink and len(self.ranking.scores) > self._most:
            scores, *amounts = self.ranking
            scores = scores if self.dropped_bits else rescaled(scores)
            while (
                np.count_nonzero(scores[1:] != scores[:-1]) >= self._most or not self.dropped_bits
            ):
                self.dropped_bits += 1
                scores = _truncated(scores, self.dropped_bits)
            self.ranking, _ = ranked(scores, *amounts)


def _odds(probabilities: Floats) -> Floats:
    return probabilities / np.maximum(1 - probabilities, 1e-300)


def _truncated(scores: Floats, bits: int) -> Floats:
    """Clear the last bits, which keeps the order of floats of either sign."""
    return (np.ascontiguousarray(scores).view(np.int64) >> bits << bits).view(np.float64)
