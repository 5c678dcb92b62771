"""Splitting the squared error of predicted probabilities into bias, variance and noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from foldwise.data.splits import Split
from foldwise.evaluation.display import Tabular
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.responses import probability_columns
from foldwise.evaluation.resampling import protocols
from foldwise.evaluation.resampling.engine import Experiment, KeepPredictions, run_experiment
from foldwise.evaluation.resampling.inputs import labelled_input
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import counted


@dataclass(frozen=True, repr=False)
class BiasVariance(Tabular):
    """The parts of the Brier score on held-out rows. They add up to `total`.

    Attributes
    ----------
    bias_squared : float
        How far the average fit is from the truth. Where `noise` is NaN, this includes it.
    variance : float
        How far one fit is from the average fit.
    noise : float
        The error of the true probabilities themselves, or NaN where they were not given.
    total : float
    """

    bias_squared: float
    variance: float
    noise: float
    total: float

    def _caption(self) -> str:
        return "Squared error of the predicted probabilities on held-out rows"

    def _columns(self) -> dict[str, Any]:
        parts = {"bias squared": self.bias_squared, "noise": self.noise}
        if math.isnan(self.noise):
            parts = {"bias squared and noise": self.bias_squared}
        parts |= {"variance": self.variance, "total": self.total}
        return {"part": list(parts), "value": list(parts.values())}

    def _notes(self) -> list[str]:
        unknown = "Noise can be told from bias only when true_probabilities are given."
        return [unknown] if math.isnan(self.noise) else []


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    true_probabilities: Callable[[Any], Any] | Any = None,
    repeats: int = 30,
    train_size: float = 0.5,
    test_size: float = 0.25,
    groups: Any = None,
    time: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> BiasVariance:
    """Refit on many training samples, and split the squared error on one set of held-out rows.

    A classifier with no `predict_proba` is taken to give its answer a probability of 1.

    Parameters
    ----------
    estimator, X, y, groups, time, random_state, n_jobs, scheduler
        As for `evaluate`.
    true_probabilities : function of X, or array of shape (n_rows, n_classes) or (n_rows,), optional
        Known for simulated data. One column is that of the second of two classes. The error is
        then the one expected over labels drawn from them.
    repeats : int, default=30
        Training samples.
    train_size : float, default=0.5
        Each sample's share of the rows, or groups, that are not held out. Samples overlap, so the
        variance is less than that over fresh ones: for a smooth learner, by about this share.
    test_size : float, default=0.25
        The share held out.

    Returns
    -------
    BiasVariance
    """
    rules.whole(2).check("repeats", repeats)
    rules.number(0, 1).check("train_size", train_size)
    seed = protocols.seed_of(random_state)
    data, rows = labelled_input(estimator, X, y, groups, time)
    (split,), n_classes = protocols.holdout(rows, test_size, seed), rows.labels.n_classes
    require_memory(
        32 * repeats * len(split.test) * n_classes,
        f"Keeping the predictions of {counted(repeats, 'fit')}",
        "Lower repeats or test_size.",
    )
    if true_probabilities is None:
        truth = np.eye(n_classes)[rows.labels.codes[split.test]]
    else:
        given = true_probabilities(X) if callable(true_probabilities) else true_probabilities
        truth = probability_columns(given, "true_probabilities", (len(rows), n_classes))[split.test]
    sample = partial(_sample, split, rows.units[split.train], train_size, seed)
    experiment = Experiment(
        estimator, data, protocols.LazySplits(repeats, sample), KeepPredictions(rows)
    )
    fits = np.array(
        [_chances(each.reduced[0]) for each in run_experiment(experiment, n_jobs, scheduler)]
    )

    def squared(errors: Floats) -> float:
        """On the scale of the Brier score, which for two classes counts one of them."""
        return float(np.square(errors).sum(axis=-1).mean() / (2 if n_classes == 2 else 1))

    average, noise = fits.mean(axis=0), squared(np.sqrt(np.abs(truth * (1 - truth))))
    return BiasVariance(
        squared(average - truth),
        squared(fits - average),
        math.nan if true_probabilities is None else noise,
        squared(fits - truth) + noise,
    )


def _sample(split: Split, units: Ints, share: float, seed: int, number: int) -> Split:
    """Drawn without replacement: copies of a row would mislead nearest neighbours and trees."""
    distinct = np.random.default_rng([seed, number]).permutation(np.unique(units))
    drawn = distinct[: max(1, round(share * len(distinct)))]
    return Split(split.train[np.isin(units, drawn)], split.test)


def _chances(predictions: Predictions) -> Floats:
    if predictions.probabilities is None:
        return np.eye(len(predictions.classes))[predictions.predicted]
    return predictions.probabilities
