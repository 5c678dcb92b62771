"""Trees predicting a large batch, beside LightGBM's and CatBoost's of as many leaves.

python benchmarks/tree_prediction.py [--no-peers] [CASE ...]
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification

import foldwise

TRAINING_ROWS = 25_000
PEER_ROWS = 50_000  # LightGBM's time is in proportion to the rows, and is scaled up from these.


def table(n_rows, n_classes=2, missing=0.0, n_categorical=0):
    X, y = make_classification(
        TRAINING_ROWS + n_rows, 28, n_informative=14, n_classes=n_classes, random_state=0
    )
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    if n_categorical:
        X = pd.DataFrame(X).add_prefix("x")
        for name in X.columns[:n_categorical]:
            X[name] = pd.qcut(X[name], 40, labels=[f"level {n * 7 % 40}" for n in range(40)])
    return X[:TRAINING_ROWS], y[:TRAINING_ROWS], X[TRAINING_ROWS:]


def boosters(rounds):
    return {
        "foldwise": foldwise.GradientBoostingClassifier(n_estimators=rounds, early_stopping=False),
        "lightgbm": LGBMClassifier(n_estimators=rounds, verbose=-1),
        "catboost": CatBoostClassifier(rounds, depth=5, verbose=0, allow_writing_files=False),
    }


def forests(depth=None):
    drawn = {"subsample": 0.632, "subsample_freq": 1, "feature_fraction_bynode": 0.18}
    grown = {"num_leaves": 2**12, "max_depth": depth or -1, "min_child_samples": 1}
    return {
        "foldwise": foldwise.RandomForestClassifier(max_depth=depth, random_state=0),
        "lightgbm": LGBMClassifier(boosting_type="rf", verbose=-1, **drawn, **grown),
    }


CASES = {
    "500-trees": (partial(boosters, 500), partial(table, 475_000)),
    "100-trees": (partial(boosters, 100), partial(table, 475_000)),
    "missing": (partial(boosters, 500), partial(table, 475_000, missing=0.1)),
    "categories": (partial(boosters, 500), partial(table, 475_000, n_categorical=10)),
    "20-classes": (partial(boosters, 50), partial(table, 200_000, n_classes=20)),
    "forest-depth-8": (partial(forests, 8), partial(table, 475_000)),
    "deep-forest": (forests, partial(table, 200_000)),
}


def seconds(model, X):
    start = time.perf_counter()
    model.predict_proba(X)
    return time.perf_counter() - start


def main():
    for case in [name for name in sys.argv[1:] if name in CASES] or CASES:
        models, rows = CASES[case]
        X, y, new = rows()
        times = {}
        for name, model in models().items():
            if name != "foldwise" and "--no-peers" in sys.argv:
                continue
            has_categories = name == "catboost" and isinstance(X, pd.DataFrame)
            options = {"cat_features": list(X.select_dtypes("category"))} if has_categories else {}
            model.fit(X, y, **options)
            some = new[:PEER_ROWS] if name == "lightgbm" else new
            times[name] = min(seconds(model, some) for _ in range(3)) * len(new) / len(some)
        shown = (f"{name} {t:.3f} s ({t / times['foldwise']:.1f}x)" for name, t in times.items())
        print(f"{case:16}", *shown, sep="  ", flush=True)


if __name__ == "__main__":
    main()
