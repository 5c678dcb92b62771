"""Count the flipped labels that lead held_out.csv, beside cleanlab's from the same probabilities.

python benchmarks/label_errors.py [TABLE ...]

5% of each table's labels are changed at random. cleanlab chooses how many rows to flag, and
held_out.csv is read as far. Both rankings are also read for as many rows as were flipped.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores

import datasets
import foldwise as fw

TABLES = ("breast_cancer", "vehicle", "splice", "spambase", "satellite")
FLIPPED_SHARE = 0.05


def counts(table):
    X, y = datasets.frame(table)
    classes, codes = np.unique(y, return_inverse=True)
    random = np.random.default_rng(0)
    flipped = random.choice(len(y), round(FLIPPED_SHARE * len(y)), replace=False)
    codes[flipped] = (codes[flipped] + random.integers(1, len(classes), len(flipped))) % len(
        classes
    )
    with TemporaryDirectory() as out:
        study = fw.compare(X, codes, ["logistic", "forest"], "log_loss", out=out, progress=False)
        ours = pl.read_csv(Path(out, "held_out.csv"))["row"].to_numpy() - 1
    chances = study.predictions().probabilities
    flagged = np.flatnonzero(find_label_issues(codes, chances, n_jobs=1))
    ranked = np.argsort(get_label_quality_scores(codes, chances), kind="stable")
    lists = ours[: len(flagged)], flagged, ours[: len(flipped)], ranked[: len(flipped)]
    return len(flipped), len(flagged), *(np.isin(rows, flipped).sum() for rows in lists)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Table | Flipped | Flagged | Found: ours | cleanlab | At the top: ours | cleanlab |")
    for table in sys.argv[1:] or TABLES:
        print(f"| {table} | {' | '.join(map(str, counts(table)))} |", flush=True)
