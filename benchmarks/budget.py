"""Test log loss after 30 seconds, beside FLAML, CatBoost and LightGBM.

python benchmarks/budget.py [--tables letter,adult] [--who foldwise|peers|nobody]
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from importlib import import_module

import numpy as np
from sklearn.metrics import log_loss

import datasets
import harness

SECONDS = 30
TABLES = (
    *("breast_cancer", "soybean", "vehicle", "credit_g", "splice", "spambase"),
    *("satellite", "letter", "adult", "shuttle", "flights"),
)


def fit_foldwise(X, y):
    import foldwise

    return foldwise.compare(X, y, metric="log_loss", budget=SECONDS).model


def fit_flaml(X, y):
    from flaml import AutoML

    model = AutoML()
    learners = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth", "sgd"]
    # With categories and many classes, FLAML's CatBoost learner overruns the budget by minutes.
    if len(np.unique(y)) < 10 or X.select_dtypes("category").empty:
        learners.append("catboost")
    model.fit(
        X, y, time_budget=SECONDS, metric="log_loss", estimator_list=learners, verbose=0, seed=0
    )
    return model


def fit_catboost(X, y):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        one_hot_max_size=64,
        cat_features=list(X.select_dtypes("category")),
        verbose=False,
        allow_writing_files=False,
    ).fit(X, y)


def fit_lightgbm(X, y):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1).fit(X, y)


CONTENDERS = {
    "foldwise": fit_foldwise,
    "FLAML": fit_flaml,
    "CatBoost": fit_catboost,
    "LightGBM": fit_lightgbm,
}


def measure(table, who):
    X, labels = datasets.frame(table)
    X.columns = [f"x{position}" for position in range(X.shape[1])]  # LightGBM refuses some names.
    for column in X.select_dtypes(exclude="number"):
        filled = X[column].fillna("missing") if who == "CatBoost" else X[column]
        X[column] = filled.astype("category")
    classes, y = np.unique(labels, return_inverse=True)
    X_train, X_test, y_train, y_test = datasets.split(X, y)
    import_module("foldwise.api" if who == "foldwise" else who.lower())  # Not part of the time.
    start = time.perf_counter()
    model = CONTENDERS[who](X_train, y_train)
    seconds = time.perf_counter() - start
    loss = log_loss(y_test, model.predict_proba(X_test), labels=np.arange(len(classes)))
    return {"loss": loss, "seconds": seconds}


def report():
    results = harness.stored("budget")
    cells = {table: [results.get(f"{table}/{who}", {}) for who in CONTENDERS] for table in TABLES}
    complete = {table: row for table, row in cells.items() if all("loss" in c for c in row)}
    rows = [
        [table, *(f"{cell['loss']:.4f} ({cell['seconds']:.0f} s)" for cell in row)]
        for table, row in complete.items()
    ]
    if complete:
        means = [
            statistics.geometric_mean(cell["loss"] + 0.01 for cell in column)
            for column in zip(*complete.values(), strict=True)
        ]
        rows.append(["Ours is lower by", "", *(f"{1 - means[0] / m:.1%}" for m in means[1:])])
    harness.print_table(["Table", *CONTENDERS], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--who", choices=["all", "foldwise", "peers", "nobody"], default="all")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)  # FLAML leaves CatBoost's logs in the working folder.
            print(json.dumps(measure(*options.one)))
        return
    for table in options.tables.split(","):
        for who in CONTENDERS:
            if options.who in ("all", "foldwise" if who == "foldwise" else "peers"):
                result = harness.in_own_process(__file__, table, who, timeout=900)
                harness.store("budget", f"{table}/{who}", result)
    report()


if __name__ == "__main__":
    main()
