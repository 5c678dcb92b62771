"""Running totals of scores and probabilities, in bounded memory however many rows pass."""

from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import LossMeasure
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.metrics.predictions import Predictions, class_scores
from foldwise.evaluation.metrics.ranking import Ranking, ranked
from foldwise.runtime.arrays import Floats

_MOST_WAITING_CELLS = 2**19
_MOST_KEPT_SCORES = 2**18
"""Over all classes. Past it, scores lose their last bits, so that near neighbours tie."""
_FEWEST_KEPT_PER_CLASS = 2**12


@dataclass
class LossTotals:
    """The sum, sum of squares and largest of the losses so far, and the largest possible."""

    total: float = 0.0
    squares: float = 0.0
    worst: float = 0.0
    possible: float = 0.0


class ScoreTotals:
    """All that ranking measures and probability losses need to know of unweighted rows.

    `room` is the share of the usual memory to take, for one tally among many.
    """

    def __init__(self, classes: np.ndarray, room: float = 1.0) -> None:
        self.classes = classes
        self.counts = np.zeros(len(classes), dtype=np.int64)
        self.losses: dict[str, LossTotals] = {}
        self._waiting: list[Predictions] = []
        self._most_waiting = room * _MOST_WAITING_CELLS
        most = int(room * max(_MOST_KEPT_SCORES // (len(classes) or 1), _FEWEST_KEPT_PER_CLASS))
        self._ranked = [_RunningRanking(code, most) for code in range(len(classes))]

    @property
    def is_rounded(self) -> bool:
        return any(each.dropped_bits for each in self._ranked)

    def add(self, predictions: Predictions) -> None:
        if not len(predictions):
            return
        if sum(map(len, self._waiting)) * len(self.classes) > self._most_waiting:
            self._rank_waiting(shrink=True)
        self._waiting.append(predictions)
        self.counts += np.bincount(predictions.truth, minlength=len(self.classes))
        if predictions.probabilities is not None:
            for name in ("log_loss", "brier_score_loss"):
                measure = measure_named(name, self.classes)
                assert isinstance(measure, LossMeasure)
                losses, totals = (
                    measure.losses(predictions),
                    self.losses.setdefault(name, LossTotals()),
                )
                totals.total += losses.sum()
                totals.squares += np.square(losses).sum()
                totals.worst = max(totals.worst, losses.max())
                totals.possible = max(totals.possible, measure.worst_possible(predictions))

    def ranking(self, code: int) -> Ranking:
        """Class `code` against the rest. Its `scores` are in order, but may be on another scale."""
        if self._waiting:
            self._rank_waiting(shrink=False)
        return self._ranked[code].ranking

    def probability_ranking(self, code: int) -> Ranking:
        """`ranking`, with probabilities for its scores. The tally must be of probabilities."""
        ranking = self.ranking(code)
        if not self._ranked[code].dropped_bits:
            return ranking
        return ranking._replace(scores=ranking.scores / (1 + ranking.scores))

    def _rank_waiting(self, *, shrink: bool) -> None:
        predictions, self._waiting = Predictions.joined(self._waiting), []
        for each in self._ranked:
            each.add(predictions, shrink)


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
        both = zip(self.ranking, (scores, positive, ~positive), strict=True)
        self.ranking, _ = ranked(*map(np.concatenate, both))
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
