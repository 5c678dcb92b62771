"""Our scorecard beside OptBinning's: Gini on held-out rows, lines, and seconds for one fit.

python benchmarks/scorecard.py [TABLE ...]

Both get the same five stratified folds of a table's training rows, dealt eight times for a small
table. OptBinning keeps its default binning, and the columns with an information value of 0.02 or
more. Lines are those that hold rows.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold

from datasets import SHARED
from foldwise.classifiers.scorecard.estimator import ScorecardClassifier

TABLES = ["credit_g", "heloc", "credit_card", "adult"]


def rows(name):
    """Return the features, and whether each row is of the rarer class."""
    [path] = SHARED.glob(f"*/{name}.parquet")
    table = pd.read_parquet(path)
    if "is_test" in table:
        table = table[~table.pop("is_test")]
    labels = table.pop("target")
    return table, (labels == labels.value_counts().idxmin()).to_numpy(dtype=int)


def ours(X, y):
    model = ScorecardClassifier().fit(X, y)
    return model, lambda: sum(np.count_nonzero(each.rows) for each in model.fitted_.record.used)


def optbinning(X, y):
    from optbinning import BinningProcess, Scorecard

    binning = BinningProcess(
        list(X),
        categorical_variables=list(X.select_dtypes(exclude="number")),
        selection_criteria={"iv": {"min": 0.02}},
    )
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    model = Scorecard(binning, LogisticRegression(), "pdo_odds", scale, rounding=True)
    model.fit(X, y, metric_missing="empirical")
    return model, lambda: np.count_nonzero(model.table("detailed")["Count"])


def measured(fit, X, y):
    """Return the folds' mean Gini, mean lines and median seconds."""
    found = []
    folds = RepeatedStratifiedKFold(n_repeats=1 if len(y) > 5000 else 8, random_state=0)
    for train, test in folds.split(X, y):
        some, start = X.iloc[train], time.perf_counter()
        model, count_lines = fit(some, y[train])
        seconds = time.perf_counter() - start
        gini = 2 * roc_auc_score(y[test], model.predict_proba(X.iloc[test])[:, 1]) - 1
        found.append((gini, count_lines(), seconds))
    ginis, lines, seconds = np.transpose(found)
    return ginis.mean(), lines.mean(), np.median(seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--only", choices=["ours", "optbinning"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'table':14}{'card':12}{'Gini':>8}{'lines':>7}{'seconds':>9}")
    for name in arguments.tables:
        X, y = rows(name)
        for fit in (ours, optbinning):
            if arguments.only in (None, fit.__name__):
                gini, lines, seconds = measured(fit, X, y)
                print(
                    f"{name:14}{fit.__name__:12}{gini:8.4f}{lines:7.0f}{seconds:9.3f}", flush=True
                )
