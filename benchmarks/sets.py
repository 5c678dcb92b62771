"""Coverage and size of `predict_set` on real tables, against MAPIE's LAC.

    python benchmarks/sets.py [--draws 12]

Each draw trains on rows taken at random, and tests on up to 4,000 of the others. MAPIE wraps the
estimator that Foldwise delivered, with the same settings and rows: cross-conformal on five folds,
and split with a quarter of the rows to conformalise on.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from mapie.classification import CrossConformalClassifier, SplitConformalClassifier
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, train_test_split

import foldwise
from datasets import frame
from harness import print_table

COVERAGES = [0.8, 0.9, 0.95]
TRAINING_ROWS = {
    "vehicle": 400,
    "credit_g": 500,
    "spambase": 1000,
    "satellite": 1000,
    "adult": 1500,
    "letter": 1500,
}
MOST_TEST_ROWS = 4000
ONE_THREAD = {"n_jobs": 1}
TRAINERS = {
    "fit, logistic": lambda X, y: foldwise.fit(X, y, "logistic", **ONE_THREAD),
    "fit, forest": lambda X, y: foldwise.fit(X, y, "forest", {"n_estimators": 50}, **ONE_THREAD),
    "compare": lambda X, y: (
        foldwise.compare(X, y, ["logistic", "tree"], progress=False, **ONE_THREAD).model
    ),
}


def mapie_sets(estimator, X, y, X_test, seed):
    """Return the cross-conformal and the split sets, each as (rows, classes, coverages)."""
    options = {"confidence_level": COVERAGES, "conformity_score": "lac"}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    cross = CrossConformalClassifier(clone(estimator), cv=folds, **options).fit_conformalize(X, y)
    X_fit, X_rest, y_fit, y_rest = train_test_split(X, y, stratify=y, random_state=seed)
    split = SplitConformalClassifier(clone(estimator).fit(X_fit, y_fit), prefit=True, **options)
    return cross.predict_set(X_test)[1], split.conformalize(X_rest, y_rest).predict_set(X_test)[1]


def one_draw(train, X, y, n_rows, seed):
    """Return (Foldwise, cross, split) by (coverage, size) by the coverage asked."""
    rows = np.random.default_rng(seed).permutation(len(y))
    seen, unseen = rows[:n_rows], rows[n_rows:][:MOST_TEST_ROWS]
    model = train(X[seen], y[seen])
    ours = np.stack([model.predict_set(X[unseen], coverage) for coverage in COVERAGES], axis=2)
    theirs = mapie_sets(model.estimators_[0], X[seen], y[seen], X[unseen], seed)
    return [
        [sets[np.arange(len(unseen)), y[unseen]].mean(axis=0), sets.sum(axis=1).mean(axis=0)]
        for sets in (ours, *theirs)
    ]


def row_of(title, figures):
    """`figures` has two coverages and two ratios of size, for each coverage asked."""
    cells = zip(figures, (1, 1, 2, 2), strict=True)
    return [title, *(" / ".join(f"{x:.{digits}f}" for x in cell) for cell, digits in cells)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=12)
    draws = range(parser.parse_args().draws)
    warnings.simplefilter("ignore")
    found = []
    for name, n_rows in TRAINING_ROWS.items():
        features, labels = frame(name)
        X = pd.get_dummies(features).to_numpy(dtype=float)
        y = np.unique(labels, return_inverse=True)[1]
        found.append([[one_draw(t, X, y, n_rows, s) for s in draws] for t in TRAINERS.values()])
    found = np.array(found)
    coverage, size = np.moveaxis(found.mean(axis=2), 3, 0)
    means = np.concatenate([100 * coverage[:, :, :2], size[:, :, :1] / size[:, :, 1:]], axis=2)
    header = ["", "Coverage, %", "MAPIE cross, %", "Size to cross", "Size to split"]
    print("Asked:", " / ".join(map(str, COVERAGES)), "\n")
    each = [
        row_of(f"{table}: {trainer}", means[i, j])
        for i, table in enumerate(TRAINING_ROWS)
        for j, trainer in enumerate(TRAINERS)
    ]
    print_table(header, each)
    overall = [row_of(trainer, means[:, j].mean(axis=0)) for j, trainer in enumerate(TRAINERS)]
    print_table(header, [*overall, row_of("All", means.mean(axis=(0, 1)))])
    spread = found[..., 0, 0, :].std(axis=2, ddof=1).mean(axis=(0, 1)) * 100
    print(f"Standard deviation between draws: {spread.round(1)} points")
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
