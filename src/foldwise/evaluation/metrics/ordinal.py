"""Measures for ordered classes, in which a near miss is a smaller mistake than a far one."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import LossMeasure, Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_weights
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed

KAPPA, DISTANCE = ORDINAL_NAMES = ("quadratic_weighted_kappa", "mean_class_distance")
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class KappaMeasure(Measure):
    """Cohen's kappa with quadratic weights: one less the squared distance over that by chance.

    ranks : each class's place on the scale.
    """

    ranks: Floats

    def _value(self, predictions: Predictions) -> float:
        weights = row_weights(predictions)
        if not weights.any():
            return np.nan
        seen, by_chance = (weights @ each for each in self._squared_distances(predictions))
        if not by_chance > _ROUNDING * weights.sum():
            return np.nan
        kappa = float(1 - seen / by_chance)
        return kappa if abs(kappa) > _ROUNDING else 0.0  # A constant answer scores exactly 0.

    def influences(self, predictions: Predictions) -> Floats:
        shares = row_weights(predictions) / row_weights(predictions).sum()
        seen, by_chance = self._squared_distances(predictions)
        mean_seen, mean_by_chance = shares @ seen, shares @ by_chance
        # A row is in the distance by chance twice: as a truth and as an answer.
        moved = 2 * (by_chance - mean_by_chance) * mean_seen / mean_by_chance - (seen - mean_seen)
        return shares * moved / mean_by_chance

    def _squared_distances(self, predictions: Predictions) -> tuple[Floats, Floats]:
        """Each row's own, and its mean when one of its sides is paired with a random row's."""
        weights = row_weights(predictions)
        sides = self.ranks[predictions.truth], self.ranks[predictions.predicted]
        by_chance = np.zeros(len(predictions))
        for own, other in (sides, sides[::-1]):
            mean = np.average(other, weights=weights)
            by_chance += (own - mean) ** 2 + np.average((other - mean) ** 2, weights=weights)
        return (sides[0] - sides[1]) ** 2, by_chance / 2


def ordinal_measure(name: str, classes: np.ndarray, ranks: Floats) -> Measure:
    """It is undefined on rows of a class whose rank is NaN."""
    reason = None
    if np.isnan(ranks).any():
        reason = f"no order is given for {listed(classes[np.isnan(ranks)])}"
    if name == KAPPA:
        return KappaMeasure(
            name=name,
            title="quadratic weighted kappa",
            bounds=(-1.0, 1.0),
            undefined=reason or "every row is, and is predicted to be, of one class",
            ranks=ranks,
        )
    known = ranks[~np.isnan(ranks)]
    return LossMeasure(
        name=name,
        title="mean class distance",
        bounds=(0.0, float(np.ptp(known)) if len(known) > 1 else 1.0),
        undefined=reason or "there are no rows",
        losses=partial(_distances, ranks),
    )


def _distances(ranks: Floats, predictions: Predictions) -> Floats:
    return np.abs(ranks[predictions.truth] - ranks[predictions.predicted])
