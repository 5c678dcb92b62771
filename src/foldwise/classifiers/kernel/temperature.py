"""Probabilities from margins, by a softmax whose sharpness is fitted on held-out rows."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from foldwise.classifiers.base import Classifier
from foldwise.classifiers.sweep import sweep
from foldwise.data.labels import Labels
from foldwise.data.splits import Split, stratified_folds
from foldwise.data.table import Table

_FOLDS = 5


def fit_sharpness(estimator: Classifier[Any], table: Table, labels: Labels, seed: int) -> float:
    """The positive factor on cross-validated scores that gives the least log loss."""
    from scipy.optimize import minimize_scalar

    folds = stratified_folds(labels.codes, _FOLDS, seed)
    dealt = np.flatnonzero(labels.counts[labels.codes] > 1)  # A class's only row stays in training.
    held_out = [dealt[folds[dealt] == fold] for fold in np.unique(folds[dealt])]
    if not held_out:
        return 1.0
    splits = [Split(np.delete(np.arange(len(labels)), test), test) for test in held_out]
    scores = np.empty((len(labels), labels.n_classes))
    for fold, _, fold_scores in sweep(estimator, table, labels, splits, [{}]):
        scores[held_out[fold]] = fold_scores
    scores, codes, weights = scores[dealt], labels.codes[dealt], labels.weights[dealt]

    # Platt's softened targets keep the factor finite when no held-out row is wrong.
    doubt = 1 / (labels.counts[codes] + 2)
    targets = np.repeat(doubt[:, None] / (labels.n_classes - 1), labels.n_classes, axis=1)
    targets[np.arange(len(codes)), codes] = 1 - doubt
    targets *= weights[:, None] / weights.sum()

    def loss(log_factor: float) -> float:
        return -float((targets * log_softmax(np.exp(log_factor) * scores, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 12), method="bounded").x))
