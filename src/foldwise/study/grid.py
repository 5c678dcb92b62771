"""A batch of one method's settings, with the rows it may train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.classifiers.base import Classifier, Setting
from foldwise.data.labels import Labels
from foldwise.runtime.arrays import Ints
from foldwise.study.methods import METHODS


@dataclass(frozen=True, eq=False)
class Grid:
    """Settings go from simplest to most complex, because a tie goes to the first.

    Tuning trains on at most `most_rows` rows, and the final fit on at most `most_final_rows`.
    """

    method: str
    settings: Sequence[Setting]
    most_rows: int | None = None
    most_final_rows: int | None = None

    def estimator(self, seed: int, n_threads: int) -> Classifier[Any]:
        method = METHODS[self.method]
        estimator = method.estimator(**method.fixed)
        shared = {"random_state": seed, "n_jobs": n_threads}
        return estimator._with({name: shared[name] for name in shared if hasattr(estimator, name)})


def sampled(rows: Ints, labels: Labels, most: int | None, seed: int) -> Ints:
    """At most `most` of `rows`, in class proportion and with every class kept."""
    if most is None or len(rows) <= most:
        return rows
    shuffled = np.random.default_rng(seed).permutation(rows)
    by_class = shuffled[np.argsort(labels.codes[shuffled], kind="stable")]
    counts = np.bincount(labels.codes[rows])
    place_in_class = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    earliness = place_in_class / np.repeat(counts, counts)
    return np.sort(by_class[np.argsort(earliness, kind="stable")[:most]])
