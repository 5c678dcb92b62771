"""Permutation importance, from predictions made with each column shuffled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.metrics.measures import Measure
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.runtime.arrays import Bools, Floats, Ints

_Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Importance:
    """How much worse the measure gets when each of `columns` is shuffled, worst first.

    `half_widths` are about two standard errors, from the held-out rows' influences.
    """

    columns: Ints
    names: list[str]
    harms: Floats
    half_widths: Floats
    measure: str
    n_rows: int
    n_shuffles: int

    @classmethod
    def of(
        cls,
        measure: Measure,
        intact: Predictions,
        shuffled: Iterable[Sequence[Predictions]],
        names: Mapping[int, str],
        groups: Ints | None,
    ) -> "Importance":
        """`shuffled` has the same rows after each shuffle, for each column in `names`."""
        if reason := measure.why_undefined(intact):
            raise ValueError(
                f"On the {len(intact):,} held-out rows, {measure.title} is undefined: {reason}."
            )
        units = np.arange(len(intact)) if groups is None else groups[row_positions(intact)]
        score, influences = measure(intact), measure.unit_influences(intact, units)
        changes, errors = np.full((2, len(names)), np.nan)
        for place, shuffles in enumerate(shuffled):
            # Shuffling may leave a measure undefined, as precision is with no row called positive.
            defined = [(v, each) for each in shuffles if not np.isnan(v := measure(each))]
            if defined:
                changes[place] = np.mean([value for value, _ in defined]) - score
                moved = np.mean(
                    [measure.unit_influences(each, units) for _, each in defined], axis=0
                )
                errors[place] = np.linalg.norm(moved - influences)
        if measure.needs == "labels":
            # That a shuffle changed no answer here does not prove that it never would.
            one_row = np.abs(measure.unit_influences(intact, np.arange(len(intact)))).max()
            errors = np.hypot(errors, one_row)
        harms = -changes if measure.higher_is_better else changes
        order = np.argsort(-harms, kind="stable")
        columns = np.array(list(names))[order]
        return cls(
            columns,
            [names[column] for column in columns],
            harms[order],
            _Z_95 * errors[order],
            measure.title,
            len(intact),
            len(shuffles),
        )

    @property
    def is_clear(self) -> Bools:
        return self.harms > self.half_widths
