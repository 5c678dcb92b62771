"""The speed of contributions beside shap's, and the error of those that are sampled.

python benchmarks/contributions.py speed [ROWS]
python benchmarks/contributions.py error [ROWS]
"""

import sys
import time
import warnings

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import foldwise as fw
from datasets import SHARED
from foldwise.explanation.contributions import lead, lead_error
from harness import print_table

ERROR_TABLES = ("iris", "credit_g", "vehicle", "adult", "sonar", "spambase")
REFERENCE_SEEDS = 10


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
    """The default against the mean over other seeds, and its reasons against theirs."""
    lines = []
    for name in ERROR_TABLES:
        X, y = table(name)
        rows, X, y = X[:n_rows], X[n_rows:][:1000], y[n_rows:][:1000]
        for method in ("svm", "knn"):
            model = fw.fit(X, y, method)
            codes = model.predict_proba(rows).argmax(axis=1)
            found = fw.contributions(model, rows)
            start = time.process_time()
            reasons = fw.reasons(model, rows)
            milliseconds = 1000 * (time.process_time() - start) / n_rows
            seeds = range(1, REFERENCE_SEEDS + 1)
            others = [fw.contributions(model, rows, random_state=seed).values for seed in seeds]
            leads, truth = lead(found.values, codes), lead(np.mean(others, axis=0), codes)
            shown = [np.argsort(-row)[: len(why)] for row, why in zip(leads, reasons, strict=True)]
            figures = {
                "Error": np.linalg.norm(leads - truth) / np.linalg.norm(truth),
                "Within 2 s.e.": np.mean(
                    np.abs(leads - truth) <= 2 * lead_error(found.errors, codes) + 1e-9
                ),
                "Rows with a reason": np.mean([bool(why) for why in reasons]),
                "With three": np.mean([len(why) == 3 for why in reasons]),
                "Same first": np.mean(
                    [s[0] == row.argmax() for s, row in zip(shown, truth, strict=True) if len(s)]
                ),
            }
            n_wrong = sum(map(misplaced, shown, truth))
            counts = f"{n_wrong} of {sum(map(len, shown))}", f"{found.n_walks.mean():.0f}"
            shares = [f"{share:.0%}" for share in figures.values()]
            lines.append([name, X.width, method, *shares, *counts, f"{milliseconds:.0f}"])
    print_table(["Table", "Columns", "Method", *figures, "Misplaced", "Walks", "ms a row"], lines)


def misplaced(shown, truth):
    """How many reasons are against the class, or trail a later column by a tenth of the first."""
    return sum(
        truth[column] <= 0
        or np.delete(truth, shown[:rank]).max() > truth[column] + truth.max() / 10
        for rank, column in enumerate(shown)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        {"speed": speed, "error": error}[sys.argv[1]](*map(int, sys.argv[2:]))
