"""Check the estimates, intervals and tests against the truth, on many small samples.

python benchmarks/simulation.py [--studies 100] [--methods bayes,tree,knn|all] [--budget SECONDS]
python benchmarks/simulation.py --methods logistic --sources "noise, wide" "noise, panel"
python benchmarks/simulation.py --studies 0 --fits 99 --evaluations 200 --protocols 60 --scores 200

The truth for a sample is what the model fitted on all of it scores on 4,000 other rows of the same
source: new groups, or later rows. Studies rank by each measure in turn, and every measure is then
read from each study's forecast, as its verdict and its promise read them.

A cell gives the percentage of intervals that held the truth, and then their width ratio: the factor
by which they could be shrunk toward their estimates and still hold it 90 times in 100. An exact 95%
interval for a normal mean has a ratio of 1.2. Ctrl-C prints the rounds that are complete. Without a
budget nothing is timed, so a busy machine gives the same figures.
"""

import argparse
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import datasets
import foldwise as fw
import harness
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.schema.frames import as_table
from foldwise.study.results.ranking import Ranker
from foldwise.study.tuning.selection import no_skill

OTHER_ROWS = 4_000
LEAST_COVERAGE, MOST_WIDTH_RATIO = 0.9, 1.5
FEWEST_FOR_A_RATE = 20
PROTOCOLS = ("holdout", "loo")
MEASURES = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "f1_macro",
    "f1_weighted",
    "matthews_corrcoef",
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score_loss",
    "cost",
)
GROUP_ROWS = 8


class Sample(NamedTuple):
    X: Any
    y: np.ndarray
    other_X: Any
    other_y: np.ndarray
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    max_columns: int | None = None


def gaussian(random, rows, *, shift, positive_share, structure=None):
    """Ten normal columns, of which four are moved by `shift` in the positive class.

    A group has its own centre and its own share of positives. In time, the other columns wander.
    Each of seven periods has its own shift, and the other rows are an eighth.
    """
    n_rows, groups, time = rows + OTHER_ROWS, None, None
    X, chances = random.normal(size=(n_rows, 10)), positive_share
    if structure == "groups":
        groups = np.arange(n_rows) // GROUP_ROWS
        X += random.normal(size=(n_rows, 10))[groups]
        chances = random.beta(4 * positive_share, 4 - 4 * positive_share, n_rows)[groups]
        groups = groups[:rows]
    elif structure == "time":
        time = np.arange(rows)
        X[:, 4:] += np.sin(np.arange(n_rows)[:, None] / random.uniform(10, 50, 6))
    elif structure == "periods":
        time, periods = np.arange(rows), np.minimum(7 * np.arange(n_rows) // rows, 7)
        shift = random.normal(shift, shift / 4, (8, 1))[periods]
    y = (random.random(n_rows) < chances).astype(int)
    X[:, :4] += shift * y[:, None]
    return Sample(X[:rows], y[:rows], X[rows:], y[rows:], groups, time)


def wide_noise(random, rows, *, max_columns=None):
    """Three times as many columns as rows, so that some always seem to tell."""
    X, y = (
        random.normal(size=(rows + OTHER_ROWS, 3 * rows)),
        random.integers(2, size=rows + OTHER_ROWS),
    )
    return Sample(X[:rows], y[:rows], X[rows:], y[rows:], max_columns=max_columns)


@cache
def real_table(name):
    features, labels = datasets.frame(name)
    return as_table(features), labels


def subsample(random, rows, *, name):
    table, y = real_table(name)
    ours, others = np.split(random.choice(len(y), rows + OTHER_ROWS, replace=False), [rows])
    return Sample(table.take(ours), y[ours], table.take(others), y[others])


KINDS = {
    "balanced": partial(gaussian, positive_share=0.5),
    "rare": partial(gaussian, positive_share=0.1),
    "groups": partial(gaussian, positive_share=0.35, structure="groups"),
    "time": partial(gaussian, positive_share=0.35, structure="time"),
}
SOURCES = {
    **{f"noise, {kind}": partial(draw, shift=0.0) for kind, draw in KINDS.items()},
    **{kind: partial(draw, shift=0.8) for kind, draw in KINDS.items()},
    **{name: partial(subsample, name=name) for name in ("adult", "letter", "spambase")},
}
USUAL_SOURCES = list(SOURCES)
SOURCES |= {
    "rare, time": partial(gaussian, shift=0.8, positive_share=0.1, structure="time"),
    "periods": partial(gaussian, shift=0.8, positive_share=0.35, structure="periods"),
    **{name: partial(subsample, name=name) for name in ("satellite", "flights")},
    "noise, wide": wide_noise,  # Its columns are screened only with `logistic` or `boosting`.
    "noise, panel": partial(wide_noise, max_columns=5),
}


def sample_of(source, number, options, stream):
    random = np.random.default_rng([options.seed, stream, list(SOURCES).index(source), number])
    return SOURCES[source](random, options.rows), random


def costs_for(classes):
    return {classes[-1]: 3}


def measure_of(name, classes, missed):
    return measure_named(name, classes, costs=costs_for(missed))


def truths(model, sample, names=MEASURES):
    """Measures on the other rows. A class that the sample lacked has probability 0."""
    classes = np.union1d(model.classes_, sample.other_y)
    probabilities = np.zeros((OTHER_ROWS, len(classes)))
    probabilities[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(sample.other_X)
    answers = fw.metrics.as_predictions(
        sample.other_y, model.predict(sample.other_X), probabilities=probabilities, classes=classes
    )
    return {name: measure_of(name, classes, model.classes_)(answers) for name in names}


def record(found, name, estimate, truth):
    """Keep the share of the interval's arm that it takes to reach the truth."""
    if np.isnan([estimate.value, estimate.low, truth]).any():
        return
    error = truth - estimate.value
    arm = (estimate.high if error > 0 else estimate.low) - estimate.value
    found[name].append(0.0 if abs(error) < 1e-9 else error / arm if arm else np.inf)
    if name == "accuracy":
        found["bias"].append(-error)
        found["width"].append(estimate.high - estimate.low)


def run_study(source, number, options):
    found, (sample, _) = defaultdict(list), sample_of(source, number, options, 0)
    metric = MEASURES[(number + list(SOURCES).index(source)) % len(MEASURES)]
    study = fw.compare(
        sample.X,
        sample.y,
        None if options.methods == "all" else options.methods,
        metric,
        sample.groups,
        costs_for(np.unique(sample.y)) if metric == "cost" else None,
        options.budget,
        n_jobs=1,
        random_state=number,
        time=sample.time,
        max_columns=sample.max_columns,
        progress=False,
    )
    outcome, truth = study._outcome, truths(study.model, sample)
    problem, design, classes = outcome.problem, outcome.design, study.model.classes_
    ends = np.cumsum([0, *(len(design.rows(outer.test)) for outer in design.outer_folds)])
    joined = replace(fw.metrics.Predictions.joined(outcome.held_out), folds=None)
    folds = [joined.take(slice(*span)) for span in pairwise(ends)]
    for name in MEASURES:
        objective = replace(outcome.objective, measure=measure_of(name, classes, classes))
        record(found, name, outcome.forecast.estimate(objective.measure), truth[name])
        if source.startswith("noise"):
            ranker = Ranker(design, objective.measure, problem.groups)
            guesses = [
                no_skill(design, outer, problem, objective).predictions(fold)
                for outer, fold in zip(design.outer_folds, folds, strict=True)
            ]
            p_value = ranker.baseline_p_value(ranker.held_out(folds), ranker.held_out(guesses))
            found["skill", name].append(p_value < 0.05)
    record(found, "the verdict", study.estimate, truth[metric])
    record(found, "the winner's row", outcome.winner.estimate, truth[metric])
    found["skill", "the verdict"].append(study.to_dict()["baseline"]["beaten"])
    return found


def run_fit(source, number, options):
    found, (sample, _) = defaultdict(list), sample_of(source, number, options, 2)
    method = ("bayes", "tree", "knn")[number % 3]
    model = fw.fit(sample.X, sample.y, method, groups=sample.groups, time=sample.time, n_jobs=1)
    truth = truths(model, sample)
    for name, estimate in model._predictor.origin.promise.estimates.items():
        if name in truth:
            record(found, name, estimate, truth[name])
    return found


def learner(number):
    """A steady learner and an unsteady one, in turn."""
    if number % 2:
        return fw.DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    return fw.NaiveBayes()


def evaluated(source, number, options):
    """A sample, its truths, and a function that evaluates its learner on given rows."""
    sample, random = sample_of(source, number, options, 1)
    given = {"y": sample.y, "groups": sample.groups, "time": sample.time}
    evaluate = partial(fw.evaluate, learner(number), **given, random_state=number, n_jobs=1)
    return sample, random, truths(learner(number).fit(sample.X, sample.y), sample), evaluate


def run_evaluation(source, number, options):
    found, (sample, _, truth, evaluate) = defaultdict(list), evaluated(source, number, options)
    result, costs = evaluate(sample.X), costs_for(np.unique(sample.y))
    for name in MEASURES:
        record(found, name, result.estimate(name, costs=costs), truth[name])
    return found


def run_protocols(source, number, options):
    """Accuracy by the other protocols, and the paired tests' false alarms."""
    found, (sample, random, truth, evaluate) = defaultdict(list), evaluated(source, number, options)
    for cv in PROTOCOLS if sample.time is None else PROTOCOLS[:1]:
        record(found, cv, evaluate(sample.X, cv=cv).estimate(), truth["accuracy"])
    if sample.time is None and sample.groups is None:
        # The same learner on other rows with the same labels is exactly as good.
        twin = as_table(sample.other_X).take(like_labelled(sample, random))
        pair = [evaluate(X, cv=5, repeats=3) for X in (sample.X, twin)]
        for test in ("corrected-t", "t"):
            found["alarm", test].append(fw.metrics.paired_test(*pair, test=test).p_value < 0.05)
    return found


def run_score(source, number, options):
    """One fitted model, on as many of the other rows as it was trained on."""
    found, (sample, random) = defaultdict(list), sample_of(source, number, options, 3)
    model, rows = learner(number).fit(sample.X, sample.y), random.choice(OTHER_ROWS, options.rows)
    rows = rows[np.isin(sample.other_y[rows], model.classes_)]
    X, truth = as_table(sample.other_X).take(rows), truths(model, sample)
    card = fw.metrics.score(
        sample.other_y[rows],
        model.predict(X),
        probabilities=model.predict_proba(X),
        classes=model.classes_,
        costs=costs_for(model.classes_),
    )
    for name in MEASURES:
        record(found, name, card.estimate(name), truth[name])
    return found


def like_labelled(sample, random):
    rows = np.empty(len(sample.y), dtype=int)
    for label in np.unique(sample.y):
        ours, others = sample.y == label, np.flatnonzero(sample.other_y == label)
        rows[ours] = random.choice(others, ours.sum(), replace=False)
    return rows


def run_rounds(run, count, options):
    """A round is one sample of each source."""
    results = {source: defaultdict(list) for source in options.sources}
    with suppress(KeyboardInterrupt):
        for number in range(count):
            for source, found in [(each, run(each, number, options)) for each in results]:
                for name, values in found.items():
                    results[source][name] += values
    return results


def percent(values):
    """A mean with its Monte Carlo standard error, in points."""
    if len(values) < 2:
        return "-"
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def coverage(reaches):
    """A cell's coverage and width ratio, each starred where it is out of bounds."""
    held = np.array(reaches) <= 1 + 1e-9
    if len(held) < FEWEST_FOR_A_RATE:
        return f"{held.sum()} of {len(held)}"
    share = held.mean()
    needed = np.quantile(reaches, LEAST_COVERAGE, method="inverted_cdf")
    ratio = round(1 / needed, 1) if needed else np.inf
    low, wide = ("*" if each else "" for each in (share < LEAST_COVERAGE, ratio > MOST_WIDTH_RATIO))
    return f"{100 * share:.0f}{low} x{ratio}{wide}"


def print_figures(title, results):
    names = dict.fromkeys(name for found in results.values() for name in found)
    means = [name for name in names if isinstance(name, tuple) or name in ("bias", "width")]
    covered = [name for name in dict.fromkeys([*MEASURES, *names]) if name in names.keys() - means]
    rows = [[name, *(coverage(found[name]) for found in results.values())] for name in covered]
    for name in means:
        label = ": ".join(name) if isinstance(name, tuple) else f"{name} of accuracy"
        rows.append([label, *(percent(found[name]) for found in results.values())])
    harness.print_table([title, *results], rows)


def main():
    runs = {
        "studies": run_study,
        "fits": run_fit,
        "evaluations": run_evaluation,
        "protocols": run_protocols,
        "scores": run_score,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    for name in runs:
        default = 100 if name == "studies" else 0
        parser.add_argument(f"--{name}", type=int, default=default, help="for each source")
    parser.add_argument("--methods", default="bayes,tree,knn")
    parser.add_argument("--budget", type=float)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=USUAL_SOURCES)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, run in runs.items():
        if count := getattr(options, name):
            print_figures(name, run_rounds(run, count, options))


if __name__ == "__main__":
    main()
