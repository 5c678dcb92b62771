"""Weights for a blend, whose logits are a weighted sum of its members' calibrated logits."""

from collections.abc import Sequence

import numpy as np

from foldwise.model.softmax_fit import fit_softmax
from foldwise.runtime.arrays import Floats, Ints

_RIDGE = 10.0  # Members are much alike, so unshrunk weights would follow noise.
_LEAST_SHARE = 0.05  # A lighter member is not worth its time and file size.


def blend_weights(logits: Sequence[Floats], truth: Ints, row_weights: Floats) -> Floats:
    """The non-negative weights with the least log loss on held-out rows."""
    terms = np.array(logits, dtype=np.float32)
    weights = _fitted(terms, truth, row_weights)
    kept = weights >= min(_LEAST_SHARE * weights.sum(), weights.max())
    if not kept.all():
        weights[~kept] = 0.0
        weights[kept] = _fitted(terms[kept], truth, row_weights)
    return weights


def _fitted(terms: np.ndarray, truth: Ints, row_weights: Floats) -> Floats:
    equal = np.full(len(terms), 1 / len(terms))
    return fit_softmax(terms, truth, row_weights, equal, _RIDGE)[0]
