"""Names for the array types that cross module borders."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Ints32 = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]


def softmax(logits: Floats) -> Floats:
    if logits.shape[1] < 8 and len(logits) > 200:  # NumPy is slow along so short an axis.
        powers = np.exp(logits - reduce(np.maximum, logits.T)[:, None])
        powers /= reduce(np.add, powers.T)[:, None]
        return powers
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
