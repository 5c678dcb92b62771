"""The score to beat: always answer with the commonest class."""

from foldwise.classifiers.base import Classifier, ProbabilityMixin
from foldwise.classifiers.form import ClassShares
from foldwise.data.labels import Labels
from foldwise.data.table import Table


class Baseline(ProbabilityMixin, Classifier[ClassShares]):
    """Ignores the features, and gives the training rows' class shares."""

    _output = "probability"

    def __init__(self) -> None:
        pass

    def _learn(self, table: Table, labels: Labels) -> tuple[ClassShares, None]:
        totals = labels.class_totals
        return ClassShares(totals / totals.sum()), None
