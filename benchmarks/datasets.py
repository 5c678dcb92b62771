"""The benchmark tables, split and encoded alike for every contender."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_ROWS = 16_000


def frame(name):
    """Return a shared table's features, as stored, and its labels."""
    table = pd.read_parquet(SHARED / "tables" / f"{name}.parquet")
    return table.drop(columns="target"), table["target"].to_numpy(dtype=str)


def split(X, y, seed=0):
    """Return X_train, X_test, y_train, y_test: a stratified 75% and 25%."""
    return train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)


def numeric(name, *, ordinal=False):
    """Return a split of standardised arrays. Categories are one-hot, or codes if `ordinal`."""
    if name == "fashion":
        X, y = _fashion()
    else:
        features, labels = frame(name)
        if ordinal:
            for column in features.select_dtypes(exclude="number"):
                features[column] = pd.factorize(features[column], sort=True)[0]
        X = pd.get_dummies(features).to_numpy(dtype=float)
        y = np.unique(labels, return_inverse=True)[1]
    X_train, X_test, y_train, y_test = split(np.ascontiguousarray(X), y)
    centre, spread = X_train.mean(axis=0), X_train.std(axis=0)
    spread[spread == 0] = 1
    return (X_train - centre) / spread, (X_test - centre) / spread, y_train, y_test


def _fashion():
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, -1, header)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    labels = read("train-labels-idx1-ubyte.gz", 8)
    return images[:FASHION_ROWS].astype(float), labels[:FASHION_ROWS].astype(int)
