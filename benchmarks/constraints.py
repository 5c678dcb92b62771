"""How often a study's minimum holds on new rows, and how near a capacity comes.

    python benchmarks/constraints.py [--studies 4] [--rows 500] [--methods forest] [--time]

Each study trains on rows drawn at random, and is judged on 4,000 others. "Met" is among the studies
that promised the minimum, and "mean" is what their models then scored. `--time` gives the rows an
arbitrary order in time.
"""

import argparse
import warnings

import numpy as np

import datasets
import foldwise as fw
import harness

METHODS = ("logistic", "tree", "forest", "boosting", "logistic,forest,boosting,blend")
TABLES = {  # The positive class is the rarest.
    "adult": {"min_precision": 0.6, "min_recall": 0.8, "capacity": 0.05},
    "spambase": {"min_precision": 0.9, "min_recall": 0.9, "capacity": 0.05},
    "satellite": {"min_precision": 0.5, "min_recall": 0.7, "capacity": 0.05},
}
NEW_ROWS = 4_000


def one_study(X, y, methods, name, level, options, seed):
    """What the model gives on new rows, or NaN if the study did not promise it."""
    rows = np.random.default_rng(seed).permutation(len(y))
    ours, new = rows[: options.rows], rows[options.rows :][:NEW_ROWS]
    given = {name: level, "time": np.arange(len(ours)) if options.time else None}
    study = fw.compare(X.iloc[ours], y[ours], methods, n_jobs=1, progress=False, **given)
    if not study.to_dict()["decision"]["constraint"]["met"]:
        return np.nan
    flagged = study.model.predict(X.iloc[new])
    if name == "capacity":
        return flagged.mean()
    return (flagged & y[new]).sum() / (flagged if name == "min_precision" else y[new]).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4, help="for each cell")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds, lines, kept = range(options.seed, options.seed + options.studies), [], []
    for table, aims in TABLES.items():
        X, labels = datasets.frame(table)
        classes, counts = np.unique(labels, return_counts=True)
        y = labels == classes[counts.argmin()]
        for methods in options.methods:
            lines.append([table, methods])
            for name, level in aims.items():
                found = np.array([one_study(X, y, methods, name, level, options, s) for s in seeds])
                found = found[~np.isnan(found)]
                if name == "capacity":
                    lines[-1].append(f"{found.min():.1%} to {found.max():.1%} for {level:.0%}")
                else:
                    kept += [*(found >= level)]
                    met = f"{(found >= level).sum()} of {len(found)}"
                    mean = f"; mean {found.mean():.2f} for {level}" if len(found) else ""
                    lines[-1].append(f"{met} met{mean}")
    harness.print_table(["Table", "Methods", "Precision", "Recall", "Share flagged"], lines)
    print(f"Minimums met: {sum(kept)} of {len(kept)}")


if __name__ == "__main__":
    main()
