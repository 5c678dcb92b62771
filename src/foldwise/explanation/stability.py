"""Which of a row's sampled contributions are sure enough to be given as its reasons."""

import numpy as np
from scipy.special import stdtrit

from foldwise.runtime.arrays import Floats

LEAST_LEAD = 1e-9  # In log odds. Anything smaller is rounding.
_CONFIDENCE = 0.99
_TIE = 0.05  # Of a reason's lead plus the strongest. Closer columns may come in either order.
_NEGLIGIBLE = 0.1  # Of the strongest lead.


def stable_reasons(leads: Floats, errors: Floats, n_walks: int, n: int) -> tuple[int, bool]:
    """How many of the `n` largest leads are stable, and whether no more are worth sampling for.

    A reason is stable if it surely favours the class, no later column may lead it by more than a
    tie, and the reasons before it are stable. `errors` are standard errors.
    """
    order = np.argsort(-leads, kind="stable")
    degrees_of_freedom = n_walks / 3  # Walks come in pairs, whose differences overlap.
    leads, margins = leads[order], errors[order] * stdtrit(degrees_of_freedom, _CONFIDENCE)
    negligible = max(_NEGLIGIBLE * leads[0], LEAST_LEAD)
    for rank in range(min(n, len(leads))):
        later, tie = slice(rank + 1, None), _TIE * (leads[0] + leads[rank])
        rivals = leads[later] + np.hypot(margins[later], margins[rank])
        if leads[rank] <= margins[rank] + LEAST_LEAD or (rivals > leads[rank] + tie).any():
            return rank, bool((leads + margins)[rank:].max() <= negligible)
    return min(n, len(leads)), True
