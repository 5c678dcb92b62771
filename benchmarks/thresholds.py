"""Check the report's threshold table against what the delivered model then flags.

python benchmarks/thresholds.py [--studies 3] [--rows 5000]

The rows are flights, thinned until 3% are delayed. The model scores other flights: of the last
period, where the study is in time order. A study's figure is the largest gap between the share that
its table says is flagged and the share that is, in standard errors, over the rows of the table.
Sampling error alone keeps that under 3 nearly always.
"""

import argparse
import warnings

import numpy as np

import datasets
import foldwise as fw
import harness
from foldwise.report.thresholds import Thresholds

METHODS = ("logistic", "bayes", "tree", "knn", "forest", "boosting", "logistic,forest,boosting")
SHARES = np.array([0.01, 0.025, 0.05, 0.1, 0.25, 0.5])
OTHER_ROWS = 10_000


def largest_gap(X, y, methods, is_timed, n_rows, seed):
    """NaN where the baseline wins, since the report then has no table."""
    random, time = np.random.default_rng(seed), (31 * X["month"] + X["day"]).to_numpy()
    thinned = random.permutation(np.flatnonzero((y != "delayed") | (random.random(len(y)) < 0.1)))
    ours, others = thinned[:n_rows], thinned[n_rows:]
    options = {"time": time[ours] if is_timed else None, "positive": "delayed", "n_jobs": 1}
    study = fw.compare(X.iloc[ours], y[ours], methods, "roc_auc", progress=False, **options)
    outcome = study._outcome
    if outcome.winner.name == "baseline":
        return np.nan
    if is_timed:
        ours = ours[outcome.design.rows(outcome.design.final.inner[-1])]
        others = others[time[others] >= time[ours].min()]
    table = Thresholds.of(outcome)
    flagged = table.caught + table.alarms
    stops = np.abs(flagged - SHARES[:, None]).argmin(axis=1)
    chances = study.model.predict_proba(X.iloc[others[:OTHER_ROWS]])[:, 0]
    told, found = flagged[stops], (chances >= table.values[stops, None]).mean(axis=1)
    share = (told + found) / 2
    variance = (share * (1 - share) + 1 / len(ours)) * (1 / len(ours) + 1 / len(chances))
    return (np.abs(told - found) / np.sqrt(variance)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=3, help="for each cell")
    parser.add_argument("--rows", type=int, default=5_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = datasets.frame("flights")

    def cell(methods, is_timed):
        seeds = range(options.studies)
        return " ".join(
            f"{largest_gap(X, y, methods, is_timed, options.rows, s):.1f}" for s in seeds
        )

    rows = [[methods, cell(methods, True), cell(methods, False)] for methods in METHODS]
    harness.print_table(["Methods", "In time order", "Shuffled"], rows)


if __name__ == "__main__":
    main()
