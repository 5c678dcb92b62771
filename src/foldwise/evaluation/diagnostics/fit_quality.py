"""A measure on training rows beside the same on held-out rows, which both kinds of curve plot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foldwise.evaluation.inference import intervals
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measures import Measure
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling import protocols
from foldwise.evaluation.resampling.engine import Experiment, KeepPredictions
from foldwise.evaluation.resampling.inputs import labelled_input
from foldwise.runtime.arrays import Floats, Ints

_MOST_TRAINING_ROWS_SCORED = 5_000

ByPointAndSplit = Sequence[Sequence[Predictions]]


class CurvePoints(NamedTuple):
    """A curve's values on training rows, and its estimates on held-out rows."""

    train: Floats
    held_out: list[Estimate]

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The training values, and the held-out ones with their intervals' ends."""
        test, low, high = np.array([(e.value, e.low, e.high) for e in self.held_out]).T
        return self.train, test, low, high


def curve_experiment(
    estimator: Any, X: Any, y: Any, cv: Any, groups: Any, time: Any, seed: int
) -> tuple[Experiment, protocols.RowMetadata]:
    """An experiment that keeps its predictions for training rows too."""
    if isinstance(cv, str):
        raise ValueError(f"A curve takes a number of folds or a splitter as cv, not {cv!r}.")
    data, rows = labelled_input(estimator, X, y, groups, time)
    splits = protocols.splits_from(cv, rows, getattr(data.X, "cells", data.X), seed)
    experiment = Experiment(estimator, data, splits, KeepPredictions(rows))
    return replace(experiment, training_rows=_MOST_TRAINING_ROWS_SCORED), rows


def points_of(
    measure: Measure, train: ByPointAndSplit, test: ByPointAndSplit, groups: Ints | None
) -> CurvePoints:
    if not measure.applies_to(test[-1][0]):
        raise ValueError(
            f"{measure.title} needs {measure.needs}, which this estimator does not give. "
            "Use another metric."
        )
    return CurvePoints(
        np.array([measure(Predictions.joined(parts)) for parts in train]),
        [held_out_estimate(measure, parts, groups) for parts in test],
    )


def held_out_estimate(
    measure: Measure, parts: Sequence[Predictions], groups: Ints | None
) -> Estimate:
    return intervals.estimate(measure, HeldOut.of(parts).repeats, groups)
