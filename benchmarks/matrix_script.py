"""What a user of pandas, LightGBM and scikit-learn would write in place of each command.

python benchmarks/matrix_script.py COMMAND FOLDER DATA
"""

import pickle
import sys
from pathlib import Path

import pandas as pd

ROUNDS, FOLDS, REFERENCE_ROWS = 20, 5, 5000


def fit(X, y):
    """A model calibrated on held-out folds, with rows to judge drift by."""
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV

    booster = LGBMClassifier(n_estimators=ROUNDS, verbose=-1)
    model = CalibratedClassifierCV(booster, method="temperature", cv=FOLDS, ensemble=False)
    return model.fit(X, y), X[:REFERENCE_ROWS]


def score(model, X, y):
    from sklearn import metrics

    chances = model.predict_proba(X)
    ranks = chances[:, 1] if chances.shape[1] == 2 else chances
    return (
        metrics.classification_report(y, model.classes_[chances.argmax(axis=1)]),
        metrics.log_loss(y, chances),
        metrics.roc_auc_score(y, ranks, multi_class="ovr"),
    )


def validate(model, reference, X, y):
    from scipy import stats

    drift, new = [], pd.DataFrame(X)
    for name, old in pd.DataFrame(reference).items():
        if old.dtype == "category":
            counts = pd.concat([old.value_counts(), new[name].value_counts()], axis=1).fillna(0)
            drift.append(stats.chi2_contingency(counts + 1).pvalue)
        else:
            drift.append(stats.ks_2samp(old, new[name], method="asymp").pvalue)
    return score(model, X, y), drift


def main(command, folder, data):
    X = pd.read_csv(data) if data.endswith("csv") else pd.read_parquet(data)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    y, saved = X.pop("target").to_numpy(), Path(folder, "model.pickle")
    if command == "fit":
        saved.write_bytes(pickle.dumps(fit(X, y)))
        return
    model, reference = pickle.loads(saved.read_bytes())
    if command == "predict":
        import polars as pl

        chances = model.predict_proba(X)
        table = pl.DataFrame(chances).with_columns(prediction=chances.argmax(axis=1))
        table.write_csv(Path(folder, "out.csv"))
    else:
        print(score(model, X, y) if command == "score" else validate(model, reference, X, y))


if __name__ == "__main__":
    main(*sys.argv[1:])
