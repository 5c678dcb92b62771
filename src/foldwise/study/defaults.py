"""The positive class and the metric of a study whose user names neither."""

import numpy as np

from foldwise.data.labels import Labels, default_positive, label_meaning
from foldwise.model.scoring import accuracy_hides_a_class
from foldwise.runtime.arrays import Floats

_YES = {"yes", "positive", "pos", "ja", "oui", "si", "sí", "sì", "sim", "да", "是"}
_YES_AND_NO = ((1, 0), (1, -1), ("y", "n"), ("t", "f"), ("+", "-"))  # These say so only as pairs.


def class_of_interest(classes: np.ndarray, sizes: Floats) -> int:
    """Of two classes, the one whose label says yes, or else the smaller, or else the last."""
    meanings = [label_meaning(str(label).casefold()) for label in classes]
    for pair in _YES_AND_NO:
        if set(meanings) == set(pair):
            return meanings.index(pair[0])
    says_yes = [meaning in _YES for meaning in meanings]
    if sum(says_yes) == 1:
        return says_yes.index(True)
    return default_positive(classes) if np.isclose(*sizes) else int(sizes.argmin())


def least_shares(labels: Labels) -> Floats:
    """Each class's share of rows or of weight, if less: weights may show rarity, or mask it."""
    return np.minimum(*_shares(labels))


def has_rare_class(labels: Labels) -> bool:
    """Whether one class is so common, by rows or by weight, that accuracy hides the others."""
    return any(map(accuracy_hides_a_class, _shares(labels)))


def metric_of_probabilities(labels: Labels) -> str:
    """A measure that sees a rare class, even where that class is never the likeliest."""
    return "roc_auc" if labels.n_classes == 2 else "log_loss"


def _shares(labels: Labels) -> tuple[Floats, Floats]:
    """Each class's share of the rows, and of the weight."""
    return labels.counts / len(labels), labels.class_totals / labels.class_totals.sum()
