"""What a model's answers are measured on, and with which options."""

from typing import Any

import numpy as np

from foldwise.data.table import Table
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Floats, Ints, softmax


def gives_margins(predictor: Predictor) -> bool:
    """Whether it is a bare estimator whose scores are no probabilities."""
    only = predictor.members[0]
    return only.calibration is None and only.estimator._output == "margin"


def answers(predictor: Predictor, table: Table) -> tuple[Ints, Floats, Floats]:
    """Class codes, probabilities, and what to measure: those again, or else its margins."""
    if not gives_margins(predictor):
        codes, probabilities = predictor.apply(table)
        return codes, probabilities, probabilities
    margins = predictor.members[0].logits(table.recoded(predictor.schema))
    probabilities = softmax(margins)
    return predictor.decision.codes(probabilities), probabilities, margins


def accuracy_hides_a_class(shares: Floats) -> bool:
    """Whether one class is so common that accuracy says little of the others."""
    top = shares.max()
    return bool(top >= 0.8 or (top >= 0.6 and top > 10 * shares[shares > 0].min()))


def costs_by_name(costs: Floats | None, classes: np.ndarray) -> dict[Any, float] | None:
    """A matrix as a mapping, which still serves when a file holds labels beyond the classes."""
    if costs is None:
        return None
    return {(str(classes[i]), str(classes[j])): cost for (i, j), cost in np.ndenumerate(costs)}
