"""Scores that are a sum over columns: the linear, naive Bayes and baseline forms."""

import numpy as np

from foldwise.classifiers.bayes.form import LARGEST_TERM, Bayes
from foldwise.classifiers.form import ClassShares
from foldwise.classifiers.linear.form import Linear
from foldwise.export.onnx.columns import Columns
from foldwise.export.onnx.graph import Value

TWO_SIDES = np.array([-0.5, 0.5])


def baseline_scores(form: ClassShares, columns: Columns) -> Value:
    return columns.repeated(form.shares)


def linear_scores(form: Linear, columns: Columns) -> Value:
    encoding, weights = form.encoding, form.weights.T
    margins, start = columns.repeated(weights[0]), 1 + encoding.n_dense
    if (features := columns.dense_features(encoding)) is not None:
        margins += features @ weights[1:start]
    for column in encoding.wide:
        stop = start + encoding.level_counts[column]
        margins += columns.looked_up(column, weights[start:stop])
        start = stop
    return margins * TWO_SIDES if weights.shape[1] == 1 else margins


def bayes_scores(form: Bayes, columns: Columns) -> Value:
    graph, scores = columns.graph, columns.repeated(form.log_priors)
    if len(form.gaussian):
        numbers = columns.numbers(form.gaussian, form.fences)
        numbers = numbers.apply("Unsqueeze", [1])  # (n, 1, columns)
        z = (numbers - form.means) / form.deviations
        log_peaks = -np.log(form.deviations) - 0.5 * np.log(2 * np.pi)
        evidence = (z * z).clipped(0, LARGEST_TERM) * -0.5 + log_peaks
        scores += graph.where(numbers.apply("IsNaN"), 0.0, evidence).reduced("Sum", 2, keep=False)
    if len(form.counted):
        counts = columns.numbers(form.counted)
        scores += graph.where(counts.apply("IsNaN"), 0.0, counts) @ form.log_rates.T
    for column in np.flatnonzero(columns.schema.level_counts):
        levels = slice(*form.level_starts[column : column + 2])
        scores += columns.looked_up(int(column), form.log_likelihoods[:, levels].T)
    return scores
