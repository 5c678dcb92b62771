"""Sets of classes that hold the true one as often as asked.

A set is every class whose probability reaches a cutoff: the least ambiguous set-valued classifier
of Sadinle, Lei and Wasserman. With n held-out rows, the cutoff for a coverage c is the
ceil(c (n + 1))-th highest probability that was given to a true class.
"""

import json
import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from foldwise.data.weights import effective_size
from foldwise.evaluation.metrics.predictions import Predictions, row_positions, row_weights
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.messages import counted
from foldwise.runtime.stored import require, stored

_COVERAGES = np.concatenate(
    [np.arange(1, 1000) / 1e3, np.arange(9991, 10_000) / 1e4, np.arange(99_991, 100_000) / 1e5]
)
_ROUNDING = 1e-9
_TIE = 1e-5
"""Held-out scores are kept in float32, so a probability this near a cutoff is tied with it."""


@stored("SetCutoffs")
class SetCutoffs:
    """The least probability that puts a class in a row's set, for each of some rising coverages.

    n_rows : how many rows of equal weight the held-out rows were worth.
    """

    coverages: Floats
    cutoffs: Floats
    n_rows: float

    @classmethod
    def learn(cls, *held_out: Predictions) -> "SetCutoffs":
        """The cutoffs that reach each coverage on every one of these views of the rows."""
        found, sizes = zip(*map(_cutoffs, held_out), strict=True)
        reach = min(map(len, found))
        lowest = np.min([cutoffs[:reach] for cutoffs in found], axis=0)
        return cls(_COVERAGES[:reach], lowest, min(sizes))

    def check(self) -> None:
        require(
            self.coverages.ndim == 1
            and self.coverages.shape == self.cutoffs.shape
            and len(self.coverages)
            and (np.diff(self.coverages, prepend=0, append=1) > 0).all()
            and (np.diff(self.cutoffs, prepend=1, append=0) <= 0).all()
            and 0 < self.n_rows < np.inf,
            "the cutoffs of its sets are out of range",
        )


def cutoff_for(sets: SetCutoffs | None, coverage: float) -> float:
    """The probability from which a class is in a set. The coverage is rounded up to one kept."""
    rules.number(0, 1).check("coverage", coverage)
    if sets is None:
        raise ValueError(
            "This model holds no held-out scores to make sets from: it is a bare estimator, or "
            "from an earlier Foldwise. Train it again with compare or fit."
        )
    at = int(np.searchsorted(sets.coverages, coverage - _ROUNDING))
    if at < len(sets.coverages):
        return float(sets.cutoffs[at]) * (1 - _TIE)
    remedy = f"Ask for {sets.coverages[-1]:g} or less"
    if coverage > _COVERAGES[-1]:
        raise ValueError(f"A coverage of {coverage} is more than a model keeps track of. {remedy}.")
    rounded = _COVERAGES[np.searchsorted(_COVERAGES, coverage - _ROUNDING)]
    needed = math.ceil(rounded / (1 - rounded) - 1e-5)
    raise ValueError(
        f"A coverage of {coverage} needs {counted(needed, 'held-out row')}, and this model's are "
        f"worth {int(sets.n_rows + 1e-6):,}. {remedy}, or train on more rows."
    )


def spelt_sets(members: Bools, classes: Iterable[object]) -> pl.Series:
    """Each row's classes joined by bars. A class with a bar or a quote is a JSON string."""
    names = [str(label) for label in classes]
    names = [json.dumps(n, ensure_ascii=False) if {*n} & {*'|"'} else n for n in names]
    packed = np.ascontiguousarray(np.packbits(members, axis=1))
    keys = packed[:, 0] if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}")[:, 0]
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
    texts = ["|".join(names[code] for code in np.flatnonzero(members[row])) for row in examples]
    return pl.Series(texts, dtype=pl.String).gather(kinds)


def _cutoffs(held_out: Predictions) -> tuple[Floats, float]:
    """A cutoff for each coverage that these rows can reach, and how many rows they are worth."""
    rows = row_positions(held_out)
    weights = row_weights(held_out) / np.bincount(rows)[rows]  # Repeats score a row more than once.
    chances = np.asarray(held_out.probabilities)[np.arange(len(rows)), held_out.truth]
    if not weights.any():  # All the weight lies in rows that only trained.
        weights = 1 / np.bincount(rows)[rows]
    n_rows = float(effective_size(np.bincount(rows, weights)))
    order = np.argsort(-chances, kind="stable")
    # The new row is one more, which may be the least likely of all.
    covered = np.cumsum(weights[order]) / weights.sum() * n_rows / (n_rows + 1)
    places = np.searchsorted(covered, _COVERAGES - _ROUNDING)
    return chances[order[places[places < len(order)]]].astype(np.float64), n_rows
