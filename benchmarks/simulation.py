"""Check the estimates, intervals and tests against the truth, on many samples of 200 rows.

python benchmarks/simulation.py [--studies 100] [--evaluations 300] [--methods bayes,tree,knn]

The truth for a sample is what the model fitted on all of it scores on 4,000 other rows of the same
source. Nothing here is timed, so a busy machine gives the same figures.
"""

import argparse
import warnings
from collections import defaultdict
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import datasets
import foldwise as fw
import harness
from foldwise.data.ingest import as_table
from foldwise.evaluation.inference import intervals
from foldwise.evaluation.metrics.measures import measure_named

ROWS, OTHER_ROWS = 200, 4_000
MEASURES = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "matthews_corrcoef",
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score_loss",
)


class Sample(NamedTuple):
    X: Any
    y: np.ndarray
    other_X: Any
    other_y: np.ndarray


def gaussian(random, *, shift, positive_share):
    """Ten normal columns, of which four are moved by `shift` in the positive class."""
    y = (random.random(ROWS + OTHER_ROWS) < positive_share).astype(int)
    X = random.normal(size=(len(y), 10))
    X[:, :4] += shift * y[:, None]
    return Sample(X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:])


@cache
def real_table(name):
    features, labels = datasets.frame(name)
    return as_table(features), labels


def subsample(random, *, name):
    table, y = real_table(name)
    ours, others = np.split(random.choice(len(y), ROWS + OTHER_ROWS, replace=False), [ROWS])
    return Sample(table.take(ours), y[ours], table.take(others), y[others])


SOURCES = {
    "noise": partial(gaussian, shift=0.0, positive_share=0.5),
    "balanced": partial(gaussian, shift=0.6, positive_share=0.5),
    "imbalanced": partial(gaussian, shift=0.9, positive_share=0.1),
    **{name: partial(subsample, name=name) for name in ("adult", "letter", "spambase")},
}


def samples(source, count, seed):
    for number in range(count):
        random = np.random.default_rng([*seed, list(SOURCES).index(source), number])
        yield number, SOURCES[source](random), random


def truths(model, sample):
    """Every measure on the other rows. A class that the sample lacked has probability 0."""
    classes = np.union1d(model.classes_, sample.other_y)
    probabilities = np.zeros((OTHER_ROWS, len(classes)))
    probabilities[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(sample.other_X)
    said = fw.metrics.as_predictions(sample.other_y, probabilities=probabilities, classes=classes)
    return {name: measure_named(name, classes)(said) for name in MEASURES}


def record_interval(found, name, estimate, truth):
    if not np.isnan([estimate.value, truth]).any():
        found[name].append(estimate.low <= truth <= estimate.high)
        if name == "accuracy":
            found["bias"].append(estimate.value - truth)
            found["width"].append(estimate.high - estimate.low)


def run_studies(source, count, methods, seed):
    found = defaultdict(list)
    for number, sample, _ in samples(source, count, (seed, 0)):
        study = fw.compare(
            sample.X, sample.y, methods, n_jobs=1, random_state=number, progress=False
        )
        truth, held_out = truths(study.model, sample), study._outcome.held_out
        record_interval(found, "accuracy", study.estimate, truth["accuracy"])
        for name in MEASURES[1:]:
            estimate = intervals.estimate(measure_named(name, held_out[0].classes), held_out)
            record_interval(found, name, estimate, truth[name])
        found["estimate"].append(study.estimate.value)
        found["best row"].append(study.methods[0].estimate.value)
        found["beats baseline"].append(study.to_dict()["baseline"]["beaten"])
        found["any is worse"].append(any(method.is_worse for method in study.methods))
    return found


def learner(number):
    """A steady learner and an unsteady one, in turn."""
    if number % 2:
        return fw.DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    return fw.NaiveBayes()


def run_evaluations(source, count, seed):
    found = defaultdict(list)
    for number, sample, random in samples(source, count, (seed, 1)):
        evaluate = partial(fw.evaluate, learner(number), y=sample.y, random_state=number, n_jobs=1)
        truth, result = truths(learner(number).fit(sample.X, sample.y), sample), evaluate(sample.X)
        for name in MEASURES:
            record_interval(found, name, result.estimate(name), truth[name])
        estimate = evaluate(sample.X, cv="holdout").estimate()
        record_interval(found, "hold-out", estimate, truth["accuracy"])

        # The same learner on other rows with the same labels is exactly as good.
        twin = as_table(sample.other_X).take(like_labelled(sample, random))
        pair = [evaluate(X, cv=5, repeats=3) for X in (sample.X, twin)]
        for test in ("corrected-t", "t"):
            found[test].append(fw.metrics.paired_test(*pair, test=test).p_value < 0.05)
    return found


def like_labelled(sample, random):
    rows = np.empty(ROWS, dtype=int)
    for label in np.unique(sample.y):
        ours, others = sample.y == label, np.flatnonzero(sample.other_y == label)
        rows[ours] = random.choice(others, ours.sum(), replace=False)
    return rows


def percent(values):
    """A mean with its Monte Carlo standard error, in points."""
    if len(values) < 2:
        return "-"
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def print_figures(title, results, names):
    rows = [[name, *(percent(found[name]) for found in results.values())] for name in names]
    harness.print_table([title, *results], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100, help="for each source")
    parser.add_argument("--evaluations", type=int, default=300, help="for each source")
    parser.add_argument("--methods", default="bayes,tree,knn")
    parser.add_argument("--sources", default=",".join(SOURCES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sources, methods = options.sources.split(","), options.methods.split(",")
    if options.studies:
        results = {s: run_studies(s, options.studies, methods, options.seed) for s in sources}
        print_figures("compare", results, ("bias", "width", *MEASURES))
        if "noise" in results:
            names = ("estimate", "best row", "beats baseline", "any is worse")
            print_figures("compare", {"noise": results["noise"]}, names)
    if options.evaluations:
        results = {s: run_evaluations(s, options.evaluations, options.seed) for s in sources}
        names = ("bias", "width", *MEASURES, "hold-out", "corrected-t", "t")
        print_figures("evaluate", results, names)


if __name__ == "__main__":
    main()
