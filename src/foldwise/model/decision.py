"""From probabilities to an answer."""

import numpy as np

from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored


@stored("Decision")
class Decision:
    """The most probable class, unless a rule is set.

    With a `threshold`: the `positive` class where its probability reaches it, and otherwise the
    most probable of the rest. Else with `costs[true, predicted]`: the least expected cost.
    Ties go to the first class.
    """

    positive: int
    threshold: float | None = None
    costs: Floats | None = None

    @property
    def is_plain(self) -> bool:
        return self.threshold is None and self.costs is None

    def codes(self, probabilities: Floats) -> Ints:
        if self.threshold is not None:
            forced = probabilities.copy()
            forced[:, self.positive] = np.where(forced[:, self.positive] >= self.threshold, 2, -1)
            return forced.argmax(axis=1)
        if self.costs is not None:
            return np.einsum("rt,tp->rp", probabilities, self.costs).argmin(axis=1)
        return probabilities.argmax(axis=1)

    def check(self, n_classes: int) -> None:
        require(
            0 <= self.positive < n_classes
            and (self.threshold is None or 0 <= self.threshold <= 1)
            and (self.costs is None or self.costs.shape == (n_classes, n_classes))
            and (self.costs is None or np.isfinite(self.costs).all()),
            "the decision rule is out of range",
        )
