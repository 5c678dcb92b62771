"""Stopping boosting once the loss on held-out rows no longer falls."""

from collections.abc import Callable

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.splits import shuffled_by_class
from foldwise.runtime.arrays import Floats


class EarlyStopping:
    """Held-out rows get no training weight, but pass down each tree, so their loss costs little."""

    def __init__(
        self, labels: Labels, fraction: float, patience: int, tol: float, seed: int
    ) -> None:
        self._patience, self._tol = patience, tol
        self.losses: list[float] = []
        by_class, places = shuffled_by_class(np.arange(len(labels)), labels.codes, seed)
        n_held = np.minimum(np.rint(fraction * labels.counts), labels.counts - 1).astype(np.int64)
        if not n_held.any():
            raise ValueError(
                f"validation_fraction={fraction} of {len(labels):,} rows leaves none to stop "
                "early by. Raise it, or turn early stopping off."
            )
        self._rows = np.sort(by_class[places < np.repeat(n_held, labels.counts)])
        self._held = labels.take(self._rows)
        self.training_weights = labels.weights.copy()
        self.training_weights[self._rows] = 0.0

    def watching(self, odds: Floats) -> Callable[[], bool]:
        """Return a test to run after each round, as the `odds` of `Rows` change in place."""

        def should_stop() -> bool:
            held = odds[:, self._rows]
            held = held if len(held) > 1 else np.vstack([np.ones_like(held), held])
            own = held[self._held.codes, np.arange(len(self._rows))] / held.sum(axis=0)
            self.losses.append(float(-np.average(np.log(own), weights=self._held.weights)))
            earlier, recent = self.losses[: -self._patience], self.losses[-self._patience :]
            return bool(earlier) and min(recent) >= min(earlier) - self._tol

        should_stop()
        return should_stop
