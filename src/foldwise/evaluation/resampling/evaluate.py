"""Estimating how well a classifier does on rows it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut

from foldwise.classifiers.sweep import leave_one_out
from foldwise.data.splits import Split
from foldwise.evaluation.inference.held_out import HeldOut
from foldwise.evaluation.metrics import responses
from foldwise.evaluation.resampling import protocols
from foldwise.evaluation.resampling.engine import Experiment, KeepPredictions, run_experiment
from foldwise.evaluation.resampling.inputs import labelled_input
from foldwise.evaluation.resampling.protocols import RowMetadata, seed_of
from foldwise.evaluation.resampling.result import BOOTSTRAPS, Evaluation
from foldwise.runtime import rules
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import DataWarning, counted, listed, suggestion, warn

_PROTOCOLS = ("holdout", "loo", *BOOTSTRAPS)
_BOOTSTRAP_SAMPLES = 50


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    random_state: Any = 0,
    *,
    time: Any = None,
    sample_weight: Any = None,
    repeats: int | None = None,
    test_size: float = 0.25,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> Evaluation:
    """Fit copies of a classifier on some rows, and keep what they predict for the others.

    Parameters
    ----------
    estimator : classifier
        Ours or any scikit-learn one. A search is run afresh inside each training set.
    X, y : rows and their labels
    cv : int, str, splitter or (train, test) pairs, default=10
        A number of stratified folds, "holdout", "loo", "bootstrap", "loo-bootstrap", ".632",
        ".632+", or a scikit-learn splitter.
    groups : array-like of shape (n_rows,), optional
        Rows of a group are held out or drawn together, in nested searches too.
    random_state : int, RandomState or None, default=0
        Seeds the splits, not the estimator.
    time : array-like of shape (n_rows,), optional
        Numbers or dates. Every training row then precedes every row it is tested on.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts in fitting and in the measures. Only the proportions matter.
    repeats : int, optional
        Repeats of the folds or the hold-out (default 1), or bootstrap samples (default 50).
    test_size : float, default=0.25
        The share of rows, or of groups, that "holdout" tests on.
    n_jobs : int, optional
        Threads. None means all cores for a Foldwise classifier, and one for any other.
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on. The result is the same as without.

    Returns
    -------
    Evaluation
        Ask it for `estimate("accuracy")`, or any other measure.

    Notes
    -----
    Predictions are pooled over the folds, then measured. That makes ROC AUC too low where folds
    hold very few rows of a class, most of all in leave-one-out. Where folds differ in their class
    shares, as groups and periods do, ROC AUC and average precision are taken within folds. A class
    that some training set lacks raises a warning, and gets probability 0 there; log loss stays
    finite.

    With `time`, only folds and the hold-out apply. Groups and time also hold in any search or
    calibration inside the estimator, where a bootstrap's copies of a row stay together too. A
    splitter that would break them is replaced, with a warning. Other libraries' estimators get one
    thread by default because some are not safe on threads.
    """
    data, rows = labelled_input(estimator, X, y, groups, time, sample_weight)
    if isinstance(cv, LeaveOneOut):
        cv = "loo"
    protocol = cv if isinstance(cv, str) else "splits"
    splits, description = _planned(cv, rows, data.X, seed_of(random_state), repeats, test_size)
    experiment = Experiment(estimator, data, splits, KeepPredictions(rows))
    held_out = _left_out_at_once(experiment, rows, n_jobs) if protocol == "loo" else None
    apparent = None
    if held_out is None:
        held_out = _held_out(experiment, rows, n_jobs, scheduler)
    if protocol in (".632", ".632+"):
        everything = np.arange(len(rows))
        on_all = Experiment(estimator, data, [Split(everything, everything)], experiment.reducer)
        apparent = run_experiment(on_all, n_jobs, scheduler)[0].reduced[0]
    caption = f"{type(estimator).__name__} on {counted(len(rows), 'row')}, by {description}"
    return Evaluation(caption, protocol, held_out, rows.groups, apparent, rows.times)


def _planned(
    cv: Any, rows: RowMetadata, X: Any, seed: int, repeats: int | None, test_size: float
) -> tuple[Sequence[Split], str]:
    name = cv if isinstance(cv, str) else None
    counted_folds = cv is None or isinstance(cv, int | np.integer)
    if name is not None and name not in _PROTOCOLS:
        raise ValueError(f"There is no protocol {name!r}. {suggestion(name, _PROTOCOLS)}")
    if rows.times is not None and name not in (None, "holdout"):
        raise ValueError(f"{name!r} would train on later rows. With time, use folds or 'holdout'.")
    (rules.NONE | rules.whole(1)).check("repeats", repeats)
    is_drawn = rows.times is None and (counted_folds or name not in (None, "loo"))
    if (repeats or 1) > 1 and not is_drawn:
        raise ValueError("These splits are fixed, so repeats would only copy them. Leave it out.")
    held = "" if rows.groups is None else ", keeping groups whole"
    if rows.times is not None:
        held += ", forward in time"
    if name in BOOTSTRAPS:
        count = repeats or _BOOTSTRAP_SAMPLES
        drawn = protocols.bootstrap(rows, seed, count, test_all=name == "bootstrap")
        return drawn, f"{name} on {counted(count, 'sample')}{held}"
    if name == "loo":
        return protocols.leave_each_out(rows), f"leave-one-out{held}"
    repeats = repeats or 1
    times = f"{repeats} x " if repeats > 1 else ""
    if name == "holdout":
        splits = protocols.holdout(rows, test_size, seed, repeats)
        return splits, f"{times}hold-out of {len(splits[0].test) / len(rows):.0%}{held}"
    splits = protocols.splits_from(cv, rows, getattr(X, "cells", X), seed, repeats)
    if counted_folds:
        return splits, f"{times}{len(splits) // repeats}-fold cross-validation{held}"
    return splits, counted(len(splits), "given split") + held


def _left_out_at_once(
    experiment: Experiment, rows: RowMetadata, n_jobs: int | None
) -> HeldOut | None:
    if experiment.groups is None or rows.groups is not None:
        return None
    estimator = experiment.estimator
    if hasattr(estimator, "n_jobs"):
        estimator = estimator._with({"n_jobs": n_jobs})
    scores = leave_one_out(estimator, experiment.data.X, rows.labels)
    if scores is None:
        return None
    offered = responses.as_offered(estimator, scores)
    predictions = experiment.reducer.of_scores(*offered, np.arange(len(rows)))
    return HeldOut(predictions, np.arange(len(rows) + 1), 1 / (len(rows) - 1))


def _held_out(
    experiment: Experiment, rows: RowMetadata, n_jobs: int | None, scheduler: Any
) -> HeldOut:
    labels = rows.labels
    require_memory(
        32 * len(experiment.splits) * len(experiment.splits[0].test) * (labels.n_classes + 2),
        f"Keeping the predictions of {counted(len(experiment.splits), 'split')}",
        "Ask for fewer repeats.",
    )
    parts = [outcome.reduced[0] for outcome in run_experiment(experiment, n_jobs, scheduler)]
    n_trained, unmet = 0, np.zeros(labels.n_classes, dtype=bool)
    for split in experiment.splits:
        n_trained += int(np.count_nonzero(np.bincount(split.train)))
        unmet |= np.bincount(labels.codes[split.train], minlength=labels.n_classes) == 0
    if unmet.any():
        warn(
            f"Some training sets hold no row of class {listed(labels.classes[unmet])}, so their "
            "models never predict it. Add rows of it, or merge it with another class.",
            DataWarning,
            stacklevel=3,
        )
    return HeldOut.of(parts, sum(map(len, parts)) / n_trained)
