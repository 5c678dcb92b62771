"""Steering the rounds of an additive model: its folds, its rates and when to stop."""

import numpy as np

from foldwise.classifiers.additive.kernels import LaneRows, boost
from foldwise.classifiers.boosting.rounds import trees_per_round
from foldwise.data.labels import Labels
from foldwise.data.splits import stratified_folds
from foldwise.runtime.arrays import Floats
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks, checkpoint

_GREED = 0.7  # A term's rate falls with this power of its gain, so that noise is left for last.
_LEAST_FALL = 1e-4
_PATIENCE = 20
# What is left after many rounds is fine detail, which the mean of all stumps learns slowly.
_ROUNDS_A_SHARPENING, _MOST_SHARPENINGS = 75, 4
_VISITS_A_CALL = 2**25
_HEAVIEST_ROW = 1e6


class CyclicBooster:
    """Boosts LANES models together. Each leaves out one stratified fold, which says when to stop.

    `base` is each output's starting score, and `held_out_loss` the loss of the rounds kept so far.
    """

    def __init__(self, labels: Labels, learning_rate: float, max_rounds: int, seed: int) -> None:
        n_rows, n_outputs = len(labels), trees_per_round(labels.n_classes)
        require_memory(
            12 * LANES * n_rows * n_outputs,
            f"An additive model of {n_rows:,} rows and {labels.n_classes:,} classes",
            "Use fewer rows or classes.",
        )
        folds = stratified_folds(labels.codes, LANES, seed)
        self._held = np.arange(n_rows * n_outputs).reshape(n_rows, -1).T * LANES + folds
        folds[labels.counts[labels.codes] == 1] = LANES  # A class's only row trains every lane.
        heaviest = labels.weights.max()
        self.weights = labels.weights / heaviest * np.clip(heaviest, 1, _HEAVIEST_ROW)
        priors = np.maximum(labels.class_totals / labels.weights.sum(), 1e-12)
        self.base = np.log(priors[1:] / priors[0] if n_outputs == 1 else priors)
        odds = np.empty((n_rows, n_outputs, LANES), np.float32)
        odds[:] = np.exp(self.base)[:, None]
        masks = 1 - np.eye(LANES + 1, LANES, dtype=np.float32)
        self._rows = LaneRows(labels.codes, self.weights.astype(np.float32), folds, masks, odds)
        self._own = labels.codes * n_rows + np.arange(n_rows)  # In flat (classes, rows) odds.
        self._total_weight = self.weights.sum()
        self._learning_rate, self._max_rounds = float(learning_rate), int(max_rounds)
        self.held_out_loss = self._loss()

    def boost(self, terms: np.ndarray, codes: np.ndarray) -> tuple[Floats, int]:
        """Go on with new terms. Return their mean (cells, outputs) shapes, and the rounds kept."""
        odds, n_cells = self._rows.odds, int(terms["stop"][-1])
        n_outputs, widest = odds.shape[1], int((terms["stop"] - terms["first"]).max())
        require_memory(
            4 * LANES * n_outputs * (2 * n_cells + 3 * widest),
            f"An additive model of {n_cells:,} bins and categories",
            "Lower max_bins, or drop the column with the most categories.",
        )
        shapes = np.zeros((n_outputs, n_cells, LANES), np.float32)
        scratch = np.empty((3, n_outputs, widest, LANES), np.float32)
        gains = np.ones((len(terms), LANES), np.float32)
        best_shapes, best_odds, best_round, last_fall = shapes.copy(), odds.copy(), 0, 0
        mark = self.held_out_loss
        spans = blocks(len(terms), 1 + _VISITS_A_CALL // (len(odds) * n_outputs))
        for number in range(1, self._max_rounds + 1):
            sharpness = min(number // _ROUNDS_A_SHARPENING, _MOST_SHARPENINGS)
            gains += 1e-12
            rates = self._learning_rate * (gains / gains.max(axis=0)) ** _GREED
            if number == 1:  # No gain is known yet, so tread lightly.
                rates *= 0.01
            for some in spans:
                checkpoint()
                pace = rates[some], gains[some]
                boost(terms[some], codes[some], self._rows, sharpness, pace, shapes, scratch)
            loss = self._loss()
            if loss < self.held_out_loss:
                self.held_out_loss, best_round = loss, number
                best_shapes[:], best_odds[:] = shapes, odds
            if loss < mark - _LEAST_FALL:
                mark, last_fall = loss, number
            if number - last_fall >= _PATIENCE + last_fall // 10:
                break
        odds[:] = best_odds
        return best_shapes.mean(axis=2, dtype=np.float64).T, best_round

    def derivatives(self) -> tuple[Floats, Floats]:
        """The (outputs, rows) gradients and hessians of the lanes' mean."""
        odds, labels = self._rows.odds, self._rows.labels
        shares = _of_every_class(np.exp(np.log(odds).mean(axis=2, dtype=np.float64)).T)
        shares = shares / shares.sum(axis=0)
        truths = labels == np.arange(len(shares))[:, None]
        outputs = slice(-odds.shape[1], None)
        g, h = (truths - shares) * self.weights, shares * (1 - shares) * self.weights
        return g[outputs], h[outputs]

    def _loss(self) -> float:
        """Each row's log loss in the lane that leaves it out, averaged."""
        odds = _of_every_class(self._rows.odds.take(self._held))
        own = odds.take(self._own) / np.add.reduce(odds)
        return -float(np.log(own) @ self.weights / self._total_weight)


def _of_every_class(odds: np.ndarray) -> np.ndarray:
    """Turn (outputs, rows) odds into (classes, rows): the first of two classes has odds of 1."""
    if len(odds) > 1:
        return odds
    both = odds.repeat(2, axis=0)
    both[0] = 1
    return both
