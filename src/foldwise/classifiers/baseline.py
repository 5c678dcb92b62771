"""The score to beat: always answer with the commonest class."""

import numpy as np

from foldwise.classifiers.base import Classifier, ProbabilityMixin
from foldwise.data.labels import Labels
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.stored import require, stored


@stored("ClassShares")
class ClassShares:
    """Every row's scores are `shares`, each class's part of the training weight."""

    shares: Floats

    def scores(self, table: Table, n_threads: int) -> Floats:
        return np.tile(self.shares, (len(table), 1))

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            self.shares.shape == (n_classes,) and ((self.shares >= 0) & (self.shares <= 1)).all(),
            "the class shares are out of range",
        )


class Baseline(ProbabilityMixin, Classifier[ClassShares]):
    """Ignores the features, and gives the training rows' class shares."""

    _output = "probability"

    def __init__(self) -> None:
        pass

    def _learn(self, table: Table, labels: Labels) -> tuple[ClassShares, None]:
        totals = labels.class_totals
        return ClassShares(totals / totals.sum()), None
