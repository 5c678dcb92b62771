"""The speed of contributions beside shap's, and the error of those that are sampled.

python benchmarks/contributions.py speed [ROWS]
python benchmarks/contributions.py error [ROWS]
"""

import sys
import time
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import foldwise as fw
from datasets import SHARED
from foldwise.explanation.contributions import lead
from foldwise.model.model import Model
from harness import print_table

ERROR_TABLES = ("iris", "credit_g", "vehicle", "adult", "sonar", "spambase")
REFERENCE_SEEDS = 20


def table(name):
    frame = pl.read_parquet(SHARED / "tables" / f"{name}.parquet")
    frame = frame[np.random.default_rng(0).permutation(len(frame))]
    return frame.drop("target"), frame["target"].to_numpy()


def cpu_seconds(function, rows):
    function(rows[:2])
    start = time.process_time()
    function(rows)
    return time.process_time() - start


def speed(n_rows=10_000):
    """Both sides get the same numbers, trees and leaves, and one thread."""
    import lightgbm
    import shap
    from sklearn.ensemble import RandomForestClassifier

    X, y = table("adult")
    X = X.with_columns(pl.exclude(*X.select(pl.selectors.numeric()).columns).rank("dense"))
    X = X.fill_null(0).to_numpy().astype(float)
    forest = {"n_estimators": 50, "max_leaf_nodes": 256, "n_jobs": 1, "random_state": 0}
    pairs = {
        "boosting": (
            fw.GradientBoostingClassifier(n_estimators=100, max_leaf_nodes=31, n_jobs=1),
            lightgbm.LGBMClassifier(n_estimators=100, num_leaves=31, n_jobs=1, verbose=-1),
        ),
        "forest": (fw.RandomForestClassifier(**forest), RandomForestClassifier(**forest)),
    }
    lines = []
    for name, (ours, theirs) in pairs.items():
        explainer = shap.TreeExplainer(theirs.fit(X, y))
        sizes = len(ours.fit(X, y)._fitted.form.column), int(explainer.model.num_nodes.sum())
        our_time = cpu_seconds(lambda rows, m=ours: fw.contributions(m, rows, n_jobs=1), X[:n_rows])
        their_time = cpu_seconds(explainer.shap_values, X[:n_rows])
        times = f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.0f}"
        lines.append([name, *sizes, *times])
    print_table(["Model", "Nodes", "Peer's nodes", "Seconds", "shap's seconds", "Ratio"], lines)


def error(n_rows=20):
    """The default against the mean over many seeds, each with a fresh sample of each column."""
    lines = []
    for name in ERROR_TABLES:
        X, y = table(name)
        rows, X, y = X[:n_rows], X[n_rows:][:1000], y[n_rows:][:1000]
        for method in ("svm", "knn"):
            model = fw.fit(X, y, method)
            codes = model.predict_proba(rows).argmax(axis=1)
            start = time.process_time()
            found = lead(fw.contributions(model, rows).values, codes)
            milliseconds = 1000 * (time.process_time() - start) / n_rows
            others = [
                fw.contributions(resampled(model, X, seed), rows, random_state=seed).values
                for seed in range(1, REFERENCE_SEEDS + 1)
            ]
            truth = lead(np.mean(others, axis=0), codes)
            relative = np.linalg.norm(found - truth) / np.linalg.norm(truth)
            in_three = (np.argsort(-truth)[:, :3] == found.argmax(axis=1)[:, None]).any(axis=1)
            figures = f"{relative:.0%}", f"{in_three.mean():.0%}", f"{milliseconds:.0f}"
            lines.append([name, X.width, method, *figures])
    print_table(["Table", "Columns", "Method", "Error", "First is in top 3", "ms a row"], lines)


def resampled(model, X, seed):
    """The model with its quantiles shifted at random, so that over seeds they cover each column."""
    predictor = model._predictor
    cells = np.sort(predictor.rows(X).recoded(predictor.schema).values, axis=0)
    size, shifts = (
        len(predictor.origin.background),
        np.random.default_rng(seed).random(cells.shape[1]),
    )
    ranks = ((np.arange(size)[:, None] + shifts) * len(cells) / size).astype(int)
    origin = replace(predictor.origin, background=np.take_along_axis(cells, ranks, axis=0))
    return Model(replace(predictor, origin=origin))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        {"speed": speed, "error": error}[sys.argv[1]](*map(int, sys.argv[2:]))
