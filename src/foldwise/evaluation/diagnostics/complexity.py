"""Complexity curves: how a classifier does as one parameter makes it more or less flexible."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldwise.evaluation.diagnostics.fit_quality import curve_experiment, points_of
from foldwise.evaluation.display import Tabular
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.evaluation.resampling.engine import run_experiment
from foldwise.evaluation.resampling.protocols import seed_of
from foldwise.runtime.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class ComplexityCurve(Tabular):
    """A measure on training and on held-out rows, at each value of one parameter.

    Attributes
    ----------
    measure, parameter : str
    values : list
    train, test, low, high : arrays of float
        `low` and `high` end the 95% interval of `test`.
    best : object
        The first value with the best `test`, which flatters it: it was chosen on those rows.
    """

    measure: str
    parameter: str
    values: list[Any]
    train: Floats
    test: Floats
    low: Floats
    high: Floats
    best: Any

    def _caption(self) -> str:
        return f"Complexity curve: {self.measure}, with 95% intervals for held-out rows"

    def _columns(self) -> dict[str, Any]:
        names = ("train", "test", "low", "high")
        is_plain = all(value is None or np.isscalar(value) for value in self.values)
        values = self.values if is_plain else [str(value) for value in self.values]
        return {self.parameter: values} | {name: getattr(self, name) for name in names}

    def _notes(self) -> list[str]:
        return [f"Best on held-out rows: {self.parameter}={self.best!r}."]


def complexity_curve(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Iterable[Any],
    *,
    metric: str = "accuracy",
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> ComplexityCurve:
    """Try each value of a parameter on the same splits. Our classifiers share the work.

    Parameters
    ----------
    estimator, X, y, groups, time, random_state, n_jobs, scheduler
        As for `evaluate`.
    parameter : str
        Such as "n_neighbors", "max_depth", "C" or "gamma"; in a pipeline, "step__name".
    values : iterable
    metric : str, default="accuracy"
    cv : int, splitter or (train, test) pairs, default=5
    **options
        `positive`, `class_weights` and `costs`, as for `Evaluation.estimate`.

    Returns
    -------
    ComplexityCurve
    """
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"values must be a list of values of {parameter}, not {values!r}.")
    tried = [value.item() if isinstance(value, np.generic) else value for value in values]
    experiment, rows = curve_experiment(estimator, X, y, cv, groups, time, seed_of(random_state))
    measure = measure_named(metric, rows.labels.classes, **options)
    settings = [{parameter: value} for value in tried]
    outcomes = run_experiment(replace(experiment, settings=settings), n_jobs, scheduler)
    test, train = (
        [[each.reduced[side] for each in outcomes[at :: len(tried)]] for at in range(len(tried))]
        for side in (0, 1)
    )
    arrays = points_of(measure, train, test, rows.groups).arrays
    losses = measure.sign * arrays[1]
    best = tried[np.nan_to_num(losses, nan=np.inf).argmin()]
    return ComplexityCurve(measure.title, parameter, tried, *arrays, best)
