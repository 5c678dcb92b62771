"""Check the estimates, intervals and tests against the truth, on many samples of 200 rows.

python benchmarks/simulation.py [--studies 100] [--methods bayes,tree,knn|all] [--budget SECONDS]
python benchmarks/simulation.py --studies 0 --evaluations 300

The truth for a sample is what the model fitted on all of it scores on 4,000 other rows of the same
source: new groups, or later rows. Studies rank by each measure in turn, and every measure is then
read from each study's held-out predictions. Ctrl-C prints the rounds that are complete. Without a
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
from foldwise.data.ingest import as_table
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.study.results.ranking import Ranker
from foldwise.study.tuning.selection import no_skill

ROWS, OTHER_ROWS = 200, 4_000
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


def gaussian(random, *, shift, positive_share, structure=None):
    """Ten normal columns, of which four are moved by `shift` in the positive class.

    A group has its own centre and its own share of positives. In time, the other columns wander.
    """
    n_rows, groups, time = ROWS + OTHER_ROWS, None, None
    X, chances = random.normal(size=(n_rows, 10)), positive_share
    if structure == "groups":
        groups = np.arange(n_rows) // GROUP_ROWS
        X += random.normal(size=(n_rows, 10))[groups]
        chances = random.beta(4 * positive_share, 4 - 4 * positive_share, n_rows)[groups]
        groups = groups[:ROWS]
    elif structure == "time":
        time = np.arange(ROWS)
        X[:, 4:] += np.sin(np.arange(n_rows)[:, None] / random.uniform(10, 50, 6))
    y = (random.random(n_rows) < chances).astype(int)
    X[:, :4] += shift * y[:, None]
    return Sample(X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:], groups, time)


@cache
def real_table(name):
    features, labels = datasets.frame(name)
    return as_table(features), labels


def subsample(random, *, name):
    table, y = real_table(name)
    ours, others = np.split(random.choice(len(y), ROWS + OTHER_ROWS, replace=False), [ROWS])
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


def sample_of(source, number, seed):
    random = np.random.default_rng([*seed, list(SOURCES).index(source), number])
    return SOURCES[source](random), random


def costs_for(classes):
    return {classes[-1]: 3}


def measure_of(name, classes, missed):
    return measure_named(name, classes, costs=costs_for(missed))


def truths(model, sample):
    """Every measure on the other rows. A class that the sample lacked has probability 0."""
    classes = np.union1d(model.classes_, sample.other_y)
    probabilities = np.zeros((OTHER_ROWS, len(classes)))
    probabilities[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(sample.other_X)
    answers = fw.metrics.as_predictions(
        sample.other_y, model.predict(sample.other_X), probabilities=probabilities, classes=classes
    )
    return {name: measure_of(name, classes, model.classes_)(answers) for name in MEASURES}


def record_interval(found, name, estimate, truth):
    if not np.isnan([estimate.value, truth]).any():
        found[name].append(estimate.low <= truth <= estimate.high)
        if name == "accuracy":
            found["bias"].append(estimate.value - truth)
            found["width"].append(estimate.high - estimate.low)


def run_study(source, number, options):
    found, (sample, _) = defaultdict(list), sample_of(source, number, (options.seed, 0))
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
        progress=False,
    )
    outcome, truth = study._outcome, truths(study.model, sample)
    problem, design, classes = outcome.problem, outcome.design, study.model.classes_
    ends = np.cumsum([0, *(len(design.rows(outer.test)) for outer in design.outer_folds)])
    joined = replace(fw.metrics.Predictions.joined(outcome.held_out), folds=None)
    folds = [joined.take(slice(*span)) for span in pairwise(ends)]
    for name in MEASURES:
        objective = replace(outcome.objective, measure=measure_of(name, classes, classes))
        ranker = Ranker(design, objective.measure, problem.groups)
        record_interval(found, name, ranker.estimate(ranker.held_out(folds)), truth[name])
        if source.startswith("noise"):
            guesses = [
                no_skill(design, outer, problem, objective).predictions(fold)
                for outer, fold in zip(design.outer_folds, folds, strict=True)
            ]
            p_value = ranker.baseline_p_value(ranker.held_out(folds), ranker.held_out(guesses))
            found["skill", name].append(p_value < 0.05)
    found["skill", "the verdict"].append(study.to_dict()["baseline"]["beaten"])
    return found


def run_studies(sources, options):
    """A round is one study of each source."""
    results = {source: defaultdict(list) for source in sources}
    with suppress(KeyboardInterrupt):
        for number in range(options.studies):
            for source, found in [(each, run_study(each, number, options)) for each in sources]:
                for name, values in found.items():
                    results[source][name] += values
    return results


def learner(number):
    """A steady learner and an unsteady one, in turn."""
    if number % 2:
        return fw.DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    return fw.NaiveBayes()


def run_evaluations(source, count, seed):
    found = defaultdict(list)
    for number in range(count):
        sample, random = sample_of(source, number, (seed, 1))
        evaluate = partial(fw.evaluate, learner(number), y=sample.y, random_state=number, n_jobs=1)
        truth, result = truths(learner(number).fit(sample.X, sample.y), sample), evaluate(sample.X)
        for name in MEASURES:
            record_interval(
                found,
                name,
                result.estimate(name, costs=costs_for(np.unique(sample.y))),
                truth[name],
            )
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
    rows = [
        [
            name[-1] if isinstance(name, tuple) else name,
            *(percent(f[name]) for f in results.values()),
        ]
        for name in names
    ]
    harness.print_table([title, *results], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100, help="for each source")
    parser.add_argument("--evaluations", type=int, default=0, help="for each source")
    parser.add_argument("--methods", default="bayes,tree,knn")
    parser.add_argument("--budget", type=float)
    parser.add_argument("--sources", nargs="+", default=list(SOURCES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.studies:
        results = run_studies(options.sources, options)
        print(len(results[options.sources[0]]["accuracy"]), "studies of each source")
        print_figures("Coverage", results, ("bias", "width", *MEASURES))
        noise = {source: found for source, found in results.items() if source.startswith("noise")}
        print_figures("Skill claimed", noise, [("skill", n) for n in ("the verdict", *MEASURES)])
    if options.evaluations:
        plain = [each for each in options.sources if not each.endswith(("groups", "time"))]
        results = {s: run_evaluations(s, options.evaluations, options.seed) for s in plain}
        names = ("bias", "width", *MEASURES, "hold-out", "corrected-t", "t")
        print_figures("evaluate", results, names)


if __name__ == "__main__":
    main()
