"""Sorted classes for scikit-learn's scorers, from a model whose classes have another order.

A scorer hands `predict_proba`'s columns to a function such as `log_loss`, which takes them to be
sorted, whatever `classes_` says, and gives a wrong number in silence. Neither side has a hook for
this. So a model looks at who is asking, and shows a scorer both its classes and its columns sorted.
"""

import sys
from types import FrameType

import numpy as np

from foldwise.data.labels import distinct_labels
from foldwise.runtime.arrays import Ints

_SCORERS = "sklearn.metrics._scorer"
# These pass classes and columns on as they come. Others may have kept the classes from earlier.
_PASS_THROUGH = (
    "foldwise.auto",
    "foldwise.model.model",
    "sklearn.frozen.",
    "sklearn.model_selection._search",
    "sklearn.pipeline",
    "sklearn.utils.",
)


def columns_for_caller(classes: np.ndarray) -> Ints | slice:
    """What to index the classes by: so as to sort them for a scorer, and else to leave them."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _module(frame).startswith(_PASS_THROUGH):
        frame = frame.f_back
    if frame and _module(frame) == _SCORERS:
        return np.argsort(distinct_labels(classes)[1])
    return slice(None)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
